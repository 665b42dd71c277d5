"""The Overview page: suspect turns or search results, then memory usage and latency."""

from collections import Counter

import streamlit as st

from memspan_collector.formatting import count, shorten
from memspan_collector.history.selection import Selection, Slice, first_of_page
from memspan_collector.history.text_search import TurnMatch
from memspan_collector.presentation import glossary, messages
from memspan_collector.queries.latency import Latency
from memspan_collector.queries.memories import OFTEN, MemoryGroup, Tally
from memspan_collector.rules.findings import ReportTotals
from memspan_viz import address
from memspan_viz.components import controls, filters, parts, setup_help
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    heading,
    join,
    link,
    note,
    put,
    row,
    table,
    tag,
    text,
)
from memspan_viz.context import Context
from memspan_viz.figures import funnel
from memspan_viz.views import memories

_TURNS_SHOWN = 10
_NEWEST_SHOWN, _ALL_TURNS_SHOWN = 4, 20
_MEMORIES_SHOWN = 5
_LISTED = 5


def show(context: Context) -> None:
    title = st.empty()
    query = controls.text(
        "q", "Search", "Paste the bad answer, or search for a question or a memory's text"
    )
    selection = filters.show(context.queries)
    if query:
        with title:
            put(heading("Search", "Answers, questions and memories, best match first.", level=1))
        _results(context, query, selection)
        return
    queries, start = context.queries, address.number("start") or 0
    report = context.findings.totals(selection)
    if address.get("list") == "all" and report.turns:
        with title:
            back = link(address.to(page="overview"), "Show only the suspect ones")
            put(heading(count(report.turns, "turn"), "The newest come first. ", back, level=1))
        _all_turns(context, start, report.turns)
        return
    suspects = context.findings.suspects(selection, start, _TURNS_SHOWN)
    missing = queries.unseen(selection)
    with title:
        if missing and not suspects.total:
            put(setup_help.unseen_title(missing, report.turns))
        else:
            put(_verdict(suspects.total, report), missing and setup_help.unseen_warning(missing))
    queries.turns.prefetch_numbers(suspect.turn for suspect in suspects.items)
    cards = [parts.turn_card(suspect.turn, queries, suspect) for suspect in suspects.items]
    pager = parts.pager(suspects, _TURNS_SHOWN, "Suspect turns")
    failures = [note(text(f.message, 600), tone="warning") for f in report.rule_failures]
    put(tag("div.stack", failures, cards, pager, _caveats(context, report)))
    if not suspects.total and report.turns:
        newest = queries.turns.newest_turns(selection, _NEWEST_SHOWN)
        queries.turns.prefetch_numbers(newest)
        cards = [parts.turn_card(turn, queries, None) for turn in newest]
        put(heading("The latest turns"), tag("div.grid", cards))
    if report.turns > (suspects.total or _NEWEST_SHOWN):
        everything = address.to(page="overview", list="all")
        put(link(everything, f"See all {count(report.turns, 'turn')}", style="button"))
    _usage(context, selection)


def _all_turns(context: Context, start: int, total: int) -> None:
    queries, start = context.queries, first_of_page(total, _ALL_TURNS_SHOWN, start)
    turns = queries.turns.newest_turns(context.selection, _ALL_TURNS_SHOWN, start)
    suspects = context.findings.suspects_among([turn.id for turn in turns])
    queries.turns.prefetch_numbers(turns)
    cards = [parts.turn_card(turn, queries, suspects.get(turn.id)) for turn in turns]
    put(tag("div.stack", cards, parts.pager(Slice(turns, start, total), _ALL_TURNS_SHOWN, "Turns")))


def _verdict(suspects: int, report: ReportTotals) -> Content:
    turns = count(report.turns, "turn")
    if not suspects and report.rule_failures:
        advice = "The rules that ran found nothing."
        return heading(f"Not every rule could check the {turns}", advice, level=1)
    if not suspects:
        advice = "The rules found nothing. If an answer was bad all the same, paste it below."
        return heading(f"Nothing looks suspect in {turns}", advice, level=1)
    verb = "looks" if suspects == 1 else "look"
    advice = "A turn is one question and its answer. Open one to see what the agent remembered."
    return heading(f"{suspects:,} of {turns} {verb} suspect", advice, level=1)


def _caveats(context: Context, report: ReportTotals) -> Content:
    said = []
    if report.only_in_background:
        problems = count(report.only_in_background, "problem")
        more = link(address.to(page="findings"), "See all findings")
        said.append(note(f"Background work, outside any turn, has {problems}. ", more))
    if lacking := [
        *(f"{loss}." for loss in messages.losses(context.queries.health)),
        *report.limits,
    ]:
        more = parts.health_link()
        said.append(note(tag("b", "The recording is not complete. "), " ".join(lacking), " ", more))
    return said


