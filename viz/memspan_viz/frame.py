"""What surrounds every page: the style sheet, the top bar and the handling of links."""

from importlib import resources

import streamlit as st

from memspan_viz import address, palette
from memspan_viz.markup import Content, link, put, tag

_FILES = resources.files("memspan_viz")
_STYLE = f"<style>{palette.variables()}{(_FILES / 'style.css').read_text('utf-8')}</style>"
_LINKS = (_FILES / "links.js").read_text("utf-8")


def dress() -> None:
    st.set_page_config(page_title="memspan", page_icon=str(_FILES / "icon.svg"), layout="wide")
    st.html(_STYLE)


def top_bar(pages: dict[str, str], current: str | None, place: str, remark: Content) -> None:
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
        brand = link(address.to(), "memspan", style="brand")
        put(tag("nav.bar", brand, tabs, tag("span.bar-remark", remark)))
        st.components.v2.component("memspan_links", js=_LINKS)(data=place, key="links")
