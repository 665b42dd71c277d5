"""The part of a report that shows what the model was sent, and what it no longer got."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from memspan_collector.formatting import count, shorten
from memspan_collector.history.chat_history import Fate
from memspan_collector.presentation import context as wording
from memspan_collector.presentation import messages
from memspan_collector.presentation.markup import (
    Content,
    Html,
    aside,
    dotted,
    fold,
    heading,
    note,
    pair,
    tag,
)
from memspan_collector.queries.context_changes import TurnContext
from memspan_collector.queries.prompt_parts import CallContext, Part, PartKind
from memspan_collector.report import cards
from memspan_collector.report.redaction import TurnRedaction
from memspan_collector.rules.findings import Replay

_LOST_SHOWN, _SUMMARIES_SHOWN = 60, 3
_PARTS_SHOWN, _PART_LENGTH = 400, 20_000
_OPEN_UP_TO = 3_000
_MIXED = (
    "The prompt may hold another user's text, so only what is known to be this user's is shown."
)


def chat_history(context: TurnContext, redaction: TurnRedaction) -> Iterator[Content]:
    history = context.session.history
    if not (lines := messages.chat_history(history)):
        return
    yield heading("Chat history", dotted(*lines))
    summaries = list(history.summary.lineage() if history.summary else ())[:_SUMMARIES_SHOWN]
    rows = [
        pair(
            "Summary" if summary is history.summary else "Before it",
            cards.words(redaction.summary(summary), _PART_LENGTH),
            aside(messages.summary_origin(summary, context.turn)),
        )
        for summary in summaries
    ]
    gone = [
        (said, shown)
        for said, fate in history.fates.items()
        if fate in (Fate.TRIMMED, Fate.SUMMARIZED) and (shown := redaction.message(said))
    ]
    lost = [
        pair(f"Turn {said.number:,}", tag("span.aside", f"{said.role}: "), cards.words(shown, 600))
        for said, shown in gone[-_LOST_SHOWN:]
    ]
    title = f"{count(len(gone), 'message')} that the model no longer got"
    title += f" (the last {len(lost)})" * (len(lost) < len(gone))
    if rows or lost:
        listed = fold(title, tag("div.pairs", lost)) if lost else None
        yield tag("div.card", tag("div.pairs", rows), listed)


def contents(context: TurnContext, replay: Replay, redaction: TurnRedaction) -> Iterator[Content]:
    if (call := context.answering) is None:
        return
    about = dotted(
        wording.call_name(call, context) if context.calls[1:] else None,
        call.prompt.model and shorten(call.prompt.model, 80),
        wording.size(call),
        call.unknown,
    )
    yield heading("The prompt", about)
    if not call.size:
        return
    yield _bar(call)
    if not redaction.with_text:
        return
    yield note(_MIXED) if redaction.is_prompt_mixed else None
    yield tag(
        "details.fold",
        tag("summary", "Its text, with memories highlighted"),
        tag("div.card.pairs", _rows(call.parts[:_PARTS_SHOWN], replay, redaction)),
        cards.more(call.parts, _PARTS_SHOWN, "part"),
        open="" if call.size <= _OPEN_UP_TO else None,
    )


def _bar(call: CallContext) -> Content:
    sizes = call.sizes.items()
    segments = (tag(f"span.kind-{kind}", style=f"flex:{size}") for kind, size in sizes)
    keys = (
        tag(
            "span",
            tag(f"span.key.kind-{kind}"),
            f"{wording.KINDS[kind]} ",
            tag("span.aside", f"{size:,} ({wording.share(size, call.size)})"),
        )
        for kind, size in sizes
    )
    return tag("div.bar", segments, aria_hidden="true"), tag("div.legend", keys)


def _rows(parts: Sequence[Part], replay: Replay, redaction: TurnRedaction) -> Iterator[Html]:
    """Yield a row for each run of parts with one label. A memory stays in the text around it."""
    labels, first = [], parts[0]
    for part in parts:
        is_text = part.kind is PartKind.TOOL_RESULTS or any(map(str.isalnum, part.text))
        if first.kind in (PartKind.QUESTION, PartKind.STEPS) if part.fact else is_text:
            first = part
        labels.append(wording.origin(first))
    for label, run in groupby(zip(labels, parts, strict=True), key=lambda each: each[0]):
        pieces = [_piece(part, replay, redaction) for _, part in run]
        left_out = cards.words(None)
        runs = ([piece] if piece == left_out else list(same) for piece, same in groupby(pieces))
        yield pair(label, tag("div.prompt", runs))


def _piece(part: Part, replay: Replay, redaction: TurnRedaction) -> Html:
    shown = cards.words(redaction.part(part) if part.text.strip() else part.text, _PART_LENGTH)
    if part.fact is None:
        return shown
    return tag("mark.at-fault" if part.fact.id in replay.at_fault else "mark", shown)
