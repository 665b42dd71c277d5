"""Drives any LangChain `VectorStore`, and says what each must do."""

import pytest
from langchain_core.embeddings import Embeddings

import memspan
from conformance import FACT, OTHER, Conformance, Subject
from offline_mem0 import hashed_words
from service_server import Blocking
from vector_stores import alarms

TEXTS = [FACT, OTHER, "Likes green tea"]
IDS = ["shed", "lock", "tea"]


class HashedWords(Embeddings):
    """Its vectors have the length 1, which relevance scores assume."""

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        if not text:
            raise ValueError("nothing to embed")
        vector = hashed_words(text)
        length = sum(x * x for x in vector) ** 0.5
        return [x / length for x in vector]


class StoreSubject(Subject):
    def __init__(self, store, prefix):
        """`prefix` is "a" for the async methods."""
        self.provider, self.prefix = store, prefix
        self.searches_with = (store, f"{prefix}similarity_search")

    def write(self, text):
        return getattr(self.provider, f"{self.prefix}add_texts")([text])

    def search(self, text):
        return getattr(*self.searches_with)(text)

    def texts(self, result):
        return [document.page_content for document in result]

    def fail(self):
        return self.search("")


class AdapterConformance(Conformance):
    """Needs an empty `store`."""

    @pytest.fixture(params=["", "a"], ids=["sync", "async"])
    def subject(self, request, store):
        return StoreSubject(store, request.param)


class StoreBehaviour:
    """Needs an empty `store`."""

    name = None
    """What memspan calls the store."""

    def only(self, user):
        return {"user_id": user}

    def id(self, own):
        return f"{self.name}/{own}"

    @pytest.mark.parametrize("prefix", ["", "a"])
    def test_each_write_and_delete_is_recorded_once(self, recording, store, prefix):
        from langchain_core.documents import Document

        def do(name, *args, **kwargs):
            return getattr(Blocking(store), prefix + name)(*args, **kwargs)

        (made,) = do("add_texts", [FACT], [{"user_id": "u1"}])
        do("add_documents", [Document(OTHER, id="lock", metadata={"user_id": "u2"})])
        do("get_by_ids", ["lock"])
        do("delete", ["lock"])
        operations = [span.attributes["memspan.operation"] for span in recording.spans()]
        assert operations == ["store", "store", "retrieve", "forget"]
        assert recording.changes(self.id("lock")) == ["stored", "forgotten"]
        assert [recording.memory(self.id(i))["owner"] for i in (made, "lock")] == ["u1", "u2"]

    def test_every_kind_of_search_is_recorded_once_and_raises_no_alarm(self, recording, store):
        store.add_texts(TEXTS, ids=IDS)
        vector, blocking = store.embeddings.embed_query(FACT), Blocking(store)
        searches = [
            lambda: store.similarity_search(FACT),
            lambda: store.similarity_search_by_vector(vector),
            lambda: store.similarity_search_with_score(FACT),
            lambda: blocking.asimilarity_search_with_score(FACT),
            lambda: store.max_marginal_relevance_search(FACT),
            lambda: blocking.amax_marginal_relevance_search(FACT),
            lambda: store.search(FACT, "mmr"),
            lambda: store.as_retriever().invoke(FACT),
            lambda: Blocking(store.as_retriever(search_type="mmr")).ainvoke(FACT),
        ]
        for search in searches:
            with memspan.turn("Where is it?") as turn:
                search()
            (shown,) = recording.show(turn)["searches"]
            assert shown["hits"][0] == self.id("shed")
            assert sorted(shown["hits"]) == sorted(map(self.id, IDS))
        assert "score-order" not in [finding["rule"] for finding in recording.json("check")]
        assert recording.doctor()["gaps"] == {}

    def test_scores_are_the_stores_own(self, recording, store):
        store.add_texts(TEXTS, ids=IDS)
        with memspan.turn("q") as turn:
            scores = [float(score) for _, score in store.similarity_search_with_score(FACT)]
        assert list(recording.column(turn, "score").values()) == scores
        assert recording.show(turn)["searches"][0]["lower_is_better"] is (scores[0] < scores[-1])

    def test_a_search_without_its_filter_is_a_leak(self, recording, store):
        for user, text in [("u1", FACT), ("u2", OTHER)]:
            with memspan.turn(f"Remember this: {text}", user=user):
                store.add_texts([text], [{"user_id": user}], ids=[user])
        with memspan.turn("Where is it?", user="u1") as turn:
            turn.prompt(store.similarity_search(FACT, filter=self.only("u1"))[0].page_content)
        owner = None if callable(self.only("u1")) else "u1"
        assert recording.show(turn)["searches"][0]["owner"] == owner
        assert alarms(recording) == []
        with memspan.turn("Where is it?", user="u1"):
            store.similarity_search(FACT)
        (finding,) = recording.json("check")
        assert (finding["rule"], finding["memories"]) == ("scope-leak", [self.id("u2")])

    def test_a_wrapped_store_is_recorded_once(self, folder, store):
        memspan.init(folder.path, instrument=False)
        memspan.wrap(store).add_texts([FACT], ids=["shed"])
        store.similarity_search(FACT)
        assert len(folder.spans()) == 2
        assert folder.changes(self.id("shed")) == ["stored"]
