import asyncio
import socket
import subprocess
import sys
import time
from pathlib import Path

import chromadb
import httpx
import pytest

import memspan
from conformance import FACT, OTHER
from offline_mem0 import hashed_words
from vector_stores import BeneathMem0, Store, StoreConformance, alarms


class HashedWords(chromadb.EmbeddingFunction):
    def __init__(self):
        pass

    def __call__(self, input):
        return [hashed_words(text) for text in input]

    @staticmethod
    def name():
        return "hashed words"

    def get_config(self):
        return {}

    @staticmethod
    def build_from_config(config):
        return HashedWords()


class ChromaStore(Store):
    name = "chroma/notes"

    def __init__(self, loop):
        self.loop = loop

    def open(self, client):
        self.provider = self.wait(
            client.create_collection("notes", embedding_function=HashedWords())
        )
        self.searches_with = (self.provider, "query")

    def wait(self, result):
        return self.loop.run_until_complete(result) if asyncio.iscoroutine(result) else result

    def put(self, texts, user=None):
        metadatas = [{"user_id": user}] * len(texts) if user else None
        ids, documents = list(map(str, texts)), list(texts.values())
        return self.provider.upsert(ids, documents=documents, metadatas=metadatas)

    def search(self, text, user=None):
        return self.provider.query(query_texts=[text], where={"user_id": user} if user else None)

    def texts(self, result):
        return result["documents"][0]

    def fail(self):
        return self.provider.query(query_texts="q", where={"n": {"$near": 1}})

    def remove(self, ids):
        return self.provider.delete(list(map(str, ids)))

    def remove_all_of(self, user):
        return self.provider.delete(where={"user_id": user})

    def scan(self, limit):
        return self.provider.get(limit=limit)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The async client needs one. Yields its port, and an event loop to talk to it on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    folder = tmp_path_factory.mktemp("chroma")
    command = [Path(sys.executable).with_name("chroma"), "run", "--path", folder]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen([*command, *address], stdout=subprocess.DEVNULL, cwd=folder)
    loop = asyncio.new_event_loop()
    try:
        deadline = time.monotonic() + 120
        while not answers(port):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield port, loop
    finally:
        loop.close()
        process.kill()
        process.wait()


def answers(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/api/v2/heartbeat").is_success
    except httpx.TransportError:
        return False


@pytest.fixture
def client():
    """Ephemeral clients share their state."""
    client = chromadb.EphemeralClient(chromadb.Settings(allow_reset=True))
    yield client
    client.reset()


class TestEmbedded(StoreConformance):
    @pytest.fixture
    def subject(self, client):
        store = ChromaStore(None)
        store.open(client)
        return store


class TestAsyncOverHttp(StoreConformance):
    @pytest.fixture
    def subject(self, server):
        port, loop = server
        store = ChromaStore(loop)
        client = store.wait(chromadb.AsyncHttpClient("127.0.0.1", port))
        store.open(client)
        yield store
        store.wait(client.delete_collection("notes"))


class TestBeneathMem0(BeneathMem0):
    @pytest.fixture
    def vector_store(self, tmp_path):
        return {"provider": "chroma", "config": {"path": str(tmp_path / "chroma")}}


@pytest.fixture
def notes(client):
    return client.create_collection("notes", embedding_function=HashedWords())


@pytest.mark.parametrize("space", ["l2", "cosine", "ip"])
def test_lower_is_better_in_every_space(recording, client, space):
    notes = client.create_collection(
        "notes", configuration={"hnsw": {"space": space}}, embedding_function=HashedWords()
    )
    notes.add(["a", "b", "c"], documents=[FACT, OTHER, "Likes tea"])
    with memspan.turn("q") as turn:
        distances = notes.query(query_texts=FACT)["distances"][0]
    assert list(recording.column(turn, "score").values()) == distances == sorted(distances)
    assert recording.show(turn)["searches"][0]["lower_is_better"] is True
    assert recording.json("check") == []


def test_each_of_several_queries_is_a_search(recording, notes):
    notes.add(["a", "b"], documents=[FACT, "Likes green tea"])
    with memspan.turn("q") as turn:
        notes.query(query_texts=[FACT, "green tea"], n_results=1)
    assert [(s["query"], s["hits"]) for s in recording.show(turn)["searches"]] == [
        (FACT, ["chroma/notes/a"]),
        ("green tea", ["chroma/notes/b"]),
    ]


def test_one_value_stands_for_a_list_and_an_update_keeps_what_it_leaves_out(recording, notes):
    notes.add("home", documents="Lives in San Francisco", metadatas={"user_id": "u1", "n": 1})
    notes.update("home", metadatas={"n": 2})
    notes.update("home", documents="Lives in Oakland")
    with memspan.turn("q") as turn:
        notes.get("home", include=[], where={"$and": [{"n": 2}, {"user_id": {"$eq": "u1"}}]})
        notes.peek()
    assert [search["owner"] for search in recording.show(turn)["searches"]] == ["u1", None]
    shown = recording.memory("chroma/notes/home")
    assert [v["content"] for v in shown["versions"]] == [
        "Lives in San Francisco",
        "Lives in Oakland",
    ]
    assert (shown["owner"], shown["metadata"]) == ("u1", {"user_id": "u1", "n": 2})


def test_an_add_that_chroma_ignored_shows_when_the_old_text_comes_back(recording, notes):
    notes.add("home", documents="Lives in San Francisco")
    notes.add("home", documents="Lives in Oakland")
    with memspan.turn("Where do I live?") as turn:
        turn.prompt(notes.query(query_texts="lives")["documents"][0][0])
    assert {f["rule"] for f in recording.json("check")} == {"stale-loaded", "lost-write"}


def test_ids_with_a_filter_are_not_taken_for_deleted(recording, notes):
    notes.add("a", documents=FACT, metadatas={"user_id": "u1"})
    notes.delete("a", where={"user_id": "u2"})
    assert notes.get("a")["ids"] == ["a"]
    assert recording.memory("chroma/notes/a")["status"] is None


def test_vectors_are_never_recorded(recording, notes):
    notes.add("a", embeddings=[0.123456, 1.0])
    notes.query(query_embeddings=[0.123456, 1.0], include=["embeddings", "distances"])
    notes.peek()
    assert len(recording.spans()) == 3
    assert b"0.1234" not in recording.spool_bytes()


def test_a_refused_write_is_lost(recording, notes):
    with pytest.raises(ValueError, match="Unequal lengths"):
        notes.add(["a", "b"], documents=[FACT])
    assert set(alarms(recording)) == {"lost-write"}


def test_another_database_has_its_own_ids(recording, client):
    chromadb.AdminClient(client.get_settings()).create_database("other")
    other = chromadb.EphemeralClient(client.get_settings(), database="other")
    other.create_collection("notes", embedding_function=HashedWords()).add("a", documents=FACT)
    assert recording.changes("chroma/default_tenant/other/notes/a") == ["stored"]


def test_dropping_a_collection_is_a_gap_only_if_it_existed(recording, client, notes):
    client.delete_collection("notes")
    with pytest.raises(chromadb.errors.NotFoundError):
        client.delete_collection("notes")
    client.reset()
    assert len(recording.spans("forget")) == len(recording.doctor()["gaps"]) == 2
