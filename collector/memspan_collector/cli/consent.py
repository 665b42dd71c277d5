"""Commands that remove data say what they will remove, and then ask."""

import sys
from typing import Annotated

import typer

from memspan_collector.cli import terminal
from memspan_collector.errors import MemspanError

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")]


def given(*, yes: bool, dry_run: bool) -> bool:
    if yes and not dry_run:
        return True
    if not dry_run:
        print("This cannot be undone. Go on? [y/N] ", end="", flush=True)
        if not (answer := sys.stdin.readline()):
            print()
            raise MemspanError("Nothing was removed. Pass --yes to go on without being asked.")
        if answer.strip().lower() in ("y", "yes"):
            return True
    terminal.say("Nothing was removed.")
    return False
