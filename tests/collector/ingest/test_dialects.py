import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider

import memspan
from memspan import Record
from memspan._otlp import json_decoder
from memspan_collector import Project
from memspan_collector.ingest import reading
from memspan_collector.model import Operation
from otlp import CAT, OPERATION, TEA, agent, chat, document, search, span, take_in
from recording import Recording

TWO_TURNS = [
    span(1, {"user.id": "u1"}, at=(0, 99)),
    agent(2, "What do I drink?", parent=1, at=(2, 9)),
    span(3, {OPERATION: "execute_tool"}, parent=2, at=(3, 5)),
    search(4, TEA, CAT, parent=3),
    chat(6, "Known: likes GREEN tea.", parent=2, reply="Green tea."),
    agent(10, "Any pets?", parent=1, at=(10, 19)),
    search(11, CAT, parent=10),
    chat(12, "Known: Owns two cats named", parent=10),
]


def test_each_agent_run_is_a_turn_and_loads_are_observed(folder):
    take_in(folder, *TWO_TURNS)
    first, second = folder.turns()
    told = [first[key] for key in ("input", "output", "session", "user", "inferred")]
    assert told == ["What do I drink?", "Green tea.", "s1", "u1", True]
    assert folder.column(first["id"], "loaded") == {"tea": True, "cat": False}
    assert folder.column(first["id"], "selected") == {"tea": None, "cat": None}
    assert folder.rows(first["id"])["tea"]["load_evidence"] == "observed"
    assert folder.column(second["id"], "in_prompt") == {"cat": "partial"}
    assert [finding["rule"] for finding in folder.json("check")] == ["truncated"]
    assert folder.doctor()["lost_spans"] == 0


@settings(max_examples=5)
@given(st.permutations(TWO_TURNS))
def test_the_order_of_arrival_changes_nothing(tmp_path_factory, spans):
    at_once, by_ones = (Recording(tmp_path_factory.mktemp("order") / "data") for _ in range(2))
    take_in(at_once, *TWO_TURNS)
    watching = Project(by_ones.path)
    for one in spans:
        with watching.dataset.storage.open_to_add() as store:
            store.add(map(reading.operation, json_decoder.spans(document(one))))
        watching.check()
    assert by_ones.text("export") == at_once.text("export")
    assert by_ones.turns() == at_once.turns()
    assert [f.rule for f in watching.check().findings] == ["truncated"]


def test_without_an_agent_span_the_trace_is_the_turn(folder):
    as_string = {"gen_ai.memory.records": json.dumps([TEA])}
    take_in(folder, span(2, {OPERATION: "search_memory", **as_string}, parent=1))
    (turn,) = folder.turns()
    assert (turn["id"], turn["input"], turn["inferred"]) == (f"{1:032x}", None, True)
    assert folder.column(turn["id"], "loaded") == {"tea": None}


@pytest.mark.parametrize(
    "calls",
    [
        [chat(1, "Before the search")],
        [span(3, {OPERATION: "chat", "gen_ai.input.messages": '[{"role": "user", "par'})],
        [span(3, {OPERATION: "chat", "gen_ai.system_instructions": "Be brief"})],
        [chat(3, "Something else", droppedAttributesCount=4)],
        [chat(3, "Something else"), span(4, {OPERATION: "chat"})],
        [chat(3, "The provider's own reranker: Likes green tea", parent=2)],
    ],
)
def test_a_prompt_that_was_not_wholly_seen_proves_nothing(folder, calls):
    take_in(folder, search(2, TEA), *calls)
    assert folder.column(folder.turns()[0]["id"], "loaded") == {"tea": None}


def test_writes_and_deletes_make_a_history(folder):
    def change(number, operation, **attributes):
        named = {f"gen_ai.memory.{k.replace('_', '.')}": v for k, v in attributes.items()}
        return span(number, {OPERATION: operation, **named}, trace=number)

    take_in(
        folder,
        change(1, "upsert_memory", records=[TEA]),
        change(2, "update_memory", record_id="tea", records=[{"content": "Likes oolong"}]),
        change(3, "delete_memory", record_id="tea") | {"status": {"code": 2, "message": "down"}},
        change(4, "delete_memory", record_id="tea"),
        search(5, {"id": "tea", "content": "Likes oolong"}, trace=5),
    )
    assert folder.changes("tea") == ["stored", "updated", "failed", "forgotten"]
    assert [finding["rule"] for finding in folder.json("check")] == ["forgotten-returned"]


def test_what_a_sender_leaves_out_raises_no_alarm(folder):
    unnamed = [{"content": "Likes green tea"}]
    distances = [TEA | {"score": 0.1}, CAT | {"score": 0.7}]
    take_in(
        folder,
        span(1, {OPERATION: "create_memory", "gen_ai.memory.records": unnamed}),
        span(2, {OPERATION: "search_memory", "gen_ai.memory.record.count": 3}),
        search(3, *distances),
    )
    assert folder.json("check") == []
    assert [note for note in folder.show(f"{1:032x}")["notes"] if "did not say" in note] == [
        "Not recorded: the sender did not say which memories a write or delete touched.",
        "Not recorded: the sender did not say which memories a search returned.",
    ]


