from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer
from rich.console import RenderableType
from rich.text import Text

from memspan_collector.cli import options, terminal
from memspan_collector.formatting import count, short_id, shorten
from memspan_collector.history.selection import Slice, session_key
from memspan_collector.presentation import context as wording
from memspan_collector.presentation import glossary, messages
from memspan_collector.queries.context_changes import Changes, TurnContext
from memspan_collector.queries.prompt_parts import CallContext, Part, PartKind

_BAR_WIDTH = 30
_CALLS_SHOWN, _PARTS_SHOWN, _LOST_SHOWN = 12, 12, 2
_TEXT_SHOWN = 160
# Letters, so that a bar can be read without colour.
_SYMBOLS = {
    PartKind.SYSTEM: ("s", "bright_black"),
    PartKind.TOOLS: ("d", "bright_cyan"),
    PartKind.MEMORIES: ("M", "blue"),
    PartKind.SUMMARY: ("U", "magenta"),
    PartKind.HISTORY: ("h", "green"),
    PartKind.STEPS: ("c", "red"),
    PartKind.TOOL_RESULTS: ("t", "yellow"),
    PartKind.QUESTION: ("q", "cyan"),
    PartKind.OTHER: ("o", "default"),
}


def context(
    location: options.Location,
    turn: options.Turn,
    call: Annotated[
        int | None, typer.Option(min=1, help="Which model call. Default: the one that answered.")
    ] = None,
    turns: Annotated[
        int, typer.Option(min=1, help="How many of the session's turns to draw, up to this one.")
    ] = 30,
    json: options.Json = False,
) -> None:
    """Show what filled a turn's prompts, and where its session's history was trimmed."""
    queries = location.open().queries()
    shown = queries.context(turn)
    chosen, number = shown.call(call), queries.turns.number(shown.turn)
    if shown.turn.session is None:  # other turns with no session may be other conversations
        session = shown.conversation(turns)
    else:
        start = max(number - turns, 0)
        session = queries.session_context(session_key(shown.turn), start, number - start)
    if json:
        terminal.print_json(_as_json(shown, chosen, session))
        return
    if chosen is None:
        terminal.say(f"What the model was sent in this turn is unknown: {wording.NO_PROMPT}.")
    else:
        terminal.say(*_call(shown, chosen))
    tables = [_calls(shown, chosen)] if chosen and len(shown.calls) > 1 else []
    tables += [_session(session)] if len(session.items) > 1 else []
    for table in tables:
        terminal.say("", *table)
    if tables:
        legend = (
            Text.assemble(_SYMBOLS[kind], f" {name.lower()}")
            for kind, name in wording.KINDS.items()
        )
        terminal.say("", Text(", ").join(legend))


def _call(turn: TurnContext, call: CallContext) -> Iterator[RenderableType]:
    yield terminal.plain(f"{wording.call_name(call, turn)}: {wording.size(call)}", "bold")
    if call.unknown:
        yield terminal.plain(f"Not all of it is known: {call.unknown}.", "yellow")
    table = terminal.table("Kind", "Characters", "Share")
    table.columns[1].justify = table.columns[2].justify = "right"
    for kind, size in call.sizes.items():
        table.add_row(wording.KINDS[kind], f"{size:,}", wording.share(size, call.size))
    yield from ("", table) if call.sizes else ()
    if changes := turn.since_turn_before(call):
        yield from _changes(wording.turn_before(turn), changes)
    if (changes := turn.since_call_before.get(call.number)) and changes.loss:
        yield from _changes(f"call {changes.before.number:,}", changes)


def _changes(since: str, changes: Changes) -> Iterator[RenderableType]:
    title = ". ".join(filter(None, [f"Since {since}", wording.loss(changes)]))
    yield from ("", terminal.plain(title, "bold"))
    for sign, parts in (("- went", changes.went), ("+ came", changes.came)):
        listed = wording.most_telling_first(changes, parts)[:_PARTS_SHOWN]
        yield terminal.fields(
            *((f"{sign}  {wording.origin(part)}", _text(part, changes)) for part in listed)
        )
        if more := len(parts) - len(listed):
            yield f"{sign}  {more:,} more; --json lists all"
    yield from (terminal.plain(line, "yellow") for line in wording.caveats(changes))


