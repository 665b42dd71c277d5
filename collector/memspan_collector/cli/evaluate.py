from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.table import Table

from memspan_collector.cli import options, terminal
from memspan_collector.cli.progress_bar import ProgressBar
from memspan_collector.data import question_file
from memspan_collector.diagnosis.stages import Stage
from memspan_collector.formatting import short_id, shorten
from memspan_collector.presentation import evaluation as wording
from memspan_collector.presentation.glossary import STAGES
from memspan_collector.queries import evaluation
from memspan_collector.queries.evaluation import Case, Evaluation
from memspan_collector.queries.queries import select

_TEXT_SHOWN = 300
_TURNS_SHOWN = 5


def evaluate(
    location: options.Location,
    file: Annotated[
        Path,
        typer.Argument(
            help="CSV, JSON or JSON lines, with question (or turn) and expected (or answer)."
        ),
    ],
    session: Annotated[str | None, typer.Option(help="Only this session's turns.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's turns.")] = None,
    since: Annotated[str | None, typer.Option(help=options.TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(help=options.TIME_HELP)] = None,
    limit: Annotated[int, typer.Option(min=0, help="Cases to print of each stage; 0 for all.")] = 5,
    base_url: Annotated[
        str | None,
        typer.Option(help="If unsure, ask the model at this OpenAI-compatible endpoint."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="The endpoint's model.")] = None,
    json: options.Json = False,
) -> None:
    """Run `why` on a file of questions, and count how many facts fell out at each stage."""
    questions, judge = question_file.read(file), options.judge(base_url, model)
    period = options.moment("--since", since), options.moment("--until", until)
    queries, selection = location.open().queries(), select(session, user, *period)
    result = evaluation.evaluate(questions, queries, selection, judge, ProgressBar())
    if json:
        terminal.print_json(wording.as_json(result))
    else:
        terminal.say(*_report(result, limit))
    for caveat in wording.caveats(result):
        terminal.complain(caveat)
    if not result.stages:
        raise typer.Exit(1)


def _report(result: Evaluation, limit: int) -> Iterator[RenderableType]:
    for stage in (stage for stage in result.stages if stage is not Stage.LOADED):
        cases = [case for case in result.cases if case.stage is stage]
        yield from _group(f"{stage}: {STAGES[stage].title}", cases, limit)
    chosen = [case for case in result.cases if case.stage is Stage.LOADED and case.note]
    yield from _group("loaded, with a note on the turn that was used", chosen, limit)
    yield from _group("Not counted", result.unmatched, limit)
    if result.stages:
        yield from (_counts(result), "")
    yield f"{wording.headline(result)}. {wording.advice(result)}".strip()


def _group(title: str, cases: Sequence[Case], limit: int) -> Iterator[RenderableType]:
    if cases:
        yield from (terminal.plain(f"{title} ({len(cases):,})", "bold underline"), "")
    for case in (shown := cases[: limit or None]):
        yield from (_case(case), "")
    if more := len(cases) - len(shown):
        yield from (f"And {more:,} more; --limit 0 shows all.", "")


def _case(case: Case) -> Table:
    turns = [
        f"{short_id(turn.id)}" + (f" ({shorten(turn.user, 40)})" if turn.user else "")
        for turn in case.candidates[:_TURNS_SHOWN]
    ]
    turns += ["…"] * (len(case.candidates) > _TURNS_SHOWN)
    return terminal.fields(
        (case.place.capitalize(), shorten(case.question or "(no question)", _TEXT_SHOWN)),
        ("Expected", case.expected and shorten(case.expected, _TEXT_SHOWN)),
        ("Turn", short_id(case.turn.id) if case.turn else None),
        ("A guess" if case.guess else "Why", case.diagnosis.message if case.diagnosis else None),
        ("Note", case.note),
        ("Asked in", ", ".join(turns) or None),
    )


def _counts(result: Evaluation) -> Table:
    table = terminal.table("Step", "Stage", "Facts", "Share", "Guesses", "Next")
    total = sum(result.stages.values())
    steps = {stage: step for step, stages in evaluation.STEPS.items() for stage in stages}
    for stage, number in result.stages.items():
        counts = (f"{number:,}", f"{number / total:.0%}", f"{result.guesses[stage]:,}")
        table.add_row(steps.get(stage, ""), stage, *counts, STAGES[stage].next_step)
    return table
