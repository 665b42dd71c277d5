"""Downloads a file that depends on what the user has typed.

`st.download_button` serves a file that was made before the click, so it lacks the text of a field
that the same click has just left.
"""

import uuid
from importlib import resources

import streamlit as st

_SCRIPT = (resources.files(__package__) / "download.js").read_text("utf-8")


def start(name: str, text: str) -> None:
    """Call this in the run in which an ordinary button was clicked."""
    file = {"id": uuid.uuid4().hex, "name": name, "text": text}
    st.components.v2.component("memspan_download", js=_SCRIPT)(data=file, key="download")
