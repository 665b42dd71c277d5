"""The Timeline page: a grid of one session's memories by its turns."""

import streamlit as st

from memspan_collector.history.selection import session_key
from memspan_viz import address
from memspan_viz.components import controls, filters, parts, setup_help
from memspan_viz.components.markup import Html, heading, note, put, tag
from memspan_viz.components.palette import tint
from memspan_viz.context import Context
from memspan_viz.figures import timeline as figure
from memspan_viz.views import session_context

_TURNS_SHOWN, _ROWS_SHOWN = 25, 25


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
    guide = "What each turn did with each memory. Click a cell to open its turn."
    put(heading("Timeline", guide, level=1))
    session = session_key(turn)
    context.remember(turn)
    if not at and context.selection.session is None:
        address.change(at=turn.id)  # so that a copied URL opens the same session
    length, first = queries.turns.length(session), address.number("first")
    if first is None:
        first = max(min(queries.turns.number(turn) - _TURNS_SHOWN // 2, length - _TURNS_SHOWN), 0)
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
            _window(steps.start, length)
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


def _window(start: int, length: int) -> None:
    key = controls.mirror("first", start + 1)
    st.slider(
        "First turn shown",
        1,
        length,
        start + 1,
        key=key,
        format="From turn %d",
        label_visibility="collapsed",
        on_change=lambda: address.change(first=st.session_state[key] - 1, rows=None),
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
