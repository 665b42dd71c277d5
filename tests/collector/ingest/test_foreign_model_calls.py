"""Other senders' model calls: their shapes, their history and tools, and what they leave out."""

import json
from pathlib import Path

import pytest

import memspan
from memspan._otlp import json_decoder, protobuf
from memspan.conventions import Kind
from memspan_collector.ingest import reading
from otlp import (
    CAT,
    OPERATION,
    TEA,
    agent,
    as_protobuf,
    chat,
    document,
    key_values,
    search,
    span,
    take_in,
)

VERCEL = Path(__file__).with_name("samples") / "vercel_ai.jsonl"
TRACE = f"{1:032x}"
KNOWN, ASKED = "Known: Likes green tea", "What do I drink?"


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def asks(name, arguments, id_="t1"):
    call = {"type": "tool_call", "id": id_, "name": name, "arguments": arguments}
    return {"role": "assistant", "parts": [call]}


def returns(response, id_="t1"):
    part = {"type": "tool_call_response", "id": id_, "response": response}
    return {"role": "tool", "parts": [part]}


def call(number, prompt, reply="Noted.", more=(), **place):
    attributes = {
        OPERATION: "chat",
        "gen_ai.input.messages": json.dumps(prompt),
        "gen_ai.output.messages": json.dumps(
            [text("assistant", reply) if isinstance(reply, str) else reply]
        ),
    }
    return span(number, attributes | dict(more), **place)


def event(name, **attributes):
    return {"name": name, "attributes": key_values(attributes)}


def only_turn(folder):
    (turn,) = folder.turns()
    return turn


def test_the_vercel_ai_sdks_own_output(folder):
    folder.text("import", str(VERCEL))
    saved, searched, pasted, hidden = turns = folder.turns()
    assert [(t["user"], t["session"], t["input"], t["output"]) for t in turns] == [
        ("ada", "chat-ada", "I only ever fly in an aisle seat.", "Noted."),
        ("ada", "chat-ada", "Book me a seat to Oslo.", "You have 12C, on the aisle."),
        ("bo", "chat-bo", "Which meal do I get?", "Vegan."),
        ("bo", "chat-bo", None, "Vegan."),
    ]
    (seat,) = folder.rows(searched["id"]).values()
    assert (seat["content"], seat["loaded"]) == ("Only flies in an aisle seat", True)
    assert [(e["change"], e["turn"]) for e in folder.memory(seat["id"])["history"]] == [
        ("stored", saved["id"])
    ]
    assert len(folder.show(searched["id"])["searches"]) == 1  # the tool's own span adds no twin
    assert folder.column(pasted["id"], "loaded") == {"meal": True, "bag": False}
    assert folder.column(hidden["id"], "loaded") == {"meal": None, "bag": None}
    assert folder.json("check") == []


