import gzip
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import manual
import memspan
from memspan._otlp import json_decoder, protobuf
from memspan.conventions import Kind, Presence, Role
from memspan_collector import MemspanError, Project
from memspan_collector.data import encoding, sending
from memspan_collector.ingest import reading
from memspan_collector.model import Mention, Message, Operation, Relation
from memspan_collector.store.sqlite.store import SqliteStore
from otlp import CAT, TEA, agent, as_protobuf, chat, collector, everything, search, take_in
from recording import Recording
from scenario import OAKLAND, SF, note, recalled, told, turn


def maybe(strategy):
    return st.none() | strategy


TEXT = st.text(max_size=8)
NAME = st.text(min_size=1, max_size=4)
COUNT = st.integers(1, 2**39)
NUMBER = st.floats(allow_nan=False, allow_infinity=False)
TIME = st.integers(1, 2**62)
VALUE = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**63) | NUMBER | TEXT,
    lambda inner: st.lists(maybe(inner), max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
MENTIONS = st.builds(
    Mention,
    NAME,
    st.sampled_from(Role),
    content=maybe(VALUE),
    fingerprint=NAME,
    metadata=maybe(st.dictionaries(TEXT, VALUE, max_size=1)),
    derived_from=maybe(st.lists(NAME, max_size=2)),
    expires_at=maybe(TIME.map(lambda time: time // 1000 * 1000)),
    presence=maybe(st.sampled_from(Presence)),
    rank=maybe(COUNT),
    score=maybe(NUMBER),
    selected=maybe(st.booleans()),
    **dict.fromkeys(("owner", "status", "restates", "drop_reason"), maybe(TEXT)),
)
OPERATIONS = st.builds(
    Operation,
    st.integers(1, 2**128 - 1).map("{:032x}".format),
    st.integers(1, 2**64 - 1).map("{:016x}".format),
    st.sampled_from(Kind),
    TIME,
    TIME,
    process=NAME,
    sequence=COUNT,
    name=NAME,
    turn=maybe(NAME),
    mentions=st.lists(MENTIONS, max_size=2, unique_by=lambda mention: mention.id),
    messages=maybe(st.lists(st.builds(Message, NAME, TEXT), max_size=2)),
    relation=maybe(st.sampled_from(Relation)),
    gaps=maybe(st.lists(TEXT, max_size=2)),
    claims=maybe(st.just(["a" * 48])),
    pending=maybe(st.booleans()),
    **dict.fromkeys(("user", "service", "error", "model", "inferred", "query"), maybe(TEXT)),
)


@settings(max_examples=100)
@given(OPERATIONS)
def test_a_span_survives_json_protobuf_and_the_store(operation):
    (line,) = encoding.lines([operation])
    traces = json.loads(line)
    for spans in (json_decoder.spans(traces), protobuf.spans(as_protobuf(traces))):
        assert list(map(reading.operation, spans)) == [operation]
    store = SqliteStore(None)
    store.add([operation])
    assert list(store.spans()) == [operation]
    store.close()


def test_the_example_in_the_format_page_reads_as_it_says(folder, tmp_path):
    page = manual.text("reference.md")
    (tmp_path / "example.json").write_text(manual.blocks("reference.md", "json")[0], "utf-8")
    assert folder.invoke("import", str(tmp_path / "example.json")).exit_code == 0
    row = folder.rows("t1")["m1"]
    assert (row["content"], row["loaded"]) == ("Likes green tea", True)
    assert (folder.show("t1")["notes"], folder.doctor()["lost_spans"]) == ([], 0)
    with Project(folder.path).dataset.storage.open() as store:
        (hit,) = next(op for op in store.spans() if op.kind is Kind.RETRIEVE).mentions
    assert f"`{hit.fingerprint}`" in page


@pytest.fixture
def other(tmp_path):
    return Recording(tmp_path / "other")


def carry(source, target, *options, name="out.jsonl"):
    file = source.path.parent / name
    assert source.invoke("export", "-o", str(file), *options).exit_code == 0
    assert target.invoke("import", str(file)).exit_code == 0
    return file


def test_an_export_imports_back_to_the_same_replay(recording, other):
    with turn() as current:
        current.summarize(note("sum", {"text": "Moved"}, expires_at="2001-01-01"), ["sf"], "tidy")
        current.supersede(SF, OAKLAND, reason="moved")
        current.retrieve("q", [SF, OAKLAND], dropped={"oak": "budget"})
        current.prompt(SF.content)
        current.forget(["sum"], error="down")
        current.feedback(False, "wrong")
    take_in(recording, agent(1, "Drink?", at=(0, 9)), search(2, TEA, CAT, parent=1))
    take_in(recording, chat(3, "Likes green tea", parent=1))
    before = everything(recording)
    file = carry(recording, other, name="out.jsonl.gz")
    assert everything(other) == before
    assert file.stat().st_mode & 0o077 == 0
    assert gzip.decompress(file.read_bytes()).count(b'"status":{"code":2}') == 1  # the forget
    recording.invoke("import", str(file))
    assert everything(recording) == before


def test_one_conversation_brings_its_memories_past_and_no_other_turn(recording, other):
    with turn("A private remark", user="u2"):
        memspan.store(SF)
        memspan.store(note("unrelated", "A private note"))
    memspan.supersede("sf", OAKLAND)
    asked = recalled(SF)
    file = carry(recording, other, "--session", "s-u1")
    assert b"private" not in file.read_bytes()
    assert [t["id"] for t in other.turns()] == [asked.id]
    assert other.show(asked) == recording.show(asked)
    assert [f["rule"] for f in other.json("check")] == ["retired-loaded"]
    carry(recording, other)
    assert everything(other) == everything(recording)
    with pytest.raises(MemspanError, match="No session"):
        recording.invoke("export", "--session", "s-u3")


@pytest.mark.parametrize("option", ["--user", "--turn"])
def test_one_user_or_turn_brings_no_other_users_text(recording, other, option):
    with turn("A private remark", user="u2"):
        memspan.store(note("theirs", "A private note", owner="u2"))
        memspan.summarize(note("faq", "Most like tea", scope="shared"), ["theirs"], "private")
    first = told(SF)
    memspan.store(note("unused", "Plays the oboe"))
    memspan.supersede("sf", OAKLAND)
    asked = recalled(SF, note("faq", "Most like tea", scope="shared"))
    file = carry(recording, other, option, "u1" if option == "--user" else asked.id[:8])
    assert b"private" not in file.read_bytes()
    assert (b"oboe" in file.read_bytes()) == (option == "--user")
    assert [t["id"] for t in other.turns()] == [first.id] * (option == "--user") + [asked.id]
    assert other.rows(asked) == recording.rows(asked)
    assert [f["rule"] for f in other.json("check")] == ["retired-loaded"]
    assert other.doctor()["lost_spans"] == 0
    with pytest.raises(MemspanError, match=f"No {option[2:]}"):
        recording.invoke("export", option, "nobody")
    with pytest.raises(MemspanError, match="only one"):
        recording.invoke("export", option, "u1", "--session", "s-u1")


@pytest.mark.parametrize("flags", [("--no-content", "--content"), ("--content", "--no-content")])
def test_a_span_counts_once_and_the_copy_with_content_wins(recording, other, flags):
    told(SF)
    asked = recalled(SF)
    watching = Project(other.path)
    for flag in flags:
        file = carry(recording, other, flag)
        assert (b"Francisco" in file.read_bytes()) == (flag == "--content")
        assert watching.show(asked.id).facts[0].use.loaded
    assert watching.show(asked.id).facts[0].content == SF.content
    assert everything(other) == everything(recording)


def test_the_spool_outranks_a_redacted_copy_that_came_first(recording):
    asked = told(SF)
    copies = list(map(reading.operation, recording.spans()))
    with Project(recording.path).dataset.storage.open_to_add() as store:
        store.add(replace(op, input=op.input and "<redacted>") for op in copies)
    assert recording.show(asked)["input"] == SF.content
    assert recording.doctor()["spans"] == len(copies)


def test_an_endpoint_gets_text_only_when_asked(recording, other, monkeypatch):
    monkeypatch.setattr(sending, "_PAUSES", (0,))
    told(SF)
    with collector(other, token="sesame") as running:
        send = ["export", "--endpoint", running.url]
        with pytest.raises(MemspanError, match="HTTP 401"):
            recording.invoke(*send)
        send += ["--header", "Authorization=Bearer sesame"]
        assert "Sent 4 spans, without text" in recording.text(*send)
        assert other.memory("sf")["content"] is None
        recording.invoke(*send, "--content")
    assert everything(other) == everything(recording)
    with pytest.raises(MemspanError, match="could not be reached"):
        recording.invoke(*send)
