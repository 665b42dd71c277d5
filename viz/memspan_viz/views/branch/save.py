"""Keeps a branch: under a name, or as a regression test."""

import re

import streamlit as st

from memspan_collector.errors import MemspanError
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.branch_store import BranchStore, SavedBranch
from memspan_collector.whatif.regression import case_file, checks
from memspan_viz import address
from memspan_viz.components import download, parts
from memspan_viz.components.markup import Content, aside, heading, note, put, tag
from memspan_viz.context import Context
from memspan_viz.views.branch import model_form

_EXPECTATIONS_SHOWN = 12


def show(branch: Branch, context: Context) -> None:
    turn, opened = branch.original.turn.id, address.get("branch")
    store = BranchStore(context.dataset.folder)
    put(heading("Keep it", "As a saved branch, or as a regression test for your agent."))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name", opened or "", key=f"name-{opened}", width=300).strip()
        wants_save = st.button("Save branch", disabled=not branch.edits)
        wants_download = st.button("Download test", icon=":material/download:")
        wants_delete = bool(opened) and st.button("Delete branch")
    new = SavedBranch(
        turn, name, branch.edits, model_form.expected(turn), branch.original.chosen_call
    )
    with st.container():
        try:
            _save(new, store, is_clicked=wants_save)
            if opened:
                _delete(turn, opened, store, is_clicked=wants_delete)
        except MemspanError as error:
            put(note(str(error), tone="warning"))
    try:
        _test(branch, new, is_clicked=wants_download)
    except MemspanError as error:
        put(note(str(error), tone="warning"))


def _save(new: SavedBranch, store: BranchStore, *, is_clicked: bool) -> None:
    if store.would_replace(new):
        question = ["This turn has another branch named ", tag("b", new.name), ". Replace it?"]
        is_clicked = _confirmed("Replace", new, question, is_clicked=is_clicked)
    if is_clicked:
        store.save(new)
        address.go(turn=new.turn, branch=new.name, at=new.call)
        st.rerun()


def _delete(turn: str, name: str, store: BranchStore, *, is_clicked: bool) -> None:
    question = ["Delete the branch ", tag("b", name), "? This cannot be undone."]
    if _confirmed("Delete", (turn, name), question, is_clicked=is_clicked):
        store.delete(turn, name)
        address.go(turn=turn)
        st.rerun()


def _confirmed(verb: str, subject: object, question: Content, *, is_clicked: bool) -> bool:
    """Show the question from a click until it is answered, and return whether the answer is yes."""
    if is_clicked:
        st.session_state["confirming"] = verb, subject
    if st.session_state.get("confirming") != (verb, subject):
        return False
    put(note(question, tone="warning"))
    with st.container(horizontal=True):
        is_yes = st.button(f"{verb} it", type="primary")
        st.button("No, keep it", on_click=st.session_state.pop, args=("confirming", None))
    if is_yes:
        del st.session_state["confirming"]
    return is_yes


def _test(branch: Branch, saved: SavedBranch, *, is_clicked: bool) -> None:
    test = case_file.case_from(branch, saved.name or "turn", saved.expect)
    file = (re.sub(r"\W+", "-", saved.name).strip("-") or "turn") + case_file.SUFFIX
    # The answer's check is last, and is the one that the user typed.
    shown = [*test.expectations[:-2][:_EXPECTATIONS_SHOWN], *test.expectations[-2:]]
    expected = [tag("div", checks.in_words(expectation)) for expectation in shown]
    more = parts.folded(len(test.expectations) - len(shown), "check")
    command = tag("code", f"memspan test {file} --agent MODULE:FUNCTION")
    put(
        tag(
            "div.stack",
            (note(warning, tone="warning") for warning in case_file.warnings(branch)),
            tag(
                "div.pairs",
                [aside("Expects"), tag("div", expected, more)],
                [aside("To run it"), command],
                [aside(), aside("The file holds users' text: read it before you share it.")],
            ),
        )
    )
    if is_clicked:
        download.start(file, case_file.encode(test).decode())
