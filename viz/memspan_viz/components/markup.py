"""Shows HTML on a page. The builders, which escape text, are those that reports use too."""

from typing import Literal

import streamlit as st

from memspan_collector.presentation.markup import (
    Content,
    Html,
    aside,
    dotted,
    fold,
    heading,
    join,
    link,
    note,
    pair,
    row,
    table,
    tag,
    text,
)

__all__ = [
    "Content",
    "Html",
    "aside",
    "dotted",
    "fold",
    "heading",
    "join",
    "link",
    "note",
    "pair",
    "put",
    "row",
    "table",
    "tag",
    "text",
]


def put(*parts: Content, width: Literal["stretch", "content"] = "stretch") -> None:
    """Show HTML. Empty content still takes a slot, so that later elements keep their state."""
    if body := join(*parts):
        st.html(body, width=width)
    else:
        st.empty()
