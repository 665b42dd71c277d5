"""Finds the condition of a search's filter that a memory does not meet.

Filters are read as mem0, LangGraph and MongoDB write them. An unknown operator excludes nothing.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from memspan_collector import formatting
from memspan_collector.history.memory import State
from memspan_collector.model import Operation

_OWNER_FIELDS = ("user_id", "user", "owner")
_SESSION_WORDS = ("run", "session", "thread", "conversation", "chat")
_OPERATORS = ("eq", "in")
_MAX_SHOWN = 60


class Exclusion(NamedTuple):
    field: str
    wanted: Any
    actual: Any
    """None if the memory has no such field."""

    @property
    def is_by_session(self) -> bool:
        return self.field.lower().removesuffix("id").rstrip("_-") in _SESSION_WORDS

    @property
    def condition(self) -> str:
        return f"{self.field} = {_shown(self.wanted)}"

    @property
    def value(self) -> str:
        """What the memory has, to follow the word "has"."""
        return f"no {self.field}" if self.actual is None else f"{self.field} {_shown(self.actual)}"


def exclusion(search: Operation, state: State) -> Exclusion | None:
    """Return the first condition of the search that rules out a memory in this state."""
    content = state.content if isinstance(state.content, dict) else {}
    fields = {**content, **(state.metadata or {})}
    # A hit may leave out fields that the store has, so only a write shows that one is missing.
    is_complete = state.version is not None and state.version.written and not state.version.trimmed
    for field, wanted in _conditions(_parsed(search.filters)):
        actual = _value(fields, field)
        if actual is None and (field in _OWNER_FIELDS or not is_complete):
            continue
        if not any(each in _as_list(wanted) for each in _as_list(actual)) and actual != wanted:
            return Exclusion(field, wanted, actual)
    return None


def is_unfiltered(search: Operation) -> bool:
    """Return whether the search is known to have had no condition beside its owner and store."""
    return search.filters == "{}"


def _parsed(filters: str | None) -> Any:
    try:
        return json.loads(filters or "null")
    except (ValueError, RecursionError):  # a filter that was too long has been cut short
        return None


def _conditions(filters: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each field that must equal a value, or be one of a list of values."""
    for name, wanted in filters.items() if isinstance(filters, dict) else ():
        word = name.lstrip("$").lower()
        if word == "and" and isinstance(wanted, list):
            for part in wanted:
                yield from _conditions(part, path)
        elif path:
            if word in _OPERATORS:
                yield path, wanted
        elif word in ("or", "not", "nor") or name.startswith("$"):
            continue
        elif isinstance(wanted, dict):
            yield from _conditions(wanted, name)
        elif wanted not in (None, "*") and not any(isinstance(w, dict) for w in _as_list(wanted)):
            yield name, wanted


def _value(fields: Any, path: str) -> Any:
    if not isinstance(fields, dict):
        return None
    first, _, rest = path.partition(".")
    return fields[path] if path in fields else _value(fields.get(first), rest)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _shown(value: Any) -> str:
    return formatting.shorten(json.dumps(value, ensure_ascii=False), _MAX_SHOWN)
