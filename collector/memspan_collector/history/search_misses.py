"""What a search should have been able to find, and why it did not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from memspan.conventions import Role
from memspan_collector import formatting
from memspan_collector.history import claims, search_filters
from memspan_collector.history.activity_index import Topic
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory
from memspan_collector.history.status import is_retired
from memspan_collector.model import Operation

_OPERATIONS_READ, _MEMORIES_READ = 20, 50
# A query asks about a memory that has this share of the query's words.
_ASKS_ABOUT = 0.5
_QUESTION_WORDS = re.compile(r"\b(?:where|when|why|how|tell|please|remind)\b", re.IGNORECASE)
# These providers apply no threshold, so a search returns something however poor the match.
_ALWAYS_ANSWER = ("langgraph",)
# Parts of a model's name that say where it is served, or which side of a search it embeds.
_SAME_MODEL = re.compile(r"^.*/|^(?:openai|ollama):|:latest$|-(?:query|doc|document|passage)$")


class EmbedderChange(NamedTuple):
    write: Operation
    search: Operation

    def __str__(self) -> str:
        return (
            f"embedded with {self.write.embedder}, but the search used {self.search.embedder}, "
            "and two models' vectors cannot be compared"
        )


def within_reach(search: Operation, user: str | None, inquiry: Inquiry) -> list[Memory]:
    """Return the newest live memories in the place that a search looked in, newest first."""
    if is_by_id(search):
        found = [inquiry.history.track_latest(_id_asked_for(search))]
    else:
        ids = dict.fromkeys(islice(_ids_in_place(search, user, inquiry), _MEMORIES_READ))
        found = inquiry.history.fetch(ids)
    live = [memory for memory in found if _is_live_for(memory, search)]
    wiped = _last_wipe(search, inquiry) if live else 0
    return [memory for memory in live if last_stored(memory, search).ended > wiped]


def is_by_id(search: Operation) -> bool:
    """Return whether this is a read of one id or key, whose `query` is that id."""
    is_get = search.method in ("get", "aget") and search.query is not None
    return is_get or any(hit.id == _id_asked_for(search) for hit in search.mentions[:1])


def asks_about(search: Operation, memory: Memory) -> bool:
    asked = claims.claim(_QUESTION_WORDS.sub("", search.query or ""))
    return claims.share(asked, claims.claim(memory.at(search.position).content)) >= _ASKS_ABOUT


def last_stored(memory: Memory, search: Operation) -> Operation:
    """Return the memory's last write before the search, or else the read that first showed it."""
    return memory.last_write(search.position) or memory.operations[0]


def embedder_change(search: Operation, memory: Memory) -> EmbedderChange | None:
    if search.embedder is None or not search.query or is_by_id(search):
        return None
    write = memory.last_write(search.position)
    if write is None or write.embedder in (None, search.embedder):
        return None
    old, new = (_SAME_MODEL.sub("", str(op.embedder).lower()) for op in (write, search))
    is_other = old != new and write.provider == search.provider
    return EmbedderChange(write, search) if is_other else None


def why_it_had_to_be_found(search: Operation, memory: Memory, inquiry: Inquiry) -> str | None:
    """Say why a search with no hits cannot simply have scored this memory too low."""
    if is_by_id(search):
        return "it was asked for by its id"
    if search_filters.is_unfiltered(search):
        if search.query is None or search.provider in _ALWAYS_ANSWER:
            return "the search had no filter and no threshold"
    elif search.filters is None and not is_after_restart(search, memory):
        return _found_before(search, memory, inquiry)
    if asks_about(search, memory):
        return "it has the query's words"
    return _found_before(search, memory, inquiry)


def is_after_restart(search: Operation, memory: Memory) -> bool:
    return last_stored(memory, search).process != search.process


def restart_note(search: Operation, memory: Memory) -> str:
    if not is_after_restart(search, memory):
        return ""
    return (
        " Another process had it, so the store may not be persistent, or this process may have "
        "opened another path or collection."
    )


def named(search: Operation) -> str:
    return "the search" + (f" for {formatting.quote(search.query)}" if search.query else "")


def _found_before(search: Operation, memory: Memory, inquiry: Inquiry) -> str | None:
    if search.query is None:
        return None
    earlier = inquiry.activity.operations(Topic.SEARCHED, search.user, until=search.started)
    for op in islice(earlier, _OPERATIONS_READ):
        is_same = (op.query, op.filters, op.owner) == (search.query, search.filters, search.owner)
        if is_same and any(hit.id == memory.id for hit in op.mentions):
            return "the same search had returned it before"
    return None


def _id_asked_for(search: Operation) -> str:
    return f"{search.store}/{search.query}" if _has_namespace(search) else str(search.query)


def _has_namespace(search: Operation) -> bool:
    return search.store not in (None, search.provider)


def _ids_in_place(search: Operation, user: str | None, inquiry: Inquiry) -> Iterator[str]:
    by_namespace = search.owner is None and _has_namespace(search)
    if (place := search.store if by_namespace else search.owner or user) is None:
        return
    topic = Topic.HOLDS if by_namespace else Topic.OWNS
    operations = inquiry.activity.operations(topic, place, until=search.started)
    for op in islice(operations, _OPERATIONS_READ):
        for mention in op.having(Role.WRITTEN, Role.HIT):
            if by_namespace or mention.owner == place:
                yield mention.id


def _is_live_for(memory: Memory, search: Operation) -> bool:
    state = memory.at(search.position)
    if state.version is None or state.pending or is_retired(memory.status_during(search)):
        return False
    if state.expires_at is None and "ttl_minutes" in (state.metadata or {}):
        return False  # reads extend its life, so it is not known when it expired
    if _has_namespace(search) and not (
        state.store == search.store or memory.id.startswith(f"{search.store}/")
    ):
        return False
    if search.provider == "mem0" and memory.id.startswith("relation/"):
        return False  # mem0 searches its graph apart, and that is recorded only if it has hits
    stored = last_stored(memory, search)
    return stored.provider == search.provider and stored.ended <= search.started


def _last_wipe(search: Operation, inquiry: Inquiry) -> int:
    """Return when the provider last deleted memories without naming them; 0 if it never did."""
    wipes = (
        inquiry.activity.operations(Topic.WIPED, owner, search.provider, until=search.ended)
        for owner in {search.owner, None}
    )
    return max((wipe.ended for each in wipes for wipe in islice(each, 1)), default=0)
