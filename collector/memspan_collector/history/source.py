"""The interfaces through which analysis reads stored history. The index implements them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from memspan_collector.model import Operation, Relation, TurnSummary


class Past(NamedTuple):
    """All that is needed to rebuild one memory."""

    operations: Sequence[Operation]
    """The operations that first mentioned, changed or linked the memory. Most hits do not."""
    restated: Sequence[tuple[str, str]]
    """Each memory that this memory was inferred to restate, with the span of the write."""


class Gap(NamedTuple):
    """Spans that a process numbered, but that never arrived."""

    spans: int
    since: int
    """When the span before the gap ended; 0 if there is none."""
    until: int


class Activity(NamedTuple):
    time: int
    scene: str


class Meaning(Protocol):
    """Compares texts with the embedding model of the `semantic` extra."""

    def similarities(self, text: str, others: Sequence[str]) -> list[float]:
        """Return for each of `others` about 0 if it is unrelated to the text, and up to 1."""


class HistorySource:
    """Stored scenes and memories. This base class is empty, for a recording held in memory."""

    def meaning(self) -> Meaning | None:
        return None

    def operations(self, scenes: Collection[str]) -> list[Operation]:
        return []

    def pasts(self, ids: Collection[str]) -> Mapping[str, Past]:
        return {}

    def targets(self, id_: str) -> Sequence[tuple[Relation, str]]:
        """Return the relation and target of each link out of a memory."""
        return ()

    def with_key(self, lookup_key: str) -> Sequence[tuple[int, str]]:
        """Return (write time, memory id) for each memory that has had this lookup key."""
        return ()

    def untainted(self, ids: Collection[str]) -> Collection[str]:
        """Return the ids for which `taint_sources.is_untainted` holds."""
        return ()

    def clocks(self) -> Collection[str]:
        """Return the clocks that spans name, or any two of them."""
        return ()

    def gaps(self) -> Mapping[str, Gap]:
        """Return the gaps, each under the id of the span that follows it."""
        return {}

    def activities(self, topic: str, since: int, until: int) -> Iterator[Activity]:
        """Yield a topic's activities from `since` to `until` inclusive, newest first."""
        return iter(())

    def turns_of(self, user: str | None, session: str | None) -> Iterator[str]:
        """Yield the scene keys of turns with this user and session; None allows any."""
        return iter(())

    def mentioning(self, id_: str, user: str | None, since: int) -> Iterator[str]:
        """Yield the scenes of this user, or of no user, that mention a memory from `since` on."""
        return iter(())


class Appearance(NamedTuple):
    """A turn that retrieved or loaded a memory."""

    scene: str
    user: str | None
    ended: int
    retrieved: bool


class Loads(NamedTuple):
    """How many turns loaded one version of a memory, and how many of them got bad feedback."""

    turns: int
    judged_bad: int
    undecided: int
    """Turns that retrieved any version, where it is unknown whether it was loaded."""


class EarlierTurn(NamedTuple):
    turn: TurnSummary
    side_replies: Sequence[str]
    """The replies of the turn's model calls other than the answer."""


class Lookup(Protocol):
    """Searches for `why` and a memory's story. `until`, if given, leaves out later turns."""

    def users_among(self, names: Collection[str]) -> set[str]:
        """Return the names that are some turn's user. The answers are cached."""

    def appearances(self, id_: str) -> list[Appearance]: ...

    def loads(self, id_: str, version: int | None, until: int | None) -> Loads: ...

    def turns_that_loaded(self, ids: Collection[str], until: int | None) -> list[str]:
        """Return the ids of the turns that loaded any of these memories, oldest first."""

    def memories_like(self, beginnings: Sequence[str], user: str | None) -> list[str]:
        """Return a few best and newest matches for word prefixes: the user's own, and anyone's."""

    def memories_open_to(self, user: str | None, limit: int | None) -> tuple[list[str], int]:
        """Return the newest memories that are no other user's, and how many there are in all."""

    def turns_like(
        self, beginnings: Sequence[str], user: str | None, until: int
    ) -> list[TurnSummary]:
        """Return a few of the user's best and newest matches for word prefixes, newest first."""

    def session_before(self, turn: TurnSummary, limit: int) -> tuple[int, list[EarlierTurn]]:
        """Return how many earlier turns of the session were skipped, and the rest, oldest first."""

    def sessionless_before(self, turn: TurnSummary, limit: int) -> list[EarlierTurn]:
        """Return the user's latest earlier turns that have no session, oldest first."""

    def totals(self) -> Counter[str]:
        """Return the sums of `counts.of_scene` and `counts.of_memory` over the recording."""
