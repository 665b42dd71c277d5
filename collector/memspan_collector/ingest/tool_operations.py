"""Infers memory operations from the tool calls in a turn's foreign spans, by the SDK's rules."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from memspan._core.record import Record
from memspan._text.messages import ToolCall, ToolResult
from memspan.conventions import Kind, Role
from memspan.integrations.memory.tools import observer
from memspan.integrations.memory.tools.tool_use import ToolCaches, ToolContext, ToolUse
from memspan_collector.ingest import content, native, tool_exchanges
from memspan_collector.model import Mention, Operation

_FIELD_OF = {name: field for field, (name, _) in native.OPERATION_FIELDS.items()}


class _Run(NamedTuple):
    """One finished tool call."""

    call: ToolCall
    result: ToolResult
    source: Operation
    """The span that shows the result: a model call, or the tool's own span."""
    started: int
    ended: int
    is_earlier: bool = False


def infer(
    calls: list[Operation], tool_spans: list[Operation], work: list[Operation], user: str | None
) -> list[Operation]:
    """Return the operations of the memory tools. Each one's parent is the span that showed it.

    Args:
        calls: The turn's model calls, in order.
        work: The turn's memory spans. What one of them records is not inferred as well.
    """
    runs = list(_in_prompts(calls))
    seen = [(run.call.name, run.call.id) for run in runs if not run.is_earlier]
    for span in tool_spans:
        for call, result, _ in tool_exchanges.attached_to(span):
            # The prompt's copy is preferred, because it is what the model read. A tool's span
            # often has no id, or another id than the model gave.
            if call and result and not _take(seen, call):
                runs.append(_Run(call, result, span, span.started, span.ended))
    caches = ToolCaches()
    found: list[Operation] = []
    for run in sorted(runs, key=lambda run: (not run.is_earlier, run.ended)):
        made = _operations(run, work, user, caches)
        for op in [] if run.is_earlier else made:
            number = sum(other.parent_span_id == op.parent_span_id for other in found)
            op.span_id = hashlib.sha256(f"{op.span_id} {number}".encode()).hexdigest()[:16]
            # Operations that end together would be ordered by their ids.
            op.started = op.ended = run.ended + number
            found.append(op)
    return found


def _take(seen: list[tuple[str, str | None]], call: ToolCall) -> bool:
    same = [each for each in seen if each[0] == call.name]
    if same:
        seen.remove((call.name, call.id) if (call.name, call.id) in same else same[0])
    return bool(same)


def _in_prompts(calls: list[Operation]) -> Iterator[_Run]:
    awaited: list[ToolCall] = []
    seen: set[object] = set()
    previous: Operation | None = None
    for op in calls:
        for call, result, is_earlier in tool_exchanges.attached_to(op):
            if result is None:
                awaited += [call] if call else []
                continue
            # A retry, or a sender that leaves out the model's messages, shows a result again.
            key = (result.call_id or len(op.messages or ()), result.content)
            if key in seen or (is_earlier and previous is not None):
                continue
            seen.add(key)
            requested = None if is_earlier else tool_exchanges.take_call(awaited, result)
            if call := call or requested:
                started = 0 if previous is None else previous.started
                yield _Run(call, result, op, started, op.started - content.TOOL_ROOM, is_earlier)
        previous = op


def _operations(
    run: _Run, work: list[Operation], user: str | None, caches: ToolCaches
) -> list[Operation]:
    builders: list[_Builder] = []

    def new_span(kind: Kind, error: str | None) -> _Builder:
        builders.append(_Builder(run.source, kind, error))
        return builders[-1]

    end = run.ended + content.CLOCK_SLACK
    recorded = {op.kind for op in work if run.started <= op.ended <= end}
    if record := observer.reader_of(run.call, {}):
        record(ToolUse(ToolContext(user, caches, recorded, new_span), run.call, run.result))
    return [builder.op for builder in builders if not builder.is_discarded]


class _Builder:
    """A `ToolSpan` that fills in an operation."""

    def __init__(self, source: Operation, kind: Kind, error: str | None) -> None:
        self._limits = content.TextLimits()
        self.is_discarded = False
        self.op = Operation(source.trace_id, source.span_id, kind, 0, 0, service=source.service)
        self.op.parent_span_id = source.span_id
        if error is not None:
            self.op.error, self.op.error_message = "_OTHER", self._limits.text(error)

    def __enter__(self) -> _Builder:
        return self

    def __exit__(self, *_: Any) -> None:
        self._limits.close(self.op)

    def discard(self) -> None:
        self.is_discarded = True

    def set(self, name: str, value: object) -> None:
        setattr(self.op, _FIELD_OF[name], self._limits.label(value))

    def set_text(self, name: str, value: object) -> None:
        setattr(self.op, _FIELD_OF[name], self._limits.text(value))

    def gap(self, message: str, *, log: bool = True) -> None:
        content.add_gap(self.op, message)

    def mention(self, role: Role, id_: str) -> None:
        self.op.mentions.append(Mention(content.identifier(id_) or id_, role))

    def describe(
        self, role: Role, record: Record, *, version: str | None = None, rank: int | None = None
    ) -> None:
        self.mention(role, str(record.id))
        mention = self._limits.describe(self.op.mentions[-1], record.content)
        mention.store, mention.owner = map(self._limits.label, (record.store, record.owner))
        mention.fingerprint = version or mention.fingerprint
        mention.rank, mention.score = rank, content.number(record.score)
