"""A bounded part of a list, which knows how much it leaves out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Slice(Generic[Item]):
    items: list[Item]
    start: int
    """How many come before it."""
    total: int

    @property
    def end(self) -> int:
        return self.start + len(self.items)

    @property
    def folded(self) -> int:
        return self.total - len(self.items)


def cut(items: Sequence[Item], limit: int, start: int = 0) -> Slice[Item]:
    """A start past the end gives the last page, since links outlive the data that they name."""
    if start >= len(items):
        start = (len(items) - 1) // limit * limit
    start = max(start, 0)
    return Slice(list(items[start : start + limit]), start, len(items))


def around(items: Sequence[Item], index: int, limit: int) -> Slice[Item]:
    return cut(items, limit, min(index - limit // 2, len(items) - limit))
