"""What Chroma's and Qdrant's adapters must both do."""

import asyncio
import inspect
import json
import threading

import pytest

import memspan
from conformance import FACT, OTHER, Conformance, Subject
from model_server import model_server
from offline_mem0 import DIMENSIONS


class Store(Subject):
    """Drives a collection named `notes`. Its ids are numbers."""

    name = None
    """What memspan calls the collection."""
    written = 0

    def put(self, texts, user=None):
        """`texts` are by id."""
        raise NotImplementedError

    def search(self, text, user=None):
        raise NotImplementedError

    def remove(self, ids):
        raise NotImplementedError

    def remove_all_of(self, user):
        raise NotImplementedError

    def scan(self, limit):
        raise NotImplementedError

    def write(self, text):
        self.written += 1
        return self.put({self.written: text})

    def id(self, number):
        return f"{self.name}/{number}"


def pages(start, stop):
    return {number: f"Page {number} of the manual" for number in range(start, stop)}


def described(recording, operation):
    spans = recording.spans(operation)
    return sum(span.attributes["gen_ai.memory.record.count"] for span in spans)


def alarms(recording):
    return [f["rule"] for f in recording.json("check") if f["severity"] != "info"]


class StoreConformance(Conformance):
    def test_a_memory_keeps_its_history_and_owner(self, subject, recorded):
        subject.do("put", {1: "Lives in San Francisco"}, "u1")
        subject.do("put", {1: "Lives in Oakland"}, "u1")
        subject.do("search", "lives")
        subject.do("remove", [1])
        assert recorded.changes(subject.id(1)) == ["stored", "updated", "forgotten"]
        assert recorded.memory(subject.id(1))["owner"] == "u1"

    def test_a_search_without_its_filter_is_a_leak(self, subject, recorded):
        for number, user in enumerate(["u1", "u2"]):
            with memspan.turn("Remember this.", user=user):
                subject.do("put", {number: FACT}, user)
        with memspan.turn("Where is it?", user="u1") as turn:
            turn.prompt(subject.texts(subject.do("search", FACT, "u1"))[0])
        assert recorded.show(turn)["searches"][0]["owner"] == "u1"
        assert alarms(recorded) == []
        with memspan.turn("Where is it?", user="u1"):
            subject.do("search", FACT)
        (finding,) = recorded.json("check")
        assert (finding["rule"], finding["memories"]) == ("scope-leak", [subject.id(1)])

    def test_a_verb_takes_the_stores_own_id(self, subject, recorded):
        subject.do("put", {7: FACT, 8: OTHER})
        with memspan.turn("q") as turn:
            subject.do("search", FACT)
            turn.load([7])
        assert recorded.column(turn, "loaded") == {subject.id(7): True, subject.id(8): False}

    def test_a_delete_by_filter_is_a_visible_gap(self, subject, recorded):
        subject.do("put", {1: FACT}, "u1")
        subject.do("remove_all_of", "u1")
        assert recorded.changes(subject.id(1)) == ["stored"]
        assert list(recorded.doctor()["gaps"]) == [
            "a delete by filter does not say which records it removed"
        ]

    def test_indexing_is_bounded_and_the_agents_own_work_goes_on(self, subject, recorded):
        for start in range(0, 1200, 200):
            subject.do("put", pages(start, start + 200))
        assert (described(recorded, "store"), len(recorded.spans("gap"))) == (1000, 1)
        size = len(recorded.spool_bytes())
        subject.do("put", pages(1200, 1300))
        subject.do("scan", 100)
        assert len(recorded.spool_bytes()) == size
        subject.do("put", {2000: FACT})
        with memspan.turn("Read this") as turn:
            subject.do("put", pages(3000, 3020))
            subject.do("search", "Page 1250 of the manual")
        assert described(recorded, "store") == 1021
        assert recorded.show(turn)["searches"][0]["hits"]

    def test_what_indexing_stores_again_has_not_come_back_from_deletion(self, subject, recorded):
        subject.do("put", {1100: FACT})
        subject.do("remove", [1100])
        subject.do("put", pages(0, 1100) | {1100: FACT})
        assert recorded.changes(subject.id(1100)) == ["stored", "forgotten", "stored"]

    def test_an_unchanged_program_replays(self, subject, recorded):
        import openai

        subject.do("put", {1: FACT, 2: OTHER}, "u1")
        with model_server() as model, openai.OpenAI(base_url=model.url, api_key="k") as client:
            model.reply = lambda _: "In the shed"
            best = subject.texts(subject.do("search", FACT, "u1"))[0]
            messages = [{"role": "system", "content": best}, {"role": "user", "content": "Where?"}]
            client.chat.completions.create(model="m", messages=messages)
        (turn,) = recorded.turns()
        assert (turn["user"], turn["input"], turn["output"]) == ("u1", "Where?", "In the shed")
        assert recorded.column(turn["id"], "loaded") == {subject.id(1): True, subject.id(2): False}


class BeneathMem0:
    """Needs a `vector_store` fixture with mem0's settings for the store."""

    @pytest.mark.parametrize("flavour", ["Memory", "AsyncMemory"])
    def test_only_mem0_is_recorded(self, recording, vector_store, flavour, tmp_path, monkeypatch):
        from mem0.memory import main

        # Only this module's copy of the switch: the collection is made, and nothing is sent.
        monkeypatch.setattr(main, "MEM0_TELEMETRY", True)
        # In place of spaCy's model.
        entities = [("PROPER", "Ada")]
        monkeypatch.setattr(main, "extract_entities", lambda text: entities)
        monkeypatch.setattr(main, "extract_entities_batch", lambda texts: [entities] * len(texts))

        def do(name, *args, **kwargs):
            result = getattr(memory, name)(*args, **kwargs)
            return asyncio.run(result) if inspect.isawaitable(result) else result

        with model_server() as model:
            model.reply = lambda _: json.dumps({"memory": [{"text": FACT}, {"text": OTHER}]})
            client = {"api_key": "unused", "openai_base_url": model.url}
            embedder = client | {"embedding_dims": DIMENSIONS}
            memory = getattr(main, flavour).from_config(
                {
                    "llm": {"provider": "openai", "config": client},
                    "embedder": {"provider": "openai", "config": embedder},
                    "vector_store": vector_store,
                    "history_db_path": str(tmp_path / "history.db"),
                }
            )
            assert memory._telemetry_vector_store is not None
            with memspan.turn("q", user="u1"):
                first, second = (m["id"] for m in do("add", "…", user_id="u1")["results"])
                threads = _threads_that_search(memory.entity_store)
                do("search", FACT, filters={"user_id": "u1"})
                assert threads - {threading.current_thread()}
            do("get", first)
            do("get_all", filters={"user_id": "u1"})
            do("update", first, "Ada sold her bicycle")
            do("history", first)
            do("delete", second)
            do("delete_all", user_id="u1")
            do("reset")
            for store in (memory.vector_store, memory._telemetry_vector_store):
                store.client.close()
            memory.close()
        calls = [s.attributes for s in recording.spans() if "memspan.method" in s.attributes]
        assert [(call["gen_ai.provider.name"], call["memspan.method"]) for call in calls] == [
            ("mem0", name)
            for name in "add search get get_all update delete delete_all reset".split()  # noqa: SIM905
        ]


def _threads_that_search(store):
    threads, search = set(), store.search

    def watched(*args, **kwargs):
        hits = search(*args, **kwargs)
        if hits:
            threads.add(threading.current_thread())
        return hits

    store.search = watched
    return threads
