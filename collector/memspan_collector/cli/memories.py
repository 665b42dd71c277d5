import time
from typing import Annotated

import typer
from rich.text import Text

from memspan_collector import formatting
from memspan_collector.cli import options, terminal
from memspan_collector.history.selection import Selection, Slice
from memspan_collector.presentation import glossary, json_shapes, messages
from memspan_collector.queries.memories import MemoryGroup, Order, Tally

_TEXT_SHOWN = 240


def memories(
    location: options.Location,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Words of any version, or an id.")
    ] = None,
    only: Annotated[MemoryGroup, typer.Option(help="Which memories.")] = MemoryGroup.ALL,
    limit: Annotated[int, typer.Option(min=0, help="How many; 0 for all.")] = 100,
    json: options.Json = False,
) -> None:
    """List memories, the last changed first, or with --search the best match first."""
    dataset = location.open()
    queries = dataset.queries()
    found = queries.memories(search or "", Selection(), only, Order.NEWEST, 0, limit or 2**31)
    if json:
        terminal.print_json(list(map(json_shapes.tally_as_json, found.items)))
        if found.folded:
            terminal.complain(_left_out(found))
    elif found.items:
        _print(found)
    else:
        fitting = " fits" if search or only is not MemoryGroup.ALL else ""
        terminal.say(f"No memory on record in {dataset.storage.where}{fitting}.")
    terminal.mention_losses(queries.health)


def _print(found: Slice[Tally]) -> None:
    table = terminal.table("Memory", "Status", "Owner", "Loaded in")
    for tally in found.items:
        memory, state = tally.memory, tally.memory.state
        words = tally.excerpt or glossary.memory(state.content, memory.id)
        details = filter(None, [messages.old_version_matched(tally), memory.id])
        lines = [terminal.plain(formatting.shorten(words, _TEXT_SHOWN))]
        loads = [formatting.count(tally.loaded, "turn")] * bool(tally.loaded or not tally.undecided)
        table.add_row(
            Text("\n").join(lines + [terminal.plain(detail, "dim") for detail in details]),
            terminal.status(state.status_at(time.time_ns())),
            terminal.plain(state.owner or ""),
            "\n".join(loads + [f"{tally.undecided:,} not known"] * bool(tally.undecided)),
        )
    more = f"{_left_out(found)} " if found.folded else ""
    terminal.say(table, "", f"{more}Next: memspan memory ID")


def _left_out(found: Slice[Tally]) -> str:
    return f"These are {len(found.items):,} of {found.total:,} memories; --limit 0 lists all."
