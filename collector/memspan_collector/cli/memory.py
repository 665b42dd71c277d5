from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

import typer

from memspan_collector import formatting
from memspan_collector.cli import options, terminal
from memspan_collector.history.lineage import Root
from memspan_collector.model import TurnSummary
from memspan_collector.presentation import json_shapes, messages
from memspan_collector.queries.story import Story

_TEXT_SHOWN = 200
_LISTED = 20
Item = TypeVar("Item")


def memory(
    location: options.Location,
    id: Annotated[str, typer.Argument(help="A memory's id, or a unique prefix of it.")],
    at: Annotated[
        str | None, typer.Option(metavar="TURN", help="Show it as of the end of this turn.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Show one memory: its versions, status, lineage, and the turns that loaded it."""
    queries = location.open().queries()
    story = queries.story(id, at)
    if json:
        terminal.print_json(json_shapes.story_as_json(story))
    else:
        _print(story, queries.turn)


def _print(story: Story, turn: Callable[[str], TurnSummary]) -> None:
    state = story.state
    described = {name: getattr(state, name) for name in (*json_shapes.MEMORY_FIELDS, "metadata")}
    if state.inference:
        described["origin"] = f"{state.inferred_origin}, inferred from {state.inference.place}"
    parents = _list(story.parents, lambda e: _named(e.source, story) + " (inferred)" * e.inferred)
    loaded = set(story.loaded_in)
    indirectly = [id_ for id_ in story.reached if id_ not in loaded]
    roots = _list(story.roots, lambda root: _root(root, story))
    terminal.say(
        terminal.fields(
            ("Memory", story.id),
            ("Text", messages.version_text(state.version)),
            ("Status", terminal.status(story.status)),
            (
                "Earned",
                terminal.status(story.earned.status).append(
                    terminal.plain(f": {story.earned.reason}", "not bold default")
                ),
            ),
            ("Pending", "accepted, but not known to be committed" if state.pending else None),
            *(
                (name.title(), formatting.text(value))
                for name, value in described.items()
                if value is not None
            ),
            (
                "Expires",
                None if state.expires_at is None else formatting.local_time(state.expires_at),
            ),
            ("Superseded by", state.superseded_by and _named(state.superseded_by, story)),
            ("Derived from", parents or None),
            (formatting.count(len(story.roots), "root"), roots),
            ("Trust", story.trust),
            ("Loaded in", _turns(story.loaded_in, turn) or "no turn that is on record"),
            ("Led to", _list(story.descendants, lambda id_: _named(id_, story)) or None),
            ("Those reached", _turns(indirectly, turn) or None),
        ),
        "",
    )
    gates = terminal.table("Gate", "Result", "Why", "What would change this")
    for gate in story.earned.gates:
        cells = (gate.name, messages.gate_result(gate), gate.detail, gate.would_change)
        gates.add_row(*map(terminal.plain, cells))
    terminal.say(gates, "")
    table = terminal.table("When", "Turn", "What happened", "Text")
    for event in story.events:
        op = event.operation
        cells = (
            formatting.local_time(op.ended),
            formatting.short_id(op.turn or "none"),
            messages.event(event, story.history),
            formatting.shorten(messages.event_subject(event), _TEXT_SHOWN) if event.version else "",
        )
        table.add_row(*map(terminal.plain, cells))
    terminal.say(table if story.events else "Other operations name it, but none describes it.")


def _turns(ids: list[str], turn: Callable[[str], TurnSummary]) -> str:
    def line(id_: str) -> str:
        return (
            f"{formatting.short_id(id_)}  {formatting.shorten(turn(id_).input or '', _TEXT_SHOWN)}"
        )

    return _list(ids[::-1], line)


def _named(id_: str, story: Story) -> str:
    content = story.history.memory(id_).at(story.at).content
    return f"{id_}  {formatting.shorten(formatting.text(content), _TEXT_SHOWN)}"


def _root(root: Root, story: Story) -> str:
    name = "itself" if root.memories == (story.id,) else _named(root.id, story)
    about = [f"origin {root.origin_text}", root.source and f"source {root.source}"]
    if len(root.memories) > 1:
        about.append(f"shared by {len(root.memories)} memories")
    return f"{name} ({', '.join(filter(None, about))})"


def _list(items: Sequence[Item], line: Callable[[Item], str]) -> str:
    more = [f"and {len(items) - _LISTED:,} more; --json lists all"] if len(items) > _LISTED else []
    return "\n".join([*map(line, items[:_LISTED]), *more])
