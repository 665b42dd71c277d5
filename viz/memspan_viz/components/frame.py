"""What surrounds every page: the style sheet, the top bar and the browser's script."""

from importlib import resources

import streamlit as st

from memspan_viz import address
from memspan_viz.components import palette
from memspan_viz.components.markup import link, put, tag

_FILES = resources.files(__package__)
_STYLE = f"<style>{palette.variables()}{(_FILES / 'style.css').read_text('utf-8')}</style>"
_SCRIPT = (_FILES / "browser.js").read_text("utf-8")
# These sizes are in pixels. Figures do not grow further in a window that is wider than `_WIDEST`.
_NARROWEST, _WIDEST = 320, 1_280
# `style.css` changes the layout below the same two widths.
_PHONE, _TABLET = 640, 900
_MARGINS, _PHONE_MARGINS, _SCROLL_BAR, _TURN_LIST = 64, 24, 10, 272


def apply_style() -> None:
    st.set_page_config(page_title="memspan", page_icon=str(_FILES / "icon.svg"), layout="wide")
    st.html(_STYLE)


def top_bar(pages: dict[str, str], current: str | None, place: str) -> None:
    """`place` names what is shown: when it changes, the window scrolls to the top."""
    tabs = (
        tag(
            "a.tab",
            title,
            href=address.to(page=name),
            aria_current="page" if name == current else None,
        )
        for name, title in pages.items()
    )
    with st.container(key="frame"):
        brand = link(address.to(**address.NO_FILTERS), "memspan", style="brand")
        put(tag("nav.bar", brand, tag("div.tabs", tabs)))
        st.components.v2.component("memspan_browser", js=_SCRIPT)(
            data={"place": place, "widest": _WIDEST}, key="browser", on_width_change=lambda: None
        )


def window_width() -> int:
    """Return the width of the browser's window, as `browser.js` reports it."""
    width = st.session_state.get("browser", {}).get("width")
    return min(max(width, _NARROWEST), _WIDEST) if isinstance(width, int) else _WIDEST


def room(*, beside_turn_list: bool = False) -> int:
    """Return the width that a figure has on the page."""
    width = window_width()
    taken = _PHONE_MARGINS if width < _PHONE else _MARGINS + _SCROLL_BAR
    return width - taken - _TURN_LIST * (beside_turn_list and width >= _TABLET)
