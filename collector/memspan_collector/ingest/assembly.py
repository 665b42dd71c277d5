"""Works out turns and loads from the foreign spans of one trace.

A foreign span is one that memspan's SDK did not write. The result depends on the spans alone, not
on the order in which they arrived.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from memspan.conventions import Kind, Role
from memspan_collector.ingest import content
from memspan_collector.model import Form, Operation

# JavaScript's spans start on a whole millisecond, so one may seem to start before the last ended.
_CLOCK_SLACK = 2_000_000
_MAX_ANCESTORS = 1_000


def assemble(foreign: list[Operation], native: list[Operation]) -> list[Operation]:
    """Return the trace's operations, grouped into turns.

    `native` holds the SDK's spans in this trace, and its spans from the same time in other traces.
    """
    if not foreign:
        return []
    trace = _Trace(foreign, native)
    groups: dict[str | None, list[Operation]] = defaultdict(list)
    for op in trace.spans.values():
        if trace.is_kept(op):
            groups[trace.turn_of(op)].append(op)
    taken = {op.span for op in native}
    return [
        replace(op, form=Form.ASSEMBLED, members=None)
        for turn, group in groups.items()
        if not all(op.is_context for op in group)
        for op in _turn(turn, group, trace)
        if op.span not in taken
    ]


class _Trace:
    def __init__(self, foreign: list[Operation], native: list[Operation]) -> None:
        self.id = foreign[0].trace_id
        self.spans = {op.span_id: op for op in sorted(foreign, key=lambda op: op.position)}
        # Feedback may be given inside a later request, whose spans are no part of its turn.
        work = (op for op in native if op.kind is not Kind.FEEDBACK)
        self._native = sorted(work, key=lambda op: op.position)
        self.own = [op for op in self._native if op.trace_id == self.id]
        self._own_ids = {op.span_id for op in self.own}
        ends = [op for op in self.spans.values() if op.kind is Kind.TURN]
        self._agents = [op for op in ends if op.inferred]
        self._turn_by_member = {span: op.turn for op in ends for span in op.members or ()}
        self.root_spans = {op.turn: op for op in ends if op.turn}
        self.root_spans |= {self._agent_turn(op): op for op in self._agents}
        roots = [op for op in self.spans.values() if op.parent_span_id is None and not op.turn]
        if roots:
            self.root_spans[self.id] = roots[-1]

    def ancestors(self, op: Operation) -> list[Operation]:
        """Return the ancestors that have arrived, nearest first."""
        found: dict[str, Operation] = {}
        while (parent := self.spans.get(op.parent_span_id or "")) and len(found) < _MAX_ANCESTORS:
            if parent.span_id in found:
                break
            found[parent.span_id] = op = parent
        return list(found.values())

    def is_kept(self, op: Operation) -> bool:
        """Return False for a provider's inner step, and for a call that the SDK recorded too."""
        if op.kind is Kind.TURN:
            return op.turn is not None
        is_inner = any(not above.is_context for above in self.ancestors(op))
        if op.span_id in self._own_ids or (is_inner and op.kind in (Kind.RETRIEVE, Kind.PROMPT)):
            return False
        return op.is_context or not any(_same_call(op, own) for own in self._native)

    def turn_of(self, op: Operation) -> str | None:
        if declared := op.turn or self._turn_by_member.get(op.span_id):
            return declared
        if own_turn := self._own_turn(op):
            return own_turn
        chain = [op, *self.ancestors(op)]
        agents = [above for above in chain if above.inferred][-1:]
        if not agents and chain[-1].parent_span_id is not None:  # a span in between is missing
            agents = [a for a in self._agents if a.started <= op.started and op.ended <= a.ended]
        return self._agent_turn(agents[0]) if len(agents) == 1 else self.id

    def _own_turn(self, op: Operation) -> str | None:
        """Return the SDK's turn that was open in this trace while `op` ran."""
        over = {own.turn for own in self.own if own.kind is Kind.TURN and own.ended < op.started}
        begun = [own.turn for own in self.own if own.started <= op.ended and own.turn not in over]
        return next(filter(None, reversed(begun)), None)

    def _agent_turn(self, agent: Operation) -> str:
        return f"{agent.span_id}-{self.id[-8:]}"


