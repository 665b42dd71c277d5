"""The metrics, and what a scene adds to them. No label's value comes from a recording."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from memspan.conventions import Kind, Role
from memspan_collector.history.activity_index import WRITES
from memspan_collector.history.scene import Scene
from memspan_collector.history.timing import duration
from memspan_collector.model import Operation
from memspan_collector.rules.findings import Finding
from memspan_collector.rules.rule import Rule, Severity

BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
"""The upper bounds of the duration histogram, in seconds."""


class Metric(NamedTuple):
    name: str
    """OpenTelemetry's name. Prometheus's has underscores, and a suffix for the unit or type."""
    description: str
    kind: Literal["counter", "gauge", "histogram"] = "counter"
    labels: tuple[str, ...] = ()
    in_seconds: bool = False


class Sample(NamedTuple):
    metric: Metric
    value: float = 1
    labels: tuple[str, ...] = ()


TURNS = Metric("memspan.turns", "Turns.")
SEARCHES = Metric("memspan.searches", "Searches of memory, failed ones included.")
EMPTY_SEARCHES = Metric("memspan.empty_searches", "Searches that are known to have found nothing.")
FAILED_SEARCHES = Metric("memspan.failed_searches", "Searches that ended in an error.")
HITS = Metric("memspan.hits", "Memories that searches returned.")
LOADS = Metric("memspan.loads", "Memories that reached a prompt, once for each turn.")
UNKNOWN_LOADS = Metric("memspan.unknown_loads", "Hits that may or may not have reached a prompt.")
ALL_WRITES = Metric("memspan.writes", "Writes to memory, failed ones included.")
FAILED_WRITES = Metric("memspan.failed_writes", "Writes that ended in an error.")
FINDINGS = Metric(
    "memspan.findings", "Findings that are not suppressed.", labels=("rule", "severity")
)
DURATION = Metric(
    "memspan.operation.duration",
    "How long timed operations took.",
    "histogram",
    ("operation",),
    True,
)
CUMULATIVE = (
    *(TURNS, SEARCHES, EMPTY_SEARCHES, FAILED_SEARCHES, HITS, LOADS, UNKNOWN_LOADS),
    *(ALL_WRITES, FAILED_WRITES, FINDINGS, DURATION),
)

LOST_SPANS = Metric("memspan.lost_spans", "Spans that were recorded but have not arrived.", "gauge")
CHECK_LAG = Metric(
    "memspan.check.lag", "How far checking is behind arrival.", "gauge", in_seconds=True
)
UNSENT_FINDINGS = Metric("memspan.unsent_findings", "Findings that wait for the endpoint.", "gauge")
GAUGES = (LOST_SPANS, CHECK_LAG, UNSENT_FINDINGS)

RECEIVED_SPANS = Metric("memspan.received_spans", "Spans that this collector took, with repeats.")
REJECTED_SPANS = Metric("memspan.rejected_spans", "Spans that this collector could not read.")


def zeros(rules: Iterable[Rule]) -> Iterator[Sample]:
    """Yield each counter at 0, since a series that starts at 1 shows no increase to an alert."""
    yield from (Sample(metric, 0) for metric in CUMULATIVE if not metric.labels)
    for rule in rules:
        yield from (Sample(FINDINGS, 0, (rule.id, severity.value)) for severity in Severity)


def of_operation(op: Operation) -> Iterator[Sample]:
    if op.kind is Kind.RETRIEVE:
        yield Sample(SEARCHES)
        if op.failed:
            yield Sample(FAILED_SEARCHES)
        elif hits := op.having(Role.HIT):
            yield Sample(HITS, len(hits))
        elif not op.gaps:
            yield Sample(EMPTY_SEARCHES)
    elif op.kind in WRITES:
        yield Sample(ALL_WRITES)
        if op.failed:
            yield Sample(FAILED_WRITES)
    if (nanoseconds := duration(op)) is not None:
        yield Sample(DURATION, nanoseconds / 1e9, (op.kind.value,))


def of_loads(scene: Scene) -> Iterator[tuple[str, Sample]]:
    """Yield a sample for each memory that a turn loaded or may have loaded, with its id."""
    for fact in scene.facts if scene.turn else ():
        if fact.loaded is not False:
            yield fact.id, Sample(LOADS if fact.loaded else UNKNOWN_LOADS)


def of_finding(finding: Finding) -> Sample:
    return Sample(FINDINGS, 1, (finding.rule, finding.severity.value))
