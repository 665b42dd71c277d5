"""Decides whether two JSON records describe one thing, and give a field of it different values."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import orjson

from memspan._text.json_fields import TEXT_FIELDS, leaves
from memspan._text.normalize import normalize
from memspan_collector import formatting
from memspan_collector.history.changes import statements
from memspan_collector.history.changes.vocabulary import TAGS, Tag

_MAX_FIELDS = 50
_MAX_PATH = 100
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Fields that say which thing a record is about.
_IDENTIFYING = re.compile(r"(?:^| )(?:id|uuid|key|no|nr|index|entity|subject)$")
# Fields that say when or how well a record was written, and differ between any two records.
_BOOKKEEPING = re.compile(r"(?:^| )(?:created|updated|modified|timestamp|confidence|importance)\b")
_STATE = re.compile(r"(?:^| )(?:status|state|stage|level|tier|plan|mode|home)\b")
# A first field with such a name groups many records, and does not say which thing one is about.
_GROUPING = re.compile(r"(?:^| )(?:type|kind|category|user|subject|source|event|action|role)\b")
_CODE = re.compile(r"[\d@]|^[A-Z]+$")
_FLAGS = frozenset(["on", "off", "yes", "no", "true", "false", "enabled", "disabled"])


def parsed(content: Any) -> Any:
    """Return the object that a text spells, for stores that keep JSON as text; else the content."""
    if isinstance(content, str) and content.startswith("{"):
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.loads(content)
    return content


def is_record(content: Any) -> bool:
    """Return whether the content is a JSON object that is more than a wrapper around a sentence."""
    return isinstance(content, dict) and not any(
        name.lower() in TEXT_FIELDS and isinstance(value, str) and _is_prose(value)
        for name, value in leaves(content)
    )


def name_other_things(old: Any, new: Any) -> bool:
    """Return whether two sentences are filed under different things, such as two people."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return False
    return any(old.get(name) != new.get(name) for name in ("entity", "subject", "name"))


def lookup_words(record: dict[str, Any]) -> list[str]:
    """Return each text of the record with its field's name, and then the names alone."""
    fields = _fields(record)
    return [
        *(f"{name}={_plain(value)}" for name, value in fields.items() if not _kind(value)),
        *fields,
    ]


def changed_field(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    before, after = _fields(old), _fields(new)
    shared = [name for name in before if name in after]
    changed = [name for name in shared if _plain(before[name]) != _plain(after[name])]
    if not changed or any(_IDENTIFYING.search(name) or name == "unit" for name in changed):
        return None
    if len(shared) < len(before) and len(shared) < len(after):
        return None  # each has a field of its own, which may be what it is about
    kinds = {name: _kind(before[name]) and _kind(after[name]) for name in changed}
    texts, first = [name for name in changed if not kinds[name]], shared[0]
    name = (texts or changed)[0]
    if "event" in shared or "action" in shared:
        is_change = False
    elif len(texts) > 1:
        is_change = name == first and _has_one_value(name) and not _STATE.search(name)
    elif texts:
        # A text mostly says which thing is meant, unless an earlier field has already done so.
        is_named = first not in changed and not _kind(before[first]) and not _GROUPING.search(first)
        is_code = all(_CODE.search(record[name]) for record in (before, after))
        # A person has many sports and foods, so there the value must be a name or a code.
        is_named = is_named and not (_is_person(first) and before[name].islower() and not is_code)
        is_specific = is_named or (len(shared) == 1 and " " in name and is_code)
        is_change = _has_one_value(name) or (
            is_specific and changed == texts and not _has_many(name)
        )
    else:
        # With another date as well as another amount, these are two entries of a log. A leading
        # whole number, as in {"ticket": 31, "topic": "login"}, is what the record is about.
        is_log = "date" in kinds.values() and len(set(kinds.values())) > 1
        is_label = name == first and " " not in name and type(before[name]) is int
        is_change = not is_log and not (is_label and set(shared) - {name, "unit"})
    was, now = formatting.quote(before[name]), formatting.quote(after[name])
    return f"its {name} {was} became {now}" if is_change else None


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    found = [field for field in _flattened(record, "") if not _BOOKKEEPING.search(field[0])]
    return dict(found) if len(found) <= _MAX_FIELDS else {}


def _flattened(record: dict[str, Any], path: str) -> Iterator[tuple[str, Any]]:
    """Yield each field with its path in words. A list may hold some of many, so it is left out."""
    for key, value in record.items():
        name = f"{path} {normalize(_WORD_START.sub(' ', key))}".strip()
        if isinstance(value, dict) and len(name) < _MAX_PATH:
            yield from _flattened(value, name)
        elif value not in (None, "") and not isinstance(value, list | dict):
            yield name, value


def _kind(value: Any) -> str | None:
    """Return "date" or "amount" for a measurement or a flag, and None for any other text."""
    if not isinstance(value, str) or value.lower() in _FLAGS:
        return "amount"
    read = statements.read(value[:100])
    if not read.values or len(read.words) > 1 or read.tokens[0].tag is not Tag.VALUE:
        return None
    return "date" if read.values[0].kind in statements.MOMENTS else "amount"


def _plain(value: Any) -> str:
    """Return one spelling for equal values, such as 5, 5.0 and "5"."""
    return normalize(str(value).removesuffix(".0"), strict_numbers=True)


def _has_one_value(name: str) -> bool:
    return bool(_STATE.search(name)) or any(
        TAGS.get(word) in (Tag.SINGLE, Tag.ONLY) for word in name.split()
    )


def _has_many(name: str) -> bool:
    return Tag.SEVERAL in statements.read(name).tags or name in ("name", "title", "object")


def _is_person(name: str) -> bool:
    return name in ("name", "person") or Tag.SOMEONE in statements.read(name).tags


def _is_prose(text: str) -> bool:
    return len(normalize(text[:100]).split()) >= 3
