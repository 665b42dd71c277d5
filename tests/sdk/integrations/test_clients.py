"""The three model clients, for real, against a scripted server."""

import asyncio
import gc
import json

import anthropic
import openai
import pytest
import wrapt
from google import genai

import memspan
from memspan import Record
from model_server import ToolCall, model_server

HOME, PET = "Lives in Oakland near the lake", "Has a greyhound called Biscuit"
QUESTION, ANSWER = "Where do I live?", "In Oakland."
SYSTEM = f"Known: {HOME}"
ASKED = [{"role": "user", "content": QUESTION}]
CHAT = {"model": "m", "messages": [{"role": "system", "content": SYSTEM}, *ASKED]}
RESPONSES = {"model": "m", "instructions": SYSTEM, "input": QUESTION}
MESSAGES = {"model": "m", "max_tokens": 9, "system": SYSTEM, "messages": ASKED}
GEMINI = {"model": "m", "contents": QUESTION, "config": {"system_instruction": SYSTEM}}


class Clients:
    def __init__(self, server):
        self.server = server
        options = {"api_key": "unused", "max_retries": 0}
        self.openai = openai.OpenAI(base_url=server.url, **options)
        self.async_openai = openai.AsyncOpenAI(base_url=server.url, **options)
        self.anthropic = anthropic.Anthropic(base_url=server.root, **options)
        self.async_anthropic = anthropic.AsyncAnthropic(base_url=server.root, **options)
        self.gemini = genai.Client(api_key="unused", http_options={"base_url": server.root})


@pytest.fixture
def clients():
    with model_server() as server:
        server.reply = lambda request: ANSWER
        yield Clients(server)


def search():
    memspan.retrieve(QUESTION, [Record("home", HOME), Record("pet", PET)])


