"""The script that Streamlit runs on every interaction."""

import os

import streamlit as st

from memspan_collector.errors import MemspanError
from memspan_collector.project import Project
from memspan_viz import markup, navigation, replay_page
from memspan_viz.settings import CONFIG_VARIABLE, DB_VARIABLE, DIR_VARIABLE

_FIRST_STEPS = """import memspan

memspan.init()  # records mem0 and LangGraph stores by itself

with memspan.turn(question, session="s1", user="u1") as turn:
    hits = memory.search(question, filters={"user_id": "u1"})
    prompt = build_prompt(question, hits)
    turn.prompt(prompt)
    turn.answer(call_model(prompt))"""


@st.cache_resource(show_spinner=False)
def _project() -> Project:
    """Shared by every run, so that history is worked out again only when new spans arrive."""
    variables = (DIR_VARIABLE, DB_VARIABLE, CONFIG_VARIABLE)
    folder, db, config = (os.environ.get(name) or None for name in variables)
    return Project(folder, db, config)


st.set_page_config(page_title="memspan", layout="wide")
st.html(markup.STYLE)
try:
    project = _project()
    if turn := navigation.choose_turn(project):
        replay_page.show(project, turn)
    else:
        st.header("No turns are recorded yet", anchor=False)
        st.html(markup.paragraph(f"Looking in {project.folder}. Record your agent like this:"))
        st.code(_FIRST_STEPS, language="python")
        st.markdown("Or run `memspan demo` to see a recorded agent.")
        st.button("Look again")
except MemspanError as error:
    st.html(markup.notes([str(error)]))
