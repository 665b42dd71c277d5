"""Closes sequence numbers up over pruned spans."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from memspan_collector.model import Operation, Pruned


def close_up(operations: Iterable[Operation], runs: Iterable[Pruned]) -> None:
    """Lower each number by how many before it were pruned. `runs` are in order."""
    ends: dict[str, list[int]] = defaultdict(list)
    totals: dict[str, list[int]] = defaultdict(lambda: [0])
    for process, first, last in runs:
        ends[process].append(last)
        totals[process].append(totals[process][-1] + last - first + 1)
    for op in operations:
        if op.process in ends:
            op.sequence -= totals[op.process][bisect_left(ends[op.process], op.sequence)]
