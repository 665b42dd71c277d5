"""A lower bound on recording a search: only the steps that memspan's guarantees need.

It looks for secrets, takes fingerprints, encodes both lists and writes the line. It has no turn,
binds no arguments, keeps nothing for prompt matching, and handles no unusual value.
"""

import os

import orjson

from memspan._text.secrets import suspected
from memspan._text.serialize import fingerprint
from overhead import contest
from overhead.texts import Hit, Texts

_ENVELOPE = b"x" * 1_500  # about the size of a span's constant attributes


def _search(query: str, hits: list[Hit]) -> None:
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
    line = orjson.dumps([query, orjson.dumps(records).decode(), orjson.dumps(contents).decode()])
    descriptor = os.open("spool.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, _ENVELOPE + line)
    os.close(descriptor)


if __name__ == "__main__":
    contest.report(_search, Texts.hits, lambda: None)
