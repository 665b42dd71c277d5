"""Maintains the totals, by counting the scenes and memories that have each set of counts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Literal

import orjson

from memspan_collector.index.database import Database
from memspan_collector.index.tables import Row


class Counters:
    """Buffers the changes of one transaction. Call `save` before the commit."""

    def __init__(self, database: Database, of: Literal["scenes", "memories"]) -> None:
        self._database = database
        self._column = of
        self._known: dict[tuple[tuple[str, int], ...], int] = {}
        self._change: Counter[int] = Counter()

    def add(self, counts: Counter[str]) -> int:
        if (items := tuple(counts.items())) not in self._known:
            text = orjson.dumps(sorted(items)).decode()
            self._database.rows("INSERT OR IGNORE INTO counters VALUES (NULL, ?, 0, 0)", text)
            self._known[items] = self._database.value(
                "SELECT n FROM counters WHERE counts = ?", text
            )
        self._change[counter := self._known[items]] += 1
        return counter

    def remove(self, counter: int) -> None:
        self._change[counter] -= 1

    def save(self) -> None:
        update = f"UPDATE counters SET {self._column} = {self._column} + ?2 WHERE n = ?1"
        self._database.many(update, self._change.items())


def summed(counters: Iterable[Row]) -> Counter[str]:
    """Add up rows of (a set of counts, how many scenes or memories have that set)."""
    totals: Counter[str] = Counter()
    for counts, times in counters:
        for key, number in orjson.loads(counts) if times else ():
            totals[key] += number * times
    return totals
