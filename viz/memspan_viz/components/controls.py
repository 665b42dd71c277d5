"""Widgets whose value lives in the URL.

Streamlit reads labels as Markdown, so users' text may appear only in a selectbox's options.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import plotly.graph_objects as go
import streamlit as st

from memspan_collector.history.text_search import MAX_QUERY
from memspan_viz import address

Option = TypeVar("Option", bound=str)

# A new search or filter starts at the top of its list.
_POSITIONS = ("start", "rows", "first")
_ICON = ":material/search:"


def text(name: str, label: str, placeholder: str, keep: str | None = None) -> str:
    """`keep` names a position in the URL that a new text does not reset."""
    value = (address.get(name) or "")[:MAX_QUERY]
    st.text_input(
        label,
        value,
        placeholder=placeholder,
        icon=_ICON,
        label_visibility="collapsed",
        **mirror(name, value, lambda typed: _set(name, typed.strip()[:MAX_QUERY] or None, keep)),
    )
    return value.strip()


def pick(name: str, label: str, options: Mapping[str, str], everything: str) -> str | None:
    """Let the user choose or type a recorded value, such as a user id. None means all."""
    value = address.get(name)
    listed = {**options} if value is None or value in options else {value: value, **options}
    st.selectbox(
        label,
        list(listed),
        index=None if value is None else list(listed).index(value),
        format_func=lambda option: listed.get(option, option),
        placeholder=everything,
        accept_new_options=True,
        label_visibility="collapsed",
        **mirror(name, value, lambda chosen: _set(name, chosen)),
    )
    return value


def choose(
    name: str, label: str, options: Mapping[Option, str], default: Option, *, buttons: bool = False
) -> Option:
    """Let the user choose among a few fixed options."""
    value = next((option for option in options if option == address.get(name)), default)
    labels = {str(option): words for option, words in options.items()}
    shared = mirror(name, str(value), lambda new: _set(name, None if new == default else new))
    shared |= {"label_visibility": "collapsed", "format_func": labels.__getitem__}
    if buttons:
        st.segmented_control(label, labels, default=str(value), required=True, **shared)
    else:
        st.selectbox(label, labels, list(options).index(value), **shared)
    return value


def mirror(name: str, value: object, on_choice: Callable[[Any], None]) -> dict[str, Any]:
    """Return the arguments for a widget that must show `value`. Give it `value` as its default too.

    A widget that holds another value is replaced, by way of a new key. If its value were set
    instead, the browser could still send the old one, which would look like the user's choice.
    """
    counter = f"replaced-{name}"

    def current_key() -> str:
        return f"field-{name}-{st.session_state.setdefault(counter, 0)}"

    if st.session_state.get(current_key(), value) != value:
        st.session_state[counter] += 1
    key = current_key()

    def on_change() -> None:
        # Streamlit also calls this if the browser repeats the value of a widget that is gone.
        if key == current_key() and st.session_state.get(key, value) != value:
            on_choice(st.session_state[key])

    return {"key": key, "on_change": on_change}


def chart(figure: go.Figure, name: str, on_click: Callable[[str], None] | None = None) -> None:
    """`on_click` is given the `customdata` of the point that was clicked."""
    options: dict[str, Any] = {
        "config": {"displayModeBar": False},
        "width": figure.layout.width or "stretch",
        "height": figure.layout.height,
    }
    if on_click is None:
        st.plotly_chart(figure, key=name, **options)
        return
    # A new key after each click, or the chart would come back with its point still selected.
    clicks = st.session_state.setdefault("chart-clicks", 0)
    key = f"{name}-{clicks}"

    def on_select() -> None:
        st.session_state["chart-clicks"] = clicks + 1
        for point in st.session_state[key].selection.points[:1]:
            on_click(point["customdata"][0])

    st.plotly_chart(figure, key=key, on_select=on_select, selection_mode="points", **options)


def _set(name: str, value: str | None, keep: str | None = None) -> None:
    address.change(
        **{position: None for position in _POSITIONS if position != keep}, **{name: value}
    )
