"""The Timeline page: a grid of one session's memories by its turns."""

import streamlit as st

from memspan_collector.history.selection import session_key
from memspan_viz import address
from memspan_viz.components import controls, filters, parts
from memspan_viz.components.markup import Html, heading, note, put, tag
from memspan_viz.components.palette import tint
from memspan_viz.context import Context
from memspan_viz.figures import timeline as figure
from memspan_viz.views import session_context

_TURNS_SHOWN, _ROWS_SHOWN = 25, 25


def show(context: Context) -> None:
    queries = context.queries
    guide = "What each turn did with each memory. Click a cell to open its turn."
    put(heading("Timeline", guide, level=1))
    if not queries.choices.sessions:
        put(note("No turns are recorded."))
        return
    session = address.get("session")
    if session is None or not queries.turns.length(session):
        session = session_key(context.default_turn())
    length = queries.turns.length(session)
    first = address.number("first")
    first = max(length - _TURNS_SHOWN, 0) if first is None else first
    top = address.number("rows") or 0
    steps, rows = queries.timeline(
        session, context.policy, range(first, first + _TURNS_SHOWN), range(top, top + _ROWS_SHOWN)
    )
    left, right = st.columns([1, 3], gap="large", vertical_alignment="center")
    with left:
        filters.one_session(
            queries, session, lambda name: address.go(page="timeline", session=name)
        )
    with right:
        if steps.folded:
            _window(session, steps.start, length)
    put(tag("div.toolbar", _legend(), parts.pager(steps, _TURNS_SHOWN, "Turns", "first")))
    if not rows.total:
        put(note("These turns wrote, retrieved and loaded no memory."))
        session_context.show(session, context)
        return
    with st.container(key="timeline"):
        controls.chart(
            figure.draw(steps.items, rows.items), "timeline", lambda id_: address.go(turn=id_)
        )
    put(parts.pager(rows, _ROWS_SHOWN, "Changed and most used first: memories", "rows"))
    session_context.show(session, context)


def _window(session: str, start: int, length: int) -> None:
    key = controls.mirror("first", start + 1)
    st.slider(
        "First turn shown",
        1,
        length,
        key=key,
        format="From turn %d",
        label_visibility="collapsed",
        on_change=lambda: address.change(
            session=session, first=st.session_state[key] - 1, rows=None
        ),
    )


def _legend() -> Html:
    keys = [(tint(sign.colour, 0.42), sign.glyph, sign.words) for sign in figure.SIGNS.values()]
    keys.append(figure.STILL_RETIRED)
    return tag(
        "div.legend",
        (
            tag("span", tag("span.swatch", glyph, style=f"background:{colour}"), words)
            for colour, glyph, words in keys
        ),
    )
