"""Unpacks gzip and zstd, within limits that stop a small file from unpacking without end."""

import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import Malformed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError)
_GZIP_MAGIC = b"\x1f\x8b"
# gzip's format cannot expand much further than this ratio, but zstd's reaches 30,000.
_MAX_RATIO = 1_000
_CHUNK = 1024 * 1024


class TooLarge(Malformed):
    def __init__(self) -> None:
        super().__init__(
            f"the zstd data unpacks to over {json_decoder.MAX_DOCUMENT >> 20} MiB and over "
            f"{_MAX_RATIO:,} times its size, so it was not read"
        )


class Damaged(Exception):
    """The compressed data ended early. All that came before the damage has been read."""


@contextmanager
def unpacked(file: io.BufferedReader) -> Iterator[io.BufferedReader]:
    """Yield a reader of the file's content, whether or not the file is compressed."""
    head = file.peek(len(ZSTD_MAGIC))
    with ExitStack() as stack:
        if head.startswith(_GZIP_MAGIC):
            name, content = "gzip", _UntilDamaged(gzip.GzipFile(fileobj=file))
        elif head.startswith(ZSTD_MAGIC):
            source: Any = file
            if not file.seekable():  # a pipe, which cannot be read twice
                shutil.copyfileobj(file, source := stack.enter_context(tempfile.TemporaryFile()))
            _check_size(source)
            name, content = "zstd", _UntilDamaged(zstd.ZstdFile(source))
        else:
            yield file
            return
        yield io.BufferedReader(content)
    if content.is_damaged:
        raise Damaged(f"the {name} data is cut off or damaged from here on")


class _UntilDamaged(io.RawIOBase):
    """Ends at the damage without raising, which would lose what the readers above have buffered."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.is_damaged = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        try:
            while not self.is_damaged and (size := self._source.readinto1(view[filled:])):
                filled += size
        except _ERRORS:
            self.is_damaged = True
        return filled


def _check_size(file: Any) -> None:
    """Unpack the file once without keeping it, which is far quicker than reading its spans."""
    left = max(json_decoder.MAX_DOCUMENT, file.seek(0, io.SEEK_END) * _MAX_RATIO)
    file.seek(0)
    with suppress(*_ERRORS), zstd.ZstdFile(file) as content:  # damage is reported by the import
        while chunk := content.read1(_CHUNK):
            if (left := left - len(chunk)) < 0:
                raise TooLarge
    file.seek(0)


class MessageUnpacker:
    """Unpacks the messages of one file, where the file exporter compressed each by itself."""

    def __init__(self) -> None:
        self._packed = self._unpacked = 0

    def unpack(self, message: bytes) -> bytes:
        if not message.startswith(ZSTD_MAGIC):
            return message
        limit, decompressor = json_decoder.MAX_DOCUMENT, zstd.ZstdDecompressor()
        try:
            content = decompressor.decompress(message, limit + 1)
        except zstd.ZstdError:
            raise Malformed("the message's zstd data is damaged") from None
        self._packed += len(message)
        self._unpacked += len(content)
        if self._unpacked > max(limit, self._packed * _MAX_RATIO):
            raise TooLarge
        if len(content) > limit:
            raise Malformed(f"the message unpacks to over {limit >> 20} MiB")
        if not decompressor.eof:
            raise Malformed("the message's zstd data is cut off")
        return content
