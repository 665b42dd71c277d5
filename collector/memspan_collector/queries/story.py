"""One memory as of a point in history: its past, its lineage, and the turns that it reached."""

from dataclasses import dataclass, field

from memspan_collector.history.earned import Earned, earned
from memspan_collector.history.history import DERIVATIONS, Edge, History
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.lineage import Root, Trust
from memspan_collector.history.memory import Event, State, Version
from memspan_collector.history.source import Lookup
from memspan_collector.history.status import Status
from memspan_collector.model import Position


@dataclass(frozen=True, slots=True)
class Story:
    id: str
    status: Status | None
    earned: Earned
    trust: Trust
    roots: list[Root]
    loaded_in: list[str]
    """The ids of the turns that loaded the memory, oldest first."""
    descendants: list[str]
    """The ids of all memories derived from this one, directly or not."""
    reached: list[str]
    """The ids of the turns that loaded the memory or a descendant."""
    state: State = field(repr=False)
    parents: list[Edge] = field(repr=False)
    versions: list[Version] = field(repr=False)
    events: list[Event] = field(repr=False)
    history: History = field(repr=False)
    at: Position | None = field(repr=False)


def story(id_: str, inquiry: Inquiry, lookup: Lookup, at: Position | None, time: int) -> Story:
    until = None if at is None else at[0]
    loaded_in = lookup.turns_that_loaded([id_], until)
    memory = inquiry.history.memory(id_)
    descendants = inquiry.ancestry.descendants(id_, at)
    parents = {e.source: e for e in reversed(inquiry.history.edges_into(id_, DERIVATIONS, at))}
    return Story(
        id=id_,
        status=memory.at(at).status_at(time),
        earned=earned(id_, inquiry, lookup, at, time),
        trust=inquiry.ancestry.trust(id_, at),
        roots=inquiry.ancestry.roots(id_, at),
        loaded_in=loaded_in,
        descendants=descendants,
        reached=lookup.turns_that_loaded([id_, *descendants], until) if descendants else loaded_in,
        state=inquiry.confirmations.state(id_, at),
        parents=list(reversed(parents.values())),
        versions=[v for v in memory.versions if at is None or v.operation.position <= at],
        events=[e for e in memory.events if at is None or e.position <= at],
        history=inquiry.history,
        at=at,
    )
