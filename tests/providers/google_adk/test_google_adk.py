import asyncio
import sys
from pathlib import Path

import pytest
from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.events import Event, EventActions
from google.adk.memory import BaseMemoryService, InMemoryMemoryService, SqliteMemoryService
from google.adk.memory.base_memory_service import SearchMemoryResponse
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService, Session
from google.adk.tools import load_memory, preload_memory
from google.genai.types import Content, Part

import memspan
from conformance import FACT, OTHER, Conformance, Subject
from model_server import ToolCall, model_server

ADA = {"app_name": "gym", "user_id": "ada"}


def said(text):
    return Content(role="user", parts=[Part(text=text)])


def event(text, **fields):
    return Event(author="user", content=said(text), **fields)


def add(service, *events):
    asyncio.run(service.add_session_to_memory(Session(id="s1", events=list(events), **ADA)))


def search(service, query):
    return asyncio.run(service.search_memory(query=query, **ADA)).memories


def alarms(recording):
    return [(f["rule"], f["message"]) for f in recording.json("check") if f["severity"] != "info"]


def loads(recording, turn):
    return {row["content"]: row["loaded"] for row in recording.show(turn)["memories"]}


@pytest.fixture(params=["in memory", "sqlite"])
def service(request, tmp_path):
    if request.param == "sqlite":
        return SqliteMemoryService(tmp_path / "memory.db")
    return InMemoryMemoryService()


@pytest.fixture
def server(monkeypatch):
    with model_server() as server:
        server.reply = lambda request: "Noted, thank you"
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.root)
        monkeypatch.setenv("GOOGLE_API_KEY", "unused")
        monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "false")
        yield server


async def remember(callback_context):
    await callback_context.add_session_to_memory()


def runner_of(service, tool=preload_memory, **options):
    agent = Agent(
        name="helper", model="gemini-2.5-flash", tools=[tool], after_agent_callback=remember
    )
    return Runner(
        app=App(name="gym", root_agent=agent, **options),
        session_service=InMemorySessionService(),
        memory_service=service,
        auto_create_session=True,
    )


async def ask(runner, text, session, user="ada", **options):
    run = runner.run_async(user_id=user, session_id=session, new_message=said(text), **options)
    return [event async for event in run]


class Service(Subject):
    def __init__(self, service):
        self.provider = service
        self.searches_with = (service, "search_memory")

    def write(self, text):
        return self.provider.add_events_to_memory(events=[event(text)], **ADA)

    def search(self, text):
        return self.provider.search_memory(query=text, **ADA)

    def texts(self, result):
        return [memory.content.parts[0].text for memory in result.memories]

    def fail(self):
        return self.search(42)


class TestConformance(Conformance):
    @pytest.fixture
    def subject(self, service):
        return Service(service)


def test_an_unchanged_program_replays(folder, server):
    done = folder.command("run", "--", sys.executable, Path(__file__).with_name("app.py"))
    assert done.returncode == 0, done.stderr
    turns = folder.turns()
    assert [(t["user"], t["session"], t["input"], t["output"]) for t in turns] == [
        ("ada", "monday", "My locker code is 4417", "Noted, thank you"),
        ("ada", "tuesday", "What is my locker code?", "Noted, thank you"),
        ("bob", "friday", "What is the locker code?", "Noted, thank you"),
    ]
    assert [loads(folder, t["id"]) for t in turns] == [{}, {"My locker code is 4417": True}, {}]
    (id_,) = folder.rows(turns[1]["id"])
    assert folder.changes(id_) == ["stored"]
    assert (folder.json("check"), folder.doctor()["gaps"]) == ([], {})


def test_adding_a_session_again_stores_only_what_is_new(recording, service):
    first, second = event(FACT), event(OTHER)
    add(service, first)
    add(service, first, second)
    with memspan.turn("q") as turn:
        search(service, "bicycle")
    assert {id_: recording.changes(id_) for id_ in recording.rows(turn)} == {
        f"gym/ada/{first.id}": ["stored"],
        f"gym/ada/{second.id}": ["stored"],
    }


def test_a_rewound_event_is_forgotten(recording, service):
    undone = event(FACT, invocation_id="first")
    add(service, undone)
    rewind = Event(author="user", actions=EventActions(rewind_before_invocation_id="first"))
    add(service, undone, rewind)
    assert search(service, FACT) == []
    assert recording.changes(f"gym/ada/{undone.id}") == ["stored", "forgotten"]


