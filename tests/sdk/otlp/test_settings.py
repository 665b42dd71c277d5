"""What is sent, and where."""

import json
import random

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import memspan
from chat import chatting
from memspan import Record, Verb
from memspan import conventions as names
from memspan._otlp import destination
from model_server import ToolCall

CANARY = "canary"
GEN_AI = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def say_it_everywhere():
    """Each place that takes a user's text."""

    class Notes:
        def add(self, text):
            raise ValueError(text)

    nested = {CANARY: [CANARY, {"deep": CANARY}]}
    record = Record("a", f"A {CANARY} sings all day", metadata=nested)
    notes = memspan.wrap(Notes(), {"add": Verb("store", id="result", content="text")})
    with pytest.raises(ValueError, match=CANARY), memspan.turn(CANARY, user="u1") as turn:  # noqa: PT012
        memspan.store(record)
        memspan.store(Record("b", nested), error=CANARY)
        memspan.store(Record("c", score=CANARY, expires_at=CANARY))
        memspan.update(record, reason=CANARY)
        memspan.retrieve(CANARY, [record], dropped={"a": CANARY}, filters={"kind": CANARY})
        memspan.retrieve(nested, [CANARY.encode()], error=KeyError(CANARY))
        memspan.summarize(Record("s", CANARY), ["a"], CANARY)
        memspan.supersede("a", Record("d", CANARY), reason=CANARY)
        memspan.transition("a", "disputed", reason=CANARY)
        memspan.link("a", CANARY, "b")
        memspan.forget(["a"], reason=CANARY)
        turn.prompt([{"role": "system", "content": record.content}, {CANARY: CANARY}])
        turn.answer(CANARY)
        turn.feedback(False, CANARY)
        with chatting() as chat:
            chat.server.reply = lambda request: ToolCall("look", {"for": CANARY})
            tools = [{"type": "function", "function": {"name": "look", "description": CANARY}}]
            asked = [{"role": "user", "content": CANARY}]
            chat.client.chat.completions.create(model="m", messages=asked, tools=tools)
        notes.add(CANARY)
    assert memspan.flush()


@pytest.mark.parametrize("openinference", [False, True])
@pytest.mark.parametrize("through", ["outbox", "host"])
def test_with_content_off_no_text_is_in_the_bytes(folder, backend, through, openinference):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{backend.url}/v1/traces")))
    way = {"endpoint": backend.url} if through == "outbox" else {"tracer_provider": provider}
    memspan.init(folder.path, openinference=openinference, **way)
    say_it_everywhere()
    local = folder.spans()
    assert len(backend.spans) == len(local)
    assert CANARY.encode() not in backend.bytes
    assert all(CANARY.encode() not in f.read_bytes() for f in folder.path.glob("outbox/*/*"))
    holding = {name for s in local for name, value in s.attributes.items() if CANARY in str(value)}
    assert holding == names.CONTENT


@pytest.mark.parametrize(
    ("environment", "argument", "leaves"),
    [
        ({}, True, True),
        ({"MEMSPAN_EXPORT_CONTENT": "true"}, None, True),
        ({GEN_AI: "Span_Only"}, None, True),
        ({GEN_AI: "EVENT_ONLY"}, None, False),
        ({GEN_AI: "SPAN_ONLY"}, False, False),
        ({GEN_AI: "SPAN_ONLY", "MEMSPAN_EXPORT_CONTENT": "false"}, None, False),
    ],
)
def test_content_leaves_on_opt_in(folder, backend, monkeypatch, environment, argument, leaves):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    memspan.init(folder.path, endpoint=backend.url, export_content=argument)
    memspan.store(Record("a", CANARY))
    assert memspan.flush()
    assert (len(backend.spans), CANARY.encode() in backend.bytes) == (1, leaves)


def test_content_queued_earlier_stays_if_the_next_run_has_not_opted_in(folder, backend):
    backend.status = lambda body: 503
    memspan.init(folder.path, endpoint=backend.url, export_content=True)
    memspan.store(Record("a", CANARY))
    memspan.shutdown()
    backend.status = lambda body: 503 if CANARY.encode() in body else 200
    memspan.init(folder.path, endpoint=backend.url)
    assert memspan.flush()
    assert len(backend.spans) == 1


