"""Searches that could not work, on real providers and through the verbs, and healthy ones."""

import threading
from dataclasses import replace

import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.store.memory import InMemoryStore
from qdrant_client import QdrantClient, models

import memspan
from chat import chatting
from memspan_collector.errors import MemspanError
from offline_mem0 import hashed_words, open_memory
from rule_stories import alarms, findings, restart, why
from scenario import TEA, note, turn

KEY = "The spare key is under the blue pot"
WHERE = "Where is the spare key?"
HOME = ("users", "u1")


@pytest.fixture
def mem0(recording):
    with open_memory() as memory:
        yield memory


def searched(hits=(), query=WHERE, **options):
    with turn(query) as current:
        current.retrieve(query, list(hits), **options)
        current.load(hits)
    return current


def test_a_run_id_hides_the_last_sessions_memories(mem0, recording):
    mem0.add(KEY, user_id="u1", run_id="monday", infer=False)
    with turn(WHERE) as hidden:
        mem0.search(WHERE, filters={"user_id": "u1", "run_id": "friday"})
    with turn(WHERE):
        mem0.search(WHERE, filters={"user_id": "u1", "run_id": "monday"})
    (found,) = findings(recording)
    assert (found["rule"], found["severity"], found["turn"]) == (
        "empty-search",
        "warning",
        hidden.id,
    )
    assert 'limited to run_id = "friday"' in found["message"]
    stage, message = why(recording, hidden, "spare key under the blue pot")
    assert stage == "other_scope"
    assert 'it has run_id "monday"' in message


@pytest.mark.parametrize(
    ("wanted", "severity"),
    [({"thread_id": "t2"}, "warning"), ({"typo": "home"}, "warning"), ({"kind": "food"}, "info")],
)
def test_a_filter_of_langgraph_that_hides_the_answer(recording, wanted, severity):
    store = InMemoryStore()
    store.put(HOME, "key", {"text": KEY, "kind": "home", "thread_id": "t1"})
    with turn(WHERE) as current:
        store.search(HOME, query=WHERE, filter=wanted)
    assert [(f["rule"], f["severity"]) for f in findings(recording)] == [("empty-search", severity)]
    assert why(recording, current, KEY)[0] == "other_scope"


@pytest.mark.parametrize(
    ("filters", "stage"),
    [
        ({"$and": [{"user_id": "u1"}, {"floor": {"$in": [2, 3]}}]}, "other_scope"),
        ({"AND": [{"place.room": {"eq": "hall"}}]}, "other_scope"),
        ({"user_id": "u1", "tags": "keys", "place.room": "porch"}, "not_retrieved"),
        ({"floor": {"gte": 0}, "tags": "*", "OR": [{"floor": 9}]}, "not_retrieved"),
        ({"place": {"room": "porch"}, "floor": [1, 2]}, "not_retrieved"),
    ],
)
def test_only_a_condition_that_surely_fails_is_blamed(recording, filters, stage):
    details = {"floor": 1, "tags": ["keys", "home"], "place": {"room": "porch"}}
    memspan.store(note("key", KEY, metadata=details))
    assert why(recording, searched([TEA], filters=filters), KEY)[0] == stage


def test_a_filtered_search_with_a_fallback_is_healthy(recording):
    memspan.store(key := note("key", KEY, metadata={"session": "old"}))
    with turn(WHERE) as current:
        current.retrieve(WHERE, [], filters={"session": "new"})
        current.retrieve(WHERE, [key], filters={})
    assert findings(recording) == []


@pytest.mark.parametrize(
    "read", [lambda store: store.search(HOME, query="news"), lambda store: store.get(HOME, "key")]
)
def test_a_store_in_memory_is_empty_after_a_restart(recording, read):
    InMemoryStore().put(HOME, "key", {"text": KEY})
    restart(recording)
    with turn("What should I know?") as current:
        read(InMemoryStore())
    (found,) = findings(recording)
    assert (found["rule"], found["memories"]) == ("empty-search", ["users/u1/key"])
    assert "may not be persistent" in found["message"]
    assert "the store came back empty" in why(recording, current, KEY)[1]


def test_langgraph_reads_that_rightly_find_nothing(recording):
    store = InMemoryStore()
    store.put(HOME, "key", {"text": KEY})
    store.put(gone := ("users", "u1", "old"), "tea", {"text": TEA.content})
    store.delete(gone, "tea")
    with turn(WHERE):
        store.get(HOME, "profile")
    with turn(WHERE):
        store.search(gone)
    with turn(WHERE):
        store.search(HOME, offset=5)
    with turn(WHERE, user="u2"):
        store.search(("users", "u2"), query=WHERE)
    assert findings(recording) == []


def test_a_script_with_no_turn_is_diagnosed(mem0, recording):
    mem0.add(KEY, user_id="u1", infer=False)
    mem0.search("Any allergies?", filters={"user_id": "u1"})
    assert findings(recording) == []
    with open_memory() as another:
        another.search(WHERE, filters={"user_id": "u1"})
        another.search("Any allergies?", filters={"user_id": "u1"})
    assert alarms(recording) == ["empty-search"]
    answer = recording.json("why", "--expect", "spare key under the blue pot")
    assert answer["stage"] == "not_retrieved"
    assert f"the store came back empty: the search for “{WHERE}”" in answer["message"]
    mem0.search(WHERE, filters={"user_id": "u2"})
    assert recording.json("why", "--expect", KEY)["stage"] == "other_scope"
    mem0.search(WHERE, filters={"user_id": "u1"})
    assert "was retrieved at rank 1" in recording.json("why", "--expect", KEY)["message"]