def test_foreign_text_is_masked_and_bounded_like_ours(recording):
    secret = "My key is sk-" + "A1" * 20
    long = "word " * 10_000
    memspan.store(Record("long", long))
    hits = [{"id": "key", "content": secret}, {"id": "long", "content": long}]
    take_in(recording, search(1, *hits), chat(2, f"{secret}\n{long}"))
    rows = recording.rows(f"{1:032x}")
    assert (rows["key"]["content"], rows["key"]["loaded"]) == ("My key is [secret]", True)
    assert (rows["long"]["trimmed"], len(rows["long"]["content"])) == (True, 32_768)
    assert "changed_out_of_sight" not in recording.changes("long")
    assert b"A1A1" not in (recording.path / "memspan.db").read_bytes()


def test_openinference(folder):
    retriever = {
        "openinference.span.kind": "RETRIEVER",
        "input.value": "drinks",
        **{f"retrieval.documents.{n}.document.content": f"Filler number {n}" for n in range(11)},
        "retrieval.documents.2.document.id": "tea",
        "retrieval.documents.2.document.content": "Likes green tea",
        "retrieval.documents.2.document.score": 0.5,
    }
    model = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.0.message.contents.0.message_content.text": "- Likes green tea",
        "llm.output_messages.0.message.content": "Tea.",
    }
    chain = {"openinference.span.kind": "CHAIN", "input.value": "Drink?", "session.id": "s"}
    take_in(
        folder, span(1, chain, at=(0, 9)), span(2, retriever, parent=1), span(3, model, parent=1)
    )
    (turn,) = folder.turns()
    assert (turn["input"], turn["output"], turn["session"]) == ("Drink?", "Tea.", "s")
    rows = list(folder.rows(turn["id"]).values())
    assert [rows[2][key] for key in ("id", "rank", "score", "loaded")] == ["tea", 3, 0.5, True]
    assert (rows[10]["content"], rows[10]["rank"]) == ("Filler number 10", 11)


@pytest.mark.parametrize("foreign_first", [True, False])
def test_an_agent_with_the_sdk_and_another_instrumentation_has_no_twins(recording, foreign_first):
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("host")
    with tracer.start_as_current_span("agent") as host, memspan.turn("Drink?") as turn:
        turn.retrieve("q", [Record(**TEA)])
        turn.prompt("Likes green tea")
    trace, root = host.context.trace_id, host.context.span_id
    times = {"startTimeUnixNano": str(host.start_time), "endTimeUnixNano": str(host.end_time)}
    foreign = [
        agent(root, "Drink?", trace=trace, at=(0, 1)),
        search(2, TEA, trace=trace, parent=root),
        chat(3, "Likes green tea", trace=trace, parent=root),
        chat(4, "A model call in a trace of its own", trace=4),
    ]
    if not foreign_first:
        recording.turns()
    take_in(recording, *(one | times for one in foreign))
    assert [t["id"] for t in recording.turns()] == [turn.id]
    shown = recording.show(turn)
    assert (len(shown["searches"]), len(shown["prompts"])) == (1, 1)


def engram(name, second, operation, **fields):
    common = {"schemaVersion": 2, "traceId": "shared", "userId": "u1", "sessionId": "s"}
    time = {"timestamp": f"2025-03-01T10:00:0{second}.000Z", "sequence": int(name[-1])}
    return {**common, "eventId": name, "operation": operation, **time, **fields}


def engram_turn(name, second, events, said):
    times = dict.fromkeys(("startedAt", "completedAt"), f"2025-03-01T10:00:0{second}.000Z")
    common = {"traceId": "shared", "userId": "u1", "sessionId": "s", "status": "completed"}
    return {**common, **times, "turnId": name, "input": said, "telemetryEventIds": events}


CANDIDATES = [
    {"memoryId": "bus", "rank": 1, "score": 0.8},
    {"memoryId": "bike", "rank": 2, "score": 0.7, "filterReason": "budget"},
]
EVENTS = [
    engram("a0", 1, "store", memory={"id": "bus", "content": "Commutes by bus"}, turnId="one"),
    engram("a1", 1, "store", memory={"id": "bike", "content": "Cycles to work"}),
    engram(
        "a2", 1, "supersede", mutation={"sourceMemoryIds": ["bus"], "targetMemoryIds": ["bike"]}
    ),
    engram("b0", 2, "retrieve", retrieval={"candidates": CANDIDATES, "selectedIds": ["bus"]}),
    engram("b1", 2, "load", retrieval={"loadedIds": ["bus"]}),
    engram("c0", 3, "expire", memoryIds=["bike"], turnId="three"),
]
TURNS = [
    engram_turn("one", 1, ["a1", "a2"], "I cycle now"),
    engram_turn("two", 2, ["b0", "b1"], "How do I commute?"),
    engram_turn("three", 3, ["c0", "lost"], "Later"),
]


