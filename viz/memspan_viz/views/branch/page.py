"""The changes, what they do with no model, what a model then says, and keeping the result."""

from collections.abc import Sequence

import streamlit as st

from memspan_collector.errors import MemspanError
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.edits import Edit
from memspan_collector.whatif.saved import Shelf
from memspan_viz import address, parts, trying
from memspan_viz.markup import heading, link, note, put, tag
from memspan_viz.views.branch import asking, changes, comparison, keeping
from memspan_viz.visit import Visit

_SECTIONS = (changes.show, comparison.show, asking.show, keeping.show)


def show(visit: Visit) -> None:
    turn = visit.survey.turn(address.get("turn") or "")
    visit.remember(turn)
    name = address.get("branch")
    edits = Shelf(visit.project.folder).open(turn.id, name).edits if name else trying.asked_edits()
    back = link(address.to(turn=turn.id), f"turn {visit.survey.number(turn):,}")
    put(
        heading(
            ["What if: ", tag("bdi", parts.question(turn))],
            [["The saved branch ", tag("b", name)] if name else "A branch", " of ", back, ". "],
            "It changes neither the recording nor the agent's memory.",
            level=1,
        )
    )
    try:
        branch = _branch(visit, turn.id, edits)
    except MemspanError as error:
        undo = trying.link_to(turn.id, edits[:-1], "Undo the last change")
        put(note(f"{error} ", undo, tone="bad"))
        return
    for section in _SECTIONS:
        with st.container():
            section(branch, visit)


def _branch(visit: Visit, turn: str, edits: Sequence[Edit]) -> Branch:
    """Kept while the page stays on it, because each one works history out again."""
    key = (visit.survey, visit.policy, turn, list(edits))
    known: tuple[object, Branch] | None = st.session_state.get("branch")
    if known is None or known[0] != key:
        original = visit.project.original(turn, visit.policy)
        known = st.session_state["branch"] = key, Branch(original, edits)
    return known[1]
