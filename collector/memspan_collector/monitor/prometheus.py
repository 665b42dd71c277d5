"""Writes metrics in Prometheus's text format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from prometheus_client import exposition, metrics_core
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from memspan_collector.monitor import metrics
from memspan_collector.monitor.metrics import Metric, Sample
from memspan_collector.monitor.state import HAS_CAUGHT_UP, State
from memspan_collector.rules.rule import Rule

_BOUNDS = [floatToGoString(bound) for bound in (*metrics.BUCKETS, "inf")]  # type: ignore[no-untyped-call]


class _Families(Collector):
    def __init__(self, families: Iterable[metrics_core.Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[metrics_core.Metric]:
        return self._families


def text(samples: Iterable[Sample]) -> bytes:
    """Return counters and gauges. Of two samples of one series, the later is shown."""
    series: dict[Metric, dict[tuple[str, ...], float]] = defaultdict(dict)
    for metric, value, labels in samples:
        series[metric][labels] = value
    return exposition.generate_latest(_Families(_family(*item) for item in series.items()))


def monitor_text(state: State, rules: Sequence[Rule], sends_findings: bool) -> bytes:
    """Return a monitor's metrics. Totals are left out while the first backlog is being counted,
    or the findings of the past would set off alerts."""
    gauges = text(state.gauges(sends_findings))
    if not state.get(HAS_CAUGHT_UP):
        return gauges
    counters = {metric.name: metric for metric in metrics.CUMULATIVE if metric.kind == "counter"}
    totals = list(state.totals())
    counted = (
        Sample(counters[n], total, labels) for n, labels, *_, total in totals if n in counters
    )
    durations = (row[1:] for row in totals if row[0] == metrics.DURATION.name)
    histogram = exposition.generate_latest(_Families(_histogram(metrics.DURATION, durations)))
    return text([*metrics.zeros(rules), *counted]) + histogram + gauges


def _name(metric: Metric) -> str:
    return metric.name.replace(".", "_") + "_seconds" * metric.in_seconds


def _family(metric: Metric, values: dict[tuple[str, ...], float]) -> metrics_core.Metric:
    is_gauge = metric.kind == "gauge"
    kind = metrics_core.GaugeMetricFamily if is_gauge else metrics_core.CounterMetricFamily
    family = kind(_name(metric), metric.description, labels=metric.labels)
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family


def _histogram(
    metric: Metric, buckets: Iterable[tuple[tuple[str, ...], int, int, float]]
) -> Iterator[metrics_core.Metric]:
    counts: dict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * len(_BOUNDS))
    sums: dict[tuple[str, ...], float] = defaultdict(float)
    for labels, bucket, samples, total in buckets:
        counts[labels][bucket] = samples
        sums[labels] += total
    family = metrics_core.HistogramMetricFamily(
        _name(metric), metric.description, labels=metric.labels
    )
    for labels, each in counts.items():
        family.add_metric(labels, list(zip(_BOUNDS, accumulate(each), strict=True)), sums[labels])
    yield family
