"""`collect` and `check --watch` as running programs."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import grpc
import pytest
import requests
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics_grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse,
)
from opentelemetry.sdk.resources import Resource

from memspan_collector import MemspanError
from memspan_collector.monitor.metrics import HITS, Sample
from memspan_collector.monitor.otlp_metrics import OtlpMetrics
from memspan_collector.monitor.running import find_endpoints
from otlp import collector
from otlp_backend import running_backend
from recording import MEMSPAN, until
from scenario import note, recalled, told

SECRET = note("theirs", "Takes insulin every morning", owner="u2")
ONE_LEAK = 'memspan_findings_total{rule="scope-leak",severity="error"} 1.0'


def test_a_collector_serves_metrics_and_sends_them_with_findings(recording, monkeypatch):
    with running_backend() as backend:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
        with collector(recording, token="sesame") as running:

            def scrape():
                headers = {"Authorization": "Bearer sesame"}
                return running.request("GET", "/metrics", headers=headers).body.decode()

            assert running.request("GET", "/metrics").status == 401
            assert "memspan_turns_total 0.0" in scrape()
            told(SECRET, user="u2")
            recalled(SECRET)
            until(lambda: ONE_LEAK in scrape() and backend.spans)
            running.process.terminate()
            assert running.process.wait() == 0
    assert backend.values("gen_ai.evaluation.name") == ["scope-leak"]
    (resource,) = backend.metrics[-1].resource_metrics
    sent = {metric.name: metric for metric in resource.scope_metrics[0].metrics}
    assert sent["memspan.turns"].sum.data_points[0].as_int == 2
    assert sent["memspan.operation.duration"].histogram.data_points[0].count == 2
    assert sent["memspan.check.lag"].unit == "s"
    (found,) = (point for point in sent["memspan.findings"].sum.data_points if point.as_int)
    assert [label.value.string_value for label in found.attributes] == ["scope-leak", "error"]


def test_metrics_go_over_grpc(monkeypatch):
    received = []

    class Service(metrics_grpc.MetricsServiceServicer):
        def Export(self, request, context):
            received.extend(request.resource_metrics[0].scope_metrics[0].metrics)
            return ExportMetricsServiceResponse()

    metrics_grpc.add_MetricsServiceServicer_to_server(
        Service(), server := grpc.server(ThreadPoolExecutor(1))
    )
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "grpc")
    monkeypatch.setenv(
        "OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    )
    server.start()
    try:
        sender = OtlpMetrics(find_endpoints().metrics, Resource({}), list)
        sender.add([Sample(HITS, 3)])
        sender.close()
    finally:
        server.stop(0)
    assert [(m.name, m.sum.data_points[0].as_int) for m in received] == [("memspan.hits", 3)]


def test_a_watching_check_prints_new_findings_and_serves_metrics(recording):
    command = [MEMSPAN, "check", "--watch", "--json", "--metrics-port", "0"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=recording.environment, text=True, **pipes) as process:
        try:
            url = re.search(r"http\S+", next(line for line in process.stderr if "Metrics" in line))[
                0
            ]
            told(SECRET, user="u2")
            leaking = recalled(SECRET)
            finding = json.loads(process.stdout.readline())
            assert (finding["rule"], finding["turn"]) == ("scope-leak", leaking.id)
            assert ONE_LEAK in requests.get(url, timeout=60).text
            assert requests.get(url, headers={"Host": "example.com"}, timeout=60).status_code == 403
        finally:
            process.terminate()
        assert process.communicate() == ("", "")
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--watch --user u1", "takes no filter"),
        ("--metrics-port 0", "need --watch"),
        ("--watch --host 0.0.0.0", "needs a token"),
    ],
)
def test_options_that_cannot_work_are_refused(folder, options, cause):
    with pytest.raises(MemspanError, match=cause):
        folder.invoke("check", *options.split())


@pytest.mark.parametrize(
    ("settings", "paths"),
    [
        ("EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:6006/a", ["/a/v1/traces", "/a/v1/metrics"]),
        ("EXPORTER_OTLP_ENDPOINT=http://localhost:4318", [None, None]),
        (
            "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:6006 METRICS_EXPORTER=none",
            ["/v1/traces", None],
        ),
        ("EXPORTER_OTLP_METRICS_ENDPOINT=http://127.0.0.1:9090/otlp", [None, "/otlp"]),
        ("EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:6006 SDK_DISABLED=true", [None, None]),
        ("EXPORTER_OTLP_ENDPOINT=nonsense", [None, None]),
    ],
)
def test_the_variables_name_the_endpoints_but_never_the_collector(monkeypatch, settings, paths):
    for setting in settings.split():
        monkeypatch.setenv(*f"OTEL_{setting}".split("="))
    found = find_endpoints("127.0.0.1", [4318])
    assert [to and urlsplit(to.url).path for to in found] == paths
