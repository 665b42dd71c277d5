"""The same traces, as each tool saves them, replay as their OTLP twin does.

samples/README.md says how the real tools' files were made.
"""

import csv
import io
import json
from datetime import datetime, timezone
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import ConsoleSpanExporter
from opentelemetry.trace import SpanContext, Status, StatusCode

from memspan._otlp import json_decoder
from memspan_collector.ingest.files.importing import import_file
from memspan_collector.storage import Storage
from otlp import as_protobuf, document
from trace_twin import EVENTS, GENAI, KEY, OPENINFERENCE, OWN, SPANS, TWIN, replay, replay_of

SAMPLES = Path(__file__).with_name("samples")
WITHOUT_EVENTS = [*OPENINFERENCE, *GENAI, *OWN]


def sample(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


def printed(**options):
    """OTLP as protobuf's own printer writes it, with ids in base64."""
    return MessageToDict(TracesData.FromString(as_protobuf(TWIN)), **options)


def console():
    exporter = ConsoleSpanExporter(out=(out := io.StringIO()))
    for span in json_decoder.spans(TWIN):

        def context(id_, trace=span.trace_id):
            return id_ and SpanContext(int(trace, 16), int(id_, 16), is_remote=False)

        readable = ReadableSpan(
            span.name,
            context(span.span_id),
            context(span.parent_span_id),
            Resource({}),
            span.attributes,
            [Event(*event) for event in span.events],
            status=Status(StatusCode.ERROR, span.failure) if span.failure else Status(),
            start_time=span.started,
            end_time=span.ended,
        )
        exporter.export([readable])
    return out.getvalue()


def observation(span):
    """What Langfuse's OtelIngestionProcessor makes of a span."""

    def time(nanoseconds):
        moment = datetime.fromtimestamp(nanoseconds / 1e9, timezone.utc)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    rest, sides = dict(span.attributes), {}
    for side in ("input", "output"):
        prefix, listed = f"llm.{side}_messages.", {}
        for name in [name for name in rest if name.startswith(prefix)]:
            index, _, field = name.removeprefix(prefix).split(".")
            listed.setdefault(index, {})[field] = rest.pop(name)
        whole = rest.pop(f"{side}.value", None) or rest.pop(f"gen_ai.{side}.messages", None)
        sides[side] = whole or list(listed.values()) or None
    kinds = {"LLM": "GENERATION", "chat": "GENERATION", "invoke_agent": "AGENT"}
    kind = rest.get("openinference.span.kind") or kinds.get(rest.get("gen_ai.operation.name"))
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in rest.items()}
    return {
        "id": span.span_id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_span_id,
        "type": kinds.get(kind, kind or "SPAN"),
        "name": span.name,
        "startTime": time(span.started),
        "endTime": time(span.ended),
        "level": "ERROR" if span.failure else "DEFAULT",
        "statusMessage": span.failure,
        "metadata": {"attributes": texts, "resourceAttributes": {}, "scope": {}},
        **sides,
    }


def langfuse(layout):
    traces = {}
    for span in json_decoder.spans(document(*WITHOUT_EVENTS)):
        traces.setdefault(span.trace_id, []).append(observation(span))
    return "\n".join(json.dumps(layout(*trace), indent=2) for trace in traces.items())


def downloaded(id_, observations):
    """The UI's download from Langfuse 3, in which metadata, input and output are JSON."""
    fields = ("metadata", "input", "output")
    listed = [o | {name: o[name] and json.dumps(o[name]) for name in fields} for o in observations]
    return {"trace": {"id": id_, "observations": listed}, "observations": listed}


