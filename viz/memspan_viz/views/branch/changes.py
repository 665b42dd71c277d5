"""The branch's changes, and the form that makes another."""

import streamlit as st

from memspan_collector.formatting import shorten
from memspan_collector.history.settings import Policy
from memspan_collector.presentation import glossary
from memspan_collector.whatif import repairs
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.edits import Action, Edit, in_words
from memspan_viz.components import branch_url, controls
from memspan_viz.components.markup import Content, aside, note, put, tag
from memspan_viz.context import Context

_ACTIONS = {
    Action.ADD: "Add a stored memory",
    Action.SWAP: "Swap a memory",
    Action.EDIT: "Reword a memory",
    Action.STATUS: "Change a status",
    Action.POLICY: "Apply a recall policy",
}
_STATUSES = ("deprecated", "quarantined", "disputed", "provisional", "supported", "canonical")
_OFFERED = 500
_SUGGESTIONS_SHOWN = 5


def show(branch: Branch, context: Context) -> None:
    turn, edits = branch.original.turn.id, branch.edits
    made = [
        tag(
            "div.item",
            tag("b", words),
            aside(branch_url.link_to(turn, edits[:number] + edits[number + 1 :], "Undo")),
        )
        for number, words in enumerate(branch.changes)
    ]
    with st.container(border=True, key="changes"):
        put(made or _suggestions(branch))
        _call_choice(branch)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            edit = _form(branch, context)
            # Never disabled: typed text arrives only with the click that leaves its field.
            is_applied = st.button("Apply")
        if is_applied and edit is not None:
            branch_url.go(turn, [*edits, edit])
            st.rerun()
        elif is_applied:
            put(note("Fill in each field of the change first.", tone="warning"))


def _call_choice(branch: Branch) -> None:
    original = branch.original
    if len(original.prompts) < 2 or original.call is None:
        return
    st.number_input(
        f"The model call to change, of {len(original.prompts):,}",
        1,
        len(original.prompts),
        original.call,
        width=220,
        **controls.mirror(
            "at", original.call, lambda n: branch_url.go(original.turn.id, branch.edits, at=n)
        ),
    )


def _suggestions(branch: Branch) -> Content:
    original = branch.original
    links = [
        tag("div", branch_url.link_to(original.turn.id, r.edits, in_words(r.edits, original.named)))
        for r in repairs.suggested(original.replay())[:_SUGGESTIONS_SHOWN]
    ]
    return tag("b", "No change yet."), " The findings suggest:" if links else None, links


def _form(branch: Branch, context: Context) -> Edit | None:
    """Return the edit once the form is complete. New widget keys after Apply clear the form."""
    key = f"change-{len(branch.edits)}"

    def pick(label: str, options: dict[str, str], *, typed: bool = False) -> str | None:
        return st.selectbox(
            label,
            options,
            index=None,
            format_func=lambda option: options.get(option, option),
            key=f"{key}-{action}-{label}",
            placeholder="Choose, or type your own" if typed else "Choose",
            accept_new_options=typed,
        )

    action = st.selectbox(
        "Another change", _ACTIONS, format_func=_ACTIONS.__getitem__, key=key, width=220
    )
    if action is Action.POLICY:
        policy = pick("Policy", {str(each): str(each) for each in Policy})
        return Edit(action, value=policy) if policy else None
    loaded = {
        r.id: _label(r.id, r.after.content) for r in branch.rows if r.after.loaded is not False
    }
    others = {id_: label for id_, label in _stored(branch, context).items() if id_ not in loaded}
    if action is Action.ADD:
        memory = pick("Memory, or its id", others, typed=True)
        return Edit(action, memory) if memory else None
    memory = pick("Memory", loaded if action is Action.SWAP else loaded | others)
    if action is Action.SWAP:
        value = pick("For this memory, or its id", others, typed=True)
    elif action is Action.STATUS:
        value = pick("Status", {word: word for word in _STATUSES}, typed=True)
    else:
        value = st.text_input("New text", key=f"{key}-text")
    return Edit(action, memory, value) if memory and value and value.strip() else None


def _stored(branch: Branch, context: Context) -> dict[str, str]:
    """Return labels for the turn's hits, and then for its user's other memories at the time."""
    labels = {row.id: _label(row.id, row.after.content) for row in branch.rows}
    knowledge = context.queries.knowledge(branch.original.turn, _OFFERED)
    for known in (*knowledge.new.items, *knowledge.stable.items):
        labels.setdefault(known.id, _label(known.id, known.content))
    return labels


def _label(id_: str, content: object) -> str:
    """Include the id, because Streamlit cannot tell apart options with the same label."""
    return f"{shorten(glossary.memory(content, id_), 120)} ({shorten(id_, 40)})"
