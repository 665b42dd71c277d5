from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from memspan._otlp import datadir, outbox
from memspan._otlp.backend_attributes import for_backends
from memspan._otlp.spool_files import segments
from memspan_collector import formatting
from memspan_collector.cli import options, terminal
from memspan_collector.cli.endpoint_options import EndpointOptions
from memspan_collector.errors import MemspanError
from memspan_collector.formatting import count


def resend(
    context: typer.Context,
    to: EndpointOptions,
    queues: Annotated[
        list[str] | None, typer.Argument(help="Default: the endpoint's only queue with spans.")
    ] = None,
    content: Annotated[
        bool | None,
        typer.Option(
            "--content/--no-content", help="Queued text. Default: $MEMSPAN_EXPORT_CONTENT."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the queues.")] = False,
    dir: options.Dir = None,
) -> None:
    """Send the spans that were queued with an earlier key, using the present one."""
    folder = datadir.locate(options.Location(context, dir).dir) / datadir.OUTBOX
    waiting = {queue: n for queue in sorted(folder.glob("*")) if (n := outbox.waiting_spans(queue))}
    if not waiting:
        terminal.say(f"No spans wait in {folder}.")
        return
    if dry_run:
        terminal.say(_table(waiting))
        return
    endpoint = to.open()
    if queues:
        chosen = [queue for queue in waiting if queue.name in queues]
    else:
        chosen = [q for q in waiting if q.name.startswith(outbox.endpoint_id(endpoint.destination))]
    if len(chosen) != (len(set(queues)) if queues else 1):
        terminal.say(_table(waiting))
        raise MemspanError(
            f"Name those of these queues that belong to your project at {endpoint.name}. "
            "Each was filled with another key or for another address."
        )
    for queue in chosen:
        report = endpoint.send_queue(queue, for_backends(content))
        terminal.say(f"Sent {count(report.sent, 'span')} from {queue.name} to {endpoint.name}")
        if report.rejected:
            raise MemspanError(f"It rejected {report.rejected:,} of them. See its log.")


def _table(waiting: dict[Path, int]) -> Table:
    table = terminal.table("Queue", "Spans", "Last written")
    for queue, spans in waiting.items():
        written = max((status.st_mtime_ns for _, status in segments(queue)), default=0)
        table.add_row(terminal.plain(queue.name), f"{spans:,}", formatting.local_time(written))
    return table
