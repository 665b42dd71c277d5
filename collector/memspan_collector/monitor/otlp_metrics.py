"""Sends metrics over OTLP through OpenTelemetry's SDK, which reads its usual variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExplicitBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource

from memspan._otlp.destination import Destination
from memspan._otlp.span import SCOPE
from memspan_collector.monitor import metrics
from memspan_collector.monitor.metrics import Metric, Sample

_LAST_EXPORT_MILLISECONDS = 3_000


class OtlpMetrics:
    """Its counters start at 0 in each process, as those of any OpenTelemetry program do."""

    def __init__(
        self, to: Destination, resource: Resource, gauges: Callable[[], Iterable[Sample]]
    ) -> None:
        buckets = ExplicitBucketHistogramAggregation(metrics.BUCKETS)
        self._provider = MeterProvider(
            [PeriodicExportingMetricReader(_exporter(to))],
            resource,
            shutdown_on_exit=False,
            views=[View(instrument_name=metrics.DURATION.name, aggregation=buckets)],
        )
        meter = self._provider.get_meter(SCOPE)
        self._record: dict[Metric, Callable[[float, dict[str, str]], None]] = {
            metric: meter.create_counter(*_named(metric)).add
            if metric.kind == "counter"
            else meter.create_histogram(*_named(metric)).record
            for metric in metrics.CUMULATIVE
        }

        def observe(metric: Metric, options: CallbackOptions) -> list[Observation]:
            return [Observation(sample.value) for sample in gauges() if sample.metric is metric]

        for metric in metrics.GAUGES:
            name, unit, description = _named(metric)
            meter.create_observable_gauge(name, [partial(observe, metric)], unit, description)

    def add(self, samples: Iterable[Sample]) -> None:
        for metric, value, labels in samples:
            self._record[metric](value, dict(zip(metric.labels, labels, strict=True)))

    def close(self) -> None:
        self._provider.shutdown(_LAST_EXPORT_MILLISECONDS)


def _named(metric: Metric) -> tuple[str, str, str]:
    return metric.name, "s" if metric.in_seconds else "", metric.description


def _exporter(to: Destination) -> MetricExporter:
    if to.protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as over_grpc

        return over_grpc.OTLPMetricExporter(to.url)
    from opentelemetry.exporter.otlp.proto.http import metric_exporter as over_http

    return over_http.OTLPMetricExporter(to.url)
