"""The dataframe of Phoenix's client, saved as CSV. A list or an object in it is a Python repr."""

import ast
import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, TextIO

from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import Malformed
from memspan_collector.ingest.files import json_stream
from memspan_collector.ingest.files.layouts.phoenix import ATTRIBUTE, SPAN_ID

NAME = "Phoenix CSV"

_HEADER = re.compile(
    rf"""^(?:[^{{\n]*([,;\t|]))?["' ]*{re.escape(SPAN_ID)}["' ]*([,;\t|]|$)""", re.I | re.M
)
_MAX_BLANK_IN_A_ROW = 100_000
_REQUIRED = (SPAN_ID, "context.trace_id", "start_time", "end_time")
# A cell of these columns is text, even if the text looks like a list or an object.
_TEXT_COLUMN = re.compile(r"name|status_message|.*\.(?:value|id|template|invocation_parameters)")
# How a list or an object begins. Curly quotes match too, so that a cell in which an editor has
# replaced the straight quotes is reported as damaged, and is not read as plain text.
_STRUCTURE = re.compile(r"\[?\{['\"\u2018-\u201d]|\[['\"\]]")


def recognises(head: str) -> bool:
    return (
        not head.lstrip().startswith(("{", "["))
        and _HEADER.search(head.replace("\r", "\n")) is not None
    )


def rows(text: TextIO) -> Iterator[tuple[int, dict[str, Any] | Malformed]]:
    """Yield each row with its first line's number, as `layouts.phoenix` reads it."""
    lines = _lines(text)
    headers = ((n, line) for n, line in enumerate(lines) if _HEADER.match(line))
    skipped, header = next(headers, (0, SPAN_ID))
    delimiter = next(filter(None, _HEADER.findall(header)[0]), ",")
    csv.field_size_limit(max(csv.field_size_limit(), json_decoder.MAX_DOCUMENT))
    reader = csv.reader(chain([header], lines), delimiter=delimiter, skipinitialspace=True)
    titles = next(reader)
    columns = [title.strip().lower() for title in titles]
    if missing := [column for column in _REQUIRED if column not in columns]:
        raise Malformed(f"the table has no column {missing[0]}; save the whole dataframe")
    while True:
        line = skipped + reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
            # Files that were joined repeat the header.
            if any(cell.strip() for cell in cells) and cells != titles:
                yield line, _row(columns, cells)
        except (csv.Error, Malformed) as problem:
            yield line, Malformed(str(problem))


def _lines(text: TextIO) -> Iterator[str]:
    blank = 0
    while line := text.readline(json_decoder.MAX_DOCUMENT):
        blank = 0 if line.strip('\n\t ,;|"') else blank + 1
        if len(line) == json_decoder.MAX_DOCUMENT:
            cause = f"a row is over {json_decoder.MAX_DOCUMENT >> 20} MiB"
        elif blank > _MAX_BLANK_IN_A_ROW:
            cause = f"over {_MAX_BLANK_IN_A_ROW:,} lines in a row are empty"
        else:
            yield line
            continue
        raise Malformed(f"{cause}; the rest of the file was not read")


def _row(columns: list[str], cells: list[str]) -> dict[str, Any]:
    if len(cells) < len(columns) or any(cell.strip() for cell in cells[len(columns) :]):
        raise Malformed(f"the row has {len(cells)} cells, and the header has {len(columns)}")
    json_stream.check_decoded("".join(cells))
    pairs = zip(columns, cells, strict=False)
    return {column: _value(column, cell) for column, cell in pairs if cell.strip()}


def _value(column: str, cell: str) -> Any:
    is_data = column == "events" or column.startswith(ATTRIBUTE)
    if not is_data:
        return cell.strip()
    if _TEXT_COLUMN.fullmatch(column) or not _STRUCTURE.match(cell.lstrip()):
        return cell
    with suppress(ValueError, RecursionError):
        value = json.loads(cell)
        # JSON in an attribute of its own is the sender's text; only Phoenix's nesting is undone.
        is_nesting = column.count(".") < 2 or column.endswith(("_messages", ".documents"))
        return value if is_nesting else cell
    try:
        return ast.literal_eval(cell.strip())
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise Malformed(
            f"{column} is cut off, or is not a plain Python value. A spreadsheet cuts long cells; "
            "download the spans from Phoenix as JSONL"
        ) from None