@pytest.mark.parametrize("saved", [float, str])
def test_engram_numbers_in_another_form(folder, tmp_path, saved):
    candidates = [{"memoryId": "bus", "rank": saved(3), "score": saved(0.8)}]
    events = [
        engram(f"a{n}", 1, "store", memory={"id": "bus", "content": f"v{n}"}, sequence=saved(5 - n))
        for n in range(5)
    ]
    events.append(engram("b0", 2, "retrieve", retrieval={"candidates": candidates}))
    (tmp_path / "file").write_text("\n".join(map(json.dumps, [*events, TURNS[1]])))
    folder.text("import", str(tmp_path / "file"))
    assert (folder.rows("two")["bus"]["rank"], folder.rows("two")["bus"]["score"]) == (3, 0.8)
    assert [v["content"][1] for v in folder.memory("bus")["versions"]] == list("43210")


@pytest.mark.parametrize("form", ["bundle", "events first", "turns first"])
def test_engram(folder, tmp_path, form):
    bundle = {"format": "engram.capture", "version": 1, "telemetry": EVENTS, "turns": TURNS}
    events, turns = [{"event": e} for e in EVENTS[::-1]], [{"turn": t} for t in TURNS]
    files = {"bundle": [[bundle]], "events first": [events, turns], "turns first": [turns, events]}
    for lines in files[form]:
        (tmp_path / "file").write_text("\n".join(map(json.dumps, lines)))
        assert "(Engram)" in folder.text("import", str(tmp_path / "file"))
        folder.turns()
    turns = [(turn["id"], turn["inferred"]) for turn in folder.turns()]
    assert turns == [("one", False), ("two", False), ("three", False)]
    bike = folder.rows("two")["bike"]
    assert (bike["selected"], bike["loaded"], bike["drop_reason"]) == (False, False, "budget")
    assert (bike["content"], bike["status_now"]) == ("Cycles to work", "expired")
    assert folder.memory("bus")["superseded_by"] == "bike"
    assert [(f["rule"], f["turn"]) for f in folder.json("check")] == [("retired-loaded", "two")]
    assert folder.show("two")["notes"] == []
    assert folder.show("three")["notes"] == ["1 span of this turn never arrived."]


FIELDS = [
    *("id", "content", "role", "parts", "score", "results", "messages", "type", "tool_calls"),
    *("choices", "message", "contents", "function", "response"),
]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 2**63 - 1) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(FIELDS),
            inner,
            max_size=3,
        )
    ),
    max_leaves=6,
)
KINDS = [
    *({OPERATION: name} for name in ("search_memory", "create_memory", "chat", "invoke_agent")),
    *({OPERATION: name} for name in ("retrieval", "vector_db_retrieve")),
    {OPERATION: "execute_tool", "gen_ai.tool.name": "search_memory", "traceloop.span.kind": "tool"},
    *({"openinference.span.kind": kind} for kind in ("RETRIEVER", "LLM", "AGENT")),
    *({"langfuse.observation.type": kind} for kind in ("retriever", "generation", "agent")),
    {"ai.operationId": "ai.generateText.doGenerate"},
    *(
        {"gen_ai.provider.name": "mem0", "gen_ai.endpoint": f"memory {m}"}
        for m in ("add", "search")
    ),
    *({"memspan.schema": 1, "memspan.operation": kind} for kind in ("retrieve", "prompt")),
]
NAMES = [
    *(OPERATION, "gen_ai.memory.records", "gen_ai.memory.record.id", "gen_ai.memory.record.count"),
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions", "user.id"),
    *("retrieval.documents.0.document.content", "llm.input_messages.0.message.role", "error.type"),
    *("input.value", "memspan.records", "memspan.drop_reasons", "memspan.sequence"),
    *("output.value", "gen_ai.retrieval.documents", "ai.response.toolCalls", "gen_ai.prompt.0"),
]
ODD = st.dictionaries(st.sampled_from(NAMES), ANYTHING | ANYTHING.map(json.dumps), max_size=4)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(KINDS), ODD, st.integers(0, 6)), min_size=3, max_size=6))
def test_odd_values_are_rejected_or_read_and_never_break_the_replay(tmp_path_factory, drawn):
    spans = [span(n, kind | odd, parent=up) for n, (kind, odd, up) in enumerate(drawn, 1)]
    found = list(map(reading.operation, json_decoder.spans(document(*spans))))
    assert len(found) == len(spans)
    project = Project(tmp_path_factory.mktemp("odd"))
    with project.dataset.storage.open_to_add() as store:
        store.add(op for op in found if isinstance(op, Operation))
    assert project.check().turns == len(project.turns())
