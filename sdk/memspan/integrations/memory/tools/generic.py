"""Tools that save, search or forget texts: an app's own, and those of most MCP servers."""

from __future__ import annotations

import re
from typing import Any

from memspan.integrations.memory.tools import graph, results
from memspan.integrations.memory.tools.facts import (
    ID_FIELDS,
    OWNER_FIELDS,
    TEXT_FIELDS,
    ToolFact,
    facts_in_data,
    facts_in_document,
    facts_in_line,
    facts_in_prose,
    first_of,
    ids_in,
)
from memspan.integrations.memory.tools.names import words
from memspan.integrations.memory.tools.tool_use import ToolUse

_QUERY_FIELDS = ("query", "q", "search_query", "question", "topic", "keyword", "keywords")
_OLD_TEXT_FIELDS = ("old_content", "old_memory", "old_text", "old_str", "old_fact", "find_text")
_REFERENCE_FIELDS = (*ID_FIELDS, "key", "name")
_PLACEHOLDERS = frozenset(["input", "item", "thing", "info", "entry", "message", "title"])
_QUANTITY = re.compile(r"[\d.,]+ ?(?:[kmgt]i?b|%)?", re.I)


def record(use: ToolUse, action: str, *, is_guess: bool) -> None:
    """Record a tool call. `is_guess` is False if the settings name the tool."""
    if action == "save":
        _save(use, is_guess)
    elif action == "search":
        _search(use, is_guess)
    else:
        _forget(use)


def _save(use: ToolUse, is_guess: bool) -> None:
    if not use.error and (events := _events(use.result)) is not None:
        _save_events(use, events)
        return
    facts = _facts_to_save(use.arguments)
    if is_guess and all(_QUANTITY.fullmatch(fact.text) for fact in facts):
        return  # no text was given, as in set_memory(size=512)
    if len(facts) == 1:
        facts = [facts[0]._replace(aliases=facts[0].aliases + _ids_returned(use.result))]
    # A title may be given to many notes, but an id or a key holds one text at a time.
    slots = {first_of(use.arguments, ("memory_id", "id", "note_id", "fact_id", "key"))}
    replaced = [fact for fact in use.known_facts() if slots.intersection(fact.aliases)]
    if "append" in words(use.name) or use.arguments.get("operation") in ("append", "prepend"):
        replaced = []
    elif old := first_of(use.arguments, _OLD_TEXT_FIELDS):
        replaced = [ToolFact(old)]
    use.record_save(facts, replaced)


def _facts_to_save(arguments: dict[str, Any]) -> list[ToolFact]:
    given = {name: value for name, value in arguments.items() if name not in _OLD_TEXT_FIELDS}
    facts = facts_in_data(given)
    if any(name in given for name in (*TEXT_FIELDS, "preference_value")):
        return facts
    # No argument has a usual name, so take a sentence as the text and the other values as labels.
    texts = [v for name, v in given.items() if isinstance(v, str) and name not in OWNER_FIELDS]
    longest = max(texts, key=len, default="")
    if len(longest.split()) > 2 or (len(texts) == 1 and _PLACEHOLDERS.intersection(given)):
        return [ToolFact(longest)]
    return facts


def _events(result: Any) -> list[dict[str, Any]] | None:
    """Return a mem0 server's events, if any. The server may reword, split or drop the text."""
    listed = result.get("results") if isinstance(result, dict) else result or None
    if isinstance(listed, list) and all(
        isinstance(item, dict) and "event" in item and "memory" in item for item in listed
    ):
        return listed
    return None


def _save_events(use: ToolUse, events: list[dict[str, Any]]) -> None:
    if added := [event for event in events if event["event"] == "ADD"]:
        use.record_save(facts_in_data(added))
    for event in events:
        if event["event"] == "UPDATE":
            use.record_save(facts_in_data(event), facts_in_data(event.get("previous_memory")))
        elif event["event"] == "DELETE":
            use.record_forget([use.fact_id(fact) for fact in facts_in_data(event)])
    if not added and all(event["event"] not in ("UPDATE", "DELETE") for event in events):
        use.record_save([])


