"""Re-runs, blame and saved tests of turns whose model has tools."""

import json

import httpx
import pytest

import memspan
from memspan_collector import MemspanError, formatting
from memspan_collector.whatif.regression import case_file, runner
from model_requests import request_for
from model_server import ToolCall, model_server
from scenario import TEA, note

AISLE = note("aisle", "Always sits by the aisle")
ASKED = {"role": "user", "content": "Book my flight."}
SCHEMA = {
    "type": "object",
    "properties": {"seat": {"type": "string"}, "password": {"type": "string"}},
}
BOOK = {"name": "book", "description": "Books a flight.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": BOOK}]
SEAT = {"seat": "aisle"}


def books(request):
    if request["messages"][-1]["role"] == "tool":
        return "Booked."
    if not request.get("tools"):
        return "I cannot book."
    return ToolCall("book", {"seat": "aisle" if AISLE.content in str(request) else "any"})


@pytest.fixture
def model():
    with model_server() as server:
        server.reply = books
        server.options = ("--base-url", server.url, "--model", "m")
        yield server


def agent(model, memories=(AISLE, TEA), *, goes_on=False, declares=False, user="u1"):
    """Asks the model once, or with `goes_on` until it calls no more tools."""
    with memspan.turn(ASKED["content"], user=user) as turn:
        turn.retrieve("q", list(memories))
        facts = "Facts:" + "".join(f"\n- {memory.content}" for memory in memories)
        body = {"model": "m", "messages": [{"role": "system", "content": facts}, ASKED]}
        if declares:
            turn.prompt(body["messages"])
        while True:
            reply = httpx.post(f"{model.url}/chat/completions", json=body | {"tools": TOOLS}).json()
            said = reply["choices"][0]["message"]
            if not (goes_on and said.get("tool_calls")):
                return turn
            result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "OK"}
            body["messages"] += [said, result]


@pytest.mark.parametrize("declares", [False, True])
def test_blame_offers_the_tools_and_compares_the_calls(recording, model, declares):
    blame = recording.json("blame", agent(model, declares=declares).id, *model.options)
    assert (blame["decisive"], blame["reproduced"], blame["caveats"]) == (["aisle"], True, [])
    assert blame["recorded"] == 'book({"seat": "aisle"})'
    assert f"Tool call  {blame['recorded']}" in recording.text("show", blame["turn"])
    assert blame["runs"][1]["tool_calls"] == [[{"name": "book", "arguments": '{"seat": "any"}'}]]
    assert model.requests[1] == model.requests[0] | {"temperature": 0}


def test_a_call_on_the_way_to_the_answer_is_pointed_out_and_can_be_chosen(recording, model):
    turn = agent(model, goes_on=True)
    assert recording.spool_bytes().count(b"Books a flight.") == 1
    sizes = [call["sizes"]["tools"] for call in recording.json("context", turn.id)["calls"]]
    assert sizes == [len(formatting.text(BOOK))] * 2
    last = recording.json("blame", turn.id, *model.options)
    assert (last["decisive"], last["recorded"], last["reproduced"]) == ([], "Booked.", True)
    assert 'Call 1 had memories too, and called book({"seat": "aisle"})' in last["notes"][0]
    assert model.requests[-1]["tools"] == TOOLS
    first = recording.json("blame", turn.id, *model.options, "--at-call", "1")
    assert (first["decisive"], first["call"], first["reproduced"]) == (["aisle"], 1, True)
    with pytest.raises(MemspanError, match="no call 3; it has 2 model calls"):
        recording.invoke("blame", turn.id, *model.options, "--at-call", "3")


@pytest.mark.parametrize(("goes_on", "check"), [(False, "answer"), (True, "tool_call")])
def test_a_saved_test_checks_the_tool_call(recording, model, tmp_path, goes_on, check):
    turn, path = agent(model, goes_on=goes_on), tmp_path / "seat.memspan.json"
    words = ("branch", turn.id, "--name", "b")
    recording.text(*words, "--drop", "tea", "--at-call", "1", "--expect", "aisle")
    recording.text(*words, "--save-test", str(path))
    assert case_file.read(path).expectations[-1].check == check

    def passes():
        return runner.run(path, lambda case: agent(model, [AISLE], goes_on=goes_on)).outcome

    assert passes() == "passed"
    model.reply = lambda request: books(json.loads(json.dumps(request).replace("Always", "")))
    assert passes() == "failed"


