"""The verb, a mapping or the mem0 adapter, with default settings, against the stock span."""

import sys
from collections.abc import Callable
from itertools import count

import memspan
from overhead import contest
from overhead.idle_mem0 import idle_search
from overhead.stores import MAPPING, Store
from overhead.texts import Hit, Texts

_SESSIONS = 20
_turns = count()


def next_turn() -> memspan.Turn:
    return memspan.turn("What did I say?", session=f"s{next(_turns) % _SESSIONS}", user="u1")


def _verb(query: str, hits: list[Hit]) -> None:
    records = [memspan.Record(hit["id"], hit["memory"], score=hit["score"]) for hit in hits]
    memspan.retrieve(query, records, owner="u1")


def mapped_search() -> contest.Search:
    store = memspan.wrap(Store(), MAPPING)

    def search(query: str, hits: list[Hit]) -> object:
        store.hits = hits
        return store.search(query, user_id="u1")

    return search


if __name__ == "__main__":
    ways: dict[str, tuple[Callable[[], contest.Search], Callable[[Texts], list[Hit]]]] = {
        "verb": (lambda: _verb, Texts.hits),
        "mapping": (mapped_search, Texts.hits),
        "mem0": (idle_search, Texts.mem0_hits),
    }
    make_search, make_hits = ways[sys.argv[2]]
    search = make_search()
    memspan.init()
    contest.report(search, make_hits, memspan.flush, next_turn)
