"""How the agent's resident memory grows over a million operations."""

import json
import resource
import sys
from collections.abc import Iterator

import memspan
from frame import Row
from sdk import child
from sdk.stores import MAPPING, Store
from sdk.texts import HIT_LENGTH, HITS, Texts

_OPERATIONS = 1_000_000
_SPANS_PER_TURN = 10
_USERS, _TURNS_PER_SESSION = 50, 20


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def _agent() -> list[float]:
    """The peak before `init`, and after each tenth of the work."""
    texts, store = Texts(), memspan.wrap(Store(), MAPPING)
    # Slices of one long text are new strings each time, and far quicker to make.
    corpus, offsets = texts.prose(1_000_003), iter(range(0, sys.maxsize, 7_919))

    def text() -> str:
        start = next(offsets) % (len(corpus) - HIT_LENGTH)
        return corpus[start : start + HIT_LENGTH]

    peaks, turns = [_peak_megabytes()], _OPERATIONS // _SPANS_PER_TURN
    memspan.init(max_spool_mb=64)
    for number in range(turns):
        user = f"u{number % _USERS}"
        session = f"{user}-{number // (_USERS * _TURNS_PER_SESSION)}"
        store.hits = [{"id": texts.id(), "memory": text(), "score": 0.5} for _ in range(HITS)]
        with memspan.turn(question := text(), session=session, user=user) as turn:
            hits = store.search(question, user_id=user)
            turn.load(hits[:3])
            if number % 10:
                turn.feedback(ok=True)
            else:
                turn.prompt("\n".join(hit["memory"] for hit in hits[:3]))
            turn.answer(text())
            turn.store(memspan.Record(texts.id(), text(), owner=user))
            turn.update(memspan.Record(hits[0]["id"], text()))
            turn.forget(hits[-1])
        memspan.store(memspan.Record(texts.id(), text(), owner=user))  # outside any turn
        if (number + 1) % (turns // 10) == 0:
            peaks.append(_peak_megabytes())
    return peaks


def rows() -> Iterator[Row]:
    before, *peaks = json.loads(child.output("-m", "sdk.footprint"))
    added, halfway = peaks[-1] - before, peaks[4] - before
    yield Row(
        "The agent's memory over 1,000,000 operations",
        "flat, under 30 MB added",
        f"{added:.1f} MB",
        f"{peaks[0] - before:.1f} MB after a tenth, {halfway:.1f} MB after half",
        added < 30 and added - halfway < 1,
    )


if __name__ == "__main__":
    print(json.dumps(_agent()))
