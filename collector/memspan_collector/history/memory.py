"""One memory's past: its versions, what happened to it, and its state at any point."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memspan.conventions import Word
from memspan_collector import formatting
from memspan_collector.history.origins.inference import Inference
from memspan_collector.history.status import EXPIRED, Status, is_retired
from memspan_collector.model import Operation, Position


@dataclass(slots=True, eq=False)
class Version:
    number: int
    content: Any
    """None if the text was not captured."""
    fingerprint: str
    trimmed: bool
    operation: Operation
    written: bool
    """Whether the version's write was recorded. If not, the version was only seen in a read."""


class State(NamedTuple):
    """What is known of a memory at one point. A field is None if it is unknown."""

    version: Version | None = None
    status: Status | None = None
    reported_status: Status | None = None
    """The status that the provider last reported. `supersede` and `forget` leave it alone."""
    superseded_by: str | None = None
    pending: bool = False
    written_at: int | None = None
    """When the text was last written, by a recorded write or else as the provider reports."""
    expires_at: int | None = None
    store: str | None = None
    owner: str | None = None
    scope: str | None = None
    tier: str | None = None
    origin: str | None = None
    source: str | None = None
    key: str | None = None
    importance: float | None = None
    metadata: dict[str, Any] | None = None
    inference: Inference | None = None
    """Where the text seems to come from. It is set only if no `origin` was reported."""

    @property
    def inferred_origin(self) -> str | None:
        return None if self.inference is None else self.inference.origin

    @property
    def likely_origin(self) -> str | None:
        return self.origin or self.inferred_origin

    @property
    def content(self) -> Any:
        return None if self.version is None else self.version.content

    @property
    def is_for_everyone(self) -> bool:
        return self.scope in ("shared", "agent")

    @property
    def is_transcript(self) -> bool:
        """Whether the tier is meant to hold every message, however slight or repeated."""
        return self.tier in ("working", "episodic")

    def status_at(self, time: int) -> Status | None:
        expired = self.expires_at is not None and self.expires_at <= time
        return EXPIRED if expired and not is_retired(self.status) else self.status


_UNKNOWN = State()


class Change(Word):
    STORED = "stored"
    UPDATED = "updated"
    SUMMARIZED = "summarized"
    FIRST_SEEN = "first_seen"
    """The memory existed before the recording began."""
    CHANGED_OUT_OF_SIGHT = "changed_out_of_sight"
    OLD_VERSION_RETURNED = "old_version_returned"
    SUPERSEDED = "superseded"
    TRANSITION = "transition"
    LINKED = "linked"
    FORGOTTEN = "forgotten"
    FAILED = "failed"


_WRITES = (Change.STORED, Change.UPDATED, Change.SUMMARIZED)


class Event(NamedTuple):
    memory: str
    change: Change
    operation: Operation
    before: State
    after: State
    others: tuple[str, ...] = ()
    """The successor, sources, evidence or link target."""
    version: Version | None = None
    """The version that the operation wrote or returned, if any."""

    @property
    def is_write(self) -> bool:
        return self.change in _WRITES

    @property
    def position(self) -> Position:
        return self.operation.position


@dataclass(slots=True, eq=False, repr=False)
class Memory:
    id: str
    state: State = _UNKNOWN
    """The latest state."""
    versions: list[Version] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    first_named: tuple[Position, int] = ((0, "", 0, ""), 0)
    """The position of the first operation to mention the memory, and the mention's index."""
    operations: list[Operation] = field(default_factory=list)
    """The operations that changed the memory. Applying only these rebuilds the same memory."""
    texts_filled_in: int = 0
    last_repeat: tuple[State, object] | None = None
    """The last hit that changed nothing, with the state then, so that equal hits are skipped."""
    states: list[State] = field(default_factory=list)
    _positions: list[Position] = field(default_factory=list)

    writers: dict[str, Position] = field(default_factory=dict)
    """The users in whose turns the memory was written, each with their first write's position."""

    def advance(self, position: Position, state: State) -> None:
        if state is not self.state and state != self.state:
            self.state = state
            self._positions.append(position)
            self.states.append(state)

    def at(self, position: Position | None) -> State:
        """Return the state just after `position`, or the latest state if it is None."""
        if position is None or not self._positions or position >= self._positions[-1]:
            return self.state
        index = bisect_right(self._positions, position)
        return self.states[index - 1] if index else _UNKNOWN

    def before(self, position: Position) -> State:
        index = bisect_left(self._positions, position)
        return self.states[index - 1] if index else _UNKNOWN

    def latest_events(self, until: Position) -> Iterator[Event]:
        """Yield the events up to and including `until`, newest first."""
        end = bisect_right(self.events, until, key=lambda event: event.position)
        return (self.events[index] for index in range(end - 1, -1, -1))

    def events_near(self, op: Operation, distance: int) -> list[Event]:
        """Return the events that ended within `distance` nanoseconds of `op`, oldest first."""
        start, end = (
            bisect_left(self.events, time, key=lambda event: event.operation.ended)
            for time in (op.ended - distance, op.ended + distance)
        )
        return self.events[start:end]

    def status_change(self, until: Position) -> Operation | None:
        """Return the last operation up to `until` that changed the status."""
        changes = (e for e in self.latest_events(until) if e.before.status != e.after.status)
        return next((event.operation for event in changes), None)

    def last_write(self, until: Position) -> Operation | None:
        return next((e.operation for e in self.latest_events(until) if e.is_write), None)

    def status_during(self, op: Operation) -> Status | None:
        return self.at(op.position).status_at(op.ended)

    def named(self, op: Operation | None = None) -> str:
        """Quote the memory for a message: its text as of `op`, else its first text, else its id."""
        content = self.at(None if op is None else op.position).content
        if content is None and (first := self.first_with_text):
            content = first.content
        return formatting.quote(content, self.id)

    @property
    def first_with_text(self) -> Version | None:
        return next((version for version in self.versions if version.content is not None), None)

    def version_with(self, fingerprint: str | None, by: Position | None = None) -> Version | None:
        """Return the latest version with this fingerprint that was known by the position `by`."""
        same = (v for v in reversed(self.versions) if v.fingerprint == fingerprint)
        return next((v for v in same if by is None or v.operation.position <= by), None)
