"""Keeps what one span carries within its limits, and counts what that cost."""

from enum import Enum

from memspan._snapshot import Snapshot, printed

# In characters.
MAX_VALUE = 32_768
MAX_MESSAGE = 262_144
MAX_SPAN_CONTENT = 1_000_000
MAX_LABEL = 1_024
# Even a full span has room for the start of an error or a reason.
_LAST_WORDS = 256


class Capture:
    def __init__(self) -> None:
        self.trimmed = 0
        self.masked = 0
        self._room = MAX_SPAN_CONTENT

    @property
    def is_full(self) -> bool:
        return self._room <= 0

    def value(self, value: object, limit: int) -> Snapshot:
        return self._take(value, min(limit, max(self._room, _LAST_WORDS)))

    def content(self, value: object) -> Snapshot:
        """Never cut to fit the span: one text must always get the same fingerprint."""
        return self._take(value, MAX_VALUE)

    def label(self, value: object) -> str:
        return self._take(
            value if isinstance(value, str | Enum) else printed(value), MAX_LABEL
        ).text()

    def _take(self, value: object, budget: int) -> Snapshot:
        snapshot = Snapshot(value, budget)
        self._room -= budget - snapshot.left
        self.trimmed += snapshot.trimmed
        self.masked += snapshot.masked
        return snapshot


def bounded_id(id_: str) -> str:
    """Ids are never masked, and a shortened one keeps a hash: two must not become one."""
    if len(id_) <= MAX_LABEL and id_.isascii():
        return id_
    snapshot = Snapshot(id_, MAX_LABEL, mask=False)
    if snapshot.value == id_:
        return id_
    return f"{snapshot.value}~{Snapshot(ascii(id_), 0, mask=False).fingerprint()}"
