"""Reads the questions of `memspan eval` from CSV, JSON or JSON lines."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from memspan_collector import formatting
from memspan_collector.errors import MemspanError, cannot
from memspan_collector.queries.evaluation import Question

_MAX_MIB, _MAX_QUESTIONS = 16, 10_000
_ROWS_ABOVE_THE_HEADER = 20
_DELIMITERS = ",;\t|"
# Each field's column names, best first: beside `expected`, `answer` is what the agent said.
_NAMES = {
    "question": ("question", "questions"),
    "turn": ("turn", "turn id"),
    "expected": ("expected", "expected answer", "expected fact", "answer"),
    "user": ("user", "user id"),
    "session": ("session", "session id"),
}
_NEEDED = "`question` (or `turn`) and `expected` (or `answer`)"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Comments are no JSON, but a file that begins with some should get the JSON reader's error.
_JSON_START = re.compile(r'\s*(?:(?://|#).*\n\s*){0,20}(?:\{|\[\s*[{\[\]"])')
_BLANK = re.compile(r"\s*")


def read(path: Path) -> list[Question]:
    try:
        with path.open("rb") as file:
            return parse(file.read(_MAX_MIB * 2**20 + 1), str(path))
    except OSError as error:
        raise cannot(f"read {path}", error) from error


def parse(data: bytes, name: str) -> list[Question]:
    """Read a file's bytes. The content decides the format, and `name` is for error messages."""
    try:
        text = _without_fence(_decode(data))
        is_json = _JSON_START.match(text) is not None
        return _limited(_from_objects(_json_objects(text)) if is_json else _from_csv(text))
    except MemspanError as error:
        raise MemspanError(f"{name}: {error}") from None


def from_rows(rows: Iterable[Mapping[str, Any]]) -> list[Question]:
    return _limited(_from_objects((f"item {n}", row) for n, row in enumerate(rows, 1)))


def _decode(data: bytes) -> str:
    if len(data) > _MAX_MIB * 2**20:
        raise MemspanError(f"It is larger than {_MAX_MIB} MiB. Split it.")
    if data.startswith(_WORKBOOKS):
        raise MemspanError('It is a workbook or an archive. Save the sheet as "CSV UTF-8".')
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise MemspanError('It is not UTF-8 text. Save it as UTF-8, or "CSV UTF-8".') from None


def _without_fence(text: str) -> str:
    """Remove the Markdown fence around a file that was pasted from a chat, but no line break."""
    if not text.startswith("```"):
        return text
    return "\n" + text.partition("\n")[2].rstrip().removesuffix("```")


def _limited(found: Iterator[Question]) -> list[Question]:
    questions = list(islice(found, _MAX_QUESTIONS + 1))
    if len(questions) > _MAX_QUESTIONS:
        raise MemspanError(f"It has more than {_MAX_QUESTIONS:,} questions. Split it.")
    if not questions:
        raise MemspanError(f"It has no questions. Each needs {_NEEDED}.")
    return questions


def _plain(name: object) -> str:
    return " ".join(re.findall(r"[^\W_]+", str(name).casefold()))


def _columns(names: Sequence[object]) -> dict[str, int]:
    """Return the index of each field's column."""
    plain, found = list(map(_plain, names)), {}
    for field, spellings in _NAMES.items():
        if name := next((each for each in spellings if each in plain), None):
            if plain.count(name) > 1:
                raise MemspanError(f"It has the column `{name}` twice. Rename one.")
            found[field] = plain.index(name)
    return found


def _is_header(names: Iterable[object]) -> bool:
    plain = set(map(_plain, names))
    asks = plain.intersection(_NAMES["question"] + _NAMES["turn"])
    return bool(asks and plain.intersection(_NAMES["expected"]))


def _question(place: str, columns: Mapping[str, int], cells: Sequence[object]) -> Question:
    given = {field: _text(cells[index]) for field, index in columns.items() if index < len(cells)}
    return Question(place, **given)


def _text(value: object) -> str | None:
    """Return a cell as text. An expected answer may be a number or a list, and NaN is empty."""
    if value is None or value != value:
        return None
    if isinstance(value, list | tuple):
        return ", ".join(filter(None, map(_text, value))) or None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return formatting.text(value).encode(errors="replace").decode().strip() or None


def _from_csv(text: str) -> Iterator[Question]:
    for delimiter in _DELIMITERS:
        rows = _csv_rows(text, delimiter, strict=False)
        for start, (_, header) in enumerate(islice(rows, _ROWS_ABOVE_THE_HEADER), 1):
            if _is_header(header):
                below = islice(_csv_rows(text, delimiter, strict=True), start, None)
                return _under_header(header, below, delimiter)
    first = formatting.quote(text.strip().partition("\n")[0].strip())
    if not text.strip():
        raise MemspanError(f"It is empty. Each question needs {_NEEDED}.")
    raise MemspanError(f"No row names the columns {_NEEDED}. The file begins with {first}.")


def _csv_rows(text: str, delimiter: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that are not empty, each with the number of its first line."""
    # Spaces after a closing quote are harmless, but a strict reader would refuse them.
    tidy = re.sub(rf'(?<=[^"\s{re.escape(delimiter)}]") +(?=\r?$)', "", text, flags=re.MULTILINE)
    lines = io.StringIO(tidy, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise MemspanError(
                f"The row on line {line} is not valid CSV ({error}). Check its quotation marks."
            ) from None


def _under_header(
    header: list[str], rows: Iterator[tuple[int, list[str]]], delimiter: str
) -> Iterator[Question]:
    columns = _columns(header)
    for line, cells in rows:
        if any(map(str.strip, cells[len(header) :])):
            raise MemspanError(
                f"Line {line} has more cells than the header. Put quotation marks around a text "
                f"that contains {delimiter!r}."
            )
        if not _is_header(cells):  # a header is repeated where two sheets were joined
            yield _question(f"line {line}", columns, cells)


def _json_objects(text: str) -> Iterator[tuple[str, Any]]:
    """Yield the items of a list, of the one list in an object, or of a series of values."""
    decoder, position, line, counted = json.JSONDecoder(), 0, 1, 0
    while (position := _end_of_blank(text, position)) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise MemspanError(f"It is not valid JSON: {error}.") from None
        if isinstance(value, dict) and not _is_header(value):
            lists = [v for v in value.values() if isinstance(v, list) and _has_questions(v)]
            value = lists[0] if len(lists) == 1 else value
        if isinstance(value, list):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _end_of_blank(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def _has_questions(items: list[Any]) -> bool:
    return any(isinstance(item, dict) and _is_header(item) for item in items)


def _from_objects(items: Iterable[tuple[str, Any]]) -> Iterator[Question]:
    for place, item in items:
        columns = _columns(list(item)) if isinstance(item, Mapping) else {}
        if not columns.keys() & {"question", "turn", "expected"}:
            found = formatting.shorten(formatting.text(item), 80)
            raise MemspanError(f"{place.capitalize()} is not an object with {_NEEDED}: {found}")
        yield _question(place, columns, list(item.values()))
