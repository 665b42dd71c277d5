"""One turn as it happened, with each memory's state at the time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from memspan.conventions import Kind
from memspan_collector.history.facts import (
    Fact,
    facts_of,
    is_whole,
    missing_spans,
    without_feedback,
)
from memspan_collector.history.history import History
from memspan_collector.history.memory import Change, Event
from memspan_collector.history.user_passages import last_entry
from memspan_collector.model import Message, Operation, TurnSummary


@dataclass(eq=False)
class Scene:
    """A turn, or one operation that ran outside any turn."""

    turn: TurnSummary | None
    operations: Sequence[Operation] = field(repr=False)
    events: Sequence[Event] = field(repr=False)
    history: History = field(repr=False)

    @property
    def key(self) -> str:
        return self.operations[0].scene

    @property
    def started(self) -> int:
        return (self.turn or self.operations[0]).started

    @property
    def ended(self) -> int:
        """When the last operation ended, not counting feedback."""
        return (without_feedback(self.operations) or self.operations)[-1].ended

    @cached_property
    def facts(self) -> list[Fact]:
        return facts_of(self.operations, self.history)

    @cached_property
    def loaded(self) -> list[Fact]:
        return [fact for fact in self.facts if fact.loaded]

    @cached_property
    def relied_on(self) -> list[Fact]:
        """The facts that were loaded as current, and not marked as historical."""
        return [fact for fact in self.loaded if not fact.historical]

    @property
    def changes(self) -> list[Event]:
        """The events in which the scene wrote or changed a memory, or found it changed."""
        return [event for event in self.events if event.change is not Change.FIRST_SEEN]

    @cached_property
    def writes(self) -> list[Event]:
        return [event for event in self.events if event.is_write]

    def of_kind(self, *kinds: Kind) -> list[Operation]:
        return [op for op in self.operations if op.kind in kinds]

    @property
    def user(self) -> str | None:
        return None if self.turn is None else self.turn.user

    @property
    def question(self) -> str | None:
        return None if self.turn is None else self.turn.input

    @property
    def typed(self) -> str:
        """What the user said: the question, or its last entry if it is a transcript."""
        question = self.question or ""
        return last_entry(question) or question

    @property
    def last(self) -> Operation:
        """The last operation of the turn's own work, before later feedback or side calls."""
        work = (
            op
            for op in reversed(self.operations)
            if op.kind not in (Kind.FEEDBACK, Kind.TURN_START) and op.purpose is None
        )
        return next(work, None) or (without_feedback(self.operations) or self.operations)[-1]

    @cached_property
    def side_calls(self) -> dict[int | None, str]:
        """The purpose of each model call that did not serve the answer, by call number."""
        return _side_calls(self.operations)

    @property
    def main_prompts(self) -> list[Operation]:
        return [op for op in self.of_kind(Kind.PROMPT) if op.call not in self.side_calls]

    @property
    def main_messages(self) -> list[list[Message]]:
        """Each main prompt's messages. A side call may summarise another user's session."""
        return [op.messages for op in self.main_prompts if op.messages]

    @property
    def finished(self) -> bool:
        return bool(self.of_kind(Kind.TURN))

    @cached_property
    def whole(self) -> bool:
        return is_whole(self.operations)

    @property
    def missing_spans(self) -> int | None:
        return missing_spans(self.operations)

    @property
    def error(self) -> str | None:
        return next((op.failure for op in reversed(self.of_kind(Kind.TURN))), None)

    @property
    def feedback(self) -> Operation | None:
        return next(reversed(self.of_kind(Kind.FEEDBACK)), None)

    @property
    def expected(self) -> str | None:
        """The fact that the feedback says the agent should have used."""
        return None if self.feedback is None else self.feedback.input

    @property
    def has_text(self) -> bool:
        """False if the scene was recorded with content capture off, or its text was erased."""
        return any(op.has_content for op in without_feedback(self.operations))

    @property
    def judged_bad(self) -> bool:
        return self.feedback is not None and self.feedback.feedback_ok is False


def scenes_of(operations: Iterable[Operation], history: History) -> dict[str, Scene]:
    """Group sorted operations into scenes, by key. Stored ones must pass `History.adopt` first."""
    grouped: dict[str, list[Operation]] = defaultdict(list)
    for op in operations:
        grouped[op.scene].append(op)
    return {
        k: Scene(_summary(own), own, history.events_of(own), history) for k, own in grouped.items()
    }


def load_scenes(keys: Collection[str], history: History) -> dict[str, Scene]:
    return scenes_of(history.adopt(history.source.operations(keys)), history) if keys else {}


def _summary(operations: Sequence[Operation]) -> TurnSummary | None:
    # Feedback may name a turn that was pruned, has not arrived or never existed.
    operations = without_feedback(operations)
    if not operations or (id_ := operations[0].turn) is None:
        return None
    frames = [op for op in operations if op.kind in (Kind.TURN_START, Kind.TURN)]
    # The SDK records the chosen answer on the turn's end span; no side call overrides it.
    ended = any(op.kind is Kind.TURN and op.output is not None for op in frames)
    skipped = _side_calls(operations)
    outputs = (
        op.output
        for op in reversed(operations)
        if op.output is not None and op.call not in skipped and not (ended and op.purpose)
    )
    inferred_ids = {name for op in operations for name in (op.inferred_ids or "").split()}
    return TurnSummary(
        id_,
        min({op.session for op in operations if op.session is not None}, default=None),
        min({op.user for op in operations if op.user is not None}, default=None),
        next((op.input for op in reversed(frames) if op.input is not None), None),
        next(outputs, None),
        min(op.started for op in operations),
        next((op.inferred for op in frames if op.inferred is not None), None),
        " ".join(sorted(inferred_ids)) or None,
    )


def _side_calls(operations: Sequence[Operation]) -> dict[int | None, str]:
    """Return the side calls' purposes. If every call has a purpose, none counts as a side call."""
    purposes = {op.call: op.purpose for op in operations if op.purpose and op.call is not None}
    has_main = any(op.kind is Kind.PROMPT and op.call not in purposes for op in operations)
    return purposes if has_main else {}  # type: ignore[return-value]