def _same_call(foreign: Operation, own: Operation) -> bool:
    if foreign.kind is not own.kind:
        return False
    ids, own_ids = ({mention.id for mention in op.mentions} for op in (foreign, own))
    overlap = foreign.started <= own.ended and own.started <= foreign.ended
    if foreign.trace_id == own.trace_id:
        # A program may report a call after the provider returned, so the spans need not overlap.
        return (overlap and (ids <= own_ids or foreign.provider == own.provider)) or (
            bool(ids) and ids == own_ids
        )
    same_provider = foreign.provider is not None and foreign.provider == own.provider
    return overlap and same_provider and ids <= own_ids


def _turn(turn: str | None, group: list[Operation], trace: _Trace) -> Iterator[Operation]:
    root = trace.root_spans.get(turn or "")
    own = [op for op in trace.own if op.turn == turn]
    around = [*own, *([root] if root else []), *group, *trace.ancestors(group[0])]
    session, user = _first(op.session for op in around), _first(op.user for op in around)
    if turn == trace.id:  # a turn that is only guessed from its trace may mix users
        user = user if len({op.user for op in group} - {None}) <= 1 else None
    # A memory or model span can be the root of its trace, but its text is not the turn's.
    turn_span = root if root and root.kind is Kind.TURN else None
    work = [op for op in group if op.kind not in (Kind.TURN, Kind.PROMPT)]
    calls = [op for op in group if op.kind is Kind.PROMPT]
    question = _first(op.input for op in [*own, *filter(None, [turn_span])] if op.kind is Kind.TURN)
    parts = [*work, *_prompts(calls, work, question or _first(op.query for op in work))]
    if not own:
        parts += _turn_markers(turn, root, turn_span, calls, parts, trace.id)
    for op in parts:
        yield replace(op, turn=turn, session=op.session or session, user=op.user or user)


def _prompts(
    calls: list[Operation], work: list[Operation], question: str | None
) -> Iterator[Operation]:
    if all(call.messages is None for call in calls):
        return
    for call in calls:
        before = [
            op
            for op in work
            if not op.failed and op.ended <= min(call.started + _CLOCK_SLACK, call.ended)
        ]
        hits, written = (
            [mention for op in before for mention in op.having(role)]
            for role in (Role.HIT, Role.WRITTEN)
        )
        # The prompt belongs to the moment at which it was sent.
        sent = max([call.started, *(op.ended + 1 for op in before)])
        checks = content.check_prompt(call, hits, written, question)
        yield replace(call, ended=sent, mentions=checks, output=None)


def _turn_markers(
    turn: str | None,
    root: Operation | None,
    turn_span: Operation | None,
    calls: list[Operation],
    parts: list[Operation],
    trace_id: str,
) -> list[Operation]:
    """Return operations for the turn's start and answer, and for its end if that has arrived."""
    spans = [*parts, *calls, *filter(None, [root])]
    started, ended = min(op.started for op in spans), max(op.ended for op in spans)
    inferred = "its trace" if turn == trace_id else root and root.inferred

    def marker(kind: Kind, time: int, **fields: Any) -> Operation:
        span_id = hashlib.sha256(f"{kind} {turn}".encode()).hexdigest()[:16]
        return Operation(trace_id, span_id, kind, time, time, service=spans[0].service, **fields)

    prompts = (call.messages for call in calls if call.messages)
    asked = (text for role, text in reversed(next(prompts, [])) if role == "user")
    question = (turn_span and turn_span.input) or next(asked, None)
    answer = (turn_span and turn_span.output) or _first(call.output for call in reversed(calls))
    markers = [marker(Kind.TURN_START, max(started - 1, 1), input=question, inferred=inferred)]
    if answer is not None:
        markers.append(marker(Kind.ANSWER, ended + 1, output=answer))
    if root is not None:
        end = marker(Kind.TURN, ended + 2, inferred=inferred)
        if turn_span is not None:
            end.error, end.error_message = turn_span.error, turn_span.error_message
            end.trimmed, end.masked = turn_span.trimmed, turn_span.masked
        if root.members is not None:
            missing = set(root.members) - {op.span_id for op in parts}
            end.turn_spans = len(parts) + len(markers) + len(missing)
        markers.append(end)
    return markers


def _first(values: Iterable[str | None]) -> str | None:
    return next((value for value in values if value is not None), None)
