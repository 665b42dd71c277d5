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
from memspan_collector.history import statements
from memspan_collector.history.vocabulary import TAGS, Tag

_MAX_FIELDS = 50
_MAX_PATH = 100
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Fields that say which thing a record is about.
_IDENTIFYING = re.compile(r"(?:^| )(?:id|uuid|key|no|nr|index|entity|subject)$")
# Fields that say when or how well a record was written, and differ between any two records.
_BOOKKEEPING = re.compile(r"(?:^| )(?:created|updated|modified|timestamp|confidence|importance)\b")
_STATE = re.compile(r"(?:^| )(?:status|stage|home)\b")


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


def field_names(record: dict[str, Any]) -> set[str]:
    """Return the record's field names, and each text with its name, as words to look it up by."""
    fields = _fields(record)
    texts = (f"{name}={_plain(value)}" for name, value in fields.items() if not _kind(value))
    return {*fields, *texts}


def changed_field(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    before, after = _fields(old), _fields(new)
    shared = [name for name in before if name in after]
    changed = [name for name in shared if _plain(before[name]) != _plain(after[name])]
    if not changed or any(map(_IDENTIFYING.search, changed)):
        return None
    if len(shared) < len(before) and len(shared) < len(after):
        return None  # each has a field of its own, which may be what it is about
    kinds = {name: _kind(before[name]) and _kind(after[name]) for name in changed}
    texts = [name for name in changed if not kinds[name]]
    if texts:
        # A text mostly says which thing is meant, unless its field can have only one value.
        is_change = _has_one_value(texts[0]) and (len(texts) == 1 or texts[0] == shared[0])
    else:
        # With another date as well as another amount, these are two entries of a log. A leading
        # whole number, as in {"ticket": 31, "topic": "login"}, is what the record is about.
        is_log = "date" in kinds.values() and len(set(kinds.values())) > 1
        is_numbered = changed[0] == shared[0] and any(not _kind(before[name]) for name in shared)
        is_change = not is_log and not (is_numbered and _is_label(changed[0], before))
    name = (texts or changed)[0]
    was, now = formatting.quote(before[name]), formatting.quote(after[name])
    return f"its {name} {was} became {now}" if is_change else None


def _is_label(name: str, fields: dict[str, Any]) -> bool:
    return " " not in name and isinstance(fields[name], int) and "unit" not in fields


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
    if not isinstance(value, str):
        return "amount"
    read = statements.read(value[:100])
    if not read.values or len(read.words) > 1 or read.tokens[0].tag is not Tag.VALUE:
        return None
    return "date" if read.values[0].kind in ("date", "weekday", "time") else "amount"


def _plain(value: Any) -> str:
    """Return one spelling for equal values, such as 5, 5.0 and "5"."""
    return normalize(str(value).removesuffix(".0"), strict_numbers=True)


def _has_one_value(name: str) -> bool:
    return bool(_STATE.search(name)) or any(TAGS.get(word) is Tag.SINGLE for word in name.split())


def _is_prose(text: str) -> bool:
    return len(normalize(text[:100]).split()) >= 3
