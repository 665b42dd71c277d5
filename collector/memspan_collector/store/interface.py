"""The interface of a store, which keeps recorded facts. Derived data goes in the index."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from memspan_collector.model import (
    Arrival,
    Bookmark,
    Mention,
    Operation,
    Pruned,
    Rejection,
    TextPair,
)
from memspan_collector.store.filters import SpanFilter

Assembler = Callable[[list[Operation], list[Operation]], list[Operation]]
"""Builds operations from a trace's foreign spans, given the native spans in or near the trace."""
NATIVE_SPAN_LAG = 1_000_000_000
"""How many nanoseconds after a foreign span the SDK's span of the same call may end."""


class RecentRow(NamedTuple):
    """A row that arrived so recently that some replica of the store may still lack it."""

    scene: str
    row_key: int
    until: int
    """The second, by the store's clock, from which every replica is assumed to have the row."""


class Changes(NamedTuple):
    scenes: dict[str, int]
    """The key and rough end time of each scene that gained, lost or changed an operation."""
    cursor: str
    """The cursor for the next call. If nothing has changed, it equals the cursor passed in."""
    recent: Sequence[RecentRow] = ()
    """Pass these to `Store.scenes`, so that it does not answer from a replica that lacks them."""
    now: int = 0
    """The second by the store's clock, if the store has replicas."""


class Store(Protocol):
    """An instance belongs to one thread. Instances in many processes may share the same data."""

    def close(self) -> None: ...

    def add(
        self, operations: Iterable[Operation], rejections: Iterable[Rejection] = ()
    ) -> Counter[Arrival]:
        """Store operations durably, and count them, except context spans. Repeats are ignored."""

    def add_from_file(
        self,
        operations: Iterable[Operation],
        rejections: Iterable[Rejection],
        start: Bookmark,
        end: Bookmark,
    ) -> None:
        """Store what was read from a file between two bookmarks, and save the `end` bookmark."""

    def bookmarks(self) -> dict[str, Bookmark]: ...

    def assemble(self, assembler: Assembler) -> None:
        """Rebuild the assembled operations of each foreign trace that has gained spans."""

    def epoch(self) -> str:
        """Return a token that `rewrite` and `set_pruned` change, voiding cursors and indexes."""

    def changes(self, since: str | None) -> Changes:
        """Return a page of changes after a cursor. Call until the cursor stops advancing."""

    def scenes(self, keys: Collection[str], recent: Collection[RecentRow] = ()) -> list[Operation]:
        """Return these scenes' operations, unordered, each once, and without foreign spans.

        Raises if the answer keeps lacking one of the `recent` rows of these scenes.
        """

    def spans(self) -> Iterator[Operation]:
        """Yield every operation, foreign spans included, without holding them all in memory."""

    def find(self, wanted: SpanFilter) -> Iterator[Operation]:
        """Yield those of `spans()` that match. One that meets two conditions may come twice."""

    def descriptions(self) -> Iterator[Mention]:
        """Yield every mention of a memory, in any order. Ranks and scores may be left out."""

    def users(self) -> set[str]:
        """Return every value that `SpanFilter.users` would find an operation for."""

    def rejections(self, limit: int) -> tuple[int, list[Rejection]]:
        """Return the number of rejections, and the first `limit` of them."""

    def rewrite(self, changed: Iterable[Operation], removed: Iterable[Operation] = ()) -> None:
        """Change and remove operations from `spans()`. No later copy undoes a change."""

    def pruned(self) -> list[Pruned]:
        """Return the runs of pruned sequence numbers, sorted by process and then by number."""

    def set_pruned(self, runs: Iterable[Pruned], read: Bookmark) -> None:
        """Record these numbers as pruned: not lost, and refused if their spans arrive again."""

    def forget_inputs(self, keep: Iterable[str]) -> None:
        """Drop the rejections and bookmarks of all requests, and of all files but `keep`."""

    def compact(self) -> None:
        """Leave no byte of what was changed or removed in the store's files."""

    def verdicts(self, model: str | None = None) -> dict[TextPair, bool]:
        """Return whether each new text corrects the old, by `model` or else the last judge."""

    def add_verdict(self, pair: TextPair, model: str, corrects: bool) -> None: ...
