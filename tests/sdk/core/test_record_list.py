"""Describing a search's hits together must record what describing each of them would."""

import pandas
from hypothesis import example, given, settings
from hypothesis import strategies as st

from memspan import Record
from memspan._core.record_batch import RecordBatch
from memspan._core.record_list import RecordList
from memspan._core.session_cache import SessionCache
from memspan.conventions import Kind, Role

SECRET = "The password is hunter2-Zx81"
TEA = Record("a", "Likes tea", owner="ann", score=0.5)


class AnyCase(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return self.lower() == str(other).lower()


def mostly(usual, *others):
    return st.sampled_from([usual] * 12 + list(others))


records = st.builds(
    Record,
    mostly("m1", "m2", "", 7, "é", "x" * 2_000),
    mostly(
        "Likes tea", "Zoë's café", "", SECRET, "password:", "\ud800", "y" * 40_000, None, {"a": 1}
    ),
    owner=mostly("ann", "bob", None, 1, True, SECRET, pandas.NA),
    score=mostly(0.5, None, 1, "high", float("nan")),
    importance=mostly(None, 2),
    metadata=mostly(None, {"topic": "tea"}, {"api_key": "Zx81Qp04Lm27Vb63"}, ["list"]),
)


def recorded(hits, with_content, together):
    listed = RecordList(Kind.RETRIEVE, None, cache := SessionCache(), with_content=with_content)
    natives, ranks = [object() for _ in hits], range(1, len(hits) + 1)
    aliases = [f"alias{rank}" for rank in ranks]
    if together:
        batch = RecordBatch.of(hits)
        listed.describe_hits(batch, natives, aliases, rank=ranks, selected=[None] * len(hits))
    else:
        for record, native, alias, rank in zip(hits, natives, aliases, ranks, strict=True):
            listed.describe(Role.HIT, record, alias=alias, hit=native, rank=rank)
    known = [rank - 1 for rank in (entry["rank"] for entry in listed._records)]
    return (
        (listed._records, listed._contents, listed._gaps),
        (listed._capture.masked, listed._capture.trimmed),
        [(hit.id, hit.fingerprint, hit.texts) for hit in listed._hits],
        [(cache.resolve(natives[at]), cache.resolve(aliases[at])) for at in known],
    )


@settings(max_examples=300)
@given(st.lists(records, max_size=3), st.booleans())
@example([TEA, Record("b", "Keeps bees", owner=AnyCase("ANN"))], True)
@example([TEA, Record("b", SECRET, owner="ann")], True)
@example([TEA, Record("b", "Keeps bees", owner="ann", metadata={"password": "hunter2"})], True)
def test_together_is_the_same_as_one_by_one(hits, with_content):
    assert recorded(hits, with_content, True) == recorded(hits, with_content, False)
