from dataclasses import asdict
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.table import Table

from memspan_collector.cli import options, terminal
from memspan_collector.diagnosis.stages import Diagnosis, Stage
from memspan_collector.formatting import short_id
from memspan_collector.history.scene import Scene
from memspan_collector.presentation import messages
from memspan_collector.presentation.glossary import stage_text
from memspan_collector.queries.complaints import Complaint

_NEXT_COMMANDS = {
    Stage.RETIRED: "memspan memory ID",
    Stage.LOADED: "memspan show TURN --prompt",
    Stage.UNKNOWN: "memspan doctor",
}


def why(
    location: options.Location,
    turn: Annotated[
        str | None,
        typer.Argument(help="A turn's id or prefix. Leave it out for a search made in no turn."),
    ] = None,
    expect: Annotated[str | None, typer.Option(help="The fact, in a few words.")] = None,
    memory: Annotated[str | None, typer.Option(help="Or the id of its memory.")] = None,
    thorough: Annotated[
        bool,
        typer.Option("--thorough", help="Compare all of the user's memories by meaning."),
    ] = False,
    base_url: Annotated[
        str | None,
        typer.Option(help="If unsure, ask the model at this OpenAI-compatible endpoint."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="The endpoint's model.")] = None,
    json: options.Json = False,
) -> None:
    """Say where a fact that you expected fell out on its way to a turn's prompt."""
    judge = options.judge(base_url, model)
    diagnosis = location.open().queries().why(turn, expect, memory, judge, thorough=thorough)
    if json:
        terminal.print_json(asdict(diagnosis))
    else:
        print_diagnosis(diagnosis)


def describe_complaint(scene: Scene, complaint: Complaint | None) -> list[RenderableType]:
    """Describe the `why` of a turn that was marked bad, or say how to get one."""
    if complaint is not None:
        return [_describe(complaint.diagnosis, messages.expected(complaint))]
    if scene.turn and scene.judged_bad and scene.has_text:
        command = f"memspan feedback {short_id(scene.turn.id)} --bad --expect TEXT"
        return [f"To see why a fact was missed, name it: `{command}`."]
    return []


def print_diagnosis(diagnosis: Diagnosis) -> None:
    terminal.say(_describe(diagnosis))


def _describe(diagnosis: Diagnosis, expected: str | None = None) -> Table:
    step, command = stage_text(diagnosis).next_step, _NEXT_COMMANDS.get(diagnosis.stage)
    if diagnosis.guess and diagnosis.stage is Stage.UNKNOWN:
        command = "memspan why TURN --memory ID"
    return terminal.fields(
        ("Expected", expected),
        ("Stage", terminal.plain(diagnosis.stage + " (a guess)" * diagnosis.guess, "bold")),
        ("Why", diagnosis.message),
        ("Memory", next(iter(diagnosis.memories), None)),
        ("Next", f"{step}: `{command}`." if command else f"{step}."),
    )
