"""Moving through a session: its list of turns, previous, next, a slider and play."""

import streamlit as st

from memspan_collector import formatting
from memspan_collector.history.selection import session_key
from memspan_collector.model import TurnSummary
from memspan_collector.queries.timeline import SessionTurn
from memspan_viz import address
from memspan_viz.components import controls, filters, palette, parts
from memspan_viz.components.markup import Html, link, put, tag
from memspan_viz.context import Context

_NEARBY_TURNS = 11


def turn_list(turn: TurnSummary, context: Context) -> None:
    queries, session = context.queries, session_key(turn)

    def open_session(name: str) -> None:
        if first := queries.turns.in_session(name, 0, 1):
            # A filter on sessions moves along, or the next tab would show the session just left.
            is_filtered = context.selection.session is not None
            address.go(turn=first[0].id, session=name if is_filtered else None)
        else:
            address.go(page="replay", session=name)  # which says that there is no such session

    filters.one_session(queries, session, open_session)
    steps = queries.steps_around(turn, context.policy, _NEARBY_TURNS)

    def more(count: int, number: int, word: str) -> Html | None:
        if not count:
            return None
        href = address.to(turn=queries.turn_at(session, number).id)
        return link(href, formatting.count(count, f"{word} turn"), style="more")

    timeline = address.to(page="timeline", at=turn.id)
    put(
        tag(
            "nav.steps",
            more(steps.start, steps.start, "earlier"),
            (_step(step, turn) for step in steps.items),
            more(steps.total - steps.end, steps.end + 1, "later"),
            link(timeline, "See these on the timeline", style="more"),
        )
    )


def _step(step: SessionTurn, current: TurnSummary) -> Html:
    suspect = step.suspect
    return tag(
        "a.step",
        tag("span.aside", f"{step.number:,}"),
        tag("bdi", parts.question(step.turn, 54)),
        parts.glyph(palette.SEVERITIES[suspect.severity]) if suspect else None,
        href=address.to(turn=step.turn.id),
        title=parts.reason(suspect)[0] if suspect else None,
        aria_current="step" if step.turn.id == current.id else None,
    )


def show(turn: TurnSummary, context: Context) -> None:
    queries, session = context.queries, session_key(turn)
    number, length = queries.turns.number(turn), queries.turns.length(session)

    def go(to: int) -> None:
        address.go(turn=queries.turn_at(session, to).id)

    with st.container(key="stepper", horizontal=True, vertical_alignment="center", wrap=False):
        st.button("Previous", disabled=number == 1, on_click=go, args=(number - 1,))
        st.button("Next", disabled=number == length, on_click=go, args=(number + 1,))
        put(_play_button(session, number, length, context), width="content")
        put(tag("b.position", f"Turn {number:,} of {length:,}"), width="content")
        if length > 1:
            mirrored = controls.mirror("step", number, go)
            st.slider("Turn", 1, length, number, label_visibility="collapsed", **mirrored)


def _play_button(session: str, number: int, length: int, context: Context) -> Html:
    """Return a button that `browser.js` drives. On the last turn it starts from the first."""
    following = address.to(turn=context.queries.turn_at(session, number % length + 1).id)
    return tag(
        "button.play",
        tag("span", "Play"),
        tag("span", "Pause"),
        data_next=following if number < length else None,
        data_restart=None if number < length else following,
        disabled="" if length == 1 else None,
    )
