"""How long each kind of operation takes, and how often it fails."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from memspan.conventions import Kind
from memspan_collector.history.selection import TURN_KINDS, provider_of
from memspan_collector.model import Operation

_ORDER = [Kind.TURN, Kind.RETRIEVE, Kind.LOAD, Kind.PROMPT, Kind.ANSWER, *Kind]


@dataclass(frozen=True, slots=True)
class Latency:
    """Times are nanoseconds; None if no call was timed."""

    kind: Kind
    provider: str | None
    calls: int
    errors: int
    last_failure: Operation | None
    median: int | None
    p95: int | None
    slowest: int | None


def duration(op: Operation) -> int | None:
    """Return None for an operation whose span covers only the moment that it was recorded.

    That holds for one that the app reported afterwards, or that was inferred from a tool call. It
    holds for a prompt too, since the answer's span covers the model call.
    """
    if op.kind is Kind.PROMPT or op.is_from_tool_call:
        return None
    timed = op.kind is Kind.TURN or op.method or op.provider or op.model
    return op.ended - op.started if timed and op.ended > op.started else None


def whole_turns(operations: Iterable[Operation]) -> list[Operation]:
    """Return one span for each turn. An inferred turn has one for each of its model calls."""
    turns: dict[str | None, Operation] = {}
    for op in operations:
        if op.kind is Kind.TURN:
            turns[op.turn] = replace(op, started=min(op.started, turns.get(op.turn, op).started))
    return list(turns.values())


def latencies(operations: Sequence[Operation]) -> list[Latency]:
    groups: dict[tuple[Kind, str | None], list[Operation]] = defaultdict(list)
    if turns := whole_turns(operations):
        groups[Kind.TURN, None] = turns
    for op in operations:
        if op.kind not in TURN_KINDS or (op.kind is Kind.ANSWER and duration(op)):
            # A reported operation names its store only in its records, and may have none.
            provider = op.model or (provider_of(op) if duration(op) else None)
            groups[op.kind, provider].append(op)
    rows = [_latency(*key, ops) for key, ops in groups.items()]
    return sorted(rows, key=lambda row: (_ORDER.index(row.kind), -row.calls))


def _latency(kind: Kind, provider: str | None, operations: list[Operation]) -> Latency:
    times = sorted(filter(None, map(duration, operations)))
    failed = [op for op in operations if op.failed]
    last = max(failed, key=lambda op: op.position, default=None)
    median, p95, slowest = (_percentile(times, share) for share in (0.5, 0.95, 1))
    return Latency(kind, provider, len(operations), len(failed), last, median, p95, slowest)


def _percentile(ordered: Sequence[int], share: float) -> int | None:
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None