def _ids_returned(result: Any) -> tuple[str, ...]:
    if isinstance(result, dict):
        return tuple(filter(None, [first_of(result, ID_FIELDS)]))
    text = str(result)[:200]
    return ids_in(text) if " " in text else (text,)


def _search(use: ToolUse, is_guess: bool) -> None:
    reference = first_of(use.arguments, _REFERENCE_FIELDS)
    query = first_of(use.arguments, _QUERY_FIELDS) or reference or _any_text(use.arguments)
    if use.error and re.search(r"\b(?:note|memory|key)\b[^.]*not found", use.error, re.I):
        use.error, use.result = None, None
    found = [] if use.error else _hits(use, reference)
    if is_guess and found and all(_QUANTITY.fullmatch(fact.text) for fact in found):
        return  # sizes such as "16 GB" are about a computer's memory
    use.record_search(query, found)


def _hits(use: ToolUse, reference: str | None) -> list[ToolFact]:
    result = use.result
    if graph.is_graph(result):
        return graph.facts_in(result)
    if isinstance(result, dict):
        for name in ("result", "memories", "results", "answer", "context", "facts", "notes"):
            if isinstance(result.get(name), str):
                result = results.decode(result[name])
                break
    saved = _saved_texts_in(use, str(result))
    only = result[0] if isinstance(result, list) and len(result) == 1 else result
    if not saved and results.says_nothing_found(only):
        return []
    if not isinstance(result, str):
        return [found for fact in facts_in_data(result) for found in _undecorated(fact, saved)]
    if reference is None:
        return facts_in_prose(result, saved)
    found = facts_in_document(result, saved)
    key = first_of(use.arguments, ("key",))
    if len(found) != 1:
        return found
    text = found[0].text.removeprefix(f"{key}: ").removeprefix(f"{key} = ")
    return [ToolFact(text, key, aliases=(reference,))]


def _undecorated(fact: ToolFact, saved: list[str]) -> list[ToolFact]:
    is_bare_text = fact == ToolFact(fact.text) and "\n" not in fact.text
    return facts_in_line(fact.text, saved) if is_bare_text else [fact]


def _saved_texts_in(use: ToolUse, shown: str) -> list[str]:
    """Return the known texts in a result. All users count, so that a leak is recognised."""
    known = {f.text for f in use.caches.facts.values() if f.key is None and f.entity is None}
    return sorted((text for text in known if text in shown), key=len, reverse=True)


def _forget(use: ToolUse) -> None:
    arguments, known = use.arguments, use.known_facts()
    listed = [v for name, v in arguments.items() if name.endswith("ids") and isinstance(v, list)]
    references = {str(item) for items in listed for item in items}
    references.update(filter(None, [first_of(arguments, _REFERENCE_FIELDS)]))
    text = first_of(arguments, (*TEXT_FIELDS, *_QUERY_FIELDS)) or _any_text(arguments)
    gone = [fact for fact in known if references.intersection(fact.aliases)]
    if not gone and text and not references:
        gone = _described_by(text, known, str(use.result))
        if not gone and not first_of(arguments, _QUERY_FIELDS) and len(text.split()) > 2:
            gone = [ToolFact(text)]  # probably saved by another process
    everything = not references and not text
    if everything and not use.error:
        for fact in known:
            use.caches.facts.pop(use.fact_id(fact))
    use.record_forget([use.fact_id(fact) for fact in gone] or None, everything=everything)


def _described_by(text: str, known: list[ToolFact], reply: str) -> list[ToolFact]:
    """Return the facts that a delete means.

    These are the facts equal to `text`, else the facts that the tool's reply quotes, else the only
    fact that contains `text`.
    """
    wanted = ToolFact(text).fingerprint()
    holding = [fact for fact in known if text.lower().strip(". ") in fact.text.lower()]
    return (
        [fact for fact in holding if fact.fingerprint() == wanted]
        or [fact for fact in known if " " in fact.text and fact.text in reply]
        or (holding if len(holding) == 1 else [])
    )


def _any_text(arguments: dict[str, Any]) -> str | None:
    skipped = (*OWNER_FIELDS, "action", "command", "operation")
    texts = [v for name, v in arguments.items() if isinstance(v, str) and name not in skipped]
    return max(texts, key=len, default=None)
