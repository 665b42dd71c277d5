"""Works out turns and loads from the foreign spans of one trace.

A foreign span is one that memspan's SDK did not write. The result depends on the spans alone, not
on the order in which they arrived.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import orjson

from memspan.conventions import Kind
from memspan_collector.ingest import model_calls, tool_exchanges, tool_operations
from memspan_collector.model import Form, Operation

_MAX_ANCESTORS = 1_000
# The service names that OpenTelemetry and openlit give to a program that sets none.
_UNNAMED = ("unknown_service", "default")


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
        if any(map(_is_memory, group)) or trace.shows_more_than_the_sdk(group)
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
        self.turn = self.id
        """The turn of the spans that are in no agent's run."""
        self.steps_before = 0
        """How many model calls of that turn are in other traces."""
        shown = [op for op in self.spans.values() if not op.is_context]
        if shown == roots and len(roots) == 1 and (loop := _tool_loop(roots[0])):
            self.turn, self.steps_before = loop
        if roots:
            self.root_spans[self.turn] = roots[-1]
        calls = [op for op in self.spans.values() if op.kind is Kind.PROMPT and op.messages]
        self._around_calls = {above.span_id for op in calls for above in self.ancestors(op)}
        self._calls = calls

    def ancestors(self, op: Operation) -> list[Operation]:
        """Return the ancestors that have arrived, nearest first."""
        found: dict[str, Operation] = {}
        while (parent := self.spans.get(op.parent_span_id or "")) and len(found) < _MAX_ANCESTORS:
            if parent.span_id in found:
                break
            found[parent.span_id] = op = parent
        return list(found.values())

    def is_kept(self, op: Operation) -> bool:
        """Return False for a provider's inner step, and for a call that is on record twice."""
        if op.kind is Kind.TURN and op.messages is None:
            return op.turn is not None
        ancestors = self.ancestors(op)
        is_inner = any(map(_is_memory, ancestors))
        if op.span_id in self._own_ids or (is_inner and op.kind in (Kind.RETRIEVE, Kind.PROMPT)):
            return False
        if op.kind is Kind.PROMPT:
            # A framework and its model client may both record a call. The client saw the request.
            is_copy = op.messages is None and any(
                above.kind is Kind.PROMPT and above.messages for above in ancestors
            )
            return not is_copy and op.span_id not in self._around_calls
        return op.kind is Kind.TURN or not any(_same_call(op, own) for own in self._native)

    def shows_more_than_the_sdk(self, group: list[Operation]) -> bool:
        """Return whether model calls and tools, with no memory span, make a turn.

        Instructions alone make none. Nor does anything while the SDK was recording the same
        program, because its turn is the better one.
        """
        shown = [op for op in group if any(role != "system" for role, _ in op.messages or ())]
        if not shown or any(op.turn for op in self.own):
            return False
        return not any(_same_program(op, own) for op in shown for own in self._native)

    def turn_of(self, op: Operation) -> str | None:
        if declared := op.turn or self._turn_by_member.get(op.span_id):
            return declared
        if own_turn := self._own_turn(op):
            return own_turn
        chain = [op, *self.ancestors(op)]
        agents = [above for above in chain if above.inferred][-1:]
        if not agents and chain[-1].parent_span_id is not None:  # a span in between is missing
            agents = [a for a in self._agents if a.started <= op.started and op.ended <= a.ended]
        if not agents and op.kind is Kind.RETRIEVE:
            agents = self._agents_given(op)
        return self._agent_turn(agents[0]) if len(agents) == 1 else self.turn

    def _agents_given(self, search: Operation) -> list[Operation]:
        """Return the run that a program passed its hits to, having searched just before it."""
        call = next((call for call in self._calls if call.ended >= search.ended), None)
        if call and any(model_calls.holds_a_hit(m.text, [search]) for m in call.messages or ()):
            return [above for above in self.ancestors(call) if above.inferred][-1:]
        return []

    def _own_turn(self, op: Operation) -> str | None:
        """Return the SDK's turn that was open in this trace while `op` ran."""
        over = {own.turn for own in self.own if own.kind is Kind.TURN and own.ended < op.started}
        begun = [own.turn for own in self.own if own.started <= op.ended and own.turn not in over]
        return next(filter(None, reversed(begun)), None)

    def _agent_turn(self, agent: Operation) -> str:
        return f"{agent.span_id}-{self.id[-8:]}"


