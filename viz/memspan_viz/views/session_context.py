"""A section of the Timeline page: how a session's prompt grew, and where it lost history."""

from memspan_collector.history.selection import cut
from memspan_collector.presentation import context as wording
from memspan_collector.queries.context_changes import Changes, Loss
from memspan_viz import address
from memspan_viz.components import parts, prompt_bars
from memspan_viz.components.markup import Html, aside, heading, link, pair, put, tag, text
from memspan_viz.components.prompt_bars import Column
from memspan_viz.context import Context

TURNS_DRAWN = 300
_LOSSES_SHOWN, _LOST_SHOWN, _SUMMARY_LENGTH = 3, 2, 600


def show(session: str, context: Context) -> None:
    queries, start = context.queries, address.number("prompts")
    if start is None:
        start = max(queries.turns.length(session) - TURNS_DRAWN, 0)
    turns = queries.session_context(session, start, TURNS_DRAWN)
    columns = [
        Column(
            number,
            f"Turn {number:,}: {parts.question(turn.turn, 80)}",
            address.to(turn=turn.turn.id),
            turn.answering,
            turn.since_turn_before(turn.answering),
        )
        for number, turn in enumerate(turns.items, turns.start + 1)
    ]
    title = "The prompt, turn by turn"
    pager = parts.pager(turns, TURNS_DRAWN, "Turns", "prompts")
    if not any(column.call and column.call.parts for column in columns):
        unknown = "No prompt's text is on record, so whether history was trimmed is unknown."
        put(heading(title, unknown), pager)
        return
    lossy = [(each, each.changes) for each in columns if each.changes and each.changes.loss]
    # A sliding window trims in every turn, which would bury the few summaries.
    lossy.sort(key=lambda found: found[1].loss is not Loss.SUMMARIZED)
    shown = cut(lossy, _LOSSES_SHOWN, address.number("losses") or 0)
    is_known = all(column.call and not column.call.unknown for column in columns)
    verdict = "No history was trimmed or summarised in these turns."
    if not is_known:
        verdict = "Not every prompt is fully recorded, so more may have been lost than is shown."
    put(
        heading(title, "What filled the prompt of each answer. Click a column to open its turn."),
        tag(
            "div.stack.session-context",
            prompt_bars.columns(columns),
            pager,
            None if lossy and is_known else aside(verdict),
            (_loss(column, changes) for column, changes in shown.items),
            parts.pager(shown, _LOSSES_SHOWN, "Summaries first: losses", "losses"),
        ),
    )


def _loss(column: Column, changes: Changes) -> Html:
    assert changes.loss is not None
    summary = changes.summary and pair("The summary", text(changes.summary, _SUMMARY_LENGTH))
    return tag(
        "div.card.stack",
        tag(
            "div.verdict-line",
            tag("b", prompt_bars.LOSS_GLYPHS[changes.loss]),
            link(column.href, f"Turn {column.number:,}"),
            tag("b", wording.loss(changes)),
        ),
        prompt_bars.part_list(changes, changes.lost, _LOST_SHOWN),
        summary and tag("div.pairs.parts", summary),
    )
