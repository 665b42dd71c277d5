"""The top of the page: question and answer, findings, and why an expected fact was lost."""

import streamlit as st

from memspan_collector.diagnosis.stages import Stage
from memspan_collector.formatting import local_time, shorten
from memspan_collector.presentation import glossary, messages
from memspan_collector.queries import complaints
from memspan_collector.rules.findings import Replay
from memspan_viz import address
from memspan_viz.components import controls, palette, parts
from memspan_viz.components.marks import Marks
from memspan_viz.components.markup import (
    Content,
    aside,
    dotted,
    fold,
    link,
    note,
    pair,
    put,
    tag,
    text,
)
from memspan_viz.context import Context
from memspan_viz.views.replay import branches

_TEXT_SHOWN, _TEXT_IN_FULL = 700, 40_000
_FINDINGS_SHOWN, _NOTES_SHOWN = 5, 8


def dialogue(replay: Replay, context: Context) -> None:
    turn = replay.turn
    rows = [[aside("Question"), _said(turn.input, "question")]]
    called = messages.closing_calls(replay)
    if turn.output is not None or not called:
        rows.append([aside("Answer"), _said(turn.output, "answer")])
    if called:
        rows.append([aside("Tool call"), _said(called, "tool-call")])
    if replay.feedback is not None:
        rows.append([aside("Feedback"), _said(messages.feedback(replay.feedback), "feedback")])
    if turn.inferred is not None:
        how = f"The program did not declare this turn. It was inferred from {turn.inferred}."
        rows.append([aside("Inferred"), _said(how, "inferred")])
    user = "no user named" if turn.user is None else f"user {shorten(turn.user, 80)}"
    user += " (inferred from the turn's searches)" * turn.user_inferred
    about = dotted(user, local_time(turn.started), f"id {shorten(turn.id, 60)}")
    put(tag("div.dialogue.pairs", rows, aside(), aside(about)))


def _said(words: str | None, style: str) -> Content:
    if words is None:
        return tag(f"div.{style}", tag("span.aside", "(not captured)"))
    rest = fold("All of it", text(words, _TEXT_IN_FULL)) if len(words) > _TEXT_SHOWN else None
    return tag(f"div.{style}", text(words, _TEXT_SHOWN), rest)


def findings(replay: Replay, context: Context) -> None:
    marks = Marks(context)
    cards = [
        parts.finding(
            found, context.queries, branches.repair_row(found, replay), marks.row(found.problem)
        )
        for found in replay.findings[:_FINDINGS_SHOWN]
    ]
    if not cards:
        blind = any(fact.loaded is None for fact in replay.facts)
        caveat = " Not every load is on record, so some rules could not run." if blind else ""
        cards = [note(tag("b", "No rule found a problem in this turn."), caveat)]
    in_session = {**address.NO_FILTERS, "session": replay.turn.session}
    rest = link(address.to(page="findings", **in_session), "See all findings")
    notes = messages.turn_notes(replay)
    put(
        tag(
            "div.stack",
            cards,
            parts.folded(len(replay.findings) - _FINDINGS_SHOWN, "finding", where=rest),
            (note(text(line, 600), tone="warning") for line in notes[:_NOTES_SHOWN]),
            parts.folded(len(notes) - _NOTES_SHOWN, "note"),
        )
    )


def expectation(replay: Replay, context: Context) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        put(tag("b", "What did you expect?"), width="content")
        expected = controls.text(
            "expect",
            "What did you expect?",
            "A fact that the agent should have used, in a few words",
        )
    source = None
    if expected:
        diagnosis = context.queries.why_text_or_id(replay.turn.id, expected)
    elif complaint := complaints.explain(replay, context.queries):
        diagnosis, source = complaint.diagnosis, pair("Expected", messages.expected(complaint))
    else:
        return
    title, next_step = glossary.stage_text(diagnosis)
    is_unrecorded = diagnosis.stage is Stage.UNKNOWN and not diagnosis.guess
    ending = [": ", parts.health_link("Health")] if is_unrecorded else "."
    named = list(dict.fromkeys([*diagnosis.memories, *diagnosis.competitors]))
    rows = source, pair("Next", next_step, ending), parts.look_at(named, context.queries)
    put(
        parts.card(tag("b", title), diagnosis.message, rows, colour=palette.BLUE, style="diagnosis")
    )
