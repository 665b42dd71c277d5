"""One memory's page: findings, lineage, trust, history, and the turns that it reached."""

import difflib
import re
from itertools import groupby

import streamlit as st

from memspan_collector import formatting
from memspan_collector.history.earned import Gate
from memspan_collector.history.facts import Fact
from memspan_collector.history.memory import Event, Version
from memspan_collector.history.selection import Selection, cut
from memspan_collector.history.status import DEPRECATED, is_retired, level, word
from memspan_collector.model import Operation, TurnSummary
from memspan_collector.presentation import glossary, messages
from memspan_collector.queries.findings import Suspect
from memspan_collector.queries.queries import Queries
from memspan_collector.queries.story import Story
from memspan_viz import address
from memspan_viz.components import frame, lineage, palette, parts
from memspan_viz.components.markup import (
    Content,
    Html,
    aside,
    dotted,
    fold,
    heading,
    join,
    link,
    put,
    row,
    table,
    tag,
    text,
)
from memspan_viz.context import Context
from memspan_viz.views import memories

_PROBLEMS_SHOWN, _TURNS_SHOWN, _FACTS_SHOWN = 4, 15, 3
_HEADLINE, _TEXT_SHOWN = 200, 40_000
_GATES = {
    "independent roots": "Independent sources",
    "use without correction": "Used without correction",
    "source trust": "Trusted source",
    "no live objection": "Not contradicted",
    "stability": "Stable",
    "low tension": "Few rebuttals",
}
_EVENTS_SHOWN, _VERSIONS_SHOWN, _STATUSES_SHOWN = 15, 8, 12
_WORDS_COMPARED = 1_500
_CONTEXT = 160
_WORDS = re.compile(r"[\u3040-\u9fff]|\w+(?:[:.]\d+)*\s*|\W\s*")


def show(context: Context) -> None:
    queries = context.queries
    story = queries.story(address.get("memory") or "")
    put(_header(story, queries))
    problems = context.findings.problems(Selection(), 0, _PROBLEMS_SHOWN, 3, story.id)
    cards = [parts.problem(problem, queries) for problem in problems.items]
    rest = link(address.to(page="findings", **address.NO_FILTERS), "See all findings")
    put(tag("div.stack", cards, parts.folded(problems.folded, "problem", where=rest)))
    with st.container():
        marks = {story.id: "this memory"}
        if not lineage.show(context, "Where it came from", [story.id], None, marks, frame.room()):
            put(heading("Where it came from", _lone_origin(story)))
    put(lineage.relatives(story.id, context))
    put(_standing(story))
    put(_statuses(story, queries))
    put(_versions(story, queries))
    put(_reach(story, context))


def _header(story: Story, queries: Queries) -> Html:
    state = story.state
    words = glossary.memory(state.content, story.id)
    title = formatting.shorten(words, _HEADLINE)
    fields = {
        "owner": state.owner,
        "scope": state.scope,
        "tier": state.tier,
        "key": state.key,
        "store": state.store,
        "expires": None if state.expires_at is None else formatting.local_time(state.expires_at),
        "id": story.id,
    }
    about = dotted(*(f"{name} {formatting.shorten(v, 100)}" for name, v in fields.items() if v))
    successor, timeline = state.superseded_by, None
    if turn := queries.lookup.last_turn_using(story.id):
        row_url = address.to(page="timeline", at=turn.id, row=story.id)
        timeline = link(row_url, "See it on the timeline")
    return tag(
        "div.memory-header",
        aside(link(address.to(page="memories", **memories.list_state()), "← All memories")),
        heading(tag("bdi", title), level=1),
        tag(
            "div.verdict-line",
            story.status and parts.status(story.status),
            None if successor else _status_in_words(story),
            successor
            and tag(
                "span",
                "Replaced by ",
                parts.memory_link(successor, story.history.memory(successor).state.content, 120),
            ),
            tag("span", "Its write is not known to be committed.") if state.pending else None,
        ),
        aside(about, timeline and [" · ", timeline]),
        fold("The whole text", text(words, _TEXT_SHOWN)) if title != words else None,
        fold("Metadata", text(formatting.text(state.metadata), _TEXT_SHOWN))
        if state.metadata
        else None,
    )


