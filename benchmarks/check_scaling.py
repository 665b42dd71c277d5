"""How `memspan check` grows with the recording: python benchmarks/check_scaling.py [TURNS]."""

import random
import sys
import tempfile
import time
from dataclasses import replace

import memspan
from memspan import Record
from memspan_collector import Project

_USERS = 20
_WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("an", "el", "is", "or") for c in "aeiou"]


def record(folder: str, turns: int) -> None:
    """Each turn searches, prompts and stores; every tenth rolls a summary forward."""
    chance = random.Random(0)
    notes: list[list[Record]] = [[] for _ in range(_USERS)]
    summaries: dict[str, Record] = {}
    memspan.init(folder, instrument=False)
    for n in range(turns):
        user, known = f"u{n % _USERS}", notes[n % _USERS]
        said = " ".join(chance.sample(_WORDS, 12))
        with memspan.turn(said, session=f"{user}-{n // 500}", user=user) as turn:
            found = [summaries[user]] if user in summaries else []
            found += chance.sample(known, min(len(known), 9))
            turn.retrieve(said, [replace(hit, score=1 / (2 + i)) for i, hit in enumerate(found)])
            turn.prompt("\n".join(hit.content for hit in found[:5]))
            turn.answer("Noted.")
            known.append(Record(f"m{n}", said, owner=user, origin="user"))
            turn.store(known[-1])
            if len(known) % 10 == 0:
                sources = known[-10:] + ([summaries[user]] if user in summaries else [])
                summaries[user] = Record(f"s{n}", " ".join(chance.sample(_WORDS, 20)), owner=user)
                turn.summarize(summaries[user], sources)
    memspan.shutdown()


def measure(turns: int) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as folder:
        record(folder, turns)
        spans = Project(folder).health().spans
        started = time.perf_counter()
        Project(folder).check()
        return spans, time.perf_counter() - started


def main(turns: int) -> None:
    results = [measure(turns // 10), measure(turns)]
    for spans, seconds in results:
        print(f"{spans:,} spans: {seconds:.1f} s")
    print(f"ten times the spans took {results[1][1] / results[0][1]:.1f} times as long")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 16_000)
