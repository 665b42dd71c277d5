"""The Timeline page: a grid of one session's memories by its turns."""

import streamlit as st

from memspan_collector.formatting import shorten
from memspan_collector.history.selection import Selection, session_key
from memspan_collector.presentation import glossary
from memspan_collector.queries.memories import MemoryGroup, Order
from memspan_viz import address
from memspan_viz.components import controls, filters, frame, parts, setup_help, timeline_grid
from memspan_viz.components.markup import Content, aside, heading, link, note, put, tag
from memspan_viz.context import Context
from memspan_viz.views import session_context

_ROWS_SHOWN, _ELSEWHERE_SHOWN = 25, 5


def show(context: Context) -> None:
    queries = context.queries
    if not queries.choices.sessions:
        put(heading("No turns are recorded", level=1))
        return
    at = address.get("at")
    turn = queries.turn(at) if at else context.default_turn()
    if turn is None:
        put(setup_help.no_turn_title(context, "timeline"))
        return
    guide = "What each turn did with each memory. A cell opens its turn."
    put(heading("Timeline", guide, level=1))
    session = session_key(turn)
    context.remember(turn)
    if not at and context.selection.session is None:
        address.change(at=turn.id)  # so that a copied URL opens the same session
    length, first = queries.turns.length(session), address.number("first")
    size = timeline_grid.turns_that_fit(frame.room())
    if first is None:
        first = max(min(queries.turns.number(turn) - 1 - size // 2, length - size), 0)
    with st.container(key="timeline-controls"):
        filters.one_session(
            queries, session, lambda name: address.go(page="timeline", session=name)
        )
        search = controls.text("find", "Find a memory", "Find a memory", keep="first")
    top, chosen = address.number("rows") or 0, address.get("row")
    window, page = range(first, first + size), range(top, top + _ROWS_SHOWN)
    steps, rows = queries.timeline(session, context.policy, window, page, search, chosen)
    with st.container():
        if steps.folded:
            _window(steps.start, length)
    put(tag("div.toolbar", timeline_grid.legend(), parts.pager(steps, size, "Turns", "first")))
    if rows.total:
        put(timeline_grid.draw(steps.items, rows.items, frame.room(), at, chosen))
    elif search:
        put(note("No memory of these turns fits that search."))
    else:
        put(note("These turns wrote, retrieved and loaded no memory."))
    pager = parts.pager(
        rows, _ROWS_SHOWN, "At fault, changed and most used first: memories", "rows"
    )
    shown = {row.memory.id for row in rows.items}
    put(pager, _elsewhere(search, session, shown, context) if search and not rows.folded else None)
    session_context.show(session, context)


def _elsewhere(search: str, session: str, shown: set[str], context: Context) -> Content:
    """Link to the rows of the matching memories that only the session's other turns touched."""
    queries, limit = context.queries, len(shown) + _ELSEWHERE_SHOWN
    found = queries.memories(search, Selection(session), MemoryGroup.ALL, Order.LOADED, 0, limit)
    items = [
        tag(
            "div.item",
            link(
                address.here(at=turn.id, row=memory.id, first=None, rows=None),
                tag("bdi", shorten(glossary.memory(memory.state.content, memory.id), parts.LINE)),
            ),
            aside(f"turn {queries.turns.number(turn):,}"),
        )
        for memory in (tally.memory for tally in found.items if tally.memory.id not in shown)
        if (turn := queries.lookup.last_turn_using(memory.id, session))
    ]
    title = heading("In other turns of this session", level=3)
    return items and [title, items, parts.folded(found.folded, "memory", "memories")]


def _window(start: int, length: int) -> None:
    st.slider(
        "First turn shown",
        1,
        length,
        start + 1,
        format="From turn %d",
        label_visibility="collapsed",
        **controls.mirror("first", start + 1, lambda n: address.change(first=n - 1, rows=None)),
    )
