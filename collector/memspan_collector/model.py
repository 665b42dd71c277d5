"""Recorded facts, as ingest produces them, the store keeps them and the history reads them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from memspan.conventions import TOOL_PROVIDER, Kind, Presence, Role, Word

Position = tuple[int, str, int, str]
"""An operation's place in history: end time, process, sequence number, span."""


@dataclass(slots=True)
class Mention:
    """One memory's part in one operation. A field is None if the operation omits it."""

    id: str
    role: Role
    content: Any = None
    fingerprint: str | None = None
    metadata: dict[str, Any] | None = None
    store: str | None = None
    owner: str | None = None
    scope: str | None = None
    tier: str | None = None
    status: str | None = None
    origin: str | None = None
    source: str | None = None
    key: str | None = None
    derived_from: list[str] | None = None
    restates: str | None = None
    """The memory that this write only repeated, as inferred from a turn since removed."""
    importance: float | None = None
    expires_at: int | None = None
    written_at: int | None = None
    never_expires: bool | None = None
    trimmed: bool | None = None
    masked: bool | None = None
    rank: int | None = None
    score: float | None = None
    selected: bool | None = None
    drop_reason: str | None = None
    presence: Presence | None = None
    message: int | None = None

    def without_content(self) -> Mention:
        blank: dict[str, Any] = dict.fromkeys(MENTION_TEXTS)
        return replace(self, **blank)


class Message(NamedTuple):
    role: str
    text: str


class ToolCall(NamedTuple):
    name: str
    arguments: str
    """JSON with sorted keys, so that equal calls are equal, or else the model's own text."""

    @classmethod
    def of(cls, name: str, arguments: Any) -> ToolCall:
        """`arguments` is a JSON value, or its text."""
        try:
            value = json.loads(arguments) if arguments and isinstance(arguments, str) else arguments
            return cls(name, json.dumps(value or {}, ensure_ascii=False, sort_keys=True))
        except (ValueError, TypeError, RecursionError):
            return cls(name, str(arguments))

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


LOST_MESSAGE = Message("unknown", "[lost]")
"""Stands in a prompt for a message whose text was in a span that is missing."""

_CUT = "by a limit on the length of attributes; raise that limit"
CUT_RECORDS = f"a list of memories was cut {_CUT}"
CUT_TEXT = f"text was cut {_CUT}"
"""The gaps of a span whose JSON was cut short on its way here."""


class Relation(Word):
    """How the source of an edge relates to its target."""

    DERIVED = "derived"
    SUMMARIZED = "summarized"
    RESTATED = "restated"
    """Never reported, only inferred."""
    SUPERSEDED = "superseded"
    EVIDENCE = "evidence"
    SUPPORTS = "supports"
    CONTRADICTS = "contradicts"
    DUPLICATES = "duplicates"


class Link(NamedTuple):
    source: str
    relation: Relation
    target: str


class Form(Word):
    """Where an operation came from."""

    NATIVE = "native"
    """A span in memspan's own format."""
    FOREIGN = "foreign"
    """Another sender's span. It is no part of history until its trace has been assembled."""
    ASSEMBLED = "assembled"
    """Built from the foreign spans of a trace, and rebuilt whenever the trace gains a span."""


# The fields that hold users' text, beside `Operation.messages`.
OPERATION_TEXTS = (
    "query",
    "input",
    "output",
    "reason",
    "error_message",
    "filters",
    "tools",
    "tool_calls",
)
MENTION_TEXTS = ("content", "metadata", "drop_reason")

IN_TURN, ALONE = "t", "s"
"""The first letter of a scene's key. A turn's id or a span follows."""

ERASED = "[erased]"
"""What stands in place of erased words."""


