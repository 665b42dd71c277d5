"""The report of one turn: what was said, the verdict, and the evidence for it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from memspan.conventions import Kind, Role
from memspan_collector import atomic_write
from memspan_collector.formatting import count, iso_time, listing, short_id, shorten
from memspan_collector.history.facts import Fact, how_known
from memspan_collector.history.memory import Event
from memspan_collector.history.selection import Selection
from memspan_collector.model import Operation
from memspan_collector.presentation import messages
from memspan_collector.presentation.markup import (
    Content,
    Html,
    aside,
    dotted,
    heading,
    note,
    pair,
    row,
    table,
    tag,
    text,
)
from memspan_collector.queries import complaints
from memspan_collector.queries.complaints import Complaint
from memspan_collector.queries.queries import Queries
from memspan_collector.report import cards, page, prompt
from memspan_collector.report.redaction import WITHHELD, TurnRedaction
from memspan_collector.rules.findings import Replay
from memspan_collector.storage import PathLike

_FINDINGS_SHOWN, _SEARCHES_SHOWN, _ROWS_SHOWN = 30, 20, 200
_MEMORIES_TRACED, _EVENTS_SHOWN = 8, 10
_DIALOGUE_SHOWN = 20_000
_OTHERS_WITHHELD = (
    f"This turn involves another user, whose text is left out or replaced by {WITHHELD}. "
    "Ids remain, and the answer may still put that text in other words."
)


@dataclass(frozen=True)
class TurnReport:
    title: str
    remarks: list[str]
    """What the report leaves out, for the person who is about to share it."""
    fragment: str = field(repr=False)

    @property
    def html(self) -> str:
        """The whole page."""
        return page.page(self.title, self.fragment)

    def save(self, path: PathLike) -> None:
        """Write the page to a file that only its owner can read."""
        with atomic_write.replacing(Path(path), 0o600) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        return self.fragment


def file_name(turn: str) -> str:
    """Return a file name, with no extension, for a turn whose id may have any characters."""
    return f"memspan-{re.sub(r'[^A-Za-z0-9]+', '-', short_id(turn))[:60]}"


def build(
    queries: Queries,
    turn: str,
    policy: str | None = None,
    expect: str | None = None,
    *,
    content: bool = True,
) -> TurnReport:
    """Without `expect`, a turn that was marked bad gets the `why` that its feedback calls for."""
    replay = queries.replay(turn, policy)
    id_ = replay.turn.id
    if expect is None:
        complaint = complaints.explain(replay, queries)
    else:
        complaint = Complaint(expect, False, queries.why_text_or_id(id_, expect))
    context = queries.context(id_)
    redaction = TurnRedaction(replay, context, complaint, queries, with_text=content)
    remarks = [_OTHERS_WITHHELD] * redaction.involves_others
    if not content:
        remarks = [
            "All recorded text is left out, and so are the ids of memories, users and sessions."
        ]
    fragment = page.fragment(
        _dialogue(replay, redaction),
        map(note, remarks),
        _why(complaint, redaction),
        _findings(replay, redaction, queries),
        _memories(replay, redaction),
        _traces(replay, complaint, redaction),
        prompt.chat_history(context, redaction),
        prompt.contents(context, replay, redaction),
        _changes(replay, redaction),
        tag("footer.aside", f"Made by memspan, under the {queries.policy(policy)} policy."),
    )
    return TurnReport(f"memspan: turn {short_id(id_)}", remarks, fragment)


def _dialogue(replay: Replay, redaction: TurnRedaction) -> Iterator[Content]:
    def said(words: str | None) -> Html:
        if words is None:
            return tag("span.aside", "(not captured)")
        return cards.words(redaction.words(words), _DIALOGUE_SHOWN)

    turn = replay.turn
    session, user = messages.session_and_user(turn) if redaction.with_text else (None, None)
    about = dotted(
        _utc(turn.started),
        session and f"session {shorten(session, 120)}",
        user and f"user {shorten(user, 120)}",
        f"id {shorten(turn.id, 120)}",
        turn.inferred and f"inferred from {turn.inferred}",
    )
    rows = [pair("Question", tag("b", said(turn.input))), pair("Answer", said(turn.output))]
    if (feedback := replay.feedback) is not None:
        rows.append(pair("Feedback", said(messages.feedback(feedback))))
        if not redaction.with_text:
            rows[-1] = pair("Feedback", messages.feedback(feedback.without_content()))
    yield heading(f"Memory report for turn {short_id(turn.id)}", about, level=1)
    yield tag("div.dialogue.pairs", rows)


def _why(complaint: Complaint | None, redaction: TurnRedaction) -> Content:
    if complaint is None:
        return None
    expected = cards.words(redaction.words(messages.expected(complaint)))
    named = _numbered(complaint.diagnosis.memories[:1], redaction)
    return cards.diagnosis(complaint.diagnosis, redaction, pair("Expected", expected), named)


def _numbered(ids: Sequence[str], redaction: TurnRedaction) -> Content:
    """Without text a card has no message, so this row says which memories it is about."""
    if redaction.with_text or not ids:
        return None
    return pair("About", listing([redaction.memory(id_, None) for id_ in ids]))


def _findings(replay: Replay, redaction: TurnRedaction, queries: Queries) -> Iterator[Content]:
    for found in replay.findings[:_FINDINGS_SHOWN]:
        yield cards.finding(found, redaction, _numbered(found.memories, redaction))
    yield cards.more(replay.findings, _FINDINGS_SHOWN, "finding")
    if not replay.findings:
        unseen = None if replay.facts else queries.unseen(Selection())
        if unseen:
            yield note(f"{messages.unseen(unseen)[0]}, so the rules had little to check.")
        else:
            blind = any(fact.loaded is None for fact in replay.facts)
            caveat = " Not every load is on record, so some rules could not run." * blind
            yield note("No rule found a problem in this turn.", caveat)
    for line in messages.turn_notes(_as_shown(replay, redaction)):
        yield note(text(redaction.words(line) or line, 600), tone="warning")


def _as_shown(replay: Replay, redaction: TurnRedaction) -> Replay:
    """For a report without text, return the turn without queries, reasons and errors' messages."""
    if redaction.with_text:
        return replay
    return replace(replay, operations=[op.without_content() for op in replay.operations])


