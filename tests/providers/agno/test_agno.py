import asyncio
import json
import sys
from pathlib import Path

import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.db.schemas import UserMemory
from agno.db.sqlite import AsyncSqliteDb, SqliteDb
from agno.exceptions import ModelProviderError
from agno.memory import MemoryManager
from agno.models.openai import OpenAIChat
from agno.team import Team

import memspan
from conformance import FACT, OTHER, Conformance, Subject
from model_server import ToolCall, model_server

TOLD = {"I live in Oslo": "Lives in Oslo", "I am allergic to peanuts": "Is allergic to peanuts"}


def extracting(request):
    """Stands for the agent's model, and for its memory manager's."""
    last = request["messages"][-1]
    if not any(tool["function"]["name"] == "add_memory" for tool in request.get("tools", ())):
        return "Noted, thank you"
    fact = TOLD.get(last["content"])
    return ToolCall("add_memory", {"memory": fact, "topics": []}) if fact else "Nothing more"


def script(server, *replies):
    waiting = list(replies)
    server.reply = lambda request: waiting.pop(0)


def alarms(recording):
    return [(f["rule"], f["message"]) for f in recording.json("check") if f["severity"] != "info"]


def loads(recording, turn):
    return {row["content"]: row["loaded"] for row in recording.show(turn)["memories"]}


@pytest.fixture
def server(monkeypatch):
    with model_server() as server:
        server.reply = extracting
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        yield server


@pytest.fixture
def db(tmp_path):
    return SqliteDb(db_file=str(tmp_path / "agno.db"))


@pytest.fixture
def model(server):
    return OpenAIChat("gpt-4o", max_retries=0)


@pytest.fixture
def manager(db, model):
    return MemoryManager(db=db, model=model)


class Memories(Subject):
    def __init__(self, db, method):
        self.db = db
        self.provider = MemoryManager(db=db)
        self.searches_with = (self.provider, method)
        self.loop = asyncio.new_event_loop()

    def wait(self, result):
        return self.loop.run_until_complete(result) if asyncio.iscoroutine(result) else result

    def write(self, text):
        return self.db.upsert_user_memory(UserMemory(text, user_id="ada"))

    def search(self, text):
        return getattr(*self.searches_with)(user_id="ada")

    def texts(self, result):
        return [memory.memory for memory in result]

    def fail(self):
        self.do("write", FACT)
        return getattr(*self.searches_with)(user_id=object())


class TestConformance(Conformance):
    @pytest.fixture(params=["get_user_memories", "aget_user_memories"])
    def subject(self, request, tmp_path):
        is_async = request.param.startswith("a")
        db = (AsyncSqliteDb if is_async else SqliteDb)(db_file=str(tmp_path / "agno.db"))
        subject = Memories(db, request.param)
        subject.wait(db._get_table("memories", create_table_if_not_found=True))
        yield subject
        subject.wait(db.close())
        subject.loop.close()


def test_an_unchanged_program_replays(folder, server, tmp_path):
    app = Path(__file__).with_name("app.py")
    done = folder.command("run", "--", sys.executable, app, tmp_path / "agno.db")
    assert done.returncode == 0, done.stderr
    turns = [folder.show(turn["id"]) for turn in folder.turns()]
    assert [(t["user"], t["session"], t["input"], t["output"]) for t in turns] == [
        ("ada", "monday", "I live in Oslo", "Noted, thank you"),
        ("ada", "tuesday", "Where do I live?", "Noted, thank you"),
        ("bob", "friday", "Where do I live?", "Noted, thank you"),
    ]
    assert [loads(folder, turn["id"]) for turn in turns] == [{}, {"Lives in Oslo": True}, {}]
    assert [len(turn["changes"]) for turn in turns] == [1, 0, 0], "written on Agno's thread"
    assert [len(turn["prompts"]) for turn in turns] == [1, 1, 1]
    assert (folder.json("check"), folder.doctor()["gaps"]) == ([], {})


async def drain(stream):
    return [event async for event in stream]