OPENAI = [{"role": "system", "content": KNOWN}, {"role": "user", "content": ASKED}]
LANGCHAIN = [
    {"lc": 1, "type": "constructor", "kwargs": {"type": role, "content": said}}
    for role, said in (("system", KNOWN), ("human", ASKED))
]
SHAPES = {
    "flattened by OpenLLMetry": span(
        2,
        {
            "llm.request.type": "chat",
            **{f"gen_ai.prompt.{n}.{k}": m[k] for n, m in enumerate(OPENAI) for k in m},
            "gen_ai.completion.0.content": "Tea.",
        },
    ),
    "an event for each message": span(
        2,
        {OPERATION: "chat"},
        events=[
            event("gen_ai.system.message", content=KNOWN),
            event("gen_ai.user.message", content=json.dumps([{"text": ASKED}])),
            event("gen_ai.choice", message=json.dumps([{"text": "Tea."}])),
        ],
    ),
    "events with a JSON body": span(
        2,
        {"gen_ai.system": "openai"},
        events=[
            *(
                event(f"gen_ai.{m['role']}.message", **{"gen_ai.event.content": json.dumps(m)})
                for m in OPENAI
            ),
            event("gen_ai.choice", **{"gen_ai.event.content": '{"message": {"content": "Tea."}}'}),
        ],
    ),
    "one event for the prompt": span(
        2,
        {},
        events=[
            event("gen_ai.content.prompt", **{"gen_ai.prompt": json.dumps(OPENAI)}),
            event("gen_ai.content.completion", **{"gen_ai.completion": "Tea."}),
        ],
    ),
    "the details event": span(
        2,
        {OPERATION: "chat"},
        events=[
            event(
                "gen_ai.client.inference.operation.details",
                **{
                    "gen_ai.input.messages": [text("system", KNOWN), text("user", ASKED)],
                    "gen_ai.output.messages": [text("assistant", "Tea.")],
                },
            )
        ],
    ),
    "LangChain's serialised batch": span(
        2,
        {
            "openinference.span.kind": "LLM",
            "input.value": json.dumps({"messages": [LANGCHAIN]}),
            "output.value": json.dumps({"generations": [[{"text": "Tea.", "type": "Generation"}]]}),
        },
    ),
    "Anthropic's request": span(
        2,
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.input": json.dumps({"system": KNOWN, "messages": OPENAI[1:]}),
            "langfuse.observation.output": json.dumps(
                {
                    "content": [
                        {"type": "thinking", "thinking": "Hm"},
                        {"type": "text", "text": "Tea."},
                    ]
                }
            ),
        },
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_prompt_reads_the_same_in_every_shape(shape):
    traces = document(SHAPES[shape])
    for (decoded,) in (json_decoder.spans(traces), protobuf.spans(as_protobuf(traces))):
        op = reading.operation(decoded)
        assert (op.messages, op.output) == ([("system", KNOWN), ("user", ASKED)], "Tea.")
        assert op.gaps is None


def test_a_retrieval_may_list_texts_or_only_ids_or_nothing(folder):
    def retrieval(number, documents):
        attributes = {"gen_ai.retrieval.documents": documents, "gen_ai.data_source.id": "kb"}
        return span(number, {OPERATION: "retrieval", **attributes})

    listed = [retrieval(1, [TEA, CAT]), retrieval(2, '[{"id": "bare", "score": 0.5}]')]
    take_in(folder, *listed, retrieval(3, None), retrieval(4, "[]"), chat(5, KNOWN))
    assert folder.column(TRACE, "loaded") == {"tea": True, "cat": False, "bare": None}
    assert folder.doctor()["gaps"] == {"the sender did not say which memories a search returned": 1}


@pytest.mark.parametrize(
    ("name", "hit"),
    [
        ("db.query.result", {"score": 0.5, "metadata": "{'text': 'Likes green tea'}"}),
        ("db.search.result", {"distance": "0.5", "entity": "{'text': 'Likes green tea'}"}),
    ],
)
def test_hits_in_the_events_of_pinecone_and_milvus(folder, name, hit):
    found = event(name, **{f"{name}.{key}": value for key, value in (hit | {"id": 7}).items()})
    take_in(folder, span(1, {}, events=[found], droppedEventsCount=3), chat(2, KNOWN))
    row = folder.rows(TRACE)["7"]
    assert (row["content"], row["score"], row["loaded"]) == ("Likes green tea", 0.5, True)
    assert list(folder.doctor()["gaps"].values()) == [1]


def test_identical_hits_without_ids_stay_separate(folder):
    take_in(folder, search(1, *[{"content": "Likes green tea"}] * 3), chat(2, f"{KNOWN}\n" * 3))
    assert [(row["rank"], row["loaded"]) for row in folder.rows(TRACE).values()] == [
        (rank, True) for rank in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("query", "message", "question"),
    [
        (ASKED, f"Use this: Likes green tea\n\nNow, {ASKED} Be brief.", ASKED),
        (None, f"Context:\nLikes green tea\n\nQuestion: {ASKED}\nHelpful Answer:", ASKED),
        (
            "what I drink",
            "Likes green tea\nUser: Say what I drink\n\nBe brief.",
            "Say what I drink",
        ),
        (None, "Question: is this a label? No hit is here.", None),
    ],
)
def test_the_question_is_the_users_and_not_the_template(folder, query, message, question):
    found = {OPERATION: "search_memory", "gen_ai.memory.records": [TEA]}
    take_in(
        folder,
        span(1, found | {"gen_ai.memory.query.text": query}),
        call(2, [text("user", message)]),
    )
    assert only_turn(folder)["input"] == (question or message)


def test_a_search_just_before_a_run_belongs_to_it(folder):
    pasted = f"{KNOWN}\n\nQuestion: {ASKED}"
    run = [agent(3, pasted, parent=1, at=(3, 9)), call(4, [text("user", pasted)], parent=3)]
    take_in(folder, span(1, {}, at=(1, 10)), search(2, TEA, CAT, parent=1), *run)
    turn = only_turn(folder)
    assert (turn["input"], folder.column(turn["id"], "loaded")) == (
        ASKED,
        {"tea": True, "cat": False},
    )


SEARCHED = [text("user", ASKED), asks("look_up", {})]
PARAMETERS = "llm.invocation_parameters"
NOT_ALL_SEEN = {
    "cut inside a memory": [call(3, [text("system", "Known: Owns two cats named...")])],
    "one part cut": [
        call(
            3,
            [
                {
                    "role": "user",
                    "content": [{"type": "text", "text": t} for t in (f"{ASKED}...", "Hi")],
                }
            ],
        )
    ],
    "a call without its result": [call(3, SEARCHED)],
    "a result without its text": [call(3, [*SEARCHED, returns(None)])],
    "neither call nor result": [call(1, SEARCHED[:1], SEARCHED[1]), call(3, SEARCHED[:1])],
    "a result alone": [call(3, [returns("Sunny")])],
    "an earlier response": [
        call(3, SEARCHED[:1], more={PARAMETERS: '{"previous_response_id": "r"}'})
    ],
    "a conversation": [call(3, SEARCHED[:1], more={PARAMETERS: '{"conversation": "c"}'})],
    "dropped events": [call(3, SEARCHED[:1], droppedEventsCount=1)],
    "an attribute limit": [
        call(
            3, SEARCHED[:1], more={"input.value": '{"messa', "input.mime_type": "application/json"}
        )
    ],
}


@pytest.mark.parametrize("how", NOT_ALL_SEEN)
def test_absence_is_unknown_where_the_model_saw_more_than_the_sender_shows(folder, how):
    take_in(folder, search(2, CAT), *NOT_ALL_SEEN[how])
    assert folder.column(TRACE, "loaded") == {"cat": None}
    assert folder.json("check") == []
    assert len(folder.doctor()["gaps"]) == 1


def test_an_ellipsis_or_an_empty_result_is_no_gap(folder):
    prompt = [
        text("system", "You are a helpful assistant."),
        text("user", "Let me think about it..."),
    ]
    take_in(folder, search(1, CAT), call(2, [*prompt, SEARCHED[1], returns("")]))
    assert folder.column(TRACE, "loaded") == {"cat": False}


TALK = [
    *("My son is allergic to penicillin.", "I will remember that."),
    *("We are moving to Bergen in March.", "A lovely place, if wet."),
    *("What should I tell the doctor?", "Bring the vaccination card."),
]
MESSAGES = [text(("user", "assistant")[n % 2], said) for n, said in enumerate(TALK)]


def why(folder, expected):
    return folder.json("why", folder.turns()[-1]["id"], "--expect", expected)


@pytest.mark.parametrize("ids", [{}, {"session.id": "s"}])
def test_chat_history_is_followed_without_any_memory_span(folder, ids):
    take_in(
        folder, *(call(n, MESSAGES[max(n - 3, 0) : n], TALK[n], ids, trace=n) for n in (1, 3, 5))
    )
    assert [turn["input"] for turn in folder.turns()] == TALK[::2]
    assert why(folder, "allergic to penicillin")["stage"] == "dropped_from_history"
    assert why(folder, "moving to Bergen")["stage"] == "loaded"


def test_a_summary_and_a_title_are_side_calls(folder):
    summary, ids = "The family is moving to Bergen in the spring.", {"session.id": "s"}
    last = {"more": ids, "trace": 5, "parent": 9}
    take_in(
        folder,
        *(call(n, MESSAGES[:n], TALK[n], ids, trace=n) for n in (1, 3)),
        call(5, [text("user", "Summarise this:\n" + "\n".join(TALK[:4]))], summary, **last),
        call(6, [text("system", f"So far: {summary}"), MESSAGES[4]], TALK[5], **last),
        call(7, [text("system", "Write a title for the chat."), MESSAGES[4]], "Doctor", **last),
    )
    turn = folder.turns()[-1]
    assert (turn["input"], turn["output"]) == tuple(TALK[4:])
    lost = why(folder, "allergic to penicillin")
    assert (lost["stage"], "A summary" in lost["message"]) == ("dropped_from_history", True)


def tool_loop(first, question, *steps, history=(), traces=None, user="u1"):
    """Return a model call for each (tool, arguments, result), and one for the answer."""
    prompt, spans = [*history, text("user", question)], []
    for number, step in enumerate([*steps, None], first):
        reply = step and asks(*step[:2], id_=f"t{number}")
        place = {"trace": number} if traces else {"trace": first, "parent": 99}
        spans.append(call(number, prompt, reply or "Done.", {"user.id": user}, **place))
        prompt = [*prompt, reply, step and returns(step[2], f"t{number}")]
    return spans


SAVE = ("save_memory", {"text": "Likes green tea"}, "Saved with id 7")
FIND = ("search_memory", {"query": "drink"}, "- Likes green tea\n- Owns two cats")


@pytest.mark.parametrize("traces", [None, "one for each call"])
def test_memory_tools_make_a_history(folder, traces):
    weather = ("get_weather", {"city": "Oslo"}, "Rain")
    take_in(
        folder,
        *tool_loop(10, "I like green tea", SAVE, traces=traces),
        *tool_loop(20, ASKED, weather, FIND, weather, traces=traces),
        *tool_loop(
            30,
            "Forget that",
            ("delete_memory", {"id": "7"}, "Deleted"),
            history=[
                text("user", "I like green tea"),
                asks(*SAVE[:2]),
                returns(SAVE[2]),
                text("assistant", "Done."),
            ],
            traces=traces,
        ),
        *tool_loop(40, ASKED, FIND, traces=traces),
    )
    turns = folder.turns()
    assert [turn["output"] for turn in turns] == ["Done."] * 4
    shown = folder.show(turns[1]["id"])
    assert len(shown["prompts"]) == 4
    prompts = folder.project().show(turns[1]["id"]).of_kind(Kind.PROMPT)
    assert [prompt.call for prompt in prompts] == [1, 2, 3, 4]
    assert len(shown["searches"]) == 1
    tea, cats = shown["memories"]
    assert (tea["content"], tea["loaded"], cats["loaded"]) == ("Likes green tea", True, True)
    assert folder.changes(tea["id"]) == ["stored", "forgotten"]
    assert "forgotten-returned" in [finding["rule"] for finding in folder.json("check")]


def test_a_tool_is_not_inferred_beside_the_memory_span_that_it_made(folder):
    take_in(
        folder, *tool_loop(10, ASKED, FIND), search(50, TEA, trace=10, parent=99, at=(10.6, 10.7))
    )
    assert list(folder.rows(only_turn(folder)["id"])) == ["tea"]


def test_a_tools_own_span_is_read_and_proves_no_load(folder):
    def tool(number, name, arguments, result, **fields):
        attributes = {
            "tool.name": name,
            "input.value": json.dumps(arguments),
            "output.value": result,
        }
        return span(number, {"openinference.span.kind": "TOOL", **attributes}, **fields)

    down = {"status": {"code": 2, "message": "the store is down"}}
    report = take_in(
        folder,
        tool(1, *FIND),
        tool(2, *SAVE[:2], None, **down),
        tool(3, "send_mail", {"to": "someone@example.com"}, "Sent"),
        chat(4, KNOWN),
    )
    assert [row["loaded"] for row in folder.rows(TRACE).values()] == [True, None]
    assert "the store is down" in folder.text("show", TRACE)
    assert report["other"] == 1
    assert b"someone@" not in (folder.path / "memspan.db").read_bytes()


@pytest.mark.parametrize("what", ["--user", "--memory"])
def test_erase_reaches_the_tool_calls(folder, what):
    take_in(folder, *tool_loop(10, "Note my drink", SAVE), *tool_loop(20, ASKED, FIND))
    tea = next(iter(folder.rows(folder.turns()[1]["id"])))
    assert folder.invoke("erase", what, "u1" if what == "--user" else tea, "--yes").exit_code == 0
    assert len(folder.turns()) == 2
    assert not any(b"green tea" in f.read_bytes() for f in folder.path.glob("memspan.db*"))


@pytest.mark.parametrize(("service", "turns"), [(None, 1), ("agent", 1), ("another", 2)])
def test_a_call_that_the_sdk_saw_makes_no_second_turn(folder, service, turns):
    memspan.init(folder.path, service="agent")
    with memspan.turn(ASKED) as turn:
        turn.prompt(OPENAI)
    memspan.shutdown()
    (own,) = folder.spans("turn")
    times = {"startTimeUnixNano": str(own.started), "endTimeUnixNano": str(own.ended)}
    traces = document(call(1, [text("user", "Extract the facts")]) | times)
    traces["resourceSpans"][0]["resource"] = {"attributes": key_values({"service.name": service})}
    (folder.path / "file").write_text(json.dumps(traces))
    folder.text("import", str(folder.path / "file"))
    assert len(folder.turns()) == turns
