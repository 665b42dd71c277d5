"""Reads the reply of a model that was asked to extract facts as JSON."""

import json
import re
from typing import Any

from memspan._signals import reraise_signal
from memspan._text.json_fields import TEXT_FIELDS

_REASONING = re.compile(r"\A.*</think>", re.DOTALL)
_JSON_START = re.compile(r"""\{\s*(?:["'}]|\Z)|\[\s*(?:["'{\]]|\Z)""")
_FOUND_NOTHING = re.compile(r"\b(?:no|none|nothing|null|n/a|not|empty)\b|n['’]t\b", re.IGNORECASE)
_FACT_LIST = re.compile(r"fact|memor", re.IGNORECASE)
_OTHER_LIST = re.compile(
    r"entit|categor|tag|keyword|topic|quer|question|edge|node|relation|summar|reason"
    r"|delet|remov|skip|duplicate",
    re.IGNORECASE,
)
_ACTION_FIELDS = ("event", "action", "operation", "op")
# A provider may leave out a fact that has one of these, because of a threshold.
_RATING_FIELDS = ("confidence", "importance", "score", "relevance")
_MIN_FACT_WORDS = 2


def starts_as_json(reply: str) -> bool:
    text = _REASONING.sub("", reply).strip().removeprefix("```").removeprefix("json").lstrip()
    return _JSON_START.match(text) is not None


def parse(reply: str) -> Any:
    """Return the reply's JSON, which may be inside prose or a code fence, or else None."""
    text = _REASONING.sub("", reply)
    if (start := _JSON_START.search(text)) is None:
        return None
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start.start())[0]
    except (ValueError, RecursionError) as fault:
        reraise_signal(fault)
        return None


def is_unparseable(reply: str) -> bool:
    """Return whether the reply is neither JSON nor a way of saying that there are no facts."""
    if parse(reply) is not None:
        return False
    text = _REASONING.sub("", reply)
    return bool(_JSON_START.search(text)) or not _FOUND_NOTHING.search(text)


def facts_in(value: Any, *, any_shape: bool) -> list[tuple[str, bool]]:
    """Return each new fact in parsed JSON, and whether the model marked it as one to add.

    Without `any_shape`, only a list that is named for facts or memories counts.
    """
    if isinstance(value, dict):
        lists = [
            items if isinstance(items, list) else [items]
            for name, items in value.items()
            if not _OTHER_LIST.search(name)
            and (_FACT_LIST.search(name) or (any_shape and len(value) == 1))
            and (isinstance(items, list) or len(value) == 1)
        ]
    else:
        lists = [value] if isinstance(value, list) else []
    return [fact for items in lists for item in items if (fact := _fact(item))]


def _fact(item: Any) -> tuple[str, bool] | None:
    action = None
    if isinstance(item, dict):
        action = next((str(item[name]).lower() for name in _ACTION_FIELDS if name in item), None)
        if action not in (None, "add") or any(name in item for name in _RATING_FIELDS):
            return None
        item = next((text for name, text in item.items() if name in TEXT_FIELDS), None)
    if not isinstance(item, str) or (item.isascii() and len(item.split()) < _MIN_FACT_WORDS):
        return None
    return item.strip(), action == "add"