def test_the_hook_redacts_every_text_and_spares_the_local_copy(folder, backend):
    def redact(text):
        return text.replace(CANARY, "[bird]").replace("5550100", "[phone]")

    memspan.init(folder.path, endpoint=backend.url, export_content=True, redact=redact)
    memspan.store(Record("phone", {"number": 5550100, "age": 7}))
    say_it_everywhere()
    assert CANARY.encode() not in backend.bytes
    first, second, *_ = map(json.loads, backend.values(names.CONTENTS))
    assert first[0]["content"] == {"number": "[phone]", "age": 7}
    assert second[0]["content"] == "A [bird] sings all day"
    assert CANARY in folder.memory("a")["content"]


@pytest.mark.parametrize("redact", [lambda text: 1 / 0, lambda text: None])
def test_a_broken_hook_sends_no_text(folder, backend, redact):
    memspan.init(folder.path, endpoint=backend.url, export_content=True, redact=redact)
    say_it_everywhere()
    assert len(backend.spans) == len(folder.spans())
    assert CANARY.encode() not in backend.bytes


def test_the_standard_settings(folder, backend, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{backend.url}/base/")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20abc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=blue")
    memspan.init(folder.path)
    memspan.store(Record("a"))
    memspan.shutdown()
    ((path, headers, _, request),) = backend.seen
    assert path == "/base/v1/traces"
    assert (headers["Authorization"], headers["Content-Encoding"]) == ("Basic abc", "gzip")
    resource = {a.key: a.value.string_value for a in request.resource_spans[0].resource.attributes}
    assert (resource["service.name"], resource["team"]) == ("shop", "blue")
    assert list(folder.path.glob("outbox/*/*")) == []


@pytest.mark.parametrize(
    ("setting", "recorded"), [("OTEL_SDK_DISABLED=true", 0), ("OTEL_TRACES_EXPORTER=none", 1)]
)
def test_switched_off(folder, backend, monkeypatch, setting, recorded):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv(*setting.split("="))
    memspan.init(folder.path)
    memspan.store(Record("a"))
    memspan.shutdown()
    assert (len(folder.spans()), backend.seen) == (recorded, [])


@pytest.mark.parametrize(
    ("otel", "own", "recorded", "warning"),
    [
        ("true", "", 0, "Set MEMSPAN_ENABLED=true"),
        ("true", "true", 1, None),
        ("true", "false", 0, None),
        ("", "0", 0, None),
        ("", "maybe", 1, "must be true or false"),
    ],
)
def test_memspans_own_switch_wins(folder, monkeypatch, caplog, otel, own, recorded, warning):
    monkeypatch.setenv("OTEL_SDK_DISABLED", otel)
    monkeypatch.setenv("MEMSPAN_ENABLED", own)
    memspan.init(folder.path)
    memspan.init(folder.path)
    memspan.store(Record("a"))
    assert len(folder.spans()) == recorded
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)


def test_the_override_also_exports(folder, backend, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("MEMSPAN_ENABLED", "true")
    memspan.init(folder.path, endpoint=backend.url)
    memspan.store(Record("a"))
    assert memspan.flush()
    assert len(backend.seen) == 1


@pytest.mark.parametrize(
    ("endpoint", "protocol", "url", "way"),
    [
        ("http://h:4318", None, "http://h:4318/v1/traces", "http"),
        ("https://h/otel/v1/traces/", None, "https://h/otel/v1/traces", "http"),
        ("http://h:4317", None, "http://h:4317", "grpc"),
        ("h:9000", "grpc", "https://h:9000", "grpc"),
        ("http://h:4317", "http/protobuf", "http://h:4317/v1/traces", "http"),
    ],
)
def test_how_an_endpoint_is_read(endpoint, protocol, url, way):
    assert destination.find(endpoint, protocol) == destination.Destination(url, way)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"endpoint": "127.0.0.1:4318"}, "must start with http://"),
        ({"endpoint": "http://127.0.0.1:port"}, "must be an address such as"),
        ({"endpoint": "http://127.0.0.1", "protocol": "udp"}, "grpc or http/protobuf, not 'udp'"),
        ({"max_spool_mb": -1}, "MEMSPAN_MAX_SPOOL_MB must be a positive number"),
    ],
)
def test_a_bad_setting_is_named_and_recording_goes_on(folder, caplog, options, cause):
    memspan.init(folder.path, **options)
    memspan.store(Record("a"))
    assert cause in caplog.text
    assert len(folder.spans()) == 1


def test_sending_leaves_a_seeded_random_alone(folder, backend):
    memspan.init(folder.path, endpoint=backend.url)
    state = random.getstate()
    for status in (503, 200):
        backend.status = lambda body, status=status: status
        memspan.store(Record("a"))
        assert memspan.flush() is (status == 200)
    assert random.getstate() == state
