"""The Eval page. It shows at which step each expected fact was lost on its way to the prompt."""

import os
from collections.abc import Iterator
from pathlib import Path

import streamlit as st

from memspan_collector.data import question_file
from memspan_collector.diagnosis.stages import Stage
from memspan_collector.formatting import count
from memspan_collector.history.selection import cut
from memspan_collector.presentation import evaluation as wording
from memspan_collector.presentation import glossary
from memspan_collector.queries.evaluation import STEPS, Case, Evaluation, Question, evaluate
from memspan_collector.queries.queries import Queries
from memspan_viz import address
from memspan_viz.components import controls, filters, palette, parts, spreadsheet
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    heading,
    link,
    note,
    pair,
    put,
    tag,
    text,
)
from memspan_viz.context import Context
from memspan_viz.settings import SHARED_VARIABLE

_CASES_SHOWN, _MEMORIES_SHOWN, _TURNS_SHOWN = 15, 3, 5
_NOT_COUNTED = "not_counted"
_COLUMNS = ("question", "expected", "turn", "answer", "stage", "guess", "message", "match", "note")


def show(context: Context) -> None:
    title = st.empty()
    advice = "Give a CSV, JSON or JSON lines file with the columns “question” and “expected”."
    title.html(heading("Where do expected facts fall out?", advice, level=1))
    with st.container(key="questions", horizontal=True, vertical_alignment="center"):
        # With a token, other people use the viewer, and they may not name the server's files.
        is_shared = bool(os.environ.get(SHARED_VARIABLE))
        path = "" if is_shared else controls.text("file", "Questions", "The path of the questions")
        uploaded = _upload()
    if path:
        name, questions = path, question_file.read(Path(os.path.expanduser(path)))
    elif uploaded:
        name, questions = uploaded[0], question_file.parse(uploaded[1], uploaded[0])
    else:
        return
    filters.show(context.queries)
    result = _evaluation(questions, context)
    source = f"{count(len(questions), 'question')} from {name}. "
    title.html(heading(wording.headline(result), source, wording.advice(result), level=1))
    put(_funnel(result), _caveats(result))
    put(_cases(result, context.queries))
    spreadsheet.button("eval", lambda: _rows(result))


def _upload() -> tuple[str, bytes] | None:
    """Return the last upload's name and bytes, which outlast a visit to another page."""

    def keep() -> None:
        file = st.session_state["questions-upload"]
        st.session_state["questions-file"] = file and (file.name, file.getvalue())
        address.change(file=None, stage=None, start=None)

    st.file_uploader(
        "Upload the questions", key="questions-upload", on_change=keep, label_visibility="collapsed"
    )
    kept: tuple[str, bytes] | None = st.session_state.get("questions-file")
    return kept


def _evaluation(questions: list[Question], context: Context) -> Evaluation:
    key, place = (questions, context.queries, context.selection), st.empty()
    kept: tuple[object, Evaluation] | None = st.session_state.get("evaluation")
    if kept is None or kept[0] != key:

        def progress(doing: str, done: int, total: int) -> None:
            place.progress(done / total, f"{doing}: {done:,} of {total:,}")

        result = evaluate(questions, context.queries, context.selection, progress=progress)
        kept = st.session_state["evaluation"] = key, result
        place.empty()
    return kept[1]


def _funnel(result: Evaluation) -> Content:
    if not result.stages:
        return None
    whole = result.funnel[0].entered
    rows = [_funnel_row("Expected", whole, whole, 0, aside("Facts whose stage is known"))]
    for step, entered, lost, guesses in result.funnel:
        stages = [_stage_link(stage, result) for stage in STEPS[step] if stage in result.stages]
        if step is list(STEPS)[-1] and Stage.LOADED in result.stages:
            stages.append(_stage_link(Stage.LOADED, result))
        passed = wording.STEPS[step].passed
        rows.append(_funnel_row(passed, entered - lost, whole, lost, stages, guesses))
    unknown = Stage.UNKNOWN in result.stages and _stage_link(Stage.UNKNOWN, result)
    outside = [tag("b", "Not in the funnel"), tag("div"), tag("div", unknown)] if unknown else None
    key = "Blue got through the step, and red fell out at it. A hatched part is guesses."
    return tag("div.funnel", rows if whole else None, outside), aside(key) if whole else None


