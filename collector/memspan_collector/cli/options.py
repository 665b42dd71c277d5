"""Options that several commands share."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from memspan._text.times import parse_iso
from memspan_collector.cli.progress_bar import ProgressBar
from memspan_collector.errors import MemspanError
from memspan_collector.history.settings import Policy
from memspan_collector.queries.dataset import Dataset
from memspan_collector.rules.judge import Judge
from memspan_collector.rules.rule import Rule
from memspan_collector.whatif.experiment import KEY_VARIABLE

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
TIME_HELP = "An ISO 8601 date or time, or an age such as 30m, 12h or 7d."

Dir = Annotated[
    Path | None,
    typer.Option("--dir", help="The data folder. Default: $MEMSPAN_DIR, else ./.memspan."),
]
Db = Annotated[
    str | None,
    typer.Option(
        "--db", help="Another store: a SQLite file, or clickhouse://USER@HOST:PORT/DATABASE."
    ),
]
Config = Annotated[
    Path | None,
    typer.Option("--config", help="Settings. Default: the nearest memspan.toml or pyproject.toml."),
]
RecallPolicy = Annotated[Policy | None, typer.Option(help="How strictly to judge loads.")]
Turn = Annotated[str, typer.Argument(help="A turn's id, or a unique prefix of it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Port = Annotated[
    int | None,
    typer.Option(min=1, max=65535, help="The viewer's port. Default: the first free from 8501."),
]
NoOpen = Annotated[bool, typer.Option("--no-open", help="Do not open a browser.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")]


@dataclass
class Location:
    """The options that say where the data is. They work before or after the command's name."""

    context: typer.Context
    dir: Dir = None
    db: Db = None
    config: Config = None

    def __post_init__(self) -> None:
        if before := self.context.obj:
            self.dir, self.db = self.dir or before.dir, self.db or before.db
            self.config = self.config or before.config

    def open(self, rules: Iterable[Rule] = (), *, window: bool = True) -> Dataset:
        return Dataset(self.dir, self.db, self.config, rules, ProgressBar(), window=window)


def before_the_command(location: Location) -> None:
    location.context.obj = location


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options, such as `Location`, as a single parameter.

    Typer makes options from a function's signature, so the wrapper's signature lists the fields.
    """
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    expanded = [p for p in parameters if p.name not in groups]
    expanded += [field for group in fields.values() for field in group.values()]
    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in expanded])
    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in expanded}
    return wrapper


def judge(base_url: str | None, model: str | None) -> Judge | None:
    if bool(base_url) != bool(model):
        raise MemspanError("A judge needs both --base-url and --model.")
    return Judge(base_url, model, os.environ.get(KEY_VARIABLE)) if base_url and model else None


def moment(option: str, text: str | None) -> datetime | None:
    """Parse the value of a time option; `option` is its flag, for the error message."""
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+)([mhdw])", text.strip()):
            return datetime.now() - timedelta(**{_UNITS[age[2]]: int(age[1])})
        return parse_iso(text).astimezone()
    except (ValueError, OverflowError):
        raise MemspanError(f"{option} cannot be {text!r}. {TIME_HELP}") from None
