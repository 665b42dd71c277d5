"""Lists of turns and totals, worked out from a store's operations."""

from collections import Counter, defaultdict

from memspan.conventions import Kind
from memspan_collector.model import Health, Operation, Rejection, TurnSummary


def turns(operations: list[Operation]) -> list[TurnSummary]:
    """Oldest first."""
    by_turn = defaultdict(list)
    for op in sorted(operations, key=lambda op: op.position):
        if op.turn is not None:
            by_turn[op.turn].append(op)
    found = []
    for id_, ops in by_turn.items():
        frame = [op for op in ops if op.kind in (Kind.TURN_START, Kind.TURN)]
        summary = TurnSummary(
            id_,
            min((op.session for op in ops if op.session is not None), default=None),
            min((op.user for op in ops if op.user is not None), default=None),
            next((op.input for op in frame if op.input is not None), None),
            next((op.output for op in reversed(ops) if op.output is not None), None),
            min(op.started for op in ops),
            next((op.inferred for op in frame if op.inferred is not None), None),
        )
        found.append(summary)
    return sorted(found, key=lambda turn: (turn.started, turn.id))


def health(operations: list[Operation], rejected: int, rejections: list[Rejection]) -> Health:
    """Sequence numbers must be closed up over pruned spans."""
    numbers = defaultdict(list)
    for op in operations:
        numbers[op.process].append(op.sequence)
    gaps = Counter(gap for op in operations for gap in op.gaps or ())
    return Health(
        spans=len(operations),
        turns=len({op.turn for op in operations} - {None}),
        services=sorted({op.service or "" for op in operations}),
        lost_spans=sum(max(max(each) - len(each), 0) for each in numbers.values()),
        trimmed_values=sum(op.trimmed or 0 for op in operations),
        masked_secrets=sum(op.masked or 0 for op in operations),
        gaps=dict(sorted(gaps.items(), key=lambda item: (-item[1], item[0]))),
        rejected=rejected,
        rejections=rejections,
    )