@dataclass(slots=True)
class Operation:
    """One span, with times in Unix nanoseconds. To add a field, see `store/codec.py`."""

    trace_id: str
    span_id: str
    kind: Kind
    started: int
    ended: int
    process: str = ""
    sequence: int = 0
    turn: str | None = None
    session: str | None = None
    user: str | None = None
    mentions: list[Mention] = field(default_factory=list)

    form: Form = Form.NATIVE
    members: list[str] | None = None
    """The span ids that a foreign turn lists as its own."""
    name: str | None = None
    parent_span_id: str | None = None
    service: str | None = None
    provider: str | None = None
    method: str | None = None
    model: str | None = None
    inferred: str | None = None
    """What the turn, a tool's operation, or a supersede's successor was inferred from."""
    store: str | None = None
    owner: str | None = None
    error: str | None = None
    pending: bool | None = None
    historical: bool | None = None
    lower_is_better: bool | None = None
    status: str | None = None
    approved_by: str | None = None
    relation: Relation | None = None
    feedback_ok: bool | None = None
    turn_spans: int | None = None
    claims: list[str] | None = None
    """Earlier spans that belong to this inferred turn, each as its trace id and span id."""
    trimmed: int | None = None
    masked: int | None = None
    gaps: list[str] | None = None

    query: str | None = None
    input: str | None = None
    output: str | None = None
    reason: str | None = None
    error_message: str | None = None
    messages: list[Message] | None = None
    call: int | None = None
    """For a prompt or a reply, the number of its model call within the turn, from 1."""
    purpose: str | None = None
    """The side task that the model call seemed to do; see `memspan.conventions.Purpose`."""
    inferred_ids: str | None = None
    """Which of the words "session" and "user" name an id that was inferred."""
    clock: str | None = None
    """Which machine's clock gave the times. None if the sender does not say."""
    embedder: str | None = None
    input_tokens: int | None = None
    """For a reply, the size of its prompt as the model's server counted it."""
    filters: str | None = None
    """A search's conditions beside its owner and store, as JSON. None if they are unknown."""
    tool_choice: str | None = None
    """Set for a model call that offered tools; see `memspan.tool_choice` in docs/reference.md."""
    tools: str | None = None
    """The tools' definitions as JSON, unless the turn's last call with tools had the same."""
    tool_calls: str | None = None
    """For a turn's end, the tool calls in the model's last reply, as JSON."""

    @property
    def position(self) -> Position:
        return (self.ended, self.process, self.sequence, self.trace_id + self.span_id)

    @property
    def span(self) -> str:
        return self.trace_id + self.span_id

    @property
    def is_from_tool_call(self) -> bool:
        """Whether the operation was inferred from a tool call in a model request."""
        return self.provider == TOOL_PROVIDER and self.inferred is not None

    @property
    def scene(self) -> str:
        """The key of the operation's scene: its turn, or its own span if it is in no turn."""
        return ALONE + self.span if self.turn is None else IN_TURN + self.turn

    @property
    def is_context(self) -> bool:
        """Whether this is a foreign span that shows neither memory nor a prompt by itself."""
        surrounds = self.kind in (Kind.TURN, Kind.PROMPT) and self.turn is None
        return self.form is Form.FOREIGN and surrounds and self.messages is None

    @property
    def has_content(self) -> bool:
        return (
            self.messages is not None
            or any(getattr(self, name) is not None for name in OPERATION_TEXTS)
            or any(getattr(m, name) is not None for m in self.mentions for name in MENTION_TEXTS)
        )

    def without_content(self) -> Operation:
        blank: dict[str, Any] = dict.fromkeys((*OPERATION_TEXTS, "messages"))
        return replace(self, mentions=[m.without_content() for m in self.mentions], **blank)

    @property
    def failed(self) -> bool:
        return self.error is not None

    @property
    def failure(self) -> str | None:
        """The error in words. `_OTHER` is OpenTelemetry's type for an error that has none."""
        if self.error is None:
            return None
        parts = [None if self.error == "_OTHER" else self.error, self.error_message]
        return ": ".join(filter(None, parts)) or "failed"

    def having(self, *roles: Role) -> list[Mention]:
        return [mention for mention in self.mentions if mention.role in roles]

    def links(self) -> Iterator[Link]:
        """The lineage that this operation reports."""
        if self.failed:
            return
        for mention in self.mentions:
            if mention.derived_from:
                yield from (Link(id_, Relation.DERIVED, mention.id) for id_ in mention.derived_from)
            if mention.restates is not None:
                yield Link(mention.restates, Relation.RESTATED, mention.id)
        if self.kind is Kind.SUMMARIZE:
            yield from self._pairs(Role.SOURCE, Relation.SUMMARIZED, Role.WRITTEN)
        elif self.kind is Kind.SUPERSEDE:
            yield from self._pairs(Role.SUBJECT, Relation.SUPERSEDED, Role.WRITTEN, Role.SUCCESSOR)
        elif self.kind is Kind.TRANSITION:
            yield from self._pairs(Role.EVIDENCE, Relation.EVIDENCE, Role.SUBJECT)
        elif self.kind is Kind.LINK and self.relation is not None:
            yield from self._pairs(Role.SUBJECT, self.relation, Role.TARGET)

    def _pairs(self, source: Role, relation: Relation, *targets: Role) -> Iterator[Link]:
        for target in self.having(*targets):
            for mention in self.having(source):
                yield Link(mention.id, relation, target.id)


@dataclass(frozen=True, slots=True)
class TurnSummary:
    id: str
    session: str | None
    user: str | None
    input: str | None
    output: str | None
    started: int
    inferred: str | None = None
    """What the turn was inferred from, if the program did not declare it."""
    inferred_ids: str | None = None
    """Which of the words "session" and "user" name an id that was inferred."""

    @property
    def user_inferred(self) -> bool:
        return "user" in (self.inferred_ids or "")

    @property
    def session_inferred(self) -> bool:
        return "session" in (self.inferred_ids or "")


@dataclass(frozen=True, slots=True)
class Rejection:
    """Input that could not be read: a line of a file, or a span of a request, counted from 1."""

    file: str
    line: int
    cause: str


class Arrival(Word):
    """What became of a span that was offered to the store."""

    NEW = "new"
    KNOWN = "known"
    PRUNED = "pruned"


class Pruned(NamedTuple):
    """A run of one process's sequence numbers that were removed on purpose."""

    process: str
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class Health:
    """What was recorded, and what is known to be missing from it."""

    spans: int
    turns: int
    services: list[str]
    lost_spans: int
    trimmed_values: int
    masked_secrets: int
    gaps: dict[str, int]
    rejected: int
    rejections: list[Rejection]
    """The first few of the `rejected` inputs."""
    unended_turns: int = 0
    """Turns with a start and no end: they are still running, or were cut off."""


class TextPair(NamedTuple):
    """The fingerprints of an older text and a newer one."""

    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Bookmark:
    """How far a spool file has been read. `head` differs if the file was replaced."""

    file: str
    offset: int = 0
    line: int = 0
    head: str = ""
