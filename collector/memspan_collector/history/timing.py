"""Which operations count as calls, and how long each took."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from memspan.conventions import Kind
from memspan_collector.history.selection import TURN_KINDS, provider_of
from memspan_collector.model import Operation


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
            earlier = turns.get(op.turn, op)
            is_first = op.started <= earlier.started
            turns[op.turn] = op if is_first else replace(op, started=earlier.started)
    return list(turns.values())


def calls(operations: Sequence[Operation]) -> Iterator[tuple[Operation, str | None, int | None]]:
    """Yield each turn and each call in it, with its provider or model, and its duration."""
    for turn in whole_turns(operations):
        yield turn, None, duration(turn)
    for op in operations:
        took = duration(op)
        if op.kind not in TURN_KINDS or (op.kind is Kind.ANSWER and took):
            # A reported operation names its store only in its records, and may have none.
            yield op, op.model or (provider_of(op) if took else None), took
