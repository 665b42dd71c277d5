"""The row of filters: session, user, provider and time."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, timedelta

import streamlit as st

from memspan_collector.formatting import listing, shorten
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import HOUR
from memspan_collector.queries.queries import Queries
from memspan_viz import address
from memspan_viz.components import controls, parts
from memspan_viz.components.markup import put

_OPTIONS_LISTED = 1_000

_MINUTE = HOUR // 60
_SPANS = {"15m": HOUR // 4, "1h": HOUR, "24h": 24 * HOUR, "7d": 168 * HOUR, "30d": 720 * HOUR}
_TIMES = {
    "any": "Any time",
    "15m": "Last 15 minutes",
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "dates": "Between two dates",
}
_EARLIEST, _LATEST = date(1971, 1, 1), date(2200, 1, 1)


def selection() -> Selection:
    """Return the filters that the URL names."""
    names = (address.get("session"), address.get("user"), address.get("provider"))
    period = address.get("time")
    if period in _SPANS:
        # Rounded to the minute, so that cached results for the selection are reused.
        return Selection(*names, time.time_ns() // _MINUTE * _MINUTE - _SPANS[period])
    if period != "dates":
        return Selection(*names)
    first, last = _day("from"), _day("to")
    return Selection(*names, _midnight(first), _midnight(last and last + timedelta(days=1)))


def in_words() -> str:
    chosen, period = selection(), address.get("time") or ""
    words = [] if chosen.session is None else [f"session {parts.session(chosen.session)}"]
    for name, value in (("user", chosen.user), ("provider", chosen.provider)):
        words += [] if value is None else [f"{name} {shorten(value, 60)}"]
    if period in _SPANS:
        words.append(f"the {_TIMES[period].lower()}")
    elif chosen.since or chosen.until:
        days = (f"{name} {day}" for name in ("from", "to") if (day := _day(name)))
        words.append(f"dates {' '.join(days)}")
    return listing(words) if words else ""


def show(queries: Queries) -> Selection:
    choices = queries.choices
    with st.container(key="filters"):
        sessions = {name: parts.session(name) for name in choices.sessions[:_OPTIONS_LISTED]}
        controls.pick("session", "Session", sessions, "All sessions")
        controls.pick("user", "User", _named(choices.users), "All users")
        controls.pick("provider", "Provider", _named(choices.providers), "All providers")
        if controls.choose("time", "Time", _TIMES, "any") == "dates":
            _date_input("from", "From")
            _date_input("to", "To")
    return selection()


def one_session(queries: Queries, session: str | None, on_choice: Callable[[str], None]) -> None:
    """Show a picker of the sessions that fit the other filters."""
    others = replace(selection(), session=None)
    sessions = queries.choices.sessions if others == Selection() else queries.turns.sessions(others)
    options = list(dict.fromkeys([*sessions[:_OPTIONS_LISTED], *[session] * (session is not None)]))
    is_partial = len(sessions) > _OPTIONS_LISTED
    st.selectbox(
        "Session",
        options,
        None if session is None else options.index(session),
        format_func=parts.session,
        placeholder="Choose a session",
        accept_new_options=is_partial,
        label_visibility="collapsed",
        **controls.mirror("one-session", session, on_choice),
    )
    if is_partial:
        put(parts.folded(len(sessions) - _OPTIONS_LISTED, "session", where="Type a name."))


def current() -> dict[str, str | None]:
    """Return the filters' URL parameters, for a link that keeps them."""
    return {name: address.get(name) for name in address.NO_FILTERS}


def _named(values: list[str]) -> dict[str, str]:
    return {value: shorten(value, 200) for value in values[:_OPTIONS_LISTED]}


def _day(name: str) -> date | None:
    try:
        return min(max(date.fromisoformat(address.get(name) or ""), _EARLIEST), _LATEST)
    except ValueError:
        return None


def _date_input(name: str, label: str) -> None:
    def on_choice(chosen: date | None) -> None:
        address.change(**{name: chosen.isoformat() if chosen else None, "start": None})

    mirrored = controls.mirror(name, day := _day(name), on_choice)
    st.date_input(label, day, _EARLIEST, _LATEST, format="YYYY-MM-DD", **mirrored)


def _midnight(day: date | None) -> int | None:
    return None if day is None else int(datetime(day.year, day.month, day.day).timestamp()) * 10**9