WAYS = {
    "sync": lambda agent, said: agent.run(said),
    "streamed": lambda agent, said: list(agent.run(said, stream=True)),
    "events": lambda agent, said: list(agent.run(said, stream=True, stream_events=True)),
    "async events": lambda agent, said: asyncio.run(
        drain(agent.arun(said, stream=True, stream_events=True))
    ),
    "async": lambda agent, said: asyncio.run(agent.arun(said)),
    "async streamed": lambda agent, said: asyncio.run(drain(agent.arun(said, stream=True))),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_healthy_agent_raises_no_alarm(recording, db, server, way):
    questions = [*TOLD, "Where do I live?"]
    for said in questions:
        agent = Agent(model=OpenAIChat("gpt-4o"), db=db, user_id="ada", update_memory_on_run=True)
        WAYS[way](agent, said)
    turns = [recording.show(turn["id"]) for turn in recording.turns()]
    assert [(t["user"], t["input"], t["output"]) for t in turns] == [
        ("ada", said, "Noted, thank you") for said in questions
    ]
    assert turns[-1]["session"] == agent.session_id is not None
    assert [(len(t["searches"]), len(t["changes"])) for t in turns] == [(1, 1), (1, 1), (1, 0)]
    assert loads(recording, turns[-1]["id"]) == dict.fromkeys(TOLD.values(), True)
    assert recording.json("check") == []


def test_a_team_is_one_turn_and_its_session_summary_no_prompt(recording, db, server, model):
    db.upsert_user_memory(UserMemory(FACT, user_id="ada"))
    delegate = ToolCall("delegate_task_to_member", {"member_id": "finder", "task": "Find it"})
    script(server, delegate, "Found", "In the shed", json.dumps({"summary": "A search"}))
    member = Agent(id="finder", model=model)
    options = {"add_memories_to_context": True, "enable_session_summaries": True}
    team = Team([member], model=model, db=db, **options)
    team.run("Where is it?", user_id="ada")
    (turn,) = recording.turns()
    assert (turn["output"], turn["session"]) == ("In the shed", team.session_id)
    assert (len(server.requests), len(recording.spans("prompt"))) == (4, 3)
    assert loads(recording, turn["id"]) == {FACT: True}


def test_a_failed_runs_error_is_not_its_answer(recording, server, model):
    script(server, 400)
    assert "scripted failure" in Agent(model=model).run("Hello there").content
    assert recording.turns()[0]["output"] is None


def test_runs_that_name_no_user_share_their_memories(recording, db, model):
    agent = Agent(model=model, db=db, update_memory_on_run=True)
    for user, said in (("ada", "I live in Oslo"), ("bob", "Where do I live?")):
        with memspan.turn(said, user=user):
            agent.run(said)
    assert alarms(recording) == [
        ("scope-leak", "“Lives in Oslo” belongs to default, but was loaded for bob.")
    ]


def test_the_models_updates_and_deletes_are_seen(recording, manager, server):
    kept, gone = (manager.add_user_memory(UserMemory(text), "ada") for text in (FACT, OTHER))
    update = ToolCall("update_memory", {"memory_id": kept, "memory": "Ada sold it", "topics": []})
    script(server, update, ToolCall("delete_memory", {"memory_id": gone}), "Done")
    manager.delete_memories = True
    manager.update_memory_task("I sold my bicycle", user_id="ada")
    assert recording.changes(kept) == ["stored", "updated"]
    assert recording.changes(gone) == ["stored", "forgotten"]
    assert recording.turns() == recording.spans("retrieve") == []
    assert len(recording.spans("store")) == 3


@pytest.mark.parametrize("method", ["optimize_memories", "aoptimize_memories"])
def test_optimizing_is_a_summary_of_what_it_replaced(recording, manager, server, method):
    ids = {manager.add_user_memory(UserMemory(text), "ada") for text in (FACT, OTHER)}
    script(server, "Ada has a bicycle in the shed and a lock at the office")
    result = getattr(manager, method)("ada")
    (summary,) = asyncio.run(result) if asyncio.iscoroutine(result) else result
    with memspan.turn("q", user="ada") as turn:
        turn.prompt(manager.get_user_memories("ada")[0].memory)
    assert set(recording.memory(summary.memory_id)["derived_from"]) == ids
    assert {recording.memory(id_)["status"] for id_ in ids} == {"forgotten"}
    assert len(recording.spans("retrieve")) == len(recording.turns()) == 1
    assert alarms(recording) == []


def test_a_delete_without_the_owner_leaves_no_tombstone(recording, manager):
    id_ = manager.add_user_memory(UserMemory(FACT), "ada")
    manager.delete_user_memory(id_)
    assert len(manager.get_user_memories("ada")) == 1
    assert recording.changes(id_) == ["stored", "failed"]
    assert "is not the owner" in " ".join(recording.text("memory", id_).split())
    manager.clear_user_memories("ada")
    assert recording.changes(id_) == ["stored", "failed", "forgotten"]
    assert len(recording.spans("retrieve")) == 1


def test_a_write_whose_error_the_manager_swallows_is_lost(recording, manager):
    assert manager.add_user_memory(UserMemory(FACT, topics=[object()]), "ada")
    ((rule, message),) = alarms(recording)
    assert (rule, FACT in message) == ("lost-write", True)


def test_a_write_that_async_sqlite_drops_for_want_of_a_table_is_lost(recording, tmp_path):
    async def write_and_read():
        db = AsyncSqliteDb(db_file=str(tmp_path / "new.db"))
        await db.upsert_user_memory(UserMemory(FACT, "a", user_id="ada"))
        assert await db.get_user_memories(user_id="ada") == []
        await db.close()

    asyncio.run(write_and_read())
    assert [rule for rule, _ in alarms(recording)] == ["lost-write"]


def test_an_extraction_that_fails_or_stores_nothing_is_visible(recording, manager, server):
    script(server, "Nothing to keep", 400)
    with memspan.turn("q") as turn:
        manager.create_user_memories("Good morning", user_id="ada")
        with pytest.raises(ModelProviderError):
            manager.create_user_memories(FACT, user_id="ada")
    nothing, failed = recording.show(turn)["notes"][:2]
    assert nothing == "The create_user_memories of “Good morning” stored nothing"
    assert "failed (ModelProviderError" in failed


def test_only_an_agentic_search_has_a_query(recording, manager, server):
    id_ = manager.add_user_memory(UserMemory(FACT), "ada")
    script(server, json.dumps({"memory_ids": [id_]}))
    with memspan.turn("q") as turn:
        for method in (None, "agentic"):
            manager.search_user_memories("bicycle", retrieval_method=method, user_id="ada")
    shown = recording.show(turn)
    assert [(s["query"], s["hits"]) for s in shown["searches"]] == [
        (None, [id_]),
        ("bicycle", [id_]),
    ]
    assert shown["prompts"] == []


@pytest.mark.parametrize("kind", ["sqlite", "in memory"])
def test_a_databases_bulk_and_raw_calls(recording, db, kind):
    db = db if kind == "sqlite" else InMemoryDb()
    db.upsert_memories([UserMemory(FACT, "a", user_id="ada"), UserMemory(OTHER, "b")])
    with memspan.turn("q") as turn:
        db.get_user_memories(deserialize=False)
        db.clear_memories()
    assert recording.column(turn, "content") == {"a": FACT, "b": OTHER}
    assert recording.changes("a") == recording.changes("b") == ["stored"]
    assert any("removed every user's" in gap for gap in recording.doctor()["gaps"])
