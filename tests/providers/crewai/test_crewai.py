import asyncio
import json
import sys
import threading
from pathlib import Path

import pytest

import memspan
from conformance import FACT, OTHER, Conformance, Subject
from model_server import model_server
from offline_mem0 import hashed_words

# With these given, CrewAI asks its model only about consolidation.
KNOWN = {"scope": "/ada", "categories": ["bikes"], "importance": 0.5}
MOVED = "Ada keeps her bicycle in the garden shed no longer"


@pytest.fixture(scope="module")
def crewai(tmp_path_factory):
    """It reads these when it is imported."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CREWAI_STORAGE_DIR", str(tmp_path_factory.mktemp("crewai")))
        patch.setenv("CREWAI_TRACING_ENABLED", "false")
        patch.setenv("CREWAI_DISABLE_VERSION_CHECK", "true")
        patch.setenv("CREWAI_TESTING", "true")
        import crewai

        yield crewai


def reply(server, request):
    """Stands for the agent's model, and for its memory's."""
    schema = request.get("response_format", {}).get("json_schema", {}).get("name")
    told = "I live in Oslo" in request["messages"][-1]["content"]
    replies = {
        "ExtractedMemories": {"memories": ["The user lives in Oslo"] if told else []},
        "MemoryAnalysis": {"suggested_scope": "/home", "categories": [], "importance": 0.5},
        "ConsolidationPlan": server.plan,
    }
    return "Noted, thank you" if schema is None else json.dumps(replies.get(schema, {}))


def embed(texts):
    if texts == ["unembeddable"]:
        raise TimeoutError("the embedder is down")
    return [hashed_words(text) for text in texts]


@pytest.fixture
def server(monkeypatch):
    with model_server() as server:
        server.plan = {"actions": [], "insert_new": True}
        server.reply = lambda request: reply(server, request)
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        yield server


@pytest.fixture
def memory(crewai, server, tmp_path):
    memory = crewai.Memory(llm="gpt-4o", embedder=embed, storage=str(tmp_path / "memory"))
    yield memory
    memory.close()


@pytest.fixture(params=["lancedb", "qdrant-edge"])
def any_memory(request, memory, tmp_path):
    if request.param == "qdrant-edge":
        from crewai.memory.storage.qdrant_edge_storage import QdrantEdgeStorage

        memory._storage = QdrantEdgeStorage(tmp_path / "edge")
    return memory


def alarms(recording):
    return [(f["rule"], f["message"]) for f in recording.json("check") if f["severity"] != "info"]


def loads(recording, turn):
    return {row["content"]: row["loaded"] for row in recording.show(turn)["memories"]}


class Memories(Subject):
    def __init__(self, memory, prefix):
        self.provider, self.prefix = memory, prefix
        self.searches_with = (memory, "recall")

    def write(self, text):
        return getattr(self.provider, f"{self.prefix}remember")(text, **KNOWN)

    def search(self, text):
        return getattr(self.provider, f"{self.prefix}recall")(text, depth="shallow")

    def texts(self, result):
        return [match.record.content for match in result]

    def fail(self):
        return self.search("unembeddable")


class TestConformance(Conformance):
    @pytest.fixture(params=["", "a"], ids=["sync", "async"])
    def subject(self, request, memory):
        return Memories(memory, request.param)


def test_an_unchanged_program_replays(crewai, folder, server, tmp_path):
    app = Path(__file__).with_name("app.py")
    done = folder.command("run", "--", sys.executable, app, tmp_path / "memory", server.url)
    assert done.returncode == 0, done.stderr
    turns = [folder.show(turn["id"]) for turn in folder.turns()]
    assert [(t["user"], t["session"], t["input"], t["output"]) for t in turns] == [
        ("ada", "monday", "I live in Oslo", "Noted, thank you"),
        ("ada", "monday", "Where do I live?", "Noted, thank you"),
    ]
    assert [loads(folder, turn["id"]) for turn in turns] == [{}, {"The user lives in Oslo": True}]
    assert [(len(turn["prompts"]), len(turn["changes"])) for turn in turns] == [(1, 1), (1, 0)]
    assert (folder.json("check"), folder.doctor()["gaps"]) == ([], {})


def crew_of(crewai, agent, memory, **options):
    task = crewai.Task(description="Where is the bicycle?", expected_output="A place", agent=agent)
    return crewai.Crew(agents=[agent], tasks=[task], memory=memory, **options)


WAYS = {
    "kickoff_async": lambda crew, agent: asyncio.run(crew().kickoff_async()),
    "akickoff": lambda crew, agent: asyncio.run(crew().akickoff()),
    "streamed": lambda crew, agent: list(crew(stream=True).kickoff()),
    "agent": lambda crew, agent: agent.kickoff("Where is the bicycle?"),
    "async agent": lambda crew, agent: asyncio.run(agent.akickoff("Where is the bicycle?")),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_kind_of_kickoff_is_one_turn(crewai, recording, memory, way):
    memory.remember(FACT, **KNOWN)
    agent = crewai.Agent(role="Helper", goal="Help", backstory="Calm", llm="gpt-4o", memory=memory)
    WAYS[way](lambda **options: crew_of(crewai, agent, memory, **options), agent)
    (turn,) = recording.turns()
    assert (turn["input"], turn["output"]) == ("Where is the bicycle?", "Noted, thank you")
    assert loads(recording, turn["id"]) == {FACT: True}
    assert (len(recording.spans("prompt")), recording.json("check")) == (1, [])


def test_a_background_write_lands_in_its_turn_after_it_has_ended(recording, memory, server):
    ended = threading.Event()
    server.reply = lambda request: ended.wait(60) and reply(server, request)
    with memspan.turn("q") as turn:
        assert memory.remember_many([FACT, "Drinks green tea"]) == []
    assert recording.spans("store") == []
    ended.set()
    memory.drain_writes()
    shown = recording.show(turn)
    assert ([change["change"] for change in shown["changes"]], shown["prompts"]) == (
        ["stored", "stored"],
        [],
    )


def test_a_background_write_that_fails_is_lost(recording, memory):
    from crewai.events import crewai_event_bus

    memory.remember_many(["unembeddable"])
    # CrewAI prints about the failure from its threads, which must not land in the command's output.
    memory.close()
    crewai_event_bus.flush()
    assert [rule for rule, _ in alarms(recording)] == ["lost-write"]


@pytest.mark.parametrize(
    ("action", "inserts", "changes"),
    [
        ("delete", True, ["first_seen", "forgotten"]),
        ("delete", False, ["first_seen", "forgotten"]),
        ("update", False, ["first_seen", "updated"]),
    ],
)
def test_consolidation_is_seen_in_storage(folder, any_memory, server, action, inserts, changes):
    old = any_memory.remember(FACT, **KNOWN)
    step = {"action": action, "record_id": old.id, "new_content": MOVED}
    server.plan = {"actions": [step], "insert_new": inserts}
    any_memory._config.consolidation_threshold = 0.1
    memspan.init(folder.path)
    with memspan.turn("q") as turn:
        any_memory.remember(MOVED, **KNOWN)
    assert folder.changes(f"ada/{old.id}") == changes
    assert FACT in " ".join(folder.text("memory", f"ada/{old.id}").split())
    assert len(folder.show(turn)["changes"]) == 1 + inserts


def test_a_correction_that_consolidation_ignores_is_lost(recording, memory, server):
    memory.remember("The locker code of Ada at the gym is 4417", **KNOWN)
    server.plan = {"actions": [], "insert_new": False}
    memory._config.consolidation_threshold = 0.1
    memory.remember("The locker code of Ada at the gym is 4417", **KNOWN)
    assert alarms(recording) == []
    memory.remember("The locker code of Ada at the gym is 9020", **KNOWN)
    assert [rule for rule, _ in alarms(recording)] == ["lost-write"]


def test_updating_moving_and_forgetting(recording, memory):
    kept, other = (memory.remember(text, **KNOWN) for text in (FACT, OTHER))
    memory.update(kept.id, MOVED)
    memory.update(kept.id, scope="/archive")
    assert memory.forget(record_ids=[kept.id, "no such id"]) == 1
    assert recording.changes(f"ada/{kept.id}") == ["stored", "updated", "superseded"]
    assert recording.changes(f"archive/{kept.id}") == ["stored", "forgotten"]
    assert recording.doctor()["gaps"] == {}
    assert memory.forget(scope="/ada") == 1
    assert recording.changes(f"ada/{other.id}") == ["stored"]
    assert any("without naming them" in gap for gap in recording.doctor()["gaps"])


def test_a_read_only_memory_is_not_updated(recording, memory):
    kept = memory.remember(FACT, **KNOWN)
    memory.read_only = True
    memory.update(kept.id, MOVED)
    assert recording.changes(f"ada/{kept.id}") == ["stored", "failed"]


def test_scopes_keep_peoples_facts_apart(recording, memory):
    for name, city in (("ada", "Oslo"), ("bob", "Rome")):
        for fact in (f"Lives in {city}", "Drinks green tea"):
            memory.scope(f"/users/{name}").remember(fact, categories=["home"], importance=0.5)
    with memspan.turn("Where do I live?", user="ada") as turn:
        (hit,) = memory.scope("/users/ada").recall("Lives in", limit=1, depth="shallow")
        turn.prompt(hit.format())
    assert recording.json("check") == []
    stages = [recording.json("why", turn.id, "--expect", t)["stage"] for t in ("Rome", "green tea")]
    assert stages == ["other_scope", "not_retrieved"]


def test_a_private_memory_belongs_to_its_source(recording, memory):
    with memspan.turn(FACT, user="ada"):
        memory.remember(FACT, source="ada", private=True, **KNOWN)
    with memspan.turn("q", user="bob"):
        memory.recall(FACT, depth="shallow", include_private=True)
    assert [rule for rule, _ in alarms(recording)] == ["scope-leak"]
