"""One turn as it happened, with each memory's state then and now."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from memspan.conventions import Kind
from memspan_collector.analysis.history import History
from memspan_collector.analysis.memory import Change, Event, State, Version
from memspan_collector.analysis.usage import Use, missing_spans, uses
from memspan_collector.model import Operation, TurnSummary


@dataclass(frozen=True, slots=True)
class Fact:
    """A memory that the turn retrieved or loaded."""

    use: Use
    content: Any
    """The text that the turn had, which may have changed since."""
    version: Version | None
    then: State
    now: State
    status: str | None
    status_now: str | None

    @property
    def id(self) -> str:
        return self.use.id

    @property
    def text_changed_since(self) -> bool:
        latest = self.now.version
        return bool(self.version and latest and self.version.fingerprint != latest.fingerprint)


@dataclass(frozen=True, slots=True)
class Replay:
    turn: TurnSummary
    operations: Sequence[Operation]
    facts: list[Fact]
    changes: list[Event]
    """What the turn wrote, changed or found changed."""
    history: History

    def of_kind(self, *kinds: Kind) -> list[Operation]:
        return [op for op in self.operations if op.kind in kinds]

    @property
    def finished(self) -> bool:
        return bool(self.of_kind(Kind.TURN))

    @property
    def missing_spans(self) -> int | None:
        return missing_spans(self.operations)

    @property
    def error(self) -> str | None:
        return next((op.failure for op in self.of_kind(Kind.TURN)), None)

    @property
    def feedback(self) -> Operation | None:
        return next(reversed(self.of_kind(Kind.FEEDBACK)), None)


def replay(
    turn: TurnSummary, operations: Sequence[Operation], history: History, now: int
) -> Replay:
    """`history` must cover every memory that the turn's `operations` name."""
    named = dict.fromkeys(mention.id for op in operations for mention in op.mentions)
    changes = [
        event
        for id_ in named
        for event in history.memory(id_).events
        if event.operation.turn == turn.id and event.change is not Change.FIRST_SEEN
    ]
    changes.sort(key=lambda event: event.operation.position)
    facts = [_fact(use, history, now) for use in uses(operations)]
    return Replay(turn, operations, facts, changes, history)


def _fact(use: Use, history: History, now: int) -> Fact:
    memory, moment = history.memory(use.id), use.moment
    then = memory.at(moment.position)
    hits = [hit for search, hit in use.hits if search.position <= moment.position]
    seen = hits[-1] if hits else use.hit
    if use.loaded and use.check is not None:
        seen = (
            use.check[1] if seen is None or use.check[1].fingerprint != seen.fingerprint else seen
        )
    version = then.version
    if seen and seen.fingerprint and (version is None or version.fingerprint != seen.fingerprint):
        version = memory.version_with(seen.fingerprint)
    content = seen.content if seen and seen.content is not None else version and version.content
    return Fact(
        use=use,
        content=content,
        version=version,
        then=then,
        now=memory.state,
        status=then.status_at(moment.ended),
        status_now=memory.state.status_at(now),
    )
