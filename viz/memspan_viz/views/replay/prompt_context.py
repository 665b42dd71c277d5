"""What filled the prompt of each of the turn's model calls, and what came and went."""

from memspan_collector.history.selection import cut, session_key
from memspan_collector.presentation import context as wording
from memspan_collector.queries.context_changes import Changes, TurnContext
from memspan_collector.queries.prompt_parts import CallContext
from memspan_collector.rules.findings import Replay
from memspan_viz import address
from memspan_viz.components import parts, prompt_bars
from memspan_viz.components.markup import Content, aside, dotted, heading, link, note, put, tag
from memspan_viz.components.prompt_bars import Column
from memspan_viz.context import Context
from memspan_viz.views.session_context import TURNS_DRAWN

_CALLS_NAMED = 6


def show(replay: Replay, context: Context) -> None:
    turn = context.queries.context(replay.turn.id)
    if turn.answering is None:
        return
    index = address.number("call")
    page = cut(turn.calls, 1, turn.answering.number - 1 if index is None else index)
    call = page.items[0]
    start = max(context.queries.turns.number(replay.turn) - TURNS_DRAWN, 0)
    session = address.to(page="timeline", session=session_key(replay.turn), prompts=start)
    put(
        heading("What filled the prompt", link(session, "See it over the whole session")),
        tag(
            "div.stack.call-context",
            _calls(turn, call) if page.folded else None,
            parts.pager(page, 1, "Call", "call") if page.total > _CALLS_NAMED else None,
            contents(turn, call),
        ),
    )


def _calls(turn: TurnContext, current: CallContext) -> Content:
    draw = prompt_bars.columns if len(turn.calls) > _CALLS_NAMED else prompt_bars.rows
    return draw(
        [
            Column(
                call.number,
                wording.call_name(call, turn),
                address.here(call=call.number - 1, calls=None),
                call,
                turn.since_call_before.get(call.number),
                call is current,
            )
            for call in turn.calls
        ]
    )


def contents(turn: TurnContext, call: CallContext) -> Content:
    """Return the sizes of one call's prompt, and what came and went."""
    name = tag("b", wording.call_name(call, turn)) if len(turn.calls) > 1 else None
    since_turn = turn.since_turn_before(call)
    since_call = turn.since_call_before.get(call.number)
    return [
        tag("div", dotted(name, wording.size(call), call.unknown)),
        prompt_bars.bar(call),
        _changes(wording.turn_before(turn), since_turn) if since_turn else None,
        _changes(f"call {since_call.before.number:,}", since_call)
        if since_call and since_call.loss
        else None,
    ]


def _changes(since: str, changes: Changes) -> Content:
    sides = (
        ("Went", changes.went, changes.after.unknown or changes.before.unknown),
        ("Came", changes.came, changes.after.unknown or changes.before.prompt.messages is None),
    )
    cards = (
        tag(
            "div.card",
            heading(f"{verb} since {since}", level=3),
            prompt_bars.part_list(changes, listed)
            if listed
            else aside("Unknown." if is_unknown else "Nothing."),
        )
        for verb, listed, is_unknown in sides
    )
    loss = wording.loss(changes)
    return [
        loss and note(f"{loss}.", tone="warning"),
        tag("div.grid.came-and-went", cards),
        map(aside, wording.caveats(changes)),
    ]
