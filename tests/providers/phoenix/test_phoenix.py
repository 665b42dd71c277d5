"""Export to a real Phoenix, and read the spans back."""

import json
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import requests

import memspan
from memspan import Record
from otlp import PROTOBUF, as_protobuf, collector
from recording import Recording, until
from scenario import note, recalled, told
from trace_twin import SPANS, TWIN, replay, replay_of

SERVE = Path(__file__).with_name("serve.py")


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("phoenix")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, SERVE, tmp_path, str(port)]) as server:
        server.url = f"http://127.0.0.1:{port}"
        yield server
        server.kill()


def test_a_retrieval_shows_as_documents(folder, phoenix, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "openinference.project.name=facts")
    # Phoenix is still starting, so these spans wait in the outbox.
    memspan.init(folder.path, endpoint=phoenix.url, export_content=True, openinference=True)
    hits = [Record(f"m{n}", f"Fact number {n} of many", score=1 - n / 100) for n in range(50)]
    with memspan.turn("What do you know?", session="s1", user="u1") as turn:
        turn.retrieve("facts", hits)
        turn.prompt([{"role": "system", "content": hits[0].content}])
        turn.answer("One fact.")

    def delivered():
        assert phoenix.poll() is None
        return memspan.flush()

    def stored():
        answer = requests.get(f"{phoenix.url}/v1/projects/facts/spans", timeout=60)
        found = answer.json()["data"] if answer.ok else []
        return len(found) == len(folder.spans()) and {span["name"]: span for span in found}

    until(delivered)
    spans = until(stored)
    search, whole = spans["search_memory"], spans["memspan.turn"]
    assert (search["span_kind"], whole["span_kind"]) == ("RETRIEVER", "AGENT")
    assert search["parent_id"] == whole["context"]["span_id"]
    attributes = search["attributes"]
    assert (attributes["input.value"], attributes["session.id"]) == ("facts", "s1")
    second = [attributes[f"retrieval.documents.1.document.{k}"] for k in ("id", "content", "score")]
    assert second == ["m1", "Fact number 1 of many", 0.99]
    assert whole["attributes"]["output.value"] == "One fact."
    prompt = spans["memspan.prompt"]["attributes"]
    assert prompt["llm.input_messages.0.message.role"] == "system"


def test_a_finding_shows_inside_its_turn(folder, phoenix, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{phoenix.url}/v1/traces")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "openinference.project.name=shop")
    memspan.init(folder.path, openinference=True)
    told(theirs := note("theirs", "Takes insulin every morning", owner="u2"), user="u2")
    leaking = recalled(theirs)
    until(memspan.flush)

    def stored():
        answer = requests.get(f"{phoenix.url}/v1/projects/shop/spans", timeout=60)
        return answer.ok and len(found := answer.json()["data"]) > len(folder.spans()) and found

    with collector(folder):
        spans = {span["context"]["span_id"]: span for span in until(stored)}
    (finding,) = (span for span in spans.values() if span["span_kind"] == "EVALUATOR")
    turn, attributes = spans[finding["parent_id"]], finding["attributes"]
    assert (turn["name"], turn["attributes"]["memspan.turn.id"]) == ("memspan.turn", leaking.id)
    assert finding["context"]["trace_id"] == turn["context"]["trace_id"]
    assert attributes["gen_ai.evaluation.name"] == "scope-leak"
    assert attributes["output.value"].endswith(f"/?turn={leaking.id}")
    assert "insulin" not in str(spans)


def test_what_phoenix_saves_replays_as_what_it_was_sent(phoenix, tmp_path):
    from phoenix.client import Client

    def sent():
        assert phoenix.poll() is None
        with suppress(requests.ConnectionError):
            headers = {"Content-Type": PROTOBUF}
            url = f"{phoenix.url}/v1/traces"
            return requests.post(url, as_protobuf(TWIN), headers=headers, timeout=60).ok

    def listed(route="spans"):
        page = requests.get(f"{phoenix.url}/v1/projects/default/{route}", timeout=60).json()
        return len(page["data"]) == len(SPANS) and page["data"]

    until(sent)
    lines = "\n".join(map(json.dumps, until(listed)))
    table = Client(base_url=phoenix.url).spans.get_spans_dataframe(project_identifier="default")
    files = [
        lines,
        json.dumps({"resource_spans": [{"scope_spans": [{"spans": listed("spans/otlpv1")}]}]}),
        table.to_csv(),
        table.to_json(orient="records", lines=True, date_format="iso"),
    ]
    twin = replay_of(tmp_path, *SPANS)
    for number, text in enumerate(files):
        (tmp_path / "file").write_text(text, encoding="utf-8")
        recording = Recording(tmp_path / str(number))
        recording.text("import", str(tmp_path / "file"))
        assert replay(recording) == twin