def test_a_deletion_survives_adding_the_session_again(recording):
    service, told = InMemoryMemoryService(), event(FACT)
    add(service, told)
    for user in ("bob", "ada"):
        asyncio.run(service.delete_memory(app_name="gym", user_id=user, memory_id=told.id))
    add(service, told)
    assert search(service, FACT) == []
    assert recording.changes(f"gym/ada/{told.id}") == ["stored", "forgotten"]
    removed = [span.attributes["gen_ai.memory.record.count"] for span in recording.spans("forget")]
    assert removed == [0, 1]


def test_a_write_that_the_service_does_not_support_is_lost(recording, service):
    with pytest.raises(NotImplementedError):
        asyncio.run(service.add_memory(memories=[MemoryEntry(content=said(FACT))], **ADA))
    ((rule, message),) = alarms(recording)
    assert (rule, FACT in message) == ("lost-write", True)


def test_a_service_that_extracts_facts_and_gives_no_ids(recording):
    class Extracting(BaseMemoryService):
        async def add_session_to_memory(self, session):
            pass

        async def search_memory(self, *, app_name, user_id, query):
            return SearchMemoryResponse(memories=[MemoryEntry(content=said(FACT))])

    with memspan.turn("q") as first:
        add(Extracting(), event("My bicycle is in the shed"))
        search(Extracting(), "bicycle")
    with memspan.turn("q") as second:
        search(Extracting(), "shed")
    assert recording.rows(first).keys() == recording.rows(second).keys() != set()
    (note,) = (note for note in recording.show(first)["notes"] if "stored" in note)
    assert "Extracting does not say what it stored" in note
    assert alarms(recording) == []


def test_why_names_the_wrong_app(recording):
    service = InMemoryMemoryService()
    add(service, event(FACT))
    with memspan.turn("Where is the bicycle?", user="ada") as turn:
        asyncio.run(service.search_memory(app_name="Gym", user_id="ada", query="bicycle"))
    why = recording.json("why", turn.id, "--expect", "garden shed")
    assert (why["stage"], "looked in Gym/ada" in why["message"]) == ("other_scope", True)


def test_the_load_memory_tool_loads_into_the_second_call(recording, server, service):
    add(service, event(FACT))
    replies = [ToolCall("load_memory", {"query": "bicycle"}), "In the shed"]
    server.reply = lambda request: replies.pop(0)
    asyncio.run(ask(runner_of(service, load_memory), "Where is it?", "s2"))
    (turn,) = (recording.show(turn["id"]) for turn in recording.turns())
    assert turn["output"] == "In the shed"
    assert [(row["content"], row["in_prompts"]) for row in turn["memories"]] == [(FACT, [1])]


def test_a_healthy_agent_raises_no_alarm(recording, server, service):
    server.reply = lambda request: (
        "You are allergic to peanuts"
        if request["contents"][-1]["parts"][-1]["text"].endswith("?")
        else "Noted, thank you"
    )
    chats = {
        "monday": ["I live in Oslo", "I am allergic to peanuts", "Thanks"],
        "tuesday": ["What am I allergic to?", "Thanks", "Am I allergic to peanuts?"],
        "friday": ["What am I allergic to?", "Are you sure I am allergic to peanuts?"],
    }

    async def chat():
        runner = runner_of(service)
        for session, texts in chats.items():
            for text in texts:
                await ask(runner, text, session)

    asyncio.run(chat())
    assert loads(recording, recording.turns()[3]["id"])["I am allergic to peanuts"]
    assert alarms(recording) == []


def test_concurrent_streamed_runs_do_not_mix(recording, server):
    server.reply = lambda request: f"Re: {request['contents'][-1]['parts'][-1]['text']}"
    service, streamed = InMemoryMemoryService(), RunConfig(streaming_mode=StreamingMode.SSE)
    runner = runner_of(service)

    async def chat(user):
        events = [event(f"The locker of {user} is by the door")]
        await service.add_events_to_memory(app_name="gym", user_id=user, events=events)
        await ask(runner, f"Which locker has {user}?", f"s-{user}", user, run_config=streamed)

    async def everyone():
        await asyncio.gather(*(chat(f"user{number}") for number in range(6)))

    asyncio.run(everyone())
    turns = recording.turns()
    assert len(turns) == 6
    for turn in turns:
        assert turn["output"] == f"Re: Which locker has {turn['user']}?"
        assert loads(recording, turn["id"]) == {
            f"The locker of {turn['user']} is by the door": True
        }


def test_compacting_the_session_is_not_a_prompt(recording, server):
    compaction = EventsCompactionConfig(compaction_interval=1, overlap_size=0)
    runner = runner_of(InMemoryMemoryService(), events_compaction_config=compaction)
    asyncio.run(ask(runner, "I live in Oslo", "s1"))
    assert (len(server.requests), len(recording.spans("prompt"))) == (2, 1)