def _text(part: Part, changes: Changes) -> str:
    words = glossary.memory(part.fact.content, part.fact.id) if part.fact else part.text
    return shorten(words, _TEXT_SHOWN) + f" ({wording.LEFT_OUT})" * changes.is_left_out(part)


def _calls(turn: TurnContext, chosen: CallContext) -> list[RenderableType]:
    """Of many calls, list the chosen one, the first, the last, the largest, and a sample."""
    calls, changes = turn.calls, turn.since_call_before
    largest = max(calls, key=lambda call: call.size)
    lossy = [number for number, change in changes.items() if change.loss]
    numbers = {1, len(calls), chosen.number, largest.number, *lossy[: _CALLS_SHOWN // 2]}
    numbers.update(range(1, len(calls), -(-len(calls) // _CALLS_SHOWN)))
    table = terminal.table("Call", "Prompt", "Characters", "")
    for number in sorted(numbers):
        call = calls[number - 1]
        side = call.side_call and messages.side_call(call.side_call)
        table.add_row(str(number), *_bar(call, largest.size), side or _lost(changes.get(number)))
    if more := len(calls) - len(numbers):
        return [table, f"{count(more, 'more call')}; --call N shows one, and --json lists all."]
    return [table]


def _session(session: Slice[TurnContext]) -> list[RenderableType]:
    largest = max((turn.answering.size for turn in session.items if turn.answering), default=0)
    table = terminal.table("", "Turn", "Prompt of the answer", "Characters", "What was lost")
    for number, turn in enumerate(session.items, session.start + 1):
        name = (str(number), terminal.plain(short_id(turn.turn.id)))
        if turn.answering is None:
            table.add_row(*name, "?", "unknown", wording.NO_PROMPT)
        else:
            changes = turn.since_turn_before(turn.answering)
            table.add_row(*name, *_bar(turn.answering, largest), _lost(changes))
    more = f"{count(session.start, 'earlier turn')}; --turns N draws more."
    return [table, more] if session.start else [table]


def _bar(call: CallContext, largest: int) -> Sequence[Text | str]:
    """Return a call's bar and its size."""
    bar = Text(no_wrap=True)
    for kind, size in call.sizes.items():
        symbol, style = _SYMBOLS[kind]
        bar.append(symbol * max(round(_BAR_WIDTH * size / largest), 1), style)
    bar.append("?" * bool(call.unknown))
    return bar, f"{call.size:,}" + "+" * bool(call.unknown) if call.parts else "unknown"


def _lost(changes: Changes | None) -> Text:
    if changes is None or (loss := wording.loss(changes)) is None:
        is_unknown = changes and (changes.after.unknown or changes.before.unknown)
        return terminal.plain("unknown" if is_unknown else "", "dim")
    listed = wording.most_telling_first(changes, changes.lost)[:_LOST_SHOWN]
    lines = [terminal.plain(f"  {_text(part, changes)}") for part in listed]
    return Text("\n").join([terminal.plain(loss, "bold"), *lines])


def _as_json(
    turn: TurnContext, chosen: CallContext | None, session: Slice[TurnContext]
) -> dict[str, Any]:
    changes = turn.since_turn_before(chosen)
    return {
        "turn": turn.turn.id,
        "call": chosen and chosen.number,
        "compared_with": changes and turn.previous and turn.previous.turn.id,
        "changes": changes and wording.changes_as_json(changes),
        "calls": [
            wording.call_as_json(call)
            | wording.loss_as_json(turn.since_call_before.get(call.number))
            for call in turn.calls
        ],
        "session": [
            {
                "turn": each.turn.id,
                "prompt": each.answering and wording.call_as_json(each.answering),
                **wording.loss_as_json(each.since_turn_before(each.answering)),
            }
            for each in session.items
        ],
    }
