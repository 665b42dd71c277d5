"""The Memory page: a searchable list of memories."""

import time
from collections.abc import Iterable

import streamlit as st

from memspan_collector import formatting
from memspan_collector.presentation import messages
from memspan_collector.queries.memories import MemoryGroup, Order, Tally
from memspan_viz import address
from memspan_viz.components import controls, filters, parts, spreadsheet
from memspan_viz.components.markup import Html, aside, heading, put, row, table, tag
from memspan_viz.context import Context

_SHOWN = 25
_GROUPS = {
    MemoryGroup.ALL: "All memories",
    MemoryGroup.LIVE: "Not retired",
    MemoryGroup.DISPUTED: "Disputed",
    MemoryGroup.RETIRED: "Retired",
    MemoryGroup.PASSED_OVER: "Often retrieved, never loaded",
    MemoryGroup.NEVER_RETRIEVED: "Never retrieved",
}
_ORDERS = {
    Order.LOADED: "Most loaded first",
    Order.RETRIEVED: "Most retrieved first",
    Order.NEWEST: "Last changed first",
    Order.OLDEST: "Oldest first",
}
_NONE_RECORDED = "No write or hit is on record. A turn's page shows its chat history."


def show(context: Context) -> None:
    title, columns = st.empty(), st.columns([2.055, 1, 1])
    with columns[0]:
        query = controls.text("q", "Search", "Search memories by their text or id")
    with columns[1]:
        group = controls.choose("shelf", "Show", _GROUPS, MemoryGroup.ALL)
    with columns[2]:
        order = controls.choose("order", "Order", _ORDERS, Order.LOADED)
    asked = (query, filters.show(context.queries), group, order)
    found = context.queries.memories(*asked, address.number("start") or 0, _SHOWN)
    advice = "Open one to see where it came from, how it changed, and the answers that it reached."
    if not found.total:
        is_narrowed = query or group is not MemoryGroup.ALL or filters.in_words()
        reason = "None on record fits this search." if is_narrowed else _NONE_RECORDED
        with title:
            put(heading("No memories", reason, level=1))
        return
    with title:
        counted = parts.matches if query else formatting.count
        put(heading(counted(found.total, "memory", "memories"), advice, level=1))
    put(list_of(found.items), parts.pager(found, _SHOWN, "Memories"))
    spreadsheet.button(
        "memories", lambda: _csv(context.queries.memories(*asked, 0, found.total).items)
    )


def list_state() -> dict[str, str | None]:
    """Return the list's URL parameters. A memory's page keeps them for its link back."""
    return {name: address.get(name) for name in ("q", "shelf", "order", "start")}


def list_of(tallies: Iterable[Tally]) -> Html:
    headers = ("Memory", "Status", "Owner", "Retrieved in", "Loaded in")
    return table("memories", headers, map(_row, tallies))


def _row(tally: Tally) -> Html:
    memory, state = tally.memory, tally.memory.state
    versions, old = len(memory.versions), messages.old_version_matched(tally)
    loaded = formatting.count(tally.loaded, "turn") if tally.loaded or not tally.undecided else None
    return row(
        [
            parts.memory_link(memory.id, tally.excerpt or state.content, **list_state()),
            aside(old or formatting.count(versions, "version")) if versions > 1 else None,
        ],
        parts.status(state.status_at(time.time_ns())),
        tag("bdi", formatting.shorten(state.owner, 60)) if state.owner else aside("not reported"),
        formatting.count(tally.retrieved, "turn"),
        [loaded, aside(f"{tally.undecided:,} not known") if tally.undecided else None],
    )


def _csv(tallies: Iterable[Tally]) -> spreadsheet.Rows:
    yield "id", "text", "status", "owner", "retrieved_in", "loaded_in", "load_unknown_in"
    for tally in tallies:
        state = tally.memory.state
        content = None if state.content is None else formatting.text(state.content)
        about = (tally.memory.id, content, state.status_at(time.time_ns()), state.owner)
        yield *about, tally.retrieved, tally.loaded, tally.undecided