def _status_in_words(story: Story) -> Content:
    """Explain the status, unless it claims more than the evidence bears out."""
    status, earned = story.status, story.earned
    is_doubted = level(earned.status) < level(status)
    if status is not None and not is_doubted:
        return tag("span", glossary.status(status), ".")
    failed = sum(gate.passed is False for gate in earned.gates)
    whose = "says the provider, but the" if status else f"{glossary.status(None)}. The"
    gates = f"It fails {failed} of {len(earned.gates)} gates." if status and failed else None
    return [tag("span", f"{whose} evidence earns it"), parts.status(earned.status), gates]


def _lone_origin(story: Story) -> str:
    state = story.state
    origin = "Its origin is not recorded"
    if state.likely_origin is not None:
        origin = f"It is {glossary.origin(state)}, and {glossary.TRUST[story.trust]}"
    if state.inference is not None:
        origin += f"; the inference rests on {state.inference.place}"
    source = f"; its source is {formatting.shorten(state.source, 200)}" if state.source else ""
    return f"{origin}{source}. No summary, correction or link joins it to another memory."


def _standing(story: Story) -> Html:
    said = story.state.reported_status
    reported = tag(
        "div.card",
        aside("The provider says"),
        tag("div.verdict-line", parts.status(said), glossary.status(said) + ".")
        if said
        else tag("div", "Nothing: it reports no status."),
        None if word(said) == word(story.status) else aside(_why_retired(story)),
    )
    earned = tag(
        "div.card",
        aside("The recorded evidence earns it"),
        tag(
            "div.verdict-line",
            parts.status(story.earned.status),
            parts.sentence(story.earned.reason),
        ),
    )
    return join(
        heading("How far it can be trusted", "To be canonical, a memory must pass all six gates."),
        tag("div.grid", reported, earned),
        table(
            "gates",
            ("Gate", "Result", "Why", "What would change it"),
            map(_gate, story.earned.gates),
        ),
    )


def _why_retired(story: Story) -> str:
    """Say where a status comes from that the provider did not report."""
    state, cause = story.state, "it was deleted"
    if not is_retired(state.status) and state.expires_at is not None:
        cause = f"its expiry passed at {formatting.local_time(state.expires_at)}"
    elif story.status == DEPRECATED:
        cause = "it was replaced"
    return f"memspan shows it as {story.status}, because {cause}."


def _gate(gate: Gate) -> Html:
    result = parts.badge(palette.GATES[gate.passed], messages.gate_result(gate))
    name = tag("b", _GATES.get(gate.name, gate.name))
    return row(name, result, parts.sentence(gate.detail), parts.sentence(gate.would_change))


def _reach(story: Story, context: Context) -> Html:
    turns = context.queries.reach(story, address.number("rows") or 0, _TURNS_SHOWN)
    if not turns.total:
        return heading("The turns that it reached", "No recorded turn retrieved or loaded it.")
    summary = "No prompt is known to have held it"
    if story.loaded_in:
        summary = f"It was in the prompt of {formatting.count(len(story.loaded_in), 'turn')}"
    if further := len(story.reached) - len(story.loaded_in):
        summary += f". Memories made from it reached {formatting.count(further, 'other turn')}"
    suspects = context.findings.suspects_among([turn.id for turn, _ in turns.items])
    context.queries.turns.prefetch_numbers(turn for turn, _ in turns.items)
    rows = (
        _reached(turn, facts, story, suspects.get(turn.id), context) for turn, facts in turns.items
    )
    return join(
        heading("The turns that it reached", f"{summary}. The newest come first."),
        table("reach", ("Turn", "Answer", "Loaded"), rows),
        parts.pager(turns, _TURNS_SHOWN, "Turns", "rows"),
    )


def _reached(
    turn: TurnSummary, facts: list[Fact], story: Story, suspect: Suspect | None, context: Context
) -> Html:
    own = [fact for fact in facts if fact.id == story.id]
    descendants = [fact for fact in facts if fact.id != story.id]
    how: list[Content] = [parts.loaded(fact) for fact in own]
    how += [
        aside(f"as version {fact.version.number}")
        for fact in own
        if fact.version and fact.version is not story.state.version
    ]
    how += [
        tag("div", "through ", parts.memory_link(fact.id, fact.content, 90))
        for fact in descendants[:_FACTS_SHOWN]
    ]
    return row(
        [
            parts.turn_link(turn, context.queries),
            aside(dotted(parts.session(turn.session), formatting.local_time(turn.started))),
        ],
        [
            tag("bdi", formatting.shorten(turn.output or "", parts.LINE) or "(not captured)"),
            tag("div", parts.severity(suspect.severity)) if suspect else None,
        ],
        [how, parts.folded(len(descendants) - _FACTS_SHOWN, "descendant")],
    )


