"""The CPU time that recording adds to a turn with one search and one model call."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import first_release
import memspan
from frame import Row, interleaved
from overhead import child
from overhead.stores import MAPPING, Store
from overhead.texts import Hit, Texts

_SIZES = {"3 KB prompt": 3_000, "200 KB of new text": 200_000}
_ROUNDS, _RUNS = 5, 5
_TURNS_PER_SESSION, _HISTORY_MESSAGES, _LOADED = 10, 6, 5
_REPLY = {
    "id": "reply",
    "object": "chat.completion",
    "created": 0,
    "model": "scripted",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Yes."}}
    ],
}

_Turn = tuple[str, list[Hit], list[dict[str, str]]]


def rows() -> Iterator[Row]:
    for label, size in _SIZES.items():
        measure = partial(child.output, "-m", "overhead.turn", str(size))
        versions = {"now": measure, "old": partial(measure, first=first_release.python_path())}
        runs = interleaved(versions, _RUNS)
        now, old = (_added(list(map(json.loads, runs[version]))) for version in versions)
        ratio = now["all"] / old["all"]
        yield Row(
            f"Added to a turn with one search and one call, {label}",
            "at most 0.2 of 0.1.0",
            f"{ratio:.2f} ({now['all']:.2f} ms)",
            f"0.1.0 {old['all']:.2f} ms",
            ratio <= 0.2,
        )
        share = now["call"] / old["all"]
        yield Row(
            "The same with no search, so no matching", "", f"{share:.2f} ({now['call']:.2f} ms)"
        )


def _added(runs: list[dict[str, float]]) -> dict[str, float]:
    """Return what recording adds, with the search and without it.

    Two versions cannot take turns in one process, so a slow spell of the machine may fall on one
    alone. Such a spell only adds time, so the fastest rounds are compared.
    """
    fastest = {name: min(run[name] for run in runs) for name in runs[0]}
    return {name: fastest[name] - fastest["off"] for name in ("all", "call")}


def _session(texts: Texts, size: int) -> list[_Turn]:
    """Each prompt has instructions with some hits, recent history, and a new message."""
    instructions, turns = texts.prose(600), []
    history: list[dict[str, str]] = []
    for _ in range(_TURNS_PER_SESSION):
        question, hits = texts.prose(60), texts.hits()
        system = instructions + "".join(f"\n- {hit['memory']}" for hit in hits[:_LOADED])
        messages = [{"role": "system", "content": system}, *history[-_HISTORY_MESSAGES:]]
        document = texts.prose(max(size - sum(len(m["content"]) for m in messages), 0))
        messages.append({"role": "user", "content": f"{document}\n\n{question}"})
        turns.append((question, hits, messages))
        history.append({"role": "user", "content": question})
        history.append({"role": "assistant", "content": texts.prose(300)})
    return turns


def _fastest_rounds(size: int) -> dict[str, float]:
    """Return a turn's milliseconds: not recorded, recorded, and recorded with no search."""
    import httpx2
    from openai import OpenAI

    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=_REPLY))
    http: Any = httpx2.Client(transport=transport)
    client: Any = OpenAI(api_key="none", base_url="http://127.0.0.1/v1", http_client=http)
    texts, store = Texts(), memspan.wrap(Store(), MAPPING)

    def one_round(records: bool, searches: bool) -> float:
        sessions = [(texts.id(), _session(texts, size)) for _ in range(1 + 20_000 // size)]
        memspan.init() if records else memspan.shutdown()
        started = time.thread_time()
        for session, turns in sessions:
            for question, store.hits, messages in turns:
                with memspan.turn(question, session=session, user="u1"):
                    if searches:
                        store.search(question, user_id="u1")
                    client.chat.completions.create(model="scripted", messages=messages)
        return (time.thread_time() - started) * 1e3 / len(sessions) / _TURNS_PER_SESSION

    ways = {"off": (False, True), "all": (True, True), "call": (True, False)}
    took = interleaved({name: partial(one_round, *way) for name, way in ways.items()}, _ROUNDS)
    return {name: min(each) for name, each in took.items()}


if __name__ == "__main__":
    print(json.dumps(_fastest_rounds(int(sys.argv[1]))))
