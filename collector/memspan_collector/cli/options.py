"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

Dir = Annotated[
    Path | None,
    typer.Option("--dir", help="The data folder. Default: $MEMSPAN_DIR, else ./.memspan."),
]
Db = Annotated[
    str | None, typer.Option("--db", help="Another store: a SQLite file, or sqlite:///FILE.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Port = Annotated[
    int | None,
    typer.Option(min=1, max=65535, help="The viewer's port. Default: the first free from 8501."),
]
NoOpen = Annotated[bool, typer.Option("--no-open", help="Do not open a browser.")]


class Location(NamedTuple):
    dir: Path | None
    db: str | None


def before_the_command(context: typer.Context, dir: Dir = None, db: Db = None) -> None:
    context.obj = Location(dir, db)


def location(context: typer.Context, dir: Path | None, db: str | None) -> Location:
    """`--dir` and `--db` work on either side of the command's name."""
    return Location(dir or context.obj.dir, db or context.obj.db)
