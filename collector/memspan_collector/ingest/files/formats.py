"""Detects a file's format from its first bytes, and reads the operations in it."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import orjson

from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import Malformed
from memspan_collector.ingest import reading
from memspan_collector.ingest.dialects import engram
from memspan_collector.ingest.files import compression, json_stream, other_signals, unreadable
from memspan_collector.ingest.files.layouts import (
    console,
    jaeger,
    langfuse,
    otlp,
    phoenix,
    phoenix_csv,
)
from memspan_collector.ingest.files.other_signals import Signal
from memspan_collector.ingest.native import RepeatedMessages
from memspan_collector.model import Operation

# The console exporter's spans resemble Phoenix's, so it is asked first.
_LAYOUTS = (otlp, jaeger, console, phoenix, langfuse)
_HEAD = 4096
_RESOURCE_SPANS = b"\x0a"  # protobuf's tag for field 1, and also a newline
_MESSAGE_STARTS = (_RESOURCE_SPANS, b'{"', compression.ZSTD_MAGIC)
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19]")
_MAX_VARINT = 10


class Item(NamedTuple):
    line: int
    """In a binary file, the number of the message."""
    format: str | None
    found: Operation | Signal | Exception


class Content(NamedTuple):
    items: Iterator[Item]
    unit: str = "line"
    """What `Item.line` counts."""
    if_unreadable: unreadable.NotTraces | None = None
    """What the file seems to be, should nothing in it be readable."""


def read(file: io.BufferedReader) -> Content:
    """Detect the format of an unpacked file. Raise `NotTraces` if it is none that we read."""
    head = file.peek(_HEAD)[:_HEAD]
    if named := unreadable.by_first_bytes(head):
        raise named
    encoding = json.detect_encoding(head)
    if head[4:].startswith(_MESSAGE_STARTS) and head[0] <= json_decoder.MAX_DOCUMENT >> 24:
        return Content(_messages(_length_prefixed(file)), "message")
    if encoding == "utf-8" and head.startswith(_RESOURCE_SPANS) and _BINARY.search(head):
        return Content(_messages(_fields(file)), "message")
    # Bad bytes must not stop the reading: `json_stream` rejects only the value that holds them.
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    text, start = io.TextIOWrapper(file, encoding, errors), head.decode(encoding, "replace")
    if phoenix_csv.recognises(start):
        return Content(_table(text))
    return Content(_json(text), if_unreadable=unreadable.by_text(start))


def _json(text: io.TextIOWrapper) -> Iterator[Item]:
    repeated = RepeatedMessages()
    for line, document in json_stream.values(text):
        yield from _document(line, document, repeated)


def _table(text: io.TextIOWrapper) -> Iterator[Item]:
    for line, row in phoenix_csv.rows(text):
        for span in [row] if isinstance(row, Malformed) else phoenix.spans(row):
            yield Item(line, phoenix_csv.NAME, reading.operation(span))


def _document(line: int, document: object, repeated: RepeatedMessages) -> Iterator[Item]:
    try:
        if isinstance(document, Malformed):
            raise document
        if not isinstance(document, dict):
            raise unreadable.by_keys(document)
        if layout := next((each for each in _LAYOUTS if each.recognises(document)), None):
            for span in layout.spans(document):
                yield Item(line, layout.NAME, reading.operation(span, repeated))
        elif engram.recognises(document):
            yield from (Item(line, "Engram", found) for found in engram.read(document))
        elif signal := other_signals.in_json(document):
            yield Item(line, None, signal)
        else:
            raise unreadable.by_keys(document)
    except Malformed as problem:
        yield Item(line, None, problem)


def _messages(messages: Iterator[bytes | Malformed]) -> Iterator[Item]:
    """Read messages that are protobuf or JSON, each of which may be compressed."""
    unpacker, repeated = compression.MessageUnpacker(), RepeatedMessages()
    for number, packed in enumerate(messages, 1):
        try:
            if isinstance(packed, Malformed):
                raise packed
            message = unpacker.unpack(packed)
            if message.startswith(b"{"):
                yield from _document(number, json_decoder.loads(message), repeated)
            else:
                yield from _protobuf(number, message)
        except orjson.JSONDecodeError as error:
            yield Item(number, None, Malformed(f"not JSON: {error.msg}"))
        except Malformed as problem:
            yield Item(number, None, problem)
            if isinstance(problem, compression.TooLarge):
                return


def _protobuf(number: int, message: bytes) -> Iterator[Item]:
    from memspan._otlp import protobuf

    spans = protobuf.spans(message)
    try:
        first = list(islice(spans, 1))
    except Malformed as problem:
        first = [problem]
    if first and isinstance(first[0], Malformed) and (signal := other_signals.in_protobuf(message)):
        yield Item(number, None, signal)
    else:
        for span in chain(first, spans):
            yield Item(number, "OTLP protobuf", reading.operation(span))


def _length_prefixed(file: io.BufferedReader) -> Iterator[bytes | Malformed]:
    """Yield the messages of a file that the OpenTelemetry Collector's file exporter wrote."""
    while prefix := file.read(4):
        if (size := int.from_bytes(prefix, "big")) > json_decoder.MAX_DOCUMENT:
            yield _too_long()
            return
        yield file.read(size) or Malformed("the message is empty")


def _fields(file: io.BufferedReader) -> Iterator[bytes | Malformed]:
    """Yield each resource's spans as one message, so that the file need not fit in memory."""
    while header := file.read(1):
        size = 0
        for place in range(_MAX_VARINT):
            byte = file.read(1) or b"\0"
            header += byte
            size |= (byte[0] & 0x7F) << 7 * place
            if byte[0] < 0x80:
                break
        if size > json_decoder.MAX_DOCUMENT or not header.startswith(_RESOURCE_SPANS):
            yield _too_long()
            return
        yield header + file.read(size)


def _too_long() -> Malformed:
    limit = json_decoder.MAX_DOCUMENT >> 20
    return Malformed(f"a message is damaged or over {limit} MiB; the rest of the file was not read")
