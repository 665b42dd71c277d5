"""Spans on the host's tracer provider, and sampling."""

import asyncio
import json
import random
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest
import requests
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import memspan
from memspan import Record
from memspan import conventions as names
from memspan._otlp import protobuf
from memspan_collector.ingest import reading
from model_server import model_server
from otlp import collector
from recording import MEMSPAN, Recording


def hosted(**options):
    provider, spans = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    return provider, spans


def one_request(provider):
    with provider.get_tracer("app").start_as_current_span("request") as request:
        with memspan.turn("q") as turn:
            memspan.retrieve("q", [Record("a", "Likes green tea")])
        assert trace.get_current_span() is request
    return turn


def test_on_the_hosts_provider_spans_nest_in_its_trace(folder, backend, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    provider, exported = hosted()
    memspan.init(folder.path, tracer_provider=provider)
    one_request(provider)
    memspan.shutdown()
    spans = {span.context.span_id: span for span in exported.get_finished_spans()}
    assert {s.name: s.parent and spans[s.parent.span_id].name for s in spans.values()} == {
        "request": None,
        "memspan.turn": "request",
        "memspan.turn_start": "memspan.turn",
        "search_memory": "memspan.turn",
    }
    assert backend.seen == [], "the environment's endpoint is the host's to use"


@pytest.mark.parametrize("make", [lambda: hosted(sampler=ALWAYS_OFF)[0], trace.NoOpTracerProvider])
def test_the_hosts_sampling_leaves_local_history_whole(folder, make):
    provider = make()
    memspan.init(folder.path, tracer_provider=provider)
    shown = folder.show(one_request(provider))
    assert ([row["id"] for row in shown["memories"]], folder.doctor()["spans"]) == (["a"], 3)


@pytest.mark.parametrize("through", ["http", "grpc", "host"])
def test_a_span_that_comes_by_spool_and_by_otlp_counts_once(folder, tmp_path, through):
    agent = Recording(tmp_path / "agent")
    with collector(folder, "--grpc-port", "0") as running:
        provider = TracerProvider(shutdown_on_exit=False)
        exporter = OTLPSpanExporter(f"{running.url}/v1/traces")
        options = {
            "http": {"endpoint": running.url},
            "grpc": {"endpoint": f"http://127.0.0.1:{running.grpc_port}", "protocol": "grpc"},
            "host": {"tracer_provider": provider},
        }
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        memspan.init(agent.path, **options[through])
        turn = one_request(provider)
        assert memspan.flush()
        assert (folder.doctor()["spans"], folder.column(turn, "content")) == (3, {"a": None})
        folder.invoke("import", *map(str, agent.spool_files()))
    assert (folder.doctor()["spans"], folder.column(turn, "content")) == (
        3,
        {"a": "Likes green tea"},
    )


def test_openinference_documents_stay_within_the_attribute_limit(folder):
    provider, exported = hosted()
    memspan.init(folder.path, tracer_provider=provider, export_content=True, openinference=True)
    memspan.retrieve("tea", [Record(n, {"n": n}, score=1 / n) for n in range(1, 101)])
    (span,) = exported.get_finished_spans()
    assert span.dropped_attributes == 0
    assert span.attributes["input.value"] == "tea"
    assert span.attributes["retrieval.documents.30.document.content"] == '{"n":31}'
    assert len(json.loads(span.attributes[names.RECORDS])) == 100


def parents(exported):
    spans = {span.context.span_id: span for span in exported.get_finished_spans()}
    return {span.name: span.parent and spans[span.parent.span_id].name for span in spans.values()}


def test_a_turn_is_the_current_span_and_has_the_same_ids_locally(folder):
    provider, exported = hosted()
    memspan.init(folder.path, tracer_provider=provider)
    with memspan.turn("q"):
        propagate.inject(headers := {})
        with provider.get_tracer("app").start_as_current_span("tool"):
            memspan.retrieve("q", [])
    assert trace.get_current_span() is trace.INVALID_SPAN
    assert parents(exported) == {
        "memspan.turn": None,
        "memspan.turn_start": "memspan.turn",
        "tool": "memspan.turn",
        "search_memory": "tool",
    }
    (turn,) = folder.spans("turn")
    assert headers["traceparent"].startswith(f"00-{turn.trace_id}-{turn.span_id}-")
    hosts = [span.context for span in exported.get_finished_spans() if span.name != "tool"]
    assert {(f"{ids.trace_id:032x}", f"{ids.span_id:016x}") for ids in hosts} == {
        (span.trace_id, span.span_id) for span in folder.spans()
    }


def test_tasks_and_generators_keep_their_own_turns_span(folder, caplog):
    provider, exported = hosted()
    memspan.init(folder.path, tracer_provider=provider)

    async def task(name):
        with memspan.turn(name):
            memspan.store(Record(name))
            await asyncio.sleep(0)
            provider.get_tracer("app").start_span(name).end()

    async def both():
        await asyncio.gather(task("a"), task("b"))

    def stream(name):
        with memspan.turn(name):
            yield
            memspan.store(Record(name))

    asyncio.run(both())
    assert list(zip(stream("c"), stream("d"), strict=True))
    assert trace.get_current_span() is trace.INVALID_SPAN
    traces = {s.attributes[names.RECORD_ID]: s.trace_id for s in folder.spans("store")}
    assert traces == {s.attributes[names.INPUT]: s.trace_id for s in folder.spans("turn_start")}
    own = {s.name: f"{s.context.trace_id:032x}" for s in exported.get_finished_spans()}
    assert (own["a"], own["b"]) == (traces["a"], traces["b"])
    assert caplog.messages == []


def test_a_seeded_program_gets_new_ids_in_each_run(folder):
    for _ in range(2):
        random.seed(1)
        memspan.init(folder.path, tracer_provider=hosted()[0])
        memspan.store(Record("a"))
    assert folder.doctor()["spans"] == 2


UNCHANGED = """
import sys, requests
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export

if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
with trace.get_tracer("app").start_as_current_span("request"):
    messages = [{"role": "user", "content": "Hello"}]
    requests.post(sys.argv[1] + "/chat/completions", json={"model": "m", "messages": messages})
"""


@pytest.mark.parametrize(
    "launcher", [[MEMSPAN, "run", "--"], [Path(MEMSPAN).with_name("opentelemetry-instrument")]]
)
def test_an_unchanged_program_gets_turns_on_its_global_provider(
    folder, backend, monkeypatch, launcher
):
    monkeypatch.setenv("MEMSPAN_TRACER_PROVIDER", "global")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    with model_server() as model:
        done = folder.run(*launcher, sys.executable, "-c", UNCHANGED, model.url)
    assert done.returncode == 0, done.stderr
    sent = {span.name: span for span in backend.spans}
    assert sent["memspan.turn"].parent_span_id == sent["request"].span_id
    own = sorted(span.span_id.hex() for span in backend.spans if span.name != "request")
    assert own == sorted(span.span_id for span in folder.spans())


def test_an_inferred_turn_is_current_while_its_request_is_sent(folder):
    class Traced(requests.adapters.HTTPAdapter):
        def get_connection_with_tls_context(self, *args, **options):
            pool = super().get_connection_with_tls_context(*args, **options)
            get = pool._get_conn
            pool._get_conn = lambda timeout: propagate.inject(headers) or get(timeout)
            return pool

    memspan.init(folder.path, tracer_provider=hosted()[0])
    headers, body = {}, {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    with model_server() as model, requests.Session() as session:
        session.mount("http://", Traced())
        session.post(f"{model.url}/chat/completions", json=body)
    (turn,) = folder.spans("turn")
    assert headers["traceparent"].startswith(f"00-{turn.trace_id}-{turn.span_id}-")
    assert trace.get_current_span() is trace.INVALID_SPAN


def ask_without_a_turn(model, number):
    fact = f"Owns exactly {number} potted ferns"
    memspan.retrieve(f"Question {number}?", [Record(number, fact)])
    messages = [("system", fact), ("user", f"Question {number}?")]
    body = {"model": "m", "messages": [{"role": r, "content": text} for r, text in messages]}
    requests.post(f"{model.url}/chat/completions", json=body, timeout=60)


@pytest.mark.parametrize("declared", [True, False])
def test_the_sampler_exports_whole_turns(folder, backend, monkeypatch, declared):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    memspan.init(folder.path, endpoint=backend.url)
    with model_server() as model:
        for number in range(30):
            with memspan.turn("q") if declared else nullcontext():
                ask_without_a_turn(model, number)
    assert memspan.flush()
    sent = Counter(backend.values(names.KIND))
    assert 0 < sent["turn"] < len(folder.turns()) == 30
    assert set(sent.values()) == {sent["turn"]}
    receiver = Recording(folder.path.with_name("receiver"))
    with receiver.project().dataset.storage.open_to_add() as store:
        spans = (span for _, _, body, _ in backend.seen for span in protobuf.spans(body))
        store.add(map(reading.operation, spans))
    assert all(len(receiver.rows(turn["id"])) == 1 for turn in receiver.turns())


@pytest.mark.parametrize(
    ("setting", "parent_flags", "sent"),
    [
        ("OTEL_TRACES_SAMPLER=always_off", "01", 0),
        ("OTEL_TRACES_SAMPLER=parentbased_always_off", "01", 3),
        ("OTEL_TRACES_SAMPLER=always_on", "00", 3),
        ("OTEL_SERVICE_NAME=default-sampler", "00", 0),
        ("MEMSPAN_EXPORT_UNSAMPLED=true", "00", 3),
    ],
)
def test_the_sampler_and_the_parent_govern_export_alone(
    folder, backend, monkeypatch, setting, parent_flags, sent
):
    monkeypatch.setenv(*setting.split("="))
    memspan.init(folder.path, endpoint=backend.url)
    remote = propagate.extract({"traceparent": f"00-{'a' * 32}-{'b' * 16}-{parent_flags}"})
    with trace.use_span(trace.get_current_span(remote)), memspan.turn("q"):
        memspan.store(Record("a"))
    assert memspan.flush()
    assert (len(backend.spans), folder.doctor()["spans"]) == (sent, 3)


@pytest.mark.parametrize("limit", [40, 300, 2048])
def test_what_a_length_limit_leaves_is_kept_and_the_rest_is_unknown(folder, backend, limit):
    provider = TracerProvider(
        shutdown_on_exit=False, span_limits=SpanLimits(max_span_attribute_length=limit)
    )
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{backend.url}/v1/traces")))
    memspan.init(folder.path, tracer_provider=provider, export_content=True)
    hits = [
        Record(f"m{n}", f"Fact {n} is “é” " + f"word{n} " * 20, score=1 / n) for n in range(1, 40)
    ]
    with memspan.turn("q", user="u1") as turn:
        turn.retrieve("q", hits)
        turn.prompt([("system", "\n".join(hit.content for hit in hits)), ("user", "q")])
    receiver, file = Recording(folder.path.with_name("receiver")), folder.path / "cut.pb"
    file.write_bytes(backend.bytes)
    assert receiver.json("import", str(file))[0]["rejections"] == []
    rows = receiver.rows(turn)
    assert limit // 150 <= len(rows) < len(hits)
    for hit in hits[: len(rows)]:
        assert hit.content.startswith(rows[hit.id]["content"] or "")
        assert rows[hit.id]["loaded"] is not False
    assert "limit on the length of attributes" in " ".join(receiver.doctor()["gaps"])
    assert receiver.json("check") == folder.json("check") == []
    receiver.invoke("import", *map(str, folder.spool_files()))
    assert receiver.show(turn) == folder.show(turn)


def test_langfuse_is_told_that_a_prompt_is_no_generation(folder, backend):
    memspan.init(folder.path, endpoint=backend.url, openinference=True)
    with model_server() as model:
        ask_without_a_turn(model, 1)
    assert memspan.flush()
    with_model = backend.values(names.MODEL)
    assert backend.values("langfuse.observation.type") == ["span"] * len(with_model) != []
