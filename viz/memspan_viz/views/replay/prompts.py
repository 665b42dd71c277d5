"""What the model was sent: the prompts with their memories marked, and the chat history."""

from memspan_collector.formatting import count, shorten
from memspan_collector.history.chat_history import EarlierMessage, Fate, Summary
from memspan_collector.history.selection import cut
from memspan_collector.presentation import messages
from memspan_collector.queries import highlights
from memspan_collector.queries.highlights import HighlightedPrompt, MarkedMessage
from memspan_collector.rules.findings import Replay
from memspan_viz import address
from memspan_viz.components import parts
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    dotted,
    fold,
    heading,
    link,
    note,
    pair,
    put,
    tag,
    text,
)
from memspan_viz.context import Context

_CALLS_SHOWN, _MESSAGES_SHOWN, _UNMARKED_SHOWN = 3, 6, 10
_MARKS_SHOWN = 20
_CONTEXT = 350
_LOST_SHOWN, _MESSAGE_LENGTH, _SUMMARY_LENGTH = 40, 200, 2_000


def model_calls(replay: Replay, context: Context) -> None:
    prompts = highlights.prompts(replay)
    if not prompts:
        if replay.facts:
            more = parts.health_link("See how to capture it")
            put(heading("The prompt", "It was not captured. ", more))
        return
    shown = cut(prompts, _CALLS_SHOWN, _first_call_shown())
    title = "The prompt" if len(prompts) == 1 else f"The prompts of {len(prompts):,} model calls"
    calls = (
        _call(highlights.call(replay, op), number if len(prompts) > 1 else None, replay)
        for number, op in enumerate(shown.items, shown.start + 1)
    )
    put(
        heading(title, "What the model was sent. Memories are highlighted."),
        tag("div.stack", calls, parts.pager(shown, _CALLS_SHOWN, "Calls", "calls")),
    )


def _first_call_shown() -> int:
    """Return the start of the page that the URL names, or else of the one with the chosen call."""
    start = address.number("calls")
    return (address.number("call") or 0) // _CALLS_SHOWN * _CALLS_SHOWN if start is None else start


def _call(call: HighlightedPrompt, number: int | None, replay: Replay) -> Html:
    op = call.operation
    about = dotted(
        tag("b", f"Call {number:,}") if number else None,
        (purpose := replay.side_calls.get(op.call)) and messages.side_call(purpose),
        op.model and shorten(op.model, 80),
        f"{count(len(call.facts), 'memory', 'memories')} found in it" if replay.facts else None,
        op.failure and f"failed: {shorten(op.failure, 200)}",
    )
    body = aside("Its text was not captured.") if call.messages is None else None
    unmarked = None
    if call.unmarked:
        why = "" if call.messages is None else ", though not in a form that can be highlighted"
        links = (
            tag("div", parts.memory_link(fact.id, fact.content, parts.LINE))
            for fact in call.unmarked[:_UNMARKED_SHOWN]
        )
        rest = parts.folded(len(call.unmarked) - _UNMARKED_SHOWN, "memory", "memories")
        unmarked = note(f"In this prompt{why}:", links, rest)
    blocks = _messages(call.messages or [], replay)
    return tag("div.card.call", tag("div", about), body, blocks, unmarked)


def _messages(marked: list[MarkedMessage], replay: Replay) -> Content:
    """In a long dialogue, fold away the middle messages that hold no memory."""
    shown: list[Content] = []
    quiet: list[Html] = []
    for index, message in enumerate(marked):
        block = tag(
            "div.pairs.prompt-message",
            aside(f"{index + 1}. ", shorten(message.role, 12)),
            tag("div.prompt", _marked(message, replay), dir="auto"),
        )
        if len(marked) > _MESSAGES_SHOWN and not message.marks and 0 < index < len(marked) - 1:
            quiet.append(block)
            continue
        if quiet:
            shown.append(fold(f"{count(len(quiet), 'message')} with no memory", quiet))
        shown.append(block)
        quiet = []
    return shown


def _marked(message: MarkedMessage, replay: Replay) -> Content:
    pieces: list[Content] = []
    position = 0
    for start, end, fact, partial in message.marks:
        style = "mark.at-fault" if fact.id in replay.at_fault else "mark"
        flag = "cut short" if partial else "suspect" if fact.id in replay.at_fault else None
        pieces.append(_plain(message.text[position:start]))
        highlight = tag(style, message.text[start:end], data_flag=flag)
        pieces.append(tag("a", highlight, href=address.to(memory=fact.id)))
        position = end
    pieces.append(_plain(message.text[position:]))
    if (more := len(message.marks) - _MARKS_SHOWN) <= 0:
        return pieces
    rest = f"The rest of it, with {count(more, 'more memory', 'more memories')}"
    return [pieces[: 2 * _MARKS_SHOWN], fold(rest, pieces[2 * _MARKS_SHOWN :])]


def _plain(words: str) -> Content:
    if len(words) <= 3 * _CONTEXT:
        return words
    middle = words[_CONTEXT:-_CONTEXT]
    return [words[:_CONTEXT], fold(f"{len(middle):,} more characters", middle), words[-_CONTEXT:]]


def chat_history(replay: Replay, context: Context) -> None:
    history = context.queries.chat_history(replay)
    if not (lines := messages.chat_history(history)):
        return
    lineage = history.summary.lineage() if history.summary else ()
    summaries = [
        _summary(summary, replay, is_present=summary is history.summary) for summary in lineage
    ]
    gone = [m for m, fate in history.fates.items() if fate in (Fate.TRIMMED, Fate.SUMMARIZED)]
    shown = gone[-_MESSAGES_SHOWN:]
    title = f"{count(len(gone), 'message')} that the model no longer got"
    title += f" (the last {len(shown)})" * (len(shown) < len(gone))
    lost = fold(title, tag("div.pairs", list(map(_lost_message, shown)))) if gone else None
    put(
        heading("Chat history", dotted(*lines)),
        tag("div.card", tag("div.pairs", summaries), lost) if gone or summaries else None,
    )


def _summary(summary: Summary, replay: Replay, *, is_present: bool) -> Content:
    origin = tag("div", aside(messages.summary_origin(summary, replay.turn)))
    label = "Summary" if is_present else "Before it"
    return pair(label, tag("div", text(summary.text, _SUMMARY_LENGTH)), origin)


def _lost_message(message: EarlierMessage) -> Content:
    turn = link(address.to(turn=message.turn.id), f"Turn {message.number}")
    return pair(turn, aside(f"{message.role}: "), text(message.text, _MESSAGE_LENGTH))
