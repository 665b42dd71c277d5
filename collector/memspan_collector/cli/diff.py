from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from memspan_collector import formatting
from memspan_collector.cli import options, terminal
from memspan_collector.data import snapshots
from memspan_collector.model import TurnSummary
from memspan_collector.presentation import comparison as wording
from memspan_collector.queries.comparison import TurnPair, compare
from memspan_collector.rules.findings import Finding

_TEXTS_SHOWN, _TEXT_SHOWN = 8, 300
_STYLES = {"Gained": "green", "History gained": "green", "Lost": "red", "History lost": "red"}


def diff(
    context: typer.Context,
    before: Annotated[Path, typer.Argument(help="The earlier data folder, or an export of it.")],
    after: Annotated[Path, typer.Argument(help="The later one.")],
    policy: options.RecallPolicy = None,
    limit: Annotated[int, typer.Option(min=0, help="Turns and problems to print; 0 for all.")] = 30,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Compare two recordings: what each turn gained or lost, and which problems came or went."""
    config = options.Location(context, config=config).config
    result = compare(*(snapshots.read(path, config, policy) for path in (before, after)))
    if json:
        terminal.print_json(wording.as_json(result))
        return
    changed = [pair for pair in result.pairs if pair.context_changed]
    for pair in changed[: limit or None]:
        terminal.say(_turn(pair), "")
    for problem in result.new[: limit or None]:
        terminal.say(_problem("NEW", "bold red", problem[0], None), "")
    for problem in result.fixed[: limit or None]:
        doubt = None if result.was_asked_again(problem) else wording.NOT_ASKED_AGAIN
        terminal.say(_problem("FIXED", "bold green", problem[0], doubt), "")
    terminal.say(f"{wording.headline(result)}. {wording.turn_counts(result)}")
    if limit and max(len(changed), len(result.new), len(result.fixed)) > limit:
        terminal.say(f"The first {limit} of each are shown; --limit 0 shows all.")
    for caveat in wording.caveats(result):
        terminal.complain(caveat)


def _turn(pair: TurnPair) -> Table:
    rows = []
    for label, texts in wording.changes(pair):
        lines = [formatting.shorten(text, _TEXT_SHOWN) for text in texts[:_TEXTS_SHOWN]]
        lines += [f"and {len(texts) - len(lines):,} more"] * (len(texts) > len(lines))
        rows.append((label, terminal.plain("\n".join(lines), _STYLES.get(label, ""))))
    title = f"{formatting.short_id(pair.before.turn.id)} → {_name(pair.after.turn)}"
    return terminal.fields(("Turn", terminal.plain(title, "bold")), *rows)


def _problem(word: str, style: str, finding: Finding, doubt: str | None) -> Table:
    return terminal.fields(
        (terminal.plain(word, style), f"{finding.rule} ({finding.severity})\n{finding.message}"),
        ("Turn", _name(finding.turn) if finding.turn else None),
        ("Note", doubt),
    )


def _name(turn: TurnSummary) -> str:
    return f"{formatting.short_id(turn.id)}  {formatting.quote(turn.input)}"
