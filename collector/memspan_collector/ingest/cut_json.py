"""Reads the start of a JSON attribute that a backend or an SDK cut at its length limit."""

import contextlib
import json
import re
from typing import Any

import orjson

from memspan import conventions as names
from memspan._otlp import json_decoder

CUT_FIELD = "memspan.cut"
"""Set on an entry of `gen_ai.memory.records` whose text has lost its end."""

# No limit in use is lower, so a shorter text that breaks off is a sender's mistake.
_MIN_LENGTH = 32
# The parser stops at the start of a cut word or escape, and some senders add "...[truncated]".
_MAX_TAIL = 24
_SEPARATOR = re.compile(r"\s*[\[,]\s*")
_CUT_ESCAPE = re.compile(r"(?<!\\)((?:\\\\)*)\\(?:u\w{0,3})?\Z")
_DECODER = json.JSONDecoder()


def is_cut(text: str, error: orjson.JSONDecodeError) -> bool:
    return len(text) >= _MIN_LENGTH and text[0] in "[{" and error.pos >= len(text) - _MAX_TAIL


def start_of(attribute: str, text: str) -> list[Any] | None:
    """Return the whole items of a list, and as much of the next item's text as is of use."""
    if not text.startswith("["):
        return None
    end = 0
    with contextlib.suppress(ValueError, RecursionError):
        while separator := _SEPARATOR.match(text, end):
            _, end = _DECODER.raw_decode(text, separator.end())
    rest = text[end:].lstrip("[, \t\r\n")
    with contextlib.suppress(orjson.JSONDecodeError):
        items: list[Any] = json_decoder.loads(f"{text[:end] or '['}]".encode())
        if attribute == names.MESSAGES:
            items += _closed(rest, '"}]}')
        elif attribute == names.CONTENTS and not items:  # a later text may be whole in another span
            items += _closed(rest, f'","{CUT_FIELD}":true}}')
        return items
    return None


def _closed(item: str, ending: str) -> list[Any]:
    """Return a list of the item if it was cut inside its text, and otherwise an empty list."""
    with contextlib.suppress(orjson.JSONDecodeError):
        return [json_decoder.loads((_CUT_ESCAPE.sub(r"\1", item) + ending).encode())]
    return []
