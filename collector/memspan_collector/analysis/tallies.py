"""How much each memory was used, and how many got how far."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.memory import Change, Memory
from memspan_collector.analysis.status import is_retired

OFTEN = 3
"""Retrieved in this many turns."""


@dataclass(frozen=True, slots=True)
class Tally:
    """One memory over the whole recording. The counts are of turns."""

    memory: Memory
    retrieved: int
    loaded: int
    undecided: int
    """Retrieved, and not known to be loaded or not."""

    @property
    def last_changed(self) -> int:
        return self.memory.events[-1].operation.ended if self.memory.events else 0


@dataclass(frozen=True, slots=True)
class Funnel:
    """Counts of memories. One that was loaded with no search counts as retrieved too."""

    stored: int
    retrieved: int
    loaded: int
    undecided: int
    """Retrieved, and not known ever to have been loaded or not."""


def tallies(inquiry: Inquiry) -> dict[str, Tally]:
    found = {}
    for id_, memory in inquiry.history.memories.items():
        uses = [fact.use for _, fact in inquiry.appearances.get(id_, ())]
        found[id_] = Tally(
            memory,
            retrieved=sum(bool(use.retrieved) for use in uses),
            loaded=sum(bool(use.loaded) for use in uses),
            undecided=sum(use.loaded is None for use in uses),
        )
    return found


def funnel(tallied: Iterable[Tally]) -> Funnel:
    stored = [tally for tally in tallied if _was_stored(tally)]
    return Funnel(
        stored=len(stored),
        retrieved=sum(bool(tally.retrieved or tally.loaded) for tally in stored),
        loaded=sum(bool(tally.loaded) for tally in stored),
        undecided=sum(bool(tally.undecided and not tally.loaded) for tally in stored),
    )


def passed_over(tallied: Sequence[Tally]) -> list[Tally]:
    """Often retrieved and known never to have been loaded, most often first."""
    found = [t for t in tallied if t.retrieved >= OFTEN and not t.loaded and not t.undecided]
    return sorted(found, key=lambda tally: -tally.retrieved)


def never_retrieved(tallied: Sequence[Tally]) -> list[Tally]:
    """Live, and in no turn's hits or prompt; the oldest first."""
    found = [
        tally
        for tally in tallied
        if not (tally.retrieved or tally.loaded or is_retired(tally.memory.state.status))
        and _was_stored(tally)
    ]
    return sorted(found, key=lambda tally: tally.memory.first_named)


def _was_stored(tally: Tally) -> bool:
    """Not a mere name in a link, nor a write that only ever failed."""
    events = tally.memory.events
    return bool(tally.loaded) or any(event.change is not Change.FAILED for event in events)
