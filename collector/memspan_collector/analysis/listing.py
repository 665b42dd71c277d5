"""The list of memories: searched, narrowed and ordered."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from memspan.conventions import Word
from memspan_collector.analysis import tallies
from memspan_collector.analysis.search import Query
from memspan_collector.analysis.status import Standing, is_retired, standing
from memspan_collector.analysis.tallies import Tally


class Shelf(Word):
    """A part of the list."""

    ALL = "all"
    LIVE = "live"
    DISPUTED = "disputed"
    RETIRED = "retired"
    PASSED_OVER = "passed-over"
    NEVER_RETRIEVED = "never-retrieved"


class Order(Word):
    LOADED = "loaded"
    RETRIEVED = "retrieved"
    NEWEST = "newest"
    OLDEST = "oldest"


_KEYS: dict[Order, Callable[[Tally], tuple[int, int]]] = {
    Order.LOADED: lambda tally: (-tally.loaded, -tally.retrieved),
    Order.RETRIEVED: lambda tally: (-tally.retrieved, -tally.loaded),
    Order.NEWEST: lambda tally: (-tally.last_changed, 0),
    Order.OLDEST: lambda tally: tally.memory.first_named,
}


def listing(
    tallied: Sequence[Tally], query: Query | None, shelf: Shelf, order: Order, now: int
) -> list[Tally]:
    """With a query, the best fit comes first and `order` breaks ties. Old versions match too."""
    found = sorted(_on_shelf(tallied, shelf, now), key=_KEYS[order])
    if query is None:
        return found
    fits = [(_fit(query, tally), tally) for tally in found]
    return [tally for fit, tally in sorted(fits, key=lambda pair: -pair[0]) if fit]


def _fit(query: Query, tally: Tally) -> float:
    if query.names(tally.memory.id):
        return 3
    return max((query.fit(version.content) for version in tally.memory.versions), default=0)


def _on_shelf(tallied: Sequence[Tally], shelf: Shelf, now: int) -> Sequence[Tally]:
    if shelf is Shelf.ALL:
        return tallied
    if shelf is Shelf.PASSED_OVER:
        return tallies.passed_over(tallied)
    if shelf is Shelf.NEVER_RETRIEVED:
        return tallies.never_retrieved(tallied)
    statuses = [(tally, tally.memory.state.status_at(now)) for tally in tallied]
    if shelf is Shelf.DISPUTED:
        return [tally for tally, status in statuses if standing(status) is Standing.DISPUTED]
    return [tally for tally, status in statuses if is_retired(status) == (shelf is Shelf.RETIRED)]
