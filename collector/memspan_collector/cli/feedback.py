from typing import Annotated

import typer

from memspan_collector import formatting
from memspan_collector.cli import options, terminal
from memspan_collector.cli.why import describe_complaint
from memspan_collector.data import feedback as storing
from memspan_collector.errors import MemspanError
from memspan_collector.presentation import json_shapes
from memspan_collector.queries.complaints import explain


def feedback(
    location: options.Location,
    turn: options.Turn,
    good: Annotated[bool, typer.Option("--good", help="The answer was good.")] = False,
    bad: Annotated[bool, typer.Option("--bad", help="The answer was bad.")] = False,
    expect: Annotated[
        str | None, typer.Option(help="The fact that the agent should have used, in a few words.")
    ] = None,
    note: Annotated[str | None, typer.Option(help="What was wrong, or any other remark.")] = None,
    json: options.Json = False,
) -> None:
    """Mark a turn's answer as good or bad. A bad one gets its `why` at once."""
    if good == bad:
        raise MemspanError("Give either --good or --bad.")
    dataset = location.open()
    scene, _ = dataset.queries().scene(turn)
    id_ = storing.add(dataset.storage, scene, good, note, expect).turn or turn
    if (note or expect) and not scene.has_text:
        terminal.complain(storing.TEXT_LEFT_OUT)
    queries = dataset.queries()
    scene, _ = queries.scene(id_)
    complaint = explain(scene, queries)
    if json:
        terminal.print_json({"turn": id_, **json_shapes.feedback_as_json(scene, complaint)})
        return
    terminal.say(f"Marked turn {formatting.short_id(id_)} as {'good' if good else 'bad'}.")
    terminal.say(*describe_complaint(scene, complaint))
