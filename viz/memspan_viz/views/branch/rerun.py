"""Asks a model to re-run the branch or to find the deciding memories, and shows its answers."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import streamlit as st

from memspan_collector.errors import MemspanError
from memspan_collector.formatting import count
from memspan_collector.presentation import messages
from memspan_collector.whatif.background_run import BackgroundRun, BackgroundRunner
from memspan_collector.whatif.blame import Blame, Removal
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.edits import Action, Edit
from memspan_collector.whatif.experiment import MAX_CALLS, Experiment, PromptRun
from memspan_viz import address
from memspan_viz.components import branch_url, parts
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    heading,
    note,
    put,
    row,
    table,
    tag,
    text,
)
from memspan_viz.context import Context
from memspan_viz.views.branch import model_form
from memspan_viz.views.branch.comparison import side_by_side
from memspan_viz.views.branch.model_form import ModelChoice

_ANSWER_SHOWN, _ANSWERS_SHOWN = 1_500, 4
_POLL_SECONDS = 0.5

Plan = TypeVar("Plan", Experiment, Blame)


def show(branch: Branch, context: Context) -> None:
    about = "The unchanged prompt is sent first. These answers are simulated, and not recorded."
    runner: BackgroundRunner = st.session_state.setdefault("runner", BackgroundRunner())
    original, running = branch.original, runner.running
    if branch.obstacles:
        if running:
            running.cancel()
        put(heading("Ask a model", "This branch cannot be re-run, for the reason above."))
        return
    put(heading("Ask a model", about))
    choice = model_form.show(original.turn.id)
    branches = [branch] if branch.edits else []
    # The cache key has the texts, since a turn may go on or be erased while its page is open.
    asked = (original.turn.id, original.reply, original.offer, branch.prompt_before)
    model = (choice.url, choice.model, choice.repeats)
    rerun = _cached(
        "rerun",
        (asked, model, branch.edits, branch.prompt),
        lambda: Experiment(original, branches, choice.repeats),
    )
    blame = _cached("blame", (asked, model), lambda: Blame(original, choice.repeats))
    rerun.expect = blame.experiment.expect = model_form.expected(original.turn.id)
    if running and running.experiment not in (rerun, blame.experiment):
        running.cancel()  # its answers could no longer be shown
        st.rerun()
    with st.container(horizontal=True):
        clicked = [_button("Re-run", rerun, is_main=True, is_busy=running is not None)]
        if blame.removals:
            label = "Find which memory decided"
            clicked.append(
                _button(label, blame.experiment, is_main=False, is_busy=running is not None)
            )
    with st.container():
        if running:
            _progress(running)
        elif experiment := next(filter(None, clicked), None):
            _start(runner, experiment, choice)
    busy = running and running.experiment
    put(
        tag(
            "div.stack",
            None if busy is rerun else _rerun_answers(rerun),
            None if busy is blame.experiment else _blame_answers(blame),
        )
    )


def _cached(name: str, key: object, make: Callable[[], Plan]) -> Plan:
    """Cache an experiment in the browser session until `key` changes: model calls cost money."""
    known: tuple[object, Plan] | None = st.session_state.get(name)
    if known is None or known[0] != key:
        known = st.session_state[name] = key, make()
    return known[1]


def _button(
    label: str, experiment: Experiment, *, is_main: bool, is_busy: bool
) -> Experiment | None:
    """An empty form does not disable the button: typed text arrives only with the next click."""
    left = experiment.calls - experiment.calls_made or experiment.calls
    is_too_many = left > MAX_CALLS
    clicked = st.button(
        f"{label} ({count(left, 'model call')})",
        key=f"rerun-{label}",
        type="primary" if is_main else "secondary",
        disabled=is_too_many or is_busy,
        help=f"Over {MAX_CALLS} calls need the command line." if is_too_many else None,
    )
    return experiment if clicked and not is_too_many else None


def _start(runner: BackgroundRunner, experiment: Experiment, choice: ModelChoice) -> None:
    try:
        runner.start(experiment, choice.endpoint(), model_form.hints())
    except MemspanError as error:
        put(note(str(error), tone="warning"))
        return
    if running := runner.running:  # a quick model needs no progress bar
        running.done.wait(_POLL_SECONDS)
    st.rerun()


def _progress(running: BackgroundRun) -> None:
    experiment, drawn = running.experiment, address.here()

    @st.fragment(run_every=_POLL_SECONDS)
    def watch() -> None:
        # A poll that crossed with a click carries the old address, and would restore that page.
        if running.done.is_set() and address.here() == drawn:
            st.rerun()
        answered = f"{experiment.calls_made:,} of {count(experiment.calls, 'call')} answered"
        seconds = int(time.monotonic() - running.started)
        put(note(f"Asking {running.endpoint}: {answered}, after {count(seconds, 'second')}."))
        st.progress(experiment.calls_made / experiment.calls)

    watch()
    st.button("Cancel", on_click=running.cancel)


def _rerun_answers(experiment: Experiment) -> Content:
    recorded = text(str(experiment.original.reply or "(not captured)"), _ANSWER_SHOWN)
    sides: list[tuple[str, Content, Content]] = [("Recorded", recorded, None)]
    if not experiment.calls_made:
        return _failure(experiment), side_by_side("Original", "Branch", sides)
    sides.append(
        (
            "Simulated",
            _answers(experiment, experiment.control),
            [_answers(experiment, r) for r in experiment.runs],
        )
    )
    outcomes = [tag("b", experiment.outcome(run)) for run in experiment.runs]
    return (
        _failure(experiment),
        side_by_side("Original", "Branch", sides),
        _verdict(experiment, outcomes),
    )


def _blame_answers(blame: Blame) -> Content:
    experiment = blame.experiment
    if not experiment.calls_made:
        return _failure(experiment)
    rows = [row("Nothing", _answers(experiment, experiment.control), "")]
    rows += [_removal(removal, blame) for removal in blame.removals]
    which = "Of the original turn. A family shares a root or a text, and is also left out together."
    return (
        heading("Which memory decided", which),
        _failure(experiment),
        _verdict(experiment, [tag("b", line) for line in blame.verdict]),
        table("blame", ["Left out", "Simulated answer", "Changed?"], rows),
    )


def _removal(removal: Removal, blame: Blame) -> Html:
    original, (ids, run, changed) = blame.original, removal
    edits = [Edit(Action.DROP, id_) for id_ in ids]
    label = original.named(ids[0]) if len(ids) == 1 else f"A family of {len(ids):,}"
    kin = [aside(original.named(id_)) for id_ in ids] if len(ids) > 1 else None
    return row(
        [branch_url.link_to(original.turn.id, edits, label), kin],
        _answers(blame.experiment, run),
        tag("b" if changed else "span", messages.yes_no(changed)),
        style="at-fault" if ids in blame.causes else "",
    )


def _answers(experiment: Experiment, run: PromptRun) -> Content:
    counted = Counter(map(str, run.answers)).most_common()
    lines = [
        tag(
            "div",
            tag("span.aside", f"{times}× ") if run.wanted > 1 else None,
            text(answer or "(empty)", _ANSWER_SHOWN),
        )
        for answer, times in counted[:_ANSWERS_SHOWN]
    ]
    remark = experiment.remark(run)
    return lines, parts.folded(len(counted) - _ANSWERS_SHOWN, "answer"), remark and aside(remark)


def _verdict(experiment: Experiment, outcomes: list[Html]) -> Content:
    lines = (tag("div", line) for line in (*outcomes, experiment.reproduction))
    return (
        note(lines, tone="warning" if experiment.reproduced is False else "plain"),
        (note(caveat, tone="warning") for caveat in experiment.caveats),
    )


def _failure(experiment: Experiment) -> Content:
    return experiment.failure and note(experiment.failure, tone="bad")
