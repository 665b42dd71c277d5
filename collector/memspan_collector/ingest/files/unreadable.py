"""Names a file that cannot be imported, and says what to do about it."""

import re
from typing import Any

from memspan._otlp.json_decoder import Malformed

_READABLE = (
    "memspan reads OTLP, the console exporter's output, Engram captures, and the trace downloads "
    "of Jaeger, Tempo, Phoenix and Langfuse."
)
_UNPACK = "Unpack it, and import the trace files inside."
_DOWNLOAD = "Download the trace as JSON from the tool that shows it, and import that."
_USE_OTLP = "Send the spans to `memspan collect` with an OTLP exporter, or save them as OTLP JSON."

# Each pattern is matched at the start of a file.
_BY_FIRST_BYTES = {
    rb"PK\x03\x04.*(?:\[Content_Types\]\.xml|xl/|docProps/)": (
        "an Excel or other Office document",
        "If it holds Phoenix's spans, save it as CSV.",
    ),
    rb"PK(?:\x03\x04|\x05\x06)": ("a zip archive", _UNPACK),
    rb".{257}ustar[ \0]": ("a tar archive", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a": ("a 7-Zip or RAR archive", _UNPACK),
    rb"BZh[1-9]1AY": ("compressed with bzip2", "Unpack it first; gzip and zstd are read."),
    rb"\xfd7zXZ\0": ("compressed with xz", "Unpack it first; gzip and zstd are read."),
    rb"\x89PNG": ("a PNG image", _DOWNLOAD),
    rb"\xff\xd8\xff": ("a JPEG image", _DOWNLOAD),
    rb"GIF8[79]a|RIFF....WEBP": ("a GIF or WebP image", _DOWNLOAD),
    rb"%PDF-": ("a PDF document", _DOWNLOAD),
    rb"SQLite format 3\0": (
        "a SQLite database",
        "If it is a memspan store, open its folder with --dir, or import what `memspan export` "
        "writes from it. If it is Phoenix's, download the spans from Phoenix as JSONL.",
    ),
    rb"PAR1": (
        "a Parquet file",
        "If it holds Phoenix's spans, convert it with "
        "pandas.read_parquet(FILE).to_json('spans.jsonl', orient='records', lines=True, "
        "date_unit='us'), and import that.",
    ),
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)": ("a web page", _DOWNLOAD),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
}
# Each pattern is looked for in the first text of a file that holds no readable JSON.
_BY_TEXT = {
    r"\btraceId: '": "the output of Node's console exporter, which is not JSON",
    r"\bResourceSpans #\d|\bTrace ID +: ": "the text of the Collector's debug exporter",
}
_BY_KEYS = {
    ("traceId", "id", "timestamp"): ("Zipkin's JSON", _USE_OTLP),
    ("SpanContext", "StartTime"): ("the output of Go's stdout exporter", _USE_OTLP),
    ("run_type", "inputs"): ("a LangSmith export", _USE_OTLP),
    ("traceEvents",): ("a Chrome performance trace", _READABLE),
    ("cells", "nbformat"): ("a Jupyter notebook", _READABLE),
    ("role", "content"): ("a chat transcript", "Record the agent with `memspan run`."),
    ("messages",): ("a chat transcript", "Record the agent with `memspan run`."),
}
_KEYS_SHOWN = 5
_CONTROL_BYTES = re.compile("[\0-\x08\x0e-\x19]")


class NotTraces(Malformed):
    """The input is something other than traces. The message says what it is, and what to do."""

    def __init__(self, what: str, advice: str = _READABLE) -> None:
        super().__init__(f"it is {what}. {advice}")


def by_first_bytes(head: bytes) -> NotTraces | None:
    found = (named for start, named in _BY_FIRST_BYTES.items() if re.match(start, head, re.DOTALL))
    return next((NotTraces(*named) for named in found), None)


def by_text(head: str) -> NotTraces | None:
    """Name a file in which nothing could be read. Return None if it looks like broken JSON."""
    for pattern, what in _BY_TEXT.items():
        if re.search(pattern, head):
            return NotTraces(what, _USE_OTLP)
    if re.search(r'\{\s*"|\A[\s\[\],\ufeff]*(?:\{|\Z)', head):
        return None
    if _CONTROL_BYTES.search(head):
        return NotTraces("binary data of an unknown kind")
    if re.match(r"(?:[^\n,;\t]{1,60}[,;\t]){2}.*\n.*[,;\t]", head):
        return NotTraces("a table without Phoenix's column context.span_id")
    return NotTraces("plain text")


def by_keys(document: Any) -> NotTraces:
    """Name a JSON value that is in none of the known layouts."""
    if not isinstance(document, dict) or not document:
        return NotTraces("a JSON value that holds no spans")
    for keys, named in _BY_KEYS.items():
        if all(key in document for key in keys):
            return NotTraces(*named)
    shown = ", ".join(f"{key!r:.40}" for key in list(document)[:_KEYS_SHOWN])
    return NotTraces(f"another tool's JSON, with no resourceSpans but the keys {shown}")


def without_traces(signals: set[str]) -> NotTraces:
    return NotTraces(
        f"OpenTelemetry {' and '.join(sorted(signals))}, with no traces",
        "Import the file that the exporter of the traces pipeline writes.",
    )
