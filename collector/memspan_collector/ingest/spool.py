"""Reads what agents have appended to their spool files since the last time."""

import codecs
import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import orjson

from memspan_collector.ingest import native, otlp_json, reading
from memspan_collector.ingest.otlp_json import Malformed
from memspan_collector.model import Bookmark, Operation, Rejection

MAX_LINE = otlp_json.MAX_DOCUMENT
_BATCH_BYTES = 4 * 1024 * 1024
_HEAD_BYTES = 4096
_LINE_START = b'{"resourceSpans"'


@dataclass
class Batch:
    """Stored in one transaction, with the bookmark that follows it."""

    start: Bookmark
    end: Bookmark
    operations: list[Operation] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)


def new_batches(folder: Path, bookmarks: Mapping[str, Bookmark]) -> Iterator[Batch]:
    for path in sorted(folder.glob("*.jsonl")):
        name = path.name.encode("utf-8", "replace").decode()
        bookmark = bookmarks.get(name) or Bookmark(name)
        try:
            with path.open("rb") as file:
                if _head(file, bookmark.offset) != bookmark.head:
                    bookmark = Bookmark(name)  # replaced; reading a span again does no harm
                yield from _batches(file, bookmark)
        except FileNotFoundError:
            continue
        except OSError as error:
            unreadable = Rejection(name, bookmark.line + 1, f"cannot be read: {error.strerror}")
            yield Batch(bookmark, bookmark, rejections=[unreadable])


def _head(file: BinaryIO, offset: int) -> str:
    """Identifies the part of a file that has been read, by its first and last bytes."""
    if offset == 0:
        return ""
    size = min(offset, _HEAD_BYTES)
    digest = hashlib.sha256()
    for start in (0, offset - size):
        file.seek(start)
        digest.update(file.read(size))
    return digest.hexdigest()[:16]


def _batches(file: BinaryIO, bookmark: Bookmark) -> Iterator[Batch]:
    more = True
    while more:
        batch = Batch(bookmark, bookmark)
        more = _fill(batch, file)
        if batch.end != batch.start or batch.operations or batch.rejections:
            yield batch
        bookmark = batch.end


def _fill(batch: Batch, file: BinaryIO) -> bool:
    """Read lines into the batch. True if the file may have more."""
    name, offset, number = batch.start.file, batch.start.offset, batch.start.line
    file.seek(offset)
    more = True
    while more and offset - batch.start.offset < _BATCH_BYTES:
        line = file.readline(MAX_LINE + 1)
        try:
            if len(line) > MAX_LINE:
                causes = [f"the line is longer than {MAX_LINE >> 20} MiB"]
                while line and not line.endswith(b"\n"):
                    line = file.readline(MAX_LINE)
            else:
                causes = _read_line(line, batch.operations)
            # A last line with no newline may still be being written: it is read again next time.
            more = line.endswith(b"\n")
            if causes and not more:
                causes = ["the last line is cut off; its writer was stopped, or is still writing"]
        except native.NewerSchema as newer:
            causes, more = [str(newer)], False
        batch.rejections += [Rejection(name, number + 1, cause) for cause in causes]
        if more:
            offset, number = file.tell(), number + 1
    batch.end = Bookmark(name, offset, number, _head(file, offset))
    return more


def documents(line: bytes) -> Iterator[object]:
    """The JSON in a line, and a `Malformed` for any part of it that is not JSON."""
    line = line.removeprefix(codecs.BOM_UTF8).strip()
    if not line:
        return
    try:
        yield otlp_json.loads(line)
    except orjson.JSONDecodeError as error:
        if b"\r" in line:  # lines that end in a carriage return alone
            for part in line.split(b"\r"):
                yield from documents(part)
            return
        yield Malformed(f"not a line of UTF-8 JSON: {error.msg}")
        # A whole line may have been appended to a torn one.
        with contextlib.suppress(orjson.JSONDecodeError):
            yield otlp_json.loads(line[max(line.rfind(_LINE_START), 0) :])


def _read_line(line: bytes, operations: list[Operation]) -> list[str]:
    """Add the line's operations, and return what was wrong with it."""
    causes = []
    for document in documents(line):
        try:
            if isinstance(document, Malformed):
                raise document
            for found in map(reading.operation, otlp_json.spans(document)):
                if isinstance(found, Operation):
                    operations.append(found)
                elif isinstance(found, native.NewerSchema):
                    raise found
                else:
                    causes.append(str(found))
        except Malformed as problem:
            causes.append(str(problem))
    return causes
