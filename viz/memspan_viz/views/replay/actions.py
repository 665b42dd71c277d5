"""The two buttons under a turn's dialogue: feedback on it, and files to share it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from memspan_collector.data import encoding, export, feedback
from memspan_collector.errors import MemspanError
from memspan_collector.history.text_search import MAX_QUERY
from memspan_collector.report import turn as turn_report
from memspan_collector.rules.findings import Replay
from memspan_viz import address
from memspan_viz.components.markup import aside, note, put, tag
from memspan_viz.context import Context


def show(replay: Replay, context: Context) -> None:
    with st.container(horizontal=True, horizontal_alignment="right", key="actions"):
        # A new key after each feedback closes the popover and empties its fields.
        key = f"feedback-{replay.turn.id}-{st.session_state.setdefault('feedback-given', 0)}"
        with st.popover("Feedback", icon=":material/thumbs_up_down:", key=key):
            _feedback_form(f"{key}-form", replay, context)
        with st.popover("Share", icon=":material/download:"):
            _downloads(replay, context)
    error = st.session_state.pop("feedback-error", None)
    put(error and note(f"The feedback was not saved. {error}", tone="bad"))


def _feedback_form(key: str, replay: Replay, context: Context) -> None:
    # Only the last feedback counts, so the fields begin with what the earlier one said.
    noted = (replay.feedback.reason if replay.feedback else None) or ""
    typed = (address.get("expect") or "")[:MAX_QUERY] or replay.expected or ""
    key += f"-{hash((noted, typed))}"  # a field takes a new default only under a new key

    def save(ok: bool) -> None:
        remark, expected = (st.session_state.get(f"{key}-{name}") for name in ("note", "expect"))
        try:
            scene, _ = context.dataset.queries().scene(replay.turn.id)
            feedback.add(context.dataset.storage, scene, ok, remark, None if ok else expected)
        except MemspanError as error:
            st.session_state["feedback-error"] = str(error)
            return
        st.session_state["feedback-given"] += 1
        st.session_state.pop("shown", None)  # show the feedback even while live updates are off
        if expected and not ok:
            address.change(expect=None)

    with st.form(key, border=False, enter_to_submit=False, width=320):
        if replay.has_text:
            st.text_input("The fact that it should have used", typed, key=f"{key}-expect")
            st.text_input("Note", noted, key=f"{key}-note")
        else:
            put(aside("This turn has no text on record, so its feedback takes none."))
        with st.container(horizontal=True):
            st.form_submit_button("Bad answer", on_click=save, args=(False,), type="primary")
            st.form_submit_button("Good answer", on_click=save, args=(True,))


def _downloads(replay: Replay, context: Context) -> None:
    """Each file has two buttons. With a checkbox, a quick click could download unwanted text."""
    turn, dataset = replay.turn, context.dataset
    expect = (address.get("expect") or "")[:MAX_QUERY].strip() or None

    def report(content: bool) -> bytes:
        made = turn_report.build(
            dataset.queries(), turn.id, context.policy, expect, content=content
        )
        return made.html.encode()

    def spans(content: bool, *, user: str | None = None) -> bytes:
        chosen = export.select(dataset, None, user, None if user else turn.id, content=content)
        return b"".join(encoding.lines(chosen))

    name = turn_report.file_name(turn.id)
    with st.container(width=320):
        put(tag("b", "A page to read"), aside("One HTML file, without other users' text."))
        _buttons("Report", report, name, "html")
        put(
            tag("b", "Spans to import into memspan"),
            aside("Turns are whole, with anything that leaked into them."),
        )
        _buttons("This turn", spans, name, "jsonl")
        if turn.user:
            _buttons("This user", partial(spans, user=turn.user), f"{name}-user", "jsonl")


def _buttons(label: str, make: Callable[[bool], bytes], name: str, extension: str) -> None:
    with st.container(horizontal=True):
        for content, words, ending in ((True, label, ""), (False, f"{label}, no text", "-no-text")):
            file = f"{name}{ending}.{extension}"
            kind = "text/html" if extension == "html" else "application/x-ndjson"
            st.download_button(words, partial(make, content), file, kind, on_click="ignore")
