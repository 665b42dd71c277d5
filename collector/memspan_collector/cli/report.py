import sys
from pathlib import Path
from typing import Annotated

import typer

from memspan_collector.cli import options, terminal
from memspan_collector.formatting import short_id
from memspan_collector.report import turn as turn_report


def report(
    location: options.Location,
    turn: options.Turn,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The file, or - for standard output. Default: memspan-TURN.html."
        ),
    ] = None,
    expect: Annotated[
        str | None, typer.Option(help="Also say why this fact was missed. Default: the feedback's.")
    ] = None,
    content: Annotated[
        bool, typer.Option("--content/--no-content", help="Whether to include recorded text.")
    ] = True,
    policy: options.RecallPolicy = None,
    json: options.Json = False,
) -> None:
    """Write one turn as a self-contained HTML page, without other users' text."""
    queries = location.open().queries()
    id_ = queries.resolve("turn", turn)
    made = turn_report.build(queries, id_, policy, expect, content=content)
    if str(output) == "-":
        sys.stdout.buffer.write(made.html.encode())
        return
    made.save(output := output or Path(f"{turn_report.file_name(id_)}.html"))
    if json:
        terminal.print_json({"turn": id_, "file": str(output), "notes": made.remarks})
    else:
        terminal.say(f"Wrote the report of turn {short_id(id_)} to {output}", *made.remarks)
