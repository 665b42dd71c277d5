from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from memspan.conventions import Kind
from memspan_collector import formatting
from memspan_collector.cli import options, terminal
from memspan_collector.cli.check import describe_finding
from memspan_collector.cli.why import describe_complaint
from memspan_collector.history.facts import Fact, how_known
from memspan_collector.presentation import context, json_shapes, messages
from memspan_collector.queries.complaints import explain
from memspan_collector.queries.highlights import calls_holding
from memspan_collector.rules.findings import Replay

_TEXT_SHOWN = 400
_FINDINGS_SHOWN, _SEARCHES_SHOWN = 10, 10
_LOADED_WIDTH = 18


def show(
    location: options.Location,
    turn: options.Turn,
    policy: options.RecallPolicy = None,
    prompt: Annotated[bool, typer.Option("--prompt", help="Also print the prompts.")] = False,
    no_prompts: Annotated[
        bool, typer.Option("--no-prompts", help="Leave the prompts' text out of the JSON.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Replay one turn: what was retrieved, what was loaded, and what changed."""
    queries = location.open().queries()
    replay = queries.replay(turn, policy)
    history = queries.chat_history(replay)
    complaint = explain(replay, queries)
    if json:
        terminal.print_json(
            json_shapes.replay_as_json(replay, history, complaint, with_prompts=not no_prompts)
        )
        return
    terminal.say(*describe(replay, describe_complaint(replay, complaint)))
    if call := queries.context(replay.turn.id).answering:
        more = f"`memspan context {formatting.short_id(replay.turn.id)}` shows what came and went."
        terminal.say("", terminal.fields(("Prompt", f"{context.contents(call)}\n{more}")))
    if lines := messages.chat_history(history):
        summaries = history.summary.lineage() if history.summary else ()
        rows = [
            ("Summary", _lines(summary.text, "", messages.summary_origin(summary, replay.turn)))
            for summary in summaries
        ]
        terminal.say("", terminal.fields(("History", "\n".join(lines)), *rows))
    if prompt:
        _print_prompts(replay)


def print_replay(replay: Replay) -> None:
    terminal.say(*describe(replay))


def describe(replay: Replay, why: Sequence[RenderableType] = ()) -> Iterator[RenderableType]:
    turn = replay.turn
    called = messages.closing_calls(replay)
    about = [turn.id, formatting.local_time(turn.started), *messages.session_and_user(turn)]
    yield from (
        terminal.fields(
            ("Turn", " · ".join(filter(None, about))),
            ("Inferred", turn.inferred and f"from {turn.inferred}"),
            ("Question", "(not recorded)" if turn.input is None else turn.input),
            ("Answer", "(not recorded)" if turn.output is None and not called else turn.output),
            ("Tool call", called),
            ("Feedback", messages.feedback(replay.feedback) if replay.feedback else None),
        ),
        "",
    )
    if why:
        yield from (*why, "")
    for finding in replay.findings[:_FINDINGS_SHOWN]:
        yield from (describe_finding(finding), "")
    if (more := len(replay.findings) - _FINDINGS_SHOWN) > 0:
        yield from (f"{formatting.count(more, 'more finding')}; --json lists all.", "")
    yield from _searches(replay)
    if replay.facts:
        yield from (terminal.plain(messages.tally(replay), "bold"), "", _facts(replay))
    if replay.changes:
        yield from ("", _changes(replay))
    if notes := messages.idle_writes(replay) + messages.turn_notes(replay):
        yield ""
        yield from (terminal.plain(note, "yellow") for note in notes)


def _searches(replay: Replay) -> list[str]:
    lines = [messages.search(op) for op in replay.of_kind(Kind.RETRIEVE)]
    if len(lines) <= 1:
        return lines or ["No search is on record."]
    listed = [f"{number}. {line}" for number, line in enumerate(lines[:_SEARCHES_SHOWN], 1)]
    if more := len(lines) - len(listed):
        listed.append(
            f"{formatting.count(more, 'more search', 'more searches')}; --json lists all."
        )
    return listed


def _facts(replay: Replay) -> Table:
    table = terminal.table("Rank", "Score", "Memory", "Loaded")
    table.columns[3].max_width = _LOADED_WIDTH
    prompts, searches = len(replay.of_kind(Kind.PROMPT)), replay.of_kind(Kind.RETRIEVE)
    any_status = any(fact.status or fact.status_now for fact in replay.facts)
    if any_status:
        table.add_column("Status then", overflow="fold")
    for fact in replay.facts:
        hit, style = fact.hit, "bold" if fact.loaded else ""
        numbers = calls_holding(fact, replay) if prompts > 1 else []
        calls = [f"{messages.numbered('call', numbers)} of {prompts}"] if numbers else []
        remarks = [
            *filter(None, [messages.searches_finding(fact, searches)]),
            *messages.remarks(fact),
            *(
                f"{messages.LEAD} {formatting.quote(lead.version.content)} ({lead.id})"
                for lead in messages.leads(fact)
            ),
        ]
        table.add_row(
            "" if hit is None or hit.rank is None else str(hit.rank),
            "" if hit is None or hit.score is None else f"{hit.score:.3g}",
            _lines(formatting.text(fact.content), style, fact.id, *remarks),
            _lines(messages.loaded(fact), style, how_known(fact), *calls),
            *([_status(fact)] if any_status else []),
        )
    return table


def _status(fact: Fact) -> Text:
    then = terminal.status(fact.status)
    if fact.status_now == fact.status:
        return then
    return Text.assemble(then, "\nnow ", terminal.status(fact.status_now))


def _changes(replay: Replay) -> Table:
    table = terminal.table("Changed in this turn", "How")
    for event in replay.changes:
        table.add_row(
            _lines(messages.event_subject(event), "", event.memory),
            terminal.plain(messages.event(event, replay.history)),
        )
    return table


def _lines(first: str, style: str, *details: str) -> Text:
    lines = [terminal.plain(formatting.shorten(first, _TEXT_SHOWN), style)]
    return Text("\n").join(lines + [terminal.plain(detail, "dim") for detail in details])


def _print_prompts(replay: Replay) -> None:
    prompts = [op for op in replay.of_kind(Kind.PROMPT) if op.messages is not None]
    if not prompts:
        terminal.say("", "No prompt was captured.")
    for number, op in enumerate(prompts, 1):
        purpose = replay.side_calls.get(op.call)
        side = f" ({messages.side_call(purpose)})" if purpose else ""
        for index, (role, text) in enumerate(op.messages or (), 1):
            heading = f"Prompt {number}{side}, message {index} ({role})"
            terminal.say("", terminal.plain(heading, "bold"), text)
