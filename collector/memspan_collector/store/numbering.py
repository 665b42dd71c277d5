"""Runs of pruned sequence numbers."""

from collections.abc import Iterable

from memspan_collector.model import Pruned


def joined(runs: Iterable[Pruned]) -> list[Pruned]:
    """In order, with those that touch or overlap made one."""
    merged: list[Pruned] = []
    for run in sorted(runs):
        if merged and merged[-1].process == run.process and run.first <= merged[-1].last + 1:
            merged[-1] = merged[-1]._replace(last=max(merged[-1].last, run.last))
        else:
            merged.append(run)
    return merged
