from collections.abc import Sequence
from typing import Annotated

import typer

from memspan_collector.cli import options, terminal
from memspan_collector.formatting import count, local_time, short_id, shorten
from memspan_collector.history.counts import Count
from memspan_collector.history.facts import Fact
from memspan_collector.history.selection import Selection
from memspan_collector.model import TurnSummary
from memspan_collector.presentation import json_shapes, messages
from memspan_collector.rules.coverage import Unseen

_TEXT_SHOWN = 120
_ID_ON_ONE_LINE = 40


def turns(
    location: options.Location,
    user: Annotated[str | None, typer.Option(help="Only this user's turns.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this session's turns.")] = None,
    search: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Words of an answer, a question or a loaded memory."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many; 0 for all.")] = 50,
    json: options.Json = False,
) -> None:
    """List the newest turns, oldest first, or with --search the best match first."""
    dataset = location.open()
    queries, selection = dataset.queries(), Selection(session, user)
    health = queries.health
    limit = min(limit, health.turns) or health.turns or 1
    if search and search.strip():
        found = queries.search(search, None, selection, 0, limit)[0]
        total, shapes = found.total, list(map(json_shapes.match_as_json, found.items))
        listed = [(match.shortened or match.turn, match.fact) for match in found.items]
    else:
        newest = queries.turns.newest_turns(selection, limit)[::-1]
        total = queries.turns.totals(selection)[Count.TURNS]
        shapes, listed = list(map(json_shapes.turn_as_json, newest)), [(t, None) for t in newest]
    if json:
        terminal.print_json(shapes)
    elif listed:
        _print(listed, total, "best" if search else "newest")
    elif health.turns:
        fewer = "Try fewer words, or no filter" if search else "`memspan turns` shows ids in use"
        terminal.say(f"None of the {count(health.turns, 'turn')} on record fits. {fewer}.")
    elif health.spans:
        terminal.say(
            f"{dataset.storage.where} holds {count(health.spans, 'span')} but no turns. "
            + messages.unseen(Unseen.TURNS)[1]
        )
    else:
        terminal.say(
            f"Nothing is recorded in {dataset.storage.where}. Start your agent with "
            "`memspan run -- python app.py`, name its folder with --dir, or try `memspan demo`. "
            "`memspan doctor` shows whether recording is switched off."
        )
    terminal.mention_losses(health)


def _print(listed: Sequence[tuple[TurnSummary, Fact | None]], total: int, which: str) -> None:
    """Each turn comes with the memory through which a search found it, if any."""
    table = terminal.table("Turn", "Time", "Question", "Answer")
    table.columns[0].no_wrap = all(len(turn.id) <= _ID_ON_ONE_LINE for turn, _ in listed)
    table.columns[1].no_wrap = True
    previous = None
    for turn, fact in listed:
        day, clock = local_time(turn.started).split()
        heading = " · ".join(filter(None, [day, turn.session, turn.user]))
        if heading != previous:
            table.add_row("", "", terminal.plain(heading, "bold"))
            previous = heading
        said = (shorten(words or "", _TEXT_SHOWN) for words in (turn.input, turn.output))
        table.add_row(*map(terminal.plain, (short_id(turn.id), clock, *said)))
        if fact:
            table.add_row(
                "", "", terminal.plain(f"{messages.memory_matched(fact)}: {fact.name}", "dim")
            )
    of_all = f"The {which} {len(listed):,} of {total:,}; --limit 0 lists all. "
    terminal.say(table, "", (of_all if total > len(listed) else "") + "Next: memspan show TURN")