CALL = {"name": "book", "arguments": json.dumps(SEAT)}
NAMED = {"name": "book", "description": "Books a flight."}
SHOUTED = json.loads(json.dumps(SCHEMA).replace("object", "OBJECT").replace("string", "STRING"))
FOUND = f"Notes:\n- {AISLE.content}"
REQUESTS = {
    "chat": {
        "tools": TOOLS,
        "tool_choice": "required",
        "messages": [
            ASKED,
            {
                "role": "assistant",
                "tool_calls": [{"id": "t", "type": "function", "function": CALL}],
            },
            {"role": "tool", "tool_call_id": "t", "content": FOUND},
        ],
    },
    "responses": {
        "tools": [{"type": "function", **BOOK}, {"type": "web_search"}],
        "tool_choice": "required",
        "input": [
            ASKED,
            {"type": "reasoning", "id": "r", "summary": []},
            {"type": "function_call", "call_id": "t", **CALL},
            {"type": "function_call_output", "call_id": "t", "output": FOUND},
        ],
    },
    "anthropic": {
        "tools": [NAMED | {"input_schema": SCHEMA}, {"type": "web_search_2", "name": "web_search"}],
        "tool_choice": {"type": "any"},
        "messages": [
            ASKED,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "t", "name": "book", "input": SEAT}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "t", "content": FOUND}],
            },
        ],
    },
    "gemini": {
        "tools": [{"functionDeclarations": [NAMED | {"parameters": SHOUTED}]}, {"web_search": {}}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
        "contents": [
            {"role": "user", "parts": [{"text": ASKED["content"]}]},
            {"role": "model", "parts": [{"functionCall": {"name": "book", "args": SEAT}}]},
            {"parts": [{"functionResponse": {"name": "book", "response": {"result": FOUND}}}]},
        ],
    },
    "ollama": {
        "tools": TOOLS,
        "messages": [
            ASKED,
            {"role": "assistant", "tool_calls": [{"function": CALL | {"arguments": SEAT}}]},
            {"role": "tool", "tool_name": "book", "content": FOUND},
        ],
    },
    "converse": {
        "toolConfig": {
            "tools": [{"toolSpec": NAMED | {"inputSchema": {"json": SCHEMA}}}, {"cachePoint": {}}],
            "toolChoice": {"any": {}},
        },
        "messages": [
            {"role": "user", "content": [{"text": ASKED["content"]}]},
            {
                "role": "assistant",
                "content": [{"toolUse": {"toolUseId": "t", "name": "book", "input": SEAT}}],
            },
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "t", "content": [{"text": FOUND}]}}],
            },
        ],
    },
}


@pytest.mark.parametrize("api", REQUESTS)
def test_every_apis_tools_and_results_are_sent_as_chat_tools(recording, model, api):
    model.reply = lambda request: ToolCall("book", SEAT)
    path, body = request_for(api, False, **REQUESTS[api])
    with memspan.turn(ASKED["content"]) as turn:
        turn.retrieve("q", [AISLE])
        httpx.post(model.root + path, json=body)
    rerun = recording.json("branch", turn.id, "--drop", "aisle", *model.options)["rerun"]
    assert rerun["reproduced"]
    assert ("not offered: web_search" in str(rerun["caveats"])) == ("web_search" in str(body))
    for request, has_memory in zip(model.requests[1:], (True, False), strict=True):
        assert request["tools"] == TOOLS
        assert request.get("tool_choice") == (None if api == "ollama" else "required")
        *_, called, result = request["messages"]
        assert called["tool_calls"] == [
            {"id": result["tool_call_id"], "type": "function", "function": CALL}
        ]
        assert (result["role"], AISLE.content in result["content"]) == ("tool", has_memory)


def test_a_function_gets_the_tools_only_if_it_asks(recording, model, tmp_path, monkeypatch):
    (tmp_path / "seats.py").write_text(
        "def plain(messages):\n"
        "    return ' '.join(message['role'] for message in messages)\n"
        "def with_tools(messages, tools):\n"
        "    call = {'name': tools[0]['function']['name'], 'arguments': messages[-1]['role']}\n"
        "    return {'content': None, 'tool_calls': [{'function': call}]}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    words = ("branch", agent(model, goes_on=True).id, "--call")
    plain = recording.json(*words, "seats:plain")["rerun"]
    assert plain["unchanged"]["answers"] == ["system user assistant user"]
    assert "no `tools` parameter" in plain["caveats"][0]
    with_tools = recording.json(*words, "seats:with_tools")["rerun"]
    assert (with_tools["unchanged"]["answers"], with_tools["caveats"]) == (["book(tool)"], [])


def test_erasing_a_user_takes_their_tool_calls_and_leaves_others_their_tools(recording, model):
    agent(model)
    other = agent(model, [note("bike", "Rides a red bike", owner="u2")], user=None)
    memspan.shutdown()
    recording.text("erase", "--user", "u1", "--yes")
    assert b'\\"aisle\\"}' not in recording.spool_bytes()
    assert b'\\"any\\"}' in recording.spool_bytes()
    assert recording.json("blame", other.id, *model.options)["reproduced"]


def test_with_content_off_no_tool_is_recorded(recording, model):
    memspan.init(recording.path, capture_content=False)
    agent(model)
    assert b"seat" not in recording.spool_bytes()