def chat_text(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def entered(manager, read):
    with manager as stream:
        return read(stream)


async def listed(stream):
    return [chunk async for chunk in await stream]


async def async_chat(c):
    return (await c.async_openai.chat.completions.create(**CHAT)).choices[0].message.content


async def async_chat_stream(c):
    return chat_text(await listed(c.async_openai.chat.completions.create(**CHAT, stream=True)))


async def async_chat_raw(c):
    raw = await c.async_openai.chat.completions.with_raw_response.create(**CHAT)
    return raw.parse().choices[0].message.content


async def async_responses(c):
    return (await c.async_openai.responses.create(**RESPONSES)).output_text


async def async_responses_stream(c):
    events = await listed(c.async_openai.responses.create(**RESPONSES, stream=True))
    return events[-1].response.output_text


async def async_messages(c):
    return (await c.async_anthropic.messages.create(**MESSAGES)).content[0].text


async def async_messages_stream(c):
    async with c.async_anthropic.messages.stream(**MESSAGES) as stream:
        return await stream.get_final_text()


async def async_gemini(c):
    return (await c.gemini.aio.models.generate_content(**GEMINI)).text


async def async_gemini_stream(c):
    chunks = await listed(c.gemini.aio.models.generate_content_stream(**GEMINI))
    return "".join(chunk.text for chunk in chunks)


CALLS = {
    "chat": lambda c: c.openai.chat.completions.create(**CHAT).choices[0].message.content,
    "chat parse": lambda c: c.openai.chat.completions.parse(**CHAT).choices[0].message.content,
    "chat stream": lambda c: chat_text(c.openai.chat.completions.create(**CHAT, stream=True)),
    "chat stream helper": lambda c: entered(
        c.openai.chat.completions.stream(**CHAT),
        lambda stream: stream.get_final_completion().choices[0].message.content,
    ),
    "chat raw": lambda c: json.loads(
        c.openai.chat.completions.with_raw_response.create(**CHAT).text
    )["choices"][0]["message"]["content"],
    "chat raw stream": lambda c: chat_text(
        c.openai.chat.completions.with_raw_response.create(**CHAT, stream=True).parse()
    ),
    "chat streaming response": lambda c: entered(
        c.openai.chat.completions.with_streaming_response.create(**CHAT),
        lambda response: response.parse().choices[0].message.content,
    ),
    "responses": lambda c: c.openai.responses.create(**RESPONSES).output_text,
    "responses stream": lambda c: entered(
        c.openai.responses.stream(**RESPONSES),
        lambda stream: stream.get_final_response().output_text,
    ),
    "messages": lambda c: c.anthropic.messages.create(**MESSAGES).content[0].text,
    "messages beta": lambda c: c.anthropic.beta.messages.create(**MESSAGES).content[0].text,
    "messages stream": lambda c: entered(
        c.anthropic.messages.stream(**MESSAGES), lambda stream: "".join(stream.text_stream)
    ),
    "gemini": lambda c: c.gemini.models.generate_content(**GEMINI).text,
    "gemini stream": lambda c: "".join(
        chunk.text for chunk in c.gemini.models.generate_content_stream(**GEMINI)
    ),
    **{
        call.__name__: call
        for call in (
            *(async_chat, async_chat_stream, async_chat_raw, async_responses),
            *(async_responses_stream, async_messages, async_messages_stream),
            *(async_gemini, async_gemini_stream),
        )
    },
}


async def ask(name, clients):
    search()
    reply = CALLS[name](clients)
    return await reply if asyncio.iscoroutine(reply) else reply


@pytest.mark.parametrize("name", CALLS)
def test_loads_and_the_answer_come_from_the_call_itself(recording, clients, name):
    assert asyncio.run(ask(name, clients)) == ANSWER
    (turn,) = recording.turns()
    assert (turn["input"], turn["output"], turn["inferred"]) == (QUESTION, ANSWER, True)
    shown = recording.show(turn["id"])
    assert [(m["id"], m["rank"], m["loaded"], m["load_evidence"]) for m in shown["memories"]] == [
        ("home", 1, True, "observed"),
        ("pet", 2, False, "observed"),
    ]
    assert shown["prompts"] == [
        [{"role": "system", "text": SYSTEM}, {"role": "user", "text": QUESTION}]
    ]
    assert shown["notes"] == shown["findings"] == []


@pytest.mark.parametrize("name", ["chat", "async_messages", "gemini stream", "async_gemini"])
def test_a_failed_call_raises_as_before_and_is_on_record(recording, clients, name):
    clients.server.reply = lambda request: 400
    with pytest.raises(Exception, match="scripted failure") as raised:
        asyncio.run(ask(name, clients))
    shown = recording.show(recording.turns()[0]["id"])
    assert shown["error"].startswith(raised.type.__name__)
    assert shown["output"] is None


STREAMS = {
    "openai": lambda c: c.openai.chat.completions.create(**CHAT, stream=True),
    "anthropic": lambda c: c.anthropic.messages.create(**MESSAGES, stream=True),
    "gemini": lambda c: c.gemini.models.generate_content_stream(**GEMINI),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_is_the_clients_own_and_is_not_read_ahead(folder, clients, name):
    plain = STREAMS[name](clients)
    expected = list(plain)
    memspan.init(folder.path)
    clients.server.may_end_stream.clear()
    stream = STREAMS[name](clients)
    assert type(stream) is type(plain)
    first = next(stream)
    assert folder.turns()[0]["output"] is None
    clients.server.may_end_stream.set()
    assert len([first, *stream]) == len(expected)
    assert folder.turns()[0]["output"] == ANSWER


@pytest.mark.parametrize("name", ["openai", "gemini"])
def test_a_dropped_stream_keeps_what_was_read(recording, clients, name):
    clients.server.may_end_stream.clear()
    clients.server.hold_after = "In Oa"
    stream = STREAMS[name](clients)
    next(stream)
    del stream
    gc.collect()
    shown = recording.show(recording.turns()[0]["id"])
    assert (shown["output"], shown["error"], shown["notes"]) == ("In Oa", None, [])


def test_a_stream_that_is_read_after_its_turn_still_answers_it(recording, clients):
    with memspan.turn(QUESTION) as turn:
        stream = STREAMS["openai"](clients)
    assert chat_text(stream) == ANSWER == recording.show(turn)["output"]


def recall(query: str) -> str:
    """Search memory."""
    memspan.retrieve(query, [Record("home", HOME), Record("pet", PET)])
    return HOME


def chat_loop(c):
    call = c.openai.chat.completions.create(model="m", messages=ASKED).choices[0].message
    result = {"role": "tool", "tool_call_id": "t1", "content": recall("home")}
    c.openai.chat.completions.create(model="m", messages=[*ASKED, call, result])


def responses_loop(c):
    calls = c.openai.responses.create(model="m", input=ASKED).output
    result = {"type": "function_call_output", "call_id": "t1", "output": recall("home")}
    c.openai.responses.create(model="m", input=[*ASKED, *calls, result])


def messages_loop(c):
    options = {"model": "m", "max_tokens": 9}
    call = c.anthropic.messages.create(messages=ASKED, **options)
    result = {"type": "tool_result", "tool_use_id": "t1", "content": recall("home")}
    more = [{"role": "assistant", "content": call.content}, {"role": "user", "content": [result]}]
    c.anthropic.messages.create(messages=ASKED + more, **options)


def gemini_loop(c):
    c.gemini.models.generate_content(model="m", contents=QUESTION, config={"tools": [recall]})


@pytest.mark.parametrize("loop", [chat_loop, responses_loop, messages_loop, gemini_loop])
def test_a_tool_loop_is_one_turn_that_knows_which_call_held_what(recording, clients, loop):
    replies = iter([ToolCall("recall", {"query": "home"}), ANSWER])
    clients.server.reply = lambda request: next(replies)
    loop(clients)
    (turn,) = recording.turns()
    shown = recording.show(turn["id"])
    assert (shown["input"], shown["output"]) == (QUESTION, ANSWER)
    assert [(m["id"], m["loaded"], m["in_prompts"]) for m in shown["memories"]] == [
        ("home", True, [1]),
        ("pet", False, []),
    ]
    assert [message["role"] for message in shown["prompts"][1]] == ["user", "assistant", "tool"]
    assert shown["notes"] == shown["findings"] == []


def test_context_on_the_server_makes_absence_unknown(recording, clients):
    with memspan.turn(QUESTION) as turn:
        search()
        clients.openai.responses.create(**RESPONSES, previous_response_id="r0")
    assert recording.column(turn, "loaded") == {"home": True, "pet": None}
    for command in (("show", turn.id), ("why", turn.id, "--memory", "pet")):
        said = " ".join(recording.text(*command).split())
        assert "model's server" in said
        assert "too short" not in said


@pytest.mark.parametrize("declared_first", [True, False])
def test_a_prompt_that_is_also_declared_is_recorded_once(recording, clients, declared_first):
    with memspan.turn(QUESTION) as turn:
        if declared_first:
            turn.prompt(CHAT["messages"])
        reply = CALLS["chat"](clients)
        if not declared_first:
            turn.prompt(CHAT["messages"])
        turn.answer(reply)
    assert len(recording.turns()) == len(recording.spans("prompt")) == 1
    assert len(recording.spans("answer")) == 1


def test_a_declared_answer_outranks_a_later_reply(recording, clients):
    with memspan.turn(QUESTION) as turn:
        turn.answer("What the user saw")
        CALLS["chat"](clients)
    assert recording.show(turn)["output"] == "What the user saw"


def test_embeddings_are_no_turn(recording, clients):
    clients.openai.embeddings.create(model="m", input="text", encoding_format="float")
    assert recording.spans() == []


@pytest.mark.parametrize("name", ["openai", "anthropic", "gemini"])
def test_one_client_can_be_wrapped(folder, clients, name):
    memspan.init(folder.path, instrument=False)
    memspan.wrap(getattr(clients, name))
    for call in ("chat", "messages", "gemini"):
        CALLS[call](clients)
    (prompt,) = folder.spans("prompt")
    assert prompt.attributes["gen_ai.request.model"] == "m"
    assert prompt.attributes["gen_ai.provider.name"] == name.replace("gemini", "gcp.gemini")


@pytest.mark.parametrize("theirs_first", [True, False])
@pytest.mark.parametrize("where", ["create", "request"])
def test_other_instrumentation_works_beside_it(folder, clients, monkeypatch, theirs_first, where):
    cls = type(clients.openai.chat.completions) if where == "create" else openai.OpenAI.__base__
    instances = []

    def theirs(wrapped, instance, args, kwargs):
        instances.append(instance)
        return wrapped(*args, **kwargs)

    if not theirs_first:
        memspan.init(folder.path)
    monkeypatch.setattr(cls, where, wrapt.FunctionWrapper(vars(cls)[where], theirs))
    memspan.init(folder.path)
    assert CALLS["chat"](clients) == ANSWER
    memspan.shutdown()
    assert CALLS["chat"](clients) == ANSWER
    assert [isinstance(instance, cls) for instance in instances] == [True, True]
    assert len(folder.spans("prompt")) == 1