def test_why_needs_a_turn_if_every_search_has_one(recording):
    searched([TEA])
    with pytest.raises(MemspanError, match="Name a turn"):
        recording.invoke("why", "--expect", "tea")


def test_a_search_that_stops_finding_what_it_found(recording):
    memspan.store(TEA)
    searched([], "What do I drink?")
    searched([TEA], "What do I drink?")
    assert findings(recording) == []
    searched([], "What do I drink?")
    assert alarms(recording) == ["empty-search"]


class Words(Embeddings):
    def __init__(self, model):
        self.model = model

    def embed_query(self, text):
        return hashed_words(text)[:: 1 if "small" in self.model else -1]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


@pytest.mark.parametrize(
    ("model", "expected"), [("large", ["embedder-changed"]), ("openai/small", [])]
)
def test_old_vectors_under_a_new_embedder(recording, model, expected):
    store = InMemoryVectorStore(Words("small"))
    store.add_texts([KEY, "Keeps bees", "Plays the oboe"])
    store.embedding = Words(model)
    with turn(WHERE) as current:
        (hit,) = store.similarity_search(WHERE, k=1)
    assert (hit.page_content != KEY) == bool(expected)
    assert [found["rule"] for found in findings(recording)] == expected == alarms(recording)
    assert ("the search used large" in why(recording, current, KEY)[1]) == bool(expected)


def test_embedding_again_clears_a_change_of_embedder(recording):
    memspan.store(key := note("key", KEY), embedder="small")
    empty, found = searched(embedder="large"), searched([key], embedder="large")
    memspan.store(key, embedder="large")
    searched([key], embedder="large")
    assert {f["turn"]: (f["rule"], f["severity"]) for f in findings(recording)} == {
        empty.id: ("embedder-changed", "warning"),
        found.id: ("embedder-changed", "info"),
    }


@pytest.mark.parametrize("holds", [True, False])
def test_a_memory_that_is_back_after_a_reset(mem0, recording, holds):
    mem0.add(KEY, user_id="u1", infer=False)
    if not holds:
        mem0.vector_store.reset = lambda: None
    mem0.reset()
    mem0.add("The spare tyre is flat", user_id="u1", infer=False)
    with turn(WHERE) as current:
        mem0.search(WHERE, filters={"user_id": "u1"})
    assert alarms(recording) == ([] if holds else ["forgotten-returned"])
    if holds:
        stage, message = why(recording, current, KEY)
        assert (stage, "reset() emptied the store" in message) == ("retired", True)


@pytest.mark.parametrize(("dropped", "expected"), [("notes", ["forgotten-returned"]), ("docs", [])])
def test_a_replica_that_kept_a_deleted_collection(recording, dropped, expected):
    primary, replica = QdrantClient(":memory:"), QdrantClient(":memory:")
    vectors = models.VectorParams(size=2, distance=models.Distance.COSINE)
    for client, name in ((primary, "notes"), (primary, "docs"), (replica, "notes")):
        client.create_collection(name, vectors)
    replica.upsert("notes", [models.PointStruct(id=1, vector=[1, 0], payload={"text": KEY})])
    primary.delete_collection(dropped)
    with turn(WHERE):
        replica.query_points("notes", [1, 0])
    assert alarms(recording) == expected


FACTS = {
    "When is my dentist appointment?": note("dentist", "The dentist appointment is on Thursday"),
    "When does my car insurance renew?": note("car", "The car insurance renews in March"),
    WHERE: note("key", KEY),
}


@pytest.mark.parametrize("is_late", [True, False])
def test_hits_kept_for_the_next_turn(recording, is_late):
    ready = replace(TEA, content="")
    for question, fact in FACTS.items():
        with turn(question) as current:
            if not is_late:
                current.retrieve(question, [ready := fact])
            current.prompt([("system", f"Notes: {ready.content}"), ("user", question)])
            if is_late:
                current.retrieve(question, [ready := fact])
    late = [f["memories"] for f in findings(recording) if f["rule"] == "late-recall"]
    assert late == ([["car"], ["dentist"]] if is_late else [])
    assert is_late or findings(recording) == []


@pytest.mark.parametrize("is_late", [True, False])
def test_a_background_search_that_feeds_the_next_model_call(recording, is_late):
    store, ready = InMemoryStore(index={"embed": Words("small"), "dims": 384}), []
    for fact in FACTS.values():
        store.put(HOME, fact.id, {"text": fact.content})

    def recall(question):
        ready[:] = [item.value["text"] for item in store.search(HOME, query=question, limit=1)]

    with chatting() as chat:
        for question in FACTS:
            if not is_late:
                recall(question)
            chat.call("I cannot tell.", question, system=f"Notes: {' '.join(ready)}")
            if is_late:
                (worker := threading.Thread(target=recall, args=[question])).start()
                worker.join()
    assert alarms(recording) == ["late-recall"] * 2 * is_late


def test_a_follow_up_may_search_for_the_last_question_again(recording):
    for said in (WHERE, "And who else knows about that place?", "Thanks, write it as a poem."):
        with turn(said) as current:
            current.retrieve(WHERE, [FACTS[WHERE]])
            current.prompt([("system", KEY), ("user", said)])
    assert findings(recording) == []
