"""Reads JSON values from text one at a time, however they are laid out."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

import orjson

from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import Malformed

_CHUNK = 1024 * 1024
# What may come between values: the brackets and commas of one long list, and the byte order
# marks and separators that editors, `cat` and JSON sequences leave.
_BETWEEN = re.compile("[\\s,\\[\\]\ufeff\x1a\x1e]*")
_SPAN_KEY = re.compile(r'\A\{\s*(?:"|\Z)|"(?:span_id|attributes|resource)"')
_UNDECODED = re.compile("[\udc80-\udcff]")
# An error this near the end of what has been read may only mean that the value goes on.
_LONGEST_TOKEN = 16
# Python's json module writes a score that is not a number as NaN, which is read as no value.
_DECODER = json.JSONDecoder(parse_constant=lambda name: None)
# A small gzip file can unpack to gigabytes, so text that holds no value is read only so far.
_MAX_EXCESS_BLANK = 1024 * 1024
_MAX_SKIPPED = 128 * 1024 * 1024
_MAX_LISTS = 32


class _LimitExceeded(Exception):
    pass


class StrayText(Malformed):
    """Text that is not JSON and holds no span, such as a line that a program printed."""


def check_decoded(text: str) -> None:
    """Raise `Malformed` if text that was read with `surrogateescape` had a bad byte."""
    if not text.isascii() and _UNDECODED.search(text):
        raise Malformed("not UTF-8 or UTF-16 text; save the file as UTF-8")


def values(text: TextIO) -> Iterator[tuple[int, object]]:
    """Yield each value with its first line's number, or a `Malformed` with the faulty line's."""
    stream = _Stream(text)
    try:
        while stream.find_value():
            yield stream.take_value()
    except _LimitExceeded as limit:
        yield stream.line, Malformed(f"{limit}; the rest of the file was not read")
    else:
        if stream.lists_opened > 0:
            yield stream.line, Malformed("not JSON: it is cut off")


class _Stream:
    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._buffer = ""
        self._position = 0
        self.line = 1
        self._column = 0
        self._consumed = self._blank = 0
        self.lists_opened = 0
        """How many lists have been opened and not closed since the last value."""

    def find_value(self) -> bool:
        self.lists_opened = 0
        while True:
            between = _BETWEEN.match(self._buffer, self._position)
            assert between is not None
            self._advance(between.end())
            self._check_blank(between[0])
            if self._position < len(self._buffer):
                return True
            if not self._read_more():
                return False

    def take_value(self) -> tuple[int, object]:
        line = self.line
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
                break
            except json.JSONDecodeError as error:
                ahead, cause = (
                    error.pos - self._position,
                    f"not JSON: {error.msg.removesuffix(' at')}",
                )
                near_end = error.pos >= len(self._buffer) - _LONGEST_TOKEN
                if near_end or error.msg.startswith("Unterminated"):
                    if len(self._buffer) - self._position > json_decoder.MAX_DOCUMENT:
                        ahead, cause = 0, f"a value is over {json_decoder.MAX_DOCUMENT >> 20} MiB"
                    elif self._read_more():
                        continue
                    elif not self._buffer[error.pos :].strip() or not near_end:
                        cause = "not JSON: it is cut off"
            except (RecursionError, ValueError):
                ahead, cause = 0, "a value is nested too deeply, or a number is too long"
            fault = line + self._buffer.count("\n", self._position, self._position + ahead)
            buffer, start, consumed = self._buffer, self._position, self._consumed
            last = self._skip_value()
            skipped = buffer[start : start + self._consumed - consumed]
            is_stray = len(skipped) == self._consumed - consumed and not _SPAN_KEY.search(skipped)
            return min(fault, last), (StrayText if is_stray else Malformed)(cause)
        source = self._buffer[self._position : end]
        self._advance(end)
        try:  # parse again, with the strict parser that all other input goes through
            check_decoded(source)
            if "NaN" in source or "Infinity" in source:
                source = json.dumps(value)
            return line, json_decoder.loads(source.encode())
        except Malformed as problem:
            return line, problem
        except orjson.JSONDecodeError as error:
            return line + error.lineno - 1, Malformed(f"not JSON: {error.msg}")

    def _check_blank(self, between: str) -> None:
        self._blank += len(between)
        self.lists_opened += between.count("[") - between.count("]")
        if self.lists_opened > _MAX_LISTS:
            raise _LimitExceeded(f"lists are nested more than {_MAX_LISTS} deep")
        if self._blank > self._consumed - self._blank + _MAX_EXCESS_BLANK:
            limit = _MAX_EXCESS_BLANK >> 20
            raise _LimitExceeded(f"there is over {limit} MiB more blank space than JSON")

    def _skip_value(self) -> int:
        """Skip a bad value up to the next line that is indented no deeper. Return its last line."""
        start = re.compile(rf"\n[ \t]{{0,{min(self._column, 80)}}}[^\s\]}}]")
        limit = self._consumed + _MAX_SKIPPED
        while not (found := start.search(self._buffer, self._position)):
            if self._consumed > limit:
                raise _LimitExceeded(f"an unreadable value is over {_MAX_SKIPPED >> 20} MiB")
            self._advance(max(self._position, len(self._buffer) - 82))
            if not self._read_more():
                self._advance(max(self._position, len(self._buffer.rstrip())))
                return self.line
        skipped = self._buffer[self._position : found.start()]
        self._advance(self._position + len(skipped.rstrip()))
        return self.line

    def _advance(self, to: int) -> None:
        newline = self._buffer.rfind("\n", self._position, to)
        self.line += self._buffer.count("\n", self._position, to)
        self._column = self._column + to - self._position if newline < 0 else to - newline - 1
        self._consumed += to - self._position
        self._position = to

    def _read_more(self) -> bool:
        """Double the buffer, so that a long value is not parsed over and over."""
        held = len(self._buffer) - self._position
        more = self._text.read(max(_CHUNK, min(held, json_decoder.MAX_DOCUMENT + 1 - held)))
        if more:
            self._buffer, self._position = self._buffer[self._position :] + more, 0
        return bool(more)
