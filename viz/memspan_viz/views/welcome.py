"""The page for an empty store: how to start recording, the demo, and a file upload."""

import streamlit as st

from memspan_viz import address
from memspan_viz.components import setup_help, upload
from memspan_viz.components.markup import heading, link, note, put, tag
from memspan_viz.context import Context


def show(context: Context) -> None:
    folder = tag("code", context.dataset.storage.where)
    put(
        heading(
            "Nothing is recorded yet",
            "memspan shows why your agent said something, and why it didn't remember something "
            "else. This page fills in as soon as data arrives in ",
            folder,
            level=1,
        )
    )
    put(
        note(
            tag("b", "Ran your agent already? "),
            *("Run ", tag("code", "memspan doctor"), " in its environment. It shows the data "),
            *("folder, the libraries that memspan cannot see, and whether "),
            *(tag("code", "OTEL_SDK_DISABLED"), " has switched recording off."),
        )
    )
    left, right = st.columns([3, 2], gap="medium")
    with left, st.container(border=True):
        put(
            heading(
                "Record your agent",
                "With no change to its code, for known memory providers and model APIs:",
                level=3,
            )
        )
        st.code(setup_help.RUN, language="bash")
        put(tag("div", "For any other memory, say which method does what:"))
        st.code(setup_help.WRAP, language="python")
        put(tag("div", "To name sessions and users, mark the turns yourself:"))
        st.code(setup_help.TURN, language="python")
    with right, st.container(border=True):
        about = (
            "A scripted agent with five memory bugs, such as telling someone who moved that they "
            "still live in San Francisco. It needs no key, and stays apart from your own data."
        )
        button = link(
            address.to(demo=1, **address.NO_FILTERS), "Open the demo", style="button.primary"
        )
        put(heading("Look around first", about, level=3), button)
    with right:
        upload.show(context.dataset)