def _is_memory(op: Operation) -> bool:
    return op.kind not in (Kind.TURN, Kind.PROMPT) or op.turn is not None


def _tool_loop(call: Operation) -> tuple[str, int] | None:
    """Return a turn for a step of a tool loop that is a trace by itself, and the earlier steps.

    All steps share the messages up to the question, and the id of the first tool call after it.
    """
    messages = tool_exchanges.prompt_of(call) or []
    asked = max((n + 1 for n, message in enumerate(messages) if message.role == "user"), default=0)
    if not asked or (first := tool_exchanges.first_call_of_turn(call)) is None:
        return None
    shared = orjson.dumps([call.session, call.user, first, *(m.text for m in messages[:asked])])
    roles = [message.role for message in messages[asked - 1 :]]
    steps = sum(role == "tool" != before for before, role in pairwise(roles))
    return hashlib.sha256(shared).hexdigest()[:32], steps


def _same_program(foreign: Operation, own: Operation) -> bool:
    if foreign.started > own.ended or own.started > foreign.ended:
        return False
    services = {s for s in (foreign.service, own.service) if s and not s.startswith(_UNNAMED)}
    asked = {text for role, text in (foreign.messages or ()) if role == "user"}
    return (
        len(services) < 2
        or own.input in asked
        or any(role == "user" and text in asked for role, text in own.messages or ())
    )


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
    if turn == trace.turn:  # a turn that is only guessed from its trace may mix users
        user = user if len({op.user for op in group} - {None}) <= 1 else None
    # A memory or model span can be the root of its trace, but its text is not the turn's.
    turn_span = root if root and root.kind is Kind.TURN else None
    work = [op for op in group if op.kind not in (Kind.TURN, Kind.PROMPT)]
    calls = model_calls.in_order([op for op in group if op.kind is Kind.PROMPT])
    declared = _first(op.input for op in [*own, *filter(None, [turn_span])] if op.kind is Kind.TURN)
    question = model_calls.question(declared, calls, work)
    if not own:  # the SDK has read the tools and numbered the calls of its own turn
        tool_spans = [op for op in group if op.kind is Kind.TURN]
        work += tool_operations.infer(calls, tool_spans, work, user)
        model_calls.number(calls, question, 1 + trace.steps_before * (turn == trace.turn))
    parts = [*work, *model_calls.prompts(calls, work, question or _first(op.query for op in work))]
    if parts and not own:
        parts += _turn_markers(turn, question, calls, parts, trace)
    for op in parts:
        yield replace(op, turn=turn, session=op.session or session, user=op.user or user)


def _turn_markers(
    turn: str | None,
    question: str | None,
    calls: list[Operation],
    parts: list[Operation],
    trace: _Trace,
) -> list[Operation]:
    """Return operations for the turn's start and replies, and for its end if that has arrived."""
    root = trace.root_spans.get(turn or "")
    turn_span = root if root and root.kind is Kind.TURN else None
    spans = [*parts, *calls, *filter(None, [root])]
    started, ended = min(op.started for op in spans), max(op.ended for op in spans)
    inferred = "its trace" if turn == trace.turn else root and root.inferred

    def marker(kind: Kind, time: int, label: str = "", **fields: Any) -> Operation:
        span_id = hashlib.sha256(f"{kind} {turn}{label}".encode()).hexdigest()[:16]
        return Operation(trace.id, span_id, kind, time, time, service=spans[0].service, **fields)

    def reply(call: Operation, time: int, label: str = "") -> Operation:
        return marker(
            Kind.ANSWER, time, label, output=call.output, call=call.call, purpose=call.purpose
        )

    markers = [marker(Kind.TURN_START, max(started - 1, 1), input=question, inferred=inferred)]
    answering, declared = model_calls.answering(calls), turn_span and turn_span.output
    if answering and declared not in (None, answering.output):
        answering = None
    # Other replies are kept as well: a summary turns up in later prompts.
    others = (call for call in calls if call.output and call is not answering)
    markers += [reply(call, call.ended, call.span_id) for call in others]
    if answering:
        markers.append(reply(answering, ended + 1))
    elif declared:
        markers.append(marker(Kind.ANSWER, ended + 1, output=declared))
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