def _memories(replay: Replay, redaction: TurnRedaction) -> Iterator[Content]:
    searches = replay.of_kind(Kind.RETRIEVE)
    if not (searches or replay.facts):
        yield heading("Memories", "No search or load is on record.")
        return
    yield heading("Memories", messages.tally(replay))
    lines = [tag("li", _search(op, redaction)) for op in searches[:_SEARCHES_SHOWN]]
    yield tag("ol.searches" if searches[1:] else "ul.searches", lines)
    yield cards.more(searches, _SEARCHES_SHOWN, "search", "searches")
    facts = replay.facts
    if len(facts) > _ROWS_SHOWN:
        facts = sorted(facts, key=lambda fact: (fact.id not in replay.at_fault, not fact.loaded))
    if facts:
        rows = (_fact(fact, replay, searches, redaction) for fact in facts[:_ROWS_SHOWN])
        yield table("facts", ["Rank", "Memory", "Loaded"], rows)
        yield cards.more(facts, _ROWS_SHOWN, "memory", "memories")


def _search(op: Operation, redaction: TurnRedaction) -> str:
    outcome = f"failed ({op.error})" if op.failed else count(len(op.having(Role.HIT)), "hit")
    return redaction.sentence(messages.search(op)) or f"Searched or listed: {outcome}"


def _fact(fact: Fact, replay: Replay, searches: list[Operation], redaction: TurnRedaction) -> Html:
    hit = fact.hit
    remarks = [*messages.remarks(fact), f"id {shorten(fact.id, 80)}"]
    if redaction.hides_memory(fact.id) or not redaction.with_text:
        remarks = ["dropped by the app"] * (fact.selected is False)
    details = dotted(
        fact.status and tag("b", f"{fact.status} at the time"),
        f"now {fact.status_now or 'live'}" if fact.status_now != fact.status else None,
        messages.searches_finding(fact, searches),
        *(redaction.sentence(remark) or remark for remark in remarks),
    )
    return row(
        [
            "" if hit is None or hit.rank is None else str(hit.rank),
            None if hit is None or hit.score is None else aside(f"score {hit.score:.3g}"),
        ],
        [cards.words(redaction.memory(fact.id, fact.content)), aside(details)],
        [tag("b", messages.loaded(fact)), aside(how_known(fact))],
        style="at-fault" if fact.id in replay.at_fault else "loaded" if fact.loaded else "",
    )


def _traces(replay: Replay, complaint: Complaint | None, redaction: TurnRedaction) -> Content:
    """Show the past of the memories that the verdict names, up to the end of the turn."""
    named = [*(complaint.diagnosis.memories[:1] if complaint else ())]
    named += [id_ for found in replay.findings if found.is_agent_fault for id_ in found.memories]
    own = [id_ for id_ in dict.fromkeys(named) if not redaction.hides_memory(id_)]
    end, blocks = replay.last.position, []
    for memory in replay.history.fetch(own[:_MEMORIES_TRACED]):
        # A memory that was stored too late has no past, and its first write is the evidence.
        events = [event for event in memory.events if event.position <= end] or memory.events[:1]
        if events:
            title = cards.words(redaction.memory(memory.id, events[-1].after.content), 300)
            rows = [
                pair(_utc(event.operation.ended), _event(event, replay, redaction))
                for event in events[-_EVENTS_SHOWN:]
            ]
            earlier = cards.more(events, _EVENTS_SHOWN, "earlier change")
            blocks.append(tag("div.card", tag("b", title), earlier, tag("div.pairs.wide", rows)))
    return [heading("History of the memories involved"), blocks] if blocks else None


def _changes(replay: Replay, redaction: TurnRedaction) -> Content:
    rows = [
        row(
            cards.words(redaction.memory(event.memory, messages.event_subject(event))),
            _event(event, replay, redaction),
        )
        for event in replay.changes[:_ROWS_SHOWN]
    ]
    idle = messages.idle_writes(_as_shown(replay, redaction))[:_SEARCHES_SHOWN]
    if not (rows or idle):
        return None
    return [
        heading("What the turn changed"),
        table("changes", ["Memory", "Change"], rows) if rows else None,
        cards.more(replay.changes, _ROWS_SHOWN, "change"),
        (note(redaction.sentence(line) or line) for line in idle),
    ]


def _event(event: Event, replay: Replay, redaction: TurnRedaction) -> Html:
    is_own = event.operation.user in (None, replay.user) and not redaction.hides_memory(
        event.memory
    )
    described = is_own and redaction.sentence(messages.event(event, replay.history))
    return text(described or event.change.replace("_", " "), cards.TEXT_SHOWN)


def _utc(nanoseconds: int) -> str:
    """A report may be read in any time zone."""
    return f"{iso_time(nanoseconds)[:19].replace('T', ' ')} UTC"
