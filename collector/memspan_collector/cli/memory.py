from typing import Annotated, Any

import typer

from memspan_collector import phrases
from memspan_collector.analysis.history import History
from memspan_collector.analysis.lineage import Root
from memspan_collector.analysis.memory import Event
from memspan_collector.analysis.story import Story
from memspan_collector.cli import options, terminal
from memspan_collector.project import open_project

_TEXT_SHOWN = 200
_LISTED = 20
_DESCRIPTION = ("store", "owner", "scope", "tier", "origin", "source", "key", "importance")


def memory(
    context: typer.Context,
    id: Annotated[str, typer.Argument(help="A memory's id, or a unique prefix of it.")],
    at: Annotated[
        str | None, typer.Option(metavar="TURN", help="Show it as of the end of this turn.")
    ] = None,
    json: options.Json = False,
    dir: options.Dir = None,
    db: options.Db = None,
) -> None:
    """Show one memory: its versions, status, lineage, and the turns that loaded it."""
    with open_project(*options.location(context, dir, db)) as project:
        story = project.story(id, at)
    if json:
        terminal.print_json(_as_json(story))
    else:
        _print(story)


def event_as_json(event: Event, history: History) -> dict[str, Any]:
    op, version = event.operation, event.version or event.after.version
    return {
        "memory": event.memory,
        "change": event.change,
        "at": phrases.iso_time(op.ended),
        "turn": op.turn,
        "content": version and version.content,
        "version": version and version.number,
        "status": event.after.status,
        "related": event.others,
        "reason": op.reason,
        "approved_by": op.approved_by,
        "error": op.failure,
        "message": phrases.event(event, history),
    }


def _as_json(story: Story) -> dict[str, Any]:
    state = story.state
    return {
        "id": story.id,
        "content": state.content,
        "status": story.status,
        "earned": None,
        "pending": state.pending,
        **{name: getattr(state, name) for name in (*_DESCRIPTION, "metadata")},
        "expires_at": None if state.expires_at is None else phrases.iso_time(state.expires_at),
        "roots": [
            {
                "id": root.memories[0],
                "memories": root.memories,
                "source": root.source,
                "origin": root.origin,
            }
            for root in story.roots
        ],
        "derived_from": story.derived_from,
        "superseded_by": state.superseded_by,
        "versions": [
            {
                "version": version.number,
                "content": version.content,
                "trimmed": version.trimmed,
                "at": phrases.iso_time(version.operation.ended),
                "turn": version.operation.turn,
            }
            for version in story.versions
        ],
        "history": [event_as_json(event, story.history) for event in story.events],
        "loaded_in": [turn.id for turn in story.loaded_in],
    }


def _print(story: Story) -> None:
    state = story.state
    described = ((name, getattr(state, name)) for name in (*_DESCRIPTION, "metadata"))
    successor = state.superseded_by
    loads = [
        f"{turn.id[: terminal.SHORT_ID]}  {phrases.shorten(turn.input or '', _TEXT_SHOWN)}"
        for turn in reversed(story.loaded_in)
    ]
    terminal.say(
        terminal.fields(
            ("Memory", story.id),
            ("Text", phrases.version_text(state.version)),
            ("Status", terminal.status(story.status)),
            ("Pending", "accepted, but not known to be committed" if state.pending else None),
            *(
                (name.title(), phrases.text(value))
                for name, value in described
                if value is not None
            ),
            ("Expires", None if state.expires_at is None else phrases.local_time(state.expires_at)),
            ("Superseded by", successor and _named(successor, story)),
            ("Derived from", _list([_named(id_, story) for id_ in story.derived_from]) or None),
            (
                phrases.count(len(story.roots), "root"),
                _list([_root(r, story) for r in story.roots]),
            ),
            ("Loaded in", _list(loads) or "no turn that is on record"),
        ),
        "",
    )
    table = terminal.table("When", "Turn", "What happened", "Text")
    for event in story.events:
        op = event.operation
        cells = (
            phrases.local_time(op.ended),
            (op.turn or "none")[: terminal.SHORT_ID],
            phrases.event(event, story.history),
            phrases.shorten(phrases.event_subject(event), _TEXT_SHOWN) if event.version else "",
        )
        table.add_row(*map(terminal.plain, cells))
    terminal.say(table if story.events else "Other operations name it, but none describes it.")


def _named(id_: str, story: Story) -> str:
    content = story.history.memory(id_).at(story.at).content
    return f"{id_}  {phrases.shorten(phrases.text(content), _TEXT_SHOWN)}"


def _root(root: Root, story: Story) -> str:
    name = "itself" if root.memories == [story.id] else _named(root.memories[0], story)
    about = [f"origin {root.origin or 'unknown'}", root.source and f"source {root.source}"]
    if len(root.memories) > 1:
        about.append(f"shared by {len(root.memories)} memories")
    return f"{name} ({', '.join(filter(None, about))})"


def _list(lines: list[str]) -> str:
    more = [f"and {len(lines) - _LISTED:,} more; --json lists all"] if len(lines) > _LISTED else []
    return "\n".join(lines[:_LISTED] + more)