def _funnel_row(
    name: str, passed: int, whole: int, lost: int, stages: Content, guesses: int = 0
) -> Content:
    pieces = (("passed", passed), ("lost", lost - guesses), ("lost.guessed", guesses))
    bar = (tag(f"span.{style}", style=f"width:{n / whole:.2%}") for style, n in pieces if n)
    share = tag("span.aside", f" {passed / whole:.0%}") if whole else None
    return (
        tag("div", tag("b", f"{name} {passed:,}"), share),
        tag("div.funnel-bar", bar, role="img", aria_label=f"{passed} passed, {lost} fell out"),
        tag("div", stages),
    )


def _stage_link(stage: Stage, result: Evaluation) -> Html:
    counted = wording.with_guesses(result.stages[stage], result.guesses[stage])
    label = f"{glossary.STAGES[stage].title}: ", tag("b", counted)
    style = "chosen" if address.get("stage") == stage else ""
    return tag("div", link(address.here(stage=stage, start=None), label, style=style))


def _caveats(result: Evaluation) -> Content:
    notes: list[Content] = list(wording.caveats(result))
    if result.unmatched:
        notes[0] = notes[0], " ", link(address.here(stage=_NOT_COUNTED, start=None), "See them")
    return tag("div.stack", (note(each, tone="warning") for each in notes))


def _cases(result: Evaluation, queries: Queries) -> Content:
    asked = address.get("stage")
    stage = next((each for each in result.stages if each == asked), None)
    everything = link(address.here(stage=None, start=None), "Show all that were not loaded")
    if stage is not None:
        cases = [case for case in result.cases if case.stage is stage]
        title = heading(
            glossary.STAGES[stage].title, f"{glossary.STAGES[stage].next_step}. ", everything
        )
    elif result.unmatched and (asked == _NOT_COUNTED or not result.stages):
        cases = result.unmatched
        title = heading("Not counted", everything if result.stages else None)
    else:
        missed = [each for each in result.stages if each is not Stage.LOADED]
        cases = [case for each in missed for case in result.cases if case.stage is each]
        title = heading("Facts that were not loaded", "Choose a stage above to see only its cases.")
    shown = cut(cases, _CASES_SHOWN, address.number("start") or 0)
    cards = (_case(case, queries) for case in shown.items)
    pager = parts.pager(shown, _CASES_SHOWN, "Cases")
    return tag("div.stack", title, cards, pager) if cases else None


def _case(case: Case, queries: Queries) -> Html:
    question: Content = text(case.question or "(no question)", parts.TEXT_SHOWN)
    found, turn = case.diagnosis, case.turn
    if turn is not None:
        question = link(address.to(turn=turn.id, expect=case.expected), question)
    chips = [parts.chip(id_, queries) for id_ in found.memories[:_MEMORIES_SHOWN]] if found else []
    turns = [
        tag("div", parts.turn_link(t, queries), t.user and f" (user {t.user})")
        for t in case.candidates[:_TURNS_SHOWN]
    ]
    rows = (
        pair("Expected", text(case.expected, parts.TEXT_SHOWN)) if case.expected else None,
        pair("Answer", text(turn.output, parts.TEXT_SHOWN)) if turn and turn.output else None,
        pair("Stage", tag("b", glossary.stage_text(found).title)) if found else None,
        pair("Why", text(found.message, parts.TEXT_SHOWN * 2)) if found else None,
        pair("Memory", chips) if chips else None,
        pair("Note", text(case.note, parts.TEXT_SHOWN)) if case.note else None,
        pair("Asked in", turns, parts.folded(len(case.candidates) - len(turns), "turn"))
        if turns
        else None,
    )
    is_undecided = case.stage in (None, Stage.UNKNOWN)
    colour = palette.GREY if is_undecided else palette.RED
    colour = palette.BLUE if case.stage is Stage.LOADED else colour
    title = tag("div.card-title", question), aside(case.place.capitalize())
    return tag("div.card.case", title, tag("div.pairs", rows), style=f"--tone:{colour}")


def _rows(result: Evaluation) -> Iterator[list[str | None]]:
    yield list(_COLUMNS)
    for case in map(wording.case_as_json, result.cases):
        yield [None if case[name] is None else str(case[name]) for name in _COLUMNS]
