"""Two lower bounds on recording a search, each as straight-line code for one shape of hit.

`bare` has only the steps that memspan's guarantees need: it looks for secrets, takes fingerprints,
encodes both lists and writes the line, with a constant envelope. `in_turn` is the most that
compiling a mapping could save: it also keeps the hits for prompt matching, and writes a real span.
Neither wraps a call, binds arguments or handles an unusual value.
"""

import os
import sys

import orjson

import memspan
from memspan import conventions as names
from memspan._core import active, turn_context
from memspan._text.match.candidate import Candidate
from memspan._text.secrets import suspected
from memspan._text.serialize import fingerprint
from overhead import contest
from overhead.texts import Hit, Texts
from overhead.with_memspan import next_turn

_ENVELOPE = b"x" * 1_500  # about the size of a span's constant attributes
_CONSTANT = {
    names.KIND: "retrieve",
    names.OPERATION_NAME: "search_memory",
    names.PROVIDER: "store",
    names.STORE_ID: "store",
    names.METHOD: "search",
    names.OWNER: "u1",
}


def _described(query: str, hits: list[Hit]) -> tuple[list[Hit], str, str]:
    suspected("\n".join([query, *[hit["memory"] for hit in hits]]))
    records = [
        {
            "id": hit["id"],
            "role": "hit",
            "rank": index + 1,
            "store": "store",
            "owner": "u1",
            "score": hit["score"],
            "fingerprint": fingerprint(hit["memory"]),
            "content_index": index,
        }
        for index, hit in enumerate(hits)
    ]
    contents = [{"id": hit["id"], "content": hit["memory"], "score": hit["score"]} for hit in hits]
    return records, orjson.dumps(records).decode(), orjson.dumps(contents).decode()


def bare(query: str, hits: list[Hit]) -> None:
    line = orjson.dumps([query, *_described(query, hits)[1:]])
    descriptor = os.open("spool.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, _ENVELOPE + line)
    os.close(descriptor)


def in_turn(query: str, hits: list[Hit]) -> None:
    turn, recorder = turn_context.current(), active.recorder
    assert turn is not None
    assert recorder is not None
    entries, records, contents = _described(query, hits)
    pairs = zip(hits, entries, strict=True)
    turn.cache.note_hits([Candidate(h["id"], h["memory"], e["fingerprint"]) for h, e in pairs])
    attributes = {
        **_CONSTANT,
        names.QUERY: query,
        names.RECORD_COUNT: len(hits),
        names.RECORDS: records,
        names.CONTENTS: contents,
        names.TURN_ID: turn.id,
        names.SESSION: turn.session,
        names.USER: turn.user,
    }
    recorder.finish(recorder.start("search_memory", turn.span, None), attributes)


if __name__ == "__main__":
    if sys.argv[2] == "bare":
        contest.report(bare, Texts.hits, lambda: None)
    else:
        memspan.init()
        contest.report(in_turn, Texts.hits, memspan.flush, next_turn)
