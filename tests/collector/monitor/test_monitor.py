"""What is counted and sent, a step at a time."""

import time
from contextlib import suppress

import pytest
import requests
from opentelemetry.sdk.resources import Resource
from prometheus_client.parser import text_string_to_metric_families

import memspan
from memspan._otlp import destination, protobuf
from memspan_collector.history.settings import Policy
from memspan_collector.ingest import reading
from memspan_collector.monitor import monitor, prometheus
from memspan_collector.monitor.finding_spans import FindingSender, SendFailure
from memspan_collector.monitor.monitor import Monitor
from memspan_collector.monitor.state import State
from memspan_collector.queries.dataset import Dataset
from model_server import model_server
from otlp import CAT, agent, everything, search, take_in
from otlp_backend import running_backend
from recording import Recording
from scenario import OAKLAND, SF, TEA, note, recalled, told, turn

LEAKS = "findings_total scope-leak error"
SECRET = note("theirs", "Takes insulin every morning", owner="u2")


class Watcher:
    """Each instance stands for a new start of the program."""

    def __init__(self, recording, db=None):
        self.dataset = Dataset(recording.path, db)
        self.state = State(self.dataset.storage, "test")
        self.monitor = Monitor(self.dataset, Policy.BALANCED, self.state)

    def step(self):
        return [finding.rule for finding in self.monitor.step().findings]

    def scrape(self):
        text = prometheus.monitor_text(self.state, self.dataset.rules, True).decode()
        return {
            " ".join([sample.name.removeprefix("memspan_"), *sample.labels.values()]): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    def totals(self):
        self.step()
        return {name: n for name, n in self.scrape().items() if n and "_total" in name}

    def sender(self, backend):
        to = destination.find(backend.url)
        return FindingSender(self.dataset, Policy.BALANCED, self.state, to, Resource({}))

    def send(self, backend):
        self.step()
        self.sender(backend).step()


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(monitor, "SETTLE_SECONDS", 0)


@pytest.fixture
def backend():
    with running_backend() as server:
        yield server


def leak():
    told(SECRET, user="u2")
    return recalled(SECRET)


def deliver(recording, spans):
    with recording.project().dataset.storage.open_to_add() as store:
        store.add(map(reading.operation, spans))


def test_each_thing_is_counted_once_whatever_happens_to_the_index(recording, db, monkeypatch):
    monkeypatch.setattr(monitor, "INCOMPLETE_SECONDS", 0)
    told(SF, TEA)
    recalled(SF, TEA, loading=[SF])
    with turn() as current:
        current.retrieve("q", [])
        current.retrieve("q", [], error="down")
        current.store(OAKLAND, error="down")
    with turn() as current:
        current.retrieve("q", [TEA])
    leak()
    totals = Watcher(recording, db).totals()
    assert {name: n for name, n in totals.items() if "findings" not in name} == {
        "turns_total": 6,
        "searches_total": 5,
        "empty_searches_total": 1,
        "failed_searches_total": 1,
        "hits_total": 4,
        "loads_total": 2,
        "unknown_loads_total": 1,
        "writes_total": 4,
        "failed_writes_total": 1,
    }
    store = ["--db", db] if db else []
    checked = recording.json("check", *store)
    assert (totals[LEAKS], sum(n for k, n in totals.items() if "findings" in k)) == (
        1,
        len(checked),
    )
    for command in (["erase", "--user", "u2"], ["prune", "--before", "0m"]):
        assert recording.invoke(*command, "--yes", *store).exit_code == 0
        assert Watcher(recording, db).totals() == totals
    recalled(TEA)
    scraped = (watcher := Watcher(recording, db)).totals() | watcher.scrape()
    assert scraped["turns_total"] == scraped["operation_duration_seconds_count turn"] == 7
    assert scraped["operation_duration_seconds_bucket 60.0 turn"] == 7


def test_a_search_that_a_turn_claims_later_counts_once(recording):
    watcher = Watcher(recording)
    memspan.retrieve("Where do I live?", [SF])
    assert watcher.totals() == {"searches_total": 1, "hits_total": 1}
    with model_server() as model:
        ask(model, SF.content, "Where do I live?")
    counted = ("searches_total", "hits_total", "turns_total", "loads_total")
    assert watcher.totals() == dict.fromkeys(counted, 1)


def test_another_senders_turn_counts_once_though_its_root_comes_late(folder):
    watcher = Watcher(folder)
    take_in(folder, search(2, CAT, parent=1))
    assert watcher.totals()["turns_total"] == 1
    take_in(folder, agent(1, "Pets?", at=(0, 9)))
    assert watcher.totals()["turns_total"] == 1


def test_a_turn_is_judged_when_it_has_ended_or_is_given_up(recording, monkeypatch):
    watcher = Watcher(recording)
    told(SECRET, user="u2")
    with turn() as current:
        current.load([SECRET])
        assert watcher.step() == []
        assert watcher.scrape()["check_lag_seconds"] < monitor.INCOMPLETE_SECONDS
    assert watcher.step() == ["scope-leak"]
    monkeypatch.setattr(monitor, "INCOMPLETE_SECONDS", 0)
    with turn() as current:
        current.load([SECRET])
        assert watcher.step() == ["scope-leak"]
    assert watcher.step() == []


@pytest.mark.parametrize("is_retried", [True, False])
def test_a_failed_write_waits_for_its_retry(recording, monkeypatch, is_retried):
    monkeypatch.setattr(monitor, "INCOMPLETE_SECONDS", 1000)
    watcher = Watcher(recording)
    memspan.store(SF, error="timed out")
    assert watcher.totals() == {"writes_total": 1, "failed_writes_total": 1}
    if is_retried:
        memspan.store(SF)
    later = time.time() + 1001
    monkeypatch.setattr(time, "time", lambda: later)
    assert watcher.step() == ([] if is_retried else ["lost-write"])


def ask(model, system, question):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    requests.post(
        f"{model.url}/chat/completions", json={"model": "m", "messages": messages}, timeout=60
    )


def test_an_inferred_turn_is_not_judged_after_its_routers_call(recording):
    watcher, question = Watcher(recording), "Where do I live?"
    memspan.retrieve(question, [SF])
    with model_server() as model:
        model.reply = lambda request: "personal"
        ask(model, "Classify this message as personal or general. Reply with one word.", question)
        assert [f["rule"] for f in recording.json("check")] == ["not-in-prompt"]
        assert watcher.step() == []
        ask(model, SF.content, question)
    assert watcher.totals() == dict.fromkeys(
        ("searches_total", "hits_total", "turns_total", "loads_total"), 1
    )


def test_a_late_span_gives_an_old_turn_its_finding(recording, tmp_path):
    told(SF)
    memspan.supersede("sf", OAKLAND)
    recalled(SF)
    watcher, late = (
        Watcher(receiver := Recording(tmp_path / "receiver")),
        recording.spans("supersede"),
    )
    deliver(receiver, [span for span in recording.spans() if span not in late])
    assert "retired-loaded" not in watcher.step()
    assert watcher.scrape()["lost_spans"] == 1
    deliver(receiver, late)
    assert watcher.step() == ["retired-loaded"]
    assert watcher.scrape()["lost_spans"] == 0


def test_no_totals_are_shown_until_the_first_backlog_is_counted(recording, monkeypatch):
    monkeypatch.setattr(monitor, "SCENES_PER_BATCH", 2)
    told(SF)
    leak()
    watcher = Watcher(recording)
    assert watcher.totals() == {}
    assert watcher.totals()[LEAKS] == 1
    assert watcher.scrape()["findings_total retired-loaded error"] == 0


def test_a_burst_is_indexed_before_it_is_checked(recording, monkeypatch):
    monkeypatch.setattr(monitor, "BURST_SCENES", 2)
    leak()
    watcher = Watcher(recording)
    assert [watcher.step(), watcher.step()] == [[], ["scope-leak"]]


def test_the_lag_grows_when_checking_stops(recording, monkeypatch):
    (watcher := Watcher(recording)).step()
    later = time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert watcher.scrape()["check_lag_seconds"] >= 1000
    watcher.step()
    assert watcher.scrape()["check_lag_seconds"] == 0


def test_a_suppressed_finding_is_not_published(recording):
    settings = '[[suppress]]\nrule = "scope-leak"\nreason = "Staff see everything."'
    (recording.path.parent / "memspan.toml").write_text(settings)
    leak()
    assert Watcher(recording).step() == []


@pytest.mark.parametrize("with_text", [False, True])
def test_a_finding_goes_into_its_turns_trace_once(recording, backend, monkeypatch, with_text):
    monkeypatch.setenv("MEMSPAN_EXPORT_CONTENT", str(with_text))
    leaking = leak()
    Watcher(recording).send(backend)
    recording.project().dataset.index.wipe()
    Watcher(recording).send(backend)
    (span,), end = protobuf.spans(backend.bytes), recording.spans("turn")[-1]
    assert (span.trace_id, span.parent_span_id) == (end.trace_id, end.span_id)
    (finding,) = recording.json("check")
    expected = {
        "gen_ai.evaluation.name": "scope-leak",
        "gen_ai.evaluation.score.label": "error",
        "gen_ai.evaluation.explanation": finding["message"] if with_text else None,
        "memspan.finding.url": f"http://127.0.0.1:8501/?turn={leaking.id}",
        "memspan.finding.memories": ["theirs"],
    }
    assert {name: span.attributes.get(name) for name in expected} == expected
    assert (b"insulin" in backend.bytes) == with_text
    before = everything(recording)
    deliver(recording, [span])  # as when a pipeline sends every span to the collector
    assert everything(recording) == before


def test_another_senders_finding_hangs_on_a_span_that_exists(folder, backend):
    hits = ({"id": f"m{n}", "content": f"Fact {n}", "score": n} for n in (5, 9, 1))
    take_in(folder, agent(1, "Pets?", at=(0, 9)), search(2, *hits, parent=1))
    Watcher(folder).send(backend)
    (span,) = protobuf.spans(backend.bytes)
    assert (span.name, int(span.parent_span_id, 16)) == ("memspan.finding score-order", 2)


def test_findings_wait_out_an_outage_and_hold_no_text_meanwhile(recording, backend, monkeypatch):
    monkeypatch.setenv("MEMSPAN_EXPORT_CONTENT", "true")
    leak()
    backend.status = lambda body: 503
    with pytest.raises(SendFailure, match="HTTP 503"):
        (watcher := Watcher(recording)).send(backend)
    assert watcher.scrape()["unsent_findings"] == 1
    assert recording.invoke("erase", "--memory", "theirs", "--yes").exit_code == 0
    assert not any(b"insulin" in file.read_bytes() for file in recording.path.glob("memspan.db*"))
    backend.status = lambda body: 200
    (watcher := Watcher(recording)).send(backend)
    assert (len(backend.spans), watcher.scrape()["unsent_findings"]) == (1, 0)
    assert "insulin" not in str(backend.spans)


def test_a_finding_that_is_refused_holds_up_no_other(recording, backend):
    poison = leak().id.encode()
    for _ in range(3):
        recalled(SECRET)
    backend.status = lambda body: 400 if poison in body else 200
    (watcher := Watcher(recording)).step()
    sender = watcher.sender(backend)
    for _ in range(12):
        with suppress(SendFailure):
            sender.step()
    assert (len(backend.spans), watcher.scrape()["unsent_findings"]) == (3, 1)
