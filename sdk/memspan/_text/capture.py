"""Keeps a span's content within its size limits, and counts what was trimmed or masked."""

import functools
from enum import Enum
from typing import TypeGuard

from memspan._text.secrets import suspected
from memspan._text.serialize import Snapshot, is_encodable, printed

# In characters.
MAX_VALUE = 32_768
MAX_MESSAGE = 262_144
MAX_SPAN_CONTENT = 1_000_000
MAX_LABEL = 1_024
# Even a full span has room for the start of an error or a reason.
_MIN_ROOM = 256
_SHORT_LABEL = 100


class Capture:
    __slots__ = ("masked", "room", "trimmed")

    def __init__(self) -> None:
        self.trimmed = 0
        self.masked = 0
        self.room = MAX_SPAN_CONTENT

    @property
    def is_full(self) -> bool:
        return self.room <= 0

    def value(self, value: object, limit: int) -> Snapshot:
        return self._take(value, min(limit, max(self.room, _MIN_ROOM)))

    def text(self, value: object, limit: int) -> str:
        if is_plain(value, min(limit, self.room)):
            self.room -= len(value)
            return value
        return self.value(value, limit).text()

    def content(self, value: object) -> Snapshot:
        """Copy a memory's content. The span's room is ignored, so that fingerprints are stable."""
        return self._take(value, MAX_VALUE)

    def label(self, value: object) -> str:
        if type(value) is str and len(value) <= _SHORT_LABEL and _is_plain_short_label(value):
            self.room -= len(value)
            return value
        return self._take(
            value if isinstance(value, str | Enum) else printed(value), MAX_LABEL
        ).text()

    def _take(self, value: object, budget: int) -> Snapshot:
        snapshot = Snapshot(value, budget)
        self.room -= budget - snapshot.left
        self.trimmed += snapshot.trimmed
        self.masked += snapshot.masked
        return snapshot


def is_plain(value: object, limit: int) -> TypeGuard[str]:
    """Return whether the value is text that needs no trimming, masking or repair."""
    return (
        type(value) is str
        and len(value) <= limit
        and (value.isascii() or is_encodable(value))
        and not suspected(value)
    )


def is_plain_label(label: str) -> bool:
    return len(label) <= _SHORT_LABEL and _is_plain_short_label(label)


@functools.lru_cache(maxsize=1024)
def _is_plain_short_label(label: str) -> bool:
    """Cached, because the same few stores, owners and statuses come with every memory."""
    return is_plain(label, MAX_LABEL)


def bounded_id(id_: str) -> str:
    """Shorten a long id, adding a hash so that two ids never merge. Ids are never masked."""
    if len(id_) <= MAX_LABEL and id_.isascii():
        return id_
    snapshot = Snapshot(id_, MAX_LABEL, mask=False)
    if snapshot.value == id_:
        return id_
    return f"{snapshot.value}~{Snapshot(ascii(id_), 0, mask=False).fingerprint()}"
