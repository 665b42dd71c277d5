"""One memory as of a point in history: its past, its lineage, and the turns that it reached."""

from dataclasses import dataclass

from memspan_collector.analysis.history import History
from memspan_collector.analysis.lineage import DERIVATIONS, Root, roots
from memspan_collector.analysis.memory import Event, State, Version
from memspan_collector.model import Position, TurnSummary


@dataclass(frozen=True, slots=True)
class Story:
    id: str
    state: State
    status: str | None
    versions: list[Version]
    events: list[Event]
    derived_from: list[str]
    roots: list[Root]
    loaded_in: list[TurnSummary]
    history: History
    at: Position | None


def story(
    id_: str, history: History, loaded_in: list[TurnSummary], at: Position | None, time: int
) -> Story:
    """`history` must cover the memory and all of its ancestors."""
    memory = history.memory(id_)
    state = memory.at(at)
    parents = (e.source for e in history.edges(at) if e.target == id_ and e.relation in DERIVATIONS)
    return Story(
        id=id_,
        state=state,
        status=state.status_at(time),
        versions=[v for v in memory.versions if at is None or v.operation.position <= at],
        events=[e for e in memory.events if at is None or e.operation.position <= at],
        derived_from=list(dict.fromkeys(parents)),
        roots=roots(id_, history, at),
        loaded_in=loaded_in,
        history=history,
        at=at,
    )