def rewritten_csv(title="", **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(
        [*csv.reader(io.StringIO(sample("phoenix.csv"))), []]
    )
    return title + out.getvalue()


FILES = {
    "ids in base64": ("OTLP JSON", lambda: json.dumps(printed())),
    "snake case": ("OTLP JSON", lambda: json.dumps(printed(preserving_proto_field_name=True))),
    "Tempo": ("OTLP JSON", lambda: json.dumps({"batches": printed()["resourceSpans"]})),
    "Tempo's v2 API": ("OTLP JSON", lambda: json.dumps({"trace": printed()})),
    "Jaeger's v3 API": ("OTLP JSON", lambda: json.dumps({"result": TWIN})),
    "Jaeger's download": ("Jaeger", lambda: sample("jaeger.json")),
    "the console": ("console exporter", console),
    "the console and the program's output": (
        "console exporter",
        lambda: (
            "Starting\n[INFO] 2 of 3\n"
            + console().replace("}\n{", '}\n{"level": "info"}\nSaid:\n  {\'a\': 1}\n{')
        ),
    ),
    "Phoenix's download": ("Phoenix", lambda: sample("phoenix.jsonl")),
    "Phoenix's dataframe": ("Phoenix", lambda: sample("phoenix_dataframe.jsonl")),
    "Phoenix's CSV": ("Phoenix CSV", lambda: sample("phoenix.csv")),
    "Phoenix's CSV, saved again": (
        "Phoenix CSV",
        lambda: rewritten_csv("\ufeffSpans of June\r\n\r\n", delimiter=";", quoting=csv.QUOTE_ALL),
    ),
    "Langfuse 3's download": ("Langfuse", lambda: langfuse(downloaded)),
    "Langfuse 4's download": ("Langfuse", lambda: langfuse(lambda _, o: {"observations": o})),
    "Langfuse's API": ("Langfuse", lambda: langfuse(lambda id_, o: {"id": id_, "observations": o})),
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return [replay_of(tmp_path_factory.mktemp("twin"), *spans) for spans in (SPANS, WITHOUT_EVENTS)]


@pytest.fixture
def take(folder, tmp_path):
    def take(text):
        (tmp_path / "file").write_bytes(text.encode())
        return import_file(Storage(folder.path), tmp_path / "file", name="file")

    return take


def test_the_twin_has_something_to_get_wrong(twins):
    turns, shown, *_ = twins[0]
    assert [turn["output"] for turn in turns] == ["At Zoë's.", "Green tea.", None, "NA"]
    assert [[row["loaded"] for row in turn["memories"]] for turn in shown] == [
        [True, False],
        [True, False],
        [None],
        [True],
    ]
    assert shown[0]["memories"][0]["content"] == KEY
    assert len(SPANS) == len(WITHOUT_EVENTS) + len(EVENTS)


@pytest.mark.parametrize("name", FILES)
def test_a_file_replays_as_its_twin(folder, take, twins, name):
    format_, text = FILES[name]
    report = take(text())
    assert (report.format, report.problems) == (format_, [])
    assert replay(folder) == twins[format_ == "Langfuse"]  # Langfuse keeps no span events


@pytest.mark.parametrize(
    ("name", "good", "bad", "cause"),
    [
        ("Jaeger's download", '"spanID":"0000000000000017"', '"spanID":null', "spanID is not 16"),
        ("the console", '"start_time": "2025', '"start_time": "soon', "start_time is not an ISO"),
        ("the console", "}\n{", "}\nNo line break: {", "not JSON"),
        ("Phoenix's CSV", ",0000000000000017,", ",1.70E+15,", "context.span_id is not 16 hex"),
        ("Phoenix's CSV", "'document.score': -0.25}]", "", "retrieval.documents is cut off"),
        ("Phoenix's CSV", "[{'document.", "[{\u2018document.", "not a plain Python value"),
        ("Phoenix's CSV", "15:06:43+00:00", "15:06", "start_time is not an ISO 8601 time"),
    ],
)
def test_a_bad_span_is_named_and_the_rest_go_in(take, name, good, bad, cause):
    report = take(FILES[name][1]().replace(good, bad, 1))
    (problem,) = report.problems
    assert problem.startswith("file, line ")
    assert cause in problem
    assert report.added + report.other == len(SPANS) - 1


@pytest.mark.parametrize("constant", ["NaN", "-Infinity"])
@pytest.mark.parametrize("name", ["the console", "Phoenix's download", "ids in base64"])
def test_a_score_that_is_no_number_costs_only_the_score(folder, take, name, constant):
    text = FILES[name][1]()
    assert "-0.25" in text
    assert take(text.replace("-0.25", constant)).problems == []
    first = folder.turns()[0]
    rows = folder.rows(first["id"]).values()
    assert [(row["loaded"], row["score"] is None) for row in rows] == [(True, False), (False, True)]


def test_a_table_that_lacks_a_column_is_refused(take):
    (problem,) = take("context.span_id,name\n0000000000000001,search\n").problems
    assert problem == "file: the table has no column context.trace_id; save the whole dataframe"


def test_a_langfuse_download_without_content_says_where_to_get_it(take):
    listed = [observation(span) | {"metadata": "{}"} for span in json_decoder.spans(TWIN)]
    bare = [{k: v for k, v in each.items() if k not in ("input", "output")} for each in listed]
    (problem,) = take(json.dumps({"trace": {}, "observations": bare})).problems
    assert "without its observations' inputs and outputs. Fetch the whole trace" in problem


def test_a_trace_of_langfuses_older_sdk_has_its_own_ids_and_question(folder, take):
    def step(second, kind, given, returned):
        times = dict.fromkeys(("startTime", "endTime"), f"2025-03-01T10:00:0{second}.000Z")
        return {"id": f"step-{second}", "traceId": "chat/7", "type": kind, **times} | {
            "input": given,
            "output": returned,
        }

    hits = [{"page_content": "Likes green tea"}, {"page_content": "Owns two grey cats"}]
    trace = {
        "id": "chat/7",
        "timestamp": "2025-03-01T10:00:00.000Z",
        "userId": "u1",
        "input": {"question": "Drink?"},
        "output": "Tea.",
        "observations": [
            step(1, "RETRIEVER", "drinks", hits),
            step(2, "GENERATION", [{"role": "user", "content": "Likes green tea. So?"}], "Tea"),
        ],
    }
    assert take(json.dumps(trace)).problems == []
    (turn,) = folder.turns()
    assert (turn["user"], turn["input"], turn["output"]) == ("u1", "Drink?", "Tea.")
    assert [row["loaded"] for row in folder.rows(turn["id"]).values()] == [True, False]
