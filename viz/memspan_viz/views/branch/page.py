"""The what-if page: a branch's changes, their effect, a re-run, and saving the branch."""

from collections.abc import Sequence

import streamlit as st

from memspan_collector.errors import MemspanError
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.branch_store import BranchStore
from memspan_collector.whatif.edits import Edit
from memspan_collector.whatif.original_turn import OriginalTurn
from memspan_viz import address
from memspan_viz.components import branch_url, parts
from memspan_viz.components.markup import heading, link, note, put, tag
from memspan_viz.context import Context
from memspan_viz.views.branch import changes, comparison, model_form, rerun, save


def show(context: Context) -> None:
    turn = context.queries.turn(address.get("turn") or "")
    context.remember(turn)
    name = address.get("branch")
    saved = BranchStore(context.dataset.folder).open(turn.id, name) if name else None
    edits = saved.edits if saved else branch_url.asked_edits()
    call = address.number("at") or (saved.call if saved else None)
    model_form.expect_as_in(saved)
    back = link(address.to(turn=turn.id), f"turn {context.queries.turns.number(turn):,}")
    put(
        heading(
            ["What if: ", tag("bdi", parts.question(turn))],
            [["The saved branch ", tag("b", name)] if name else "A branch", " of ", back, ". "],
            "It changes neither the recording nor the agent's memory.",
            level=1,
        )
    )
    try:
        branch = _branch(context, turn.id, edits, call)
    except MemspanError as error:
        undo = branch_url.link_to(turn.id, edits[:-1], "Undo the last change")
        put(note(f"{error} ", undo, tone="bad"))
        return
    for section in (changes.show, comparison.show, rerun.show, save.show):
        with st.container():
            section(branch, context)


def _branch(context: Context, turn: str, edits: Sequence[Edit], call: int | None) -> Branch:
    """Return the branch, cached in the browser session because building one replays history."""
    key = (context.queries, context.policy, turn, list(edits), call)
    known: tuple[object, Branch] | None = st.session_state.get("branch")
    if known is None or known[0] != key:
        original = OriginalTurn.load(context.dataset.queries(), turn, context.policy, call)
        known = st.session_state["branch"] = key, Branch(original, edits)
    return known[1]