def _results(context: Context, query: str, selection: Selection) -> None:
    queries, start = context.queries, address.number("start") or 0
    turns, matches = queries.search(query, context.policy, selection, start, _TURNS_SHOWN)
    found = Slice(matches.items[:_MEMORIES_SHOWN], 0, matches.total)
    if not turns.total and not found.total:
        advice = "Try fewer words" + (
            "." if selection == Selection() else ", or clear the filters."
        )
        put(note(tag("b", "Nothing recorded matches that. "), advice))
        return
    suspects = context.findings.suspects_among([m.turn.id for m in turns.items])
    queries.turns.prefetch_numbers(match.turn for match in turns.items)
    cards = [
        parts.turn_card(m.shortened or m.turn, queries, suspects.get(m.turn.id), _how_it_matched(m))
        for m in turns.items
    ]
    pager = parts.pager(turns, _TURNS_SHOWN, "Turns")
    put(heading(parts.matches(turns.total, "turn")), tag("div.stack", cards, pager))
    if found.total:
        rest = link(address.to(page="memories", q=query, **filters.current()), "See them all")
        put(
            heading(parts.matches(found.total, "memory", "memories")),
            memories.list_of(found.items),
            parts.folded(found.folded, "memory", "memories", rest),
        )


def _how_it_matched(match: TurnMatch) -> Content:
    if match.fact is None:
        return None
    words = glossary.memory(match.fact.content, match.fact.id)
    return tag("div", aside(messages.memory_matched(match.fact), ":"), text(words, parts.LINE))


def _usage(context: Context, selection: Selection) -> None:
    usage = context.queries.usage(selection, _LISTED)
    if usage.funnel.stored:
        which = "Each memory" if selection == Selection() else "Each that these turns touched"
        put(
            heading(
                "How far memories get",
                f"{which} counts once. Only a loaded one can shape an answer.",
            )
        )
        controls.chart(funnel.draw(usage.funnel), "funnel")
        passed_over = _group_card(
            "Often retrieved, never loaded",
            f"Returned in {OFTEN} turns or more, and left out of every prompt.",
            usage.passed_over,
            MemoryGroup.PASSED_OVER,
        )
        unused = _group_card(
            "Never retrieved",
            "Stored, but no turn's search has returned them.",
            usage.never_retrieved,
            MemoryGroup.NEVER_RETRIEVED,
        )
        put(tag("div.grid", passed_over, unused))
    if usage.latencies.total:
        put(heading("Speed and errors"), _latencies(usage.latencies))


def _group_card(title: str, meaning: str, tallies: Slice[Tally], group: MemoryGroup) -> Html:
    items = [
        tag(
            "div.item",
            parts.memory_link(tally.memory.id, tally.memory.state.content, parts.LINE),
            tag("span.aside", count(tally.retrieved, "turn")) if tally.retrieved else None,
        )
        for tally in tallies.items
    ]
    rest = link(address.to(page="memories", shelf=group), "See them all")
    return tag(
        "div.card",
        heading([title, tag("span.count", f"{tallies.total:,}")], meaning, level=3),
        items or tag("div.item", "None on record."),
        parts.folded(tallies.folded, "memory", "memories", rest),
    )


def _latencies(rows: Slice[Latency]) -> Html:
    headers = ("Operation", "Calls", "Errors", "Median", "95th percentile", "Slowest")
    telling = [entry for entry in rows.items if entry.median is not None or entry.failures]
    untimed: Counter[str] = Counter()
    for entry in rows.items:
        if entry not in telling:
            untimed[glossary.OPERATIONS[entry.kind].lower()] += entry.calls
    rest = ", ".join(f"{name} {calls:,}" for name, calls in untimed.items())
    return join(
        table("latencies", headers, map(_latency, telling)) if telling else None,
        rest and aside(f"Not timed, and with no error: {rest}."),
        parts.folded(rows.folded, "operation"),
    )


def _latency(entry: Latency) -> Html:
    failure, errors = None, None
    if entry.failures is not None:
        total, turn, message = entry.failures
        words = shorten(message, 100)
        failure = aside("Last error: ", link(address.to(turn=turn), words) if turn else words)
        errors = tag("b", f"{total:,} ({total / entry.calls:.1%})")
    provider = entry.provider and tag("span.aside", " · ", shorten(entry.provider, 60))
    times = (entry.median, entry.p95, entry.slowest)
    return row(
        [glossary.OPERATIONS[entry.kind], provider, failure],
        f"{entry.calls:,}",
        errors or "0",
        *(tag("span.aside", "not timed") if t is None else glossary.duration(t) for t in times),
    )
