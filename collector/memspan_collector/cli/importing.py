import contextlib
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from memspan_collector.cli import options, terminal
from memspan_collector.errors import MemspanError
from memspan_collector.ingest.files.importing import ImportReport, import_file
from memspan_collector.storage import Storage


def import_files(
    location: options.Location,
    files: Annotated[
        list[Path],
        typer.Argument(
            help="OTLP, console output, or a Jaeger, Tempo, Phoenix, Langfuse or Engram file."
        ),
    ],
    json: options.Json = False,
) -> None:
    """Read files of spans into the store. Exits 2 if any part could not be read."""
    dataset = location.open()
    reports = []
    for path in files:
        try:
            report = _import(dataset.storage, path)
        except MemspanError as error:
            terminal.complain(str(error))
            continue
        reports.append(report)
        for problem in report.problems:
            terminal.complain(problem)
        if not json:
            terminal.say(report.summary)
    if dataset.storage.is_a_file and any(report.added for report in reports):
        dataset.queries()  # build the index now, while the user expects to wait
    if json:
        terminal.print_json(list(map(asdict, reports)))
    elif any(report.added for report in reports):
        terminal.say("Next: memspan check, or memspan turns")
    if len(reports) < len(files) or any(report.rejected for report in reports):
        raise typer.Exit(2)


def _import(storage: Storage, path: Path) -> ImportReport:
    size = None
    with contextlib.suppress(OSError):  # import_file reports the error
        size = path.stat().st_size or None
    with terminal.progress_bar("Importing", size) as show_progress:
        return import_file(storage, path, progress=show_progress)
