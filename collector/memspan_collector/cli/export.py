import itertools
import sys
from pathlib import Path
from typing import Annotated

import typer

from memspan._otlp.backend_attributes import for_backends
from memspan_collector.cli import options, terminal
from memspan_collector.cli.endpoint_options import EndpointOptions
from memspan_collector.data import encoding
from memspan_collector.data import export as exporting
from memspan_collector.errors import MemspanError
from memspan_collector.formatting import count


def export(
    location: options.Location,
    to: EndpointOptions,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A file; .gz compresses. Default: standard output."),
    ] = None,
    session: Annotated[
        str | None, typer.Option(help="One session, with the history of its memories.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(help="One user's turns and memories, with their history.")
    ] = None,
    turn: Annotated[
        str | None, typer.Option(help="One turn, with the history of its memories.")
    ] = None,
    content: Annotated[
        bool | None,
        typer.Option(
            "--content/--no-content", help="Users' text. Default: yes, but not to --endpoint."
        ),
    ] = None,
) -> None:
    """Write the recording as OTLP JSON lines, or send it to an endpoint."""
    if to.endpoint is not None and output is not None:
        raise MemspanError("Give either --output or --endpoint.")
    dataset = location.open()
    with_text = to.endpoint is None if content is None else content
    operations = exporting.select(dataset, session, user, turn, content=with_text)
    if not dataset.queries().health.spans:
        raise MemspanError(
            f"Nothing is recorded in {dataset.storage.where}. Name other data with --dir or --db."
        )
    counter = itertools.count()
    lines = encoding.lines(op for op, _ in zip(operations, counter, strict=False))

    def what() -> str:
        return f"{count(next(counter), 'span')}, {'with' if with_text else 'without'} text"

    if to.endpoint is not None:
        target = to.open()
        delivery = target.send(lines, for_backends(with_text))
        terminal.say(f"Sent {what()}, to {target.name}")
        if delivery.rejected:
            raise MemspanError(
                f"It rejected {delivery.rejected:,} of them: {delivery.cause}. See its log, "
                "fix that, and export again."
            )
    elif output is None or str(output) == "-":
        sys.stdout.buffer.writelines(lines)
    else:
        exporting.write_file(output, lines)
        terminal.say(f"Wrote {what()}, to {output}")