def _statuses(story: Story, queries: Queries) -> Html:
    if not story.events:
        return heading("Its history", "It was named by another operation, but never seen itself.")
    held = [*(event.after.status for event in story.events), story.status]
    runs = [next(run) for _, run in groupby(held, key=word)]
    path: list[Content] = [["→", parts.status(status)] for status in runs[-_STATUSES_SHOWN:]]
    path[0] = ["…", path[0]] if len(runs) > _STATUSES_SHOWN else parts.status(runs[0])
    title = tag("b", "Status over time")
    events = cut(story.events, _EVENTS_SHOWN, address.number("first") or 0)
    rows = (_event(event, story, queries) for event in events.items)
    return join(
        heading("Its history"),
        tag("div.verdict-line.path", title, path) if len(runs) > 1 else None,
        table("history", ("When", "What happened", "Status after"), rows),
        parts.pager(events, _EVENTS_SHOWN, "Events", "first"),
    )


def _event(event: Event, story: Story, queries: Queries) -> Html:
    words = messages.event(event, story.history)
    what = text(words[:1].upper() + words[1:], 800)
    return row(_when(event.operation, queries), what, parts.status(event.after.status))


def _when(op: Operation, queries: Queries) -> Content:
    turn = parts.turn_link(queries.turn(op.turn), queries, 90) if op.turn else "In the background"
    return [turn, aside(formatting.local_time(op.ended))]


def _versions(story: Story, queries: Queries) -> Html:
    if len(story.versions) < 2:
        return join()
    pairs = list(zip([None, *story.versions], story.versions, strict=False))[::-1]
    shown = cut(pairs, _VERSIONS_SHOWN, address.number("versions") or 0)
    rows = (
        row(
            tag("b", str(version.number)),
            [
                _change(before, version),
                None if version.written else aside("Seen in a search; its write was not recorded."),
                aside("Trimmed when it was recorded.") if version.trimmed else None,
            ],
            _when(version.operation, queries),
        )
        for before, version in shown.items
    )
    key = ["The newest first, with what was ", tag("del", "removed"), " and ", tag("ins", "added")]
    return join(
        heading(formatting.count(len(pairs), "version"), key, "."),
        table("versions", ("Version", "Text", "When"), rows),
        parts.pager(shown, _VERSIONS_SHOWN, "Versions", "versions"),
    )


def _change(before: Version | None, version: Version) -> Html:
    if before is None or before.content is None or version.content is None:
        return text(formatting.text(version.content), 2 * parts.TEXT_SHOWN)
    return difference(formatting.text(before.content), formatting.text(version.content))


def difference(old: str, new: str) -> Html:
    """Show the change word by word, and leave out long unchanged stretches."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    shortest = min(len(before), len(after))
    head = next((n for n in range(shortest) if before[n] != after[n]), shortest)
    tail = next((n for n in range(shortest - head) if before[~n] != after[~n]), shortest - head)
    start, end = "".join(after[:head]), "".join(after[len(after) - tail :])
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    # Matching takes quadratic time, so a very long change is shown as one replacement.
    steps = [("replace", 0, len(before), 0, len(after))]
    if max(len(before), len(after)) <= _WORDS_COMPARED:
        steps = list(difflib.SequenceMatcher(None, before, after).get_opcodes())
    pieces: list[Content] = []
    for step, i, j, k, m in steps:
        removed, added = "".join(before[i:j]), "".join(after[k:m])
        if step == "equal":
            pieces.append(_abridged(added))
        else:
            pieces.append(removed and tag("del", text(removed, 5 * parts.TEXT_SHOWN)))
            pieces.append(added and tag("ins", text(added, 5 * parts.TEXT_SHOWN)))
    return tag("span.text", _abridged(start), pieces, _abridged(end), dir="auto")


def _abridged(same: str) -> Content:
    if len(same) <= 3 * _CONTEXT:
        return same
    gap = tag("span.aside", f" … {len(same) - 2 * _CONTEXT:,} unchanged characters … ")
    return [same[:_CONTEXT], gap, same[-_CONTEXT:]]
