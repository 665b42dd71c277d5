"""Opens the user's recording and the demo, once for the whole server."""

import os

import streamlit as st

from memspan_collector.demo import script
from memspan_collector.queries.dataset import Dataset
from memspan_viz.settings import CONFIG_VARIABLE, DB_VARIABLE, DIR_VARIABLE

MAX_AGE = 30
"""How many seconds workers may be behind before a page waits. Pages poll for new data anyway."""


@st.cache_resource(show_spinner=False)
def shared(is_demo: bool) -> Dataset:
    """Return the dataset that all pages share, together with its caches."""
    variables = (DIR_VARIABLE, DB_VARIABLE, CONFIG_VARIABLE)
    folder, db, config = (os.environ.get(name) or None for name in variables)
    if not is_demo:
        return Dataset(folder, db, config)
    demo = Dataset(shared(False).folder / script.FOLDER, config=config)
    if not demo.queries().health.spans:
        script.record(demo.folder)
    return demo
