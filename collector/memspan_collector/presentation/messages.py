"""Plain words for analysis results, so that the CLI and the viewer say the same thing.

Everything here is plain text that may hold users' words: escape it where it is shown.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from urllib import parse

from memspan.conventions import Kind, Presence, Role
from memspan_collector.formatting import (
    NOT_CAPTURED,
    count,
    listing,
    quote,
    short_id,
    shorten,
    text,
)
from memspan_collector.history import tool_use
from memspan_collector.history.chat_history import ChatHistory, EarlierMessage, Fate, Summary
from memspan_collector.history.earned import Gate
from memspan_collector.history.facts import Fact
from memspan_collector.history.history import History, WriteOutcome, merge_outcome
from memspan_collector.history.memory import Change, Event, Version
from memspan_collector.history.newer import Lead
from memspan_collector.history.settings import Settings
from memspan_collector.model import Health, Operation, TurnSummary
from memspan_collector.queries.complaints import Complaint
from memspan_collector.queries.memories import Tally
from memspan_collector.rules.coverage import Unseen
from memspan_collector.rules.findings import Replay
from memspan_collector.rules.rule import Clue

NO_STATUS = "not reported"
_REASON_SHOWN = 300


def version_text(version: Version | None) -> str:
    if version is None:
        return NOT_CAPTURED
    return text(version.content) + (" [trimmed]" if version.trimmed and version.content else "")


def yes_no(answer: bool | None) -> str:
    return "unknown" if answer is None else "yes" if answer else "no"


def loaded(fact: Fact) -> str:
    return "in part" if fact.presence is Presence.PARTIAL else yes_no(fact.loaded)


def remarks(fact: Fact) -> list[str]:
    """Return notes on a memory in a turn: dropped, trimmed, changed since, and so on."""
    said = []
    if fact.retrieved is False:
        said.append("not retrieved in this turn")
    if fact.selected is False:
        said.append("dropped by the app" + (f": {fact.drop_reason}" if fact.drop_reason else ""))
    if fact.version is not None and fact.version.trimmed:
        said.append("text trimmed when recorded")
    if fact.text_changed_since:
        said.append(f"the latest version reads {quote(fact.memory.state.content)}")
    return said


LEAD = "newer, perhaps on the same thing:"


def leads(fact: Fact) -> list[Lead]:
    """Return the newer memories to show beside a memory: none if it was left out of the prompt."""
    return [] if fact.loaded is False else fact.leads


def tally(replay: Replay) -> str:
    parts = []
    for verb, answers in (
        ("retrieved", [fact.retrieved for fact in replay.facts]),
        ("loaded", [fact.loaded for fact in replay.facts]),
    ):
        if not answers or any(answer is not None for answer in answers):
            parts.append(f"{answers.count(True):,} {verb}")
        if None in answers:
            parts.append(f"{answers.count(None):,} not known to be {verb} or not")
    return ", ".join(parts)


def closing_calls(replay: Replay) -> str | None:
    """List the tool calls that ended the turn, which are all or part of its answer."""
    return "\n".join(map(str, tool_use.closing_calls(replay))) or None


def old_version_matched(tally: Tally) -> str | None:
    """Say so if a search matched a text that the memory no longer has."""
    if tally.old_version is None:
        return None
    which = f"version {tally.old_version.number} of {len(tally.memory.versions)}"
    return f"An old text, {which}. It now says {quote(tally.memory.state.content)}."


def memory_matched(fact: Fact) -> str:
    """Introduce the memory through which a search found a turn."""
    return "In its prompt" + ", as an old version of a memory" * fact.text_changed_since


def searches_finding(fact: Fact, searches: Sequence[Operation]) -> str | None:
    """Name the searches that returned a memory, if the turn had several."""
    found = {op.span for op, _ in fact.hits}
    numbers = [number for number, op in enumerate(searches, 1) if op.span in found]
    return f"from {numbered('search', numbers, 'searches')}" if numbers and searches[1:] else None


def search(op: Operation) -> str:
    asked = "Listed memories" if op.query is None else f"Searched for {quote(op.query)}"
    if op.method in ("get", "aget") and op.query is not None:
        asked = f"Fetched {quote(op.query)}"
    elif op.query is None and op.method not in ("get_all", "search", "asearch"):
        asked = "Searched"
    store = None if op.is_from_tool_call else op.store
    where = "".join(
        f" {word} {value}" for word, value in (("in", store), ("owned by", op.owner)) if value
    )
    outcome = f"failed ({op.failure})" if op.failed else count(len(op.having(Role.HIT)), "hit")
    direction = ", lower scores are better" if op.lower_is_better else ""
    remark = f"; the provider adds “{shorten(op.reason, _REASON_SHOWN)}”" if op.reason else ""
    source = f"; inferred from {op.inferred}" if op.is_from_tool_call else ""
    return f"{asked}{where}: {outcome}{direction}{remark}{source}"


def event(happened: Event, history: History) -> str:
    op, before, after = happened.operation, happened.before, happened.after
    others = listing([history.memory(id_).named(op) for id_ in happened.others])
    words = {
        Change.STORED: "stored",
        Change.UPDATED: "updated",
        Change.SUMMARIZED: f"summarised from {others or 'no named source'}",
        Change.FIRST_SEEN: "first seen; it predates the recording",
        Change.CHANGED_OUT_OF_SIGHT: "changed out of sight",
        Change.OLD_VERSION_RETURNED: "a search returned this older version",
        Change.SUPERSEDED: f"superseded by {others}" if others else "superseded",
        Change.TRANSITION: "status set" + (f" on the evidence of {others}" if others else ""),
        Change.LINKED: f"{op.relation} {others}",
        Change.FORGOTTEN: "forgotten",
        Change.FAILED: f"{op.kind} failed ({op.failure}); nothing changed",
    }[happened.change]
    parts = [words]
    outcome = merge_outcome(happened, history)
    if happened.change is Change.STORED and outcome not in (None, WriteOutcome.NEW):
        parts[0] += f" ({str(outcome).replace('_', ' ')})"
    if before.version is not None and after.version is not before.version:
        parts.append(f"was {quote(before.content)}")
    if after.status != before.status and happened.change is not Change.FORGOTTEN:
        now = after.status or "live again"
        parts.append(f"{before.status} → {now}" if before.status else f"now {now}")
    if op.is_from_tool_call:
        parts.append(f"inferred from {op.inferred}")
    if op.pending:
        parts.append("pending, not known to be committed")
    if op.approved_by:
        parts.append(f"approved by {op.approved_by}")
    if op.reason:
        parts.append(f"reason: {shorten(op.reason, _REASON_SHOWN)}")
    return "; ".join(parts)


def event_subject(happened: Event) -> str:
    """Return the text that an event wrote or saw, or else the text that the memory held."""
    if happened.change is Change.FAILED:
        attempts = (m.content for m in happened.operation.mentions if m.id == happened.memory)
        if (attempt := next(attempts, None)) is not None:
            return text(attempt)
    return version_text(happened.version or happened.after.version)


def idle_writes(replay: Replay) -> list[str]:
    """Describe writes and deletes that named no memory, and so are in no memory's history."""
    lines = []
    for op in replay.of_kind(Kind.STORE, Kind.FORGET):
        if not op.mentions and not op.gaps:
            what = f"{op.method or op.kind}" + (f" of {quote(op.input)}" if op.input else "")
            lines.append(f"The {what} {_idle_outcome(op)}")
    return lines


def _idle_outcome(op: Operation) -> str:
    if op.failed:
        return f"failed ({op.failure})"
    if op.pending:
        return "was queued; what it stored is not known"
    return "stored nothing" if op.kind is Kind.STORE else "removed nothing"


def turn_notes(replay: Replay) -> list[str]:
    """Describe what went wrong in the turn, and what its record lacks."""
    notes = []
    if replay.error:
        notes.append(f"The turn ended in an error: {replay.error}")
    if not replay.finished:
        notes.append("The turn's end is not on record: it is still running, or its process died.")
    if replay.missing_spans:
        notes.append(f"{count(replay.missing_spans, 'span')} of this turn never arrived.")
    if trimmed := sum(op.trimmed or 0 for op in replay.operations):
        notes.append(f"{count(trimmed, 'value')} trimmed when recorded.")
    if masked := sum(op.masked or 0 for op in replay.operations):
        notes.append(f"{count(masked, 'secret-like string')} masked.")
    notes += [f"A load failed: {op.failure}" for op in replay.of_kind(Kind.LOAD) if op.failed]
    gaps = dict.fromkeys(gap for op in replay.operations for gap in op.gaps or ())
    notes += [f"Not recorded: {gap}." for gap in gaps]
    if replay.facts and not replay.of_kind(Kind.LOAD, Kind.PROMPT):
        notes.append(
            "No prompt was seen, so what was loaded is unknown. `memspan doctor` lists the model "
            "clients that are observed; with any other, pass the prompt to turn.prompt()."
        )
    return notes


def chat_history(history: ChatHistory) -> list[str]:
    """Describe what became of the session's earlier messages, if the prompt carries any."""
    if not history.is_carried and Fate.UNKNOWN not in history.fates.values():
        return []
    said = {
        Fate.KEPT: "in the prompt",
        Fate.SUMMARIZED: "replaced by a summary",
        Fate.TRIMMED: "trimmed",
        Fate.UNKNOWN: "not in the recorded part of the prompt",
    }
    lines = []
    for fate, words in said.items():
        if messages := [message for message, its in history.fates.items() if its is fate]:
            lines.append(
                f"{count(len(messages), 'earlier message')} {words} ({turns_of(messages)})"
            )
    return lines


def summary_origin(summary: Summary, shown: TurnSummary) -> str:
    if summary.made_in is None:
        return "the call that wrote it is not on record"
    sources = [turns_of(summary.sources)] * bool(summary.sources)
    sources += ["an earlier summary"] * (summary.extends is not None)
    turn = "this turn" if summary.made_in.id == shown.id else f"turn {short_id(summary.made_in.id)}"
    return f"written in {turn}, from {' and '.join(sources)}"


def turns_of(messages: Sequence[EarlierMessage]) -> str:
    return numbered("turn", (message.number for message in messages))


def numbered(noun: str, numbers: Iterable[int], plural: str | None = None) -> str:
    """Name things by their numbers, as in "turns 1 to 3, 7"."""
    ordered = sorted(set(numbers))
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    ]
    ranges = [f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs]
    if len(ranges) > _RANGES_LISTED:
        ranges[_RANGES_LISTED - 1 : -1] = ["…"]
    return f"{plural or noun + 's' if ordered[1:] else noun} {', '.join(ranges)}"


def session_and_user(turn: TurnSummary) -> list[str | None]:
    ids = ((turn.session, turn.session_inferred), (turn.user, turn.user_inferred))
    return [id_ and id_ + " (inferred)" * inferred for id_, inferred in ids]


def side_call(purpose: str) -> str:
    return "a side call" + ("" if purpose == "other" else f" for a {purpose}")


def feedback(op: Operation) -> str:
    return ("good" if op.feedback_ok else "bad") + (f": {op.reason}" if op.reason else "")


def expected(complaint: Complaint) -> str:
    return quote(complaint.expected) + " (inferred from the note)" * complaint.from_note


def losses(health: Health) -> list[str]:
    """Describe what the whole recording is known to lack."""
    counted = [
        (health.lost_spans, "span", "lost"),
        (health.rejected, "line", "unreadable"),
        (health.trimmed_values, "value", "trimmed"),
        (sum(health.gaps.values()), "gap", "in what was recorded"),
    ]
    return [f"{count(number, noun)} {state}" for number, noun, state in counted if number]


def gate_result(gate: Gate) -> str:
    return "unknown" if gate.passed is None else "passed" if gate.passed else "failed"


def clue(piece: Clue, beside_turn: str | None) -> str:
    elsewhere = (
        f", in turn {short_id(piece.turn)}" if piece.turn and piece.turn != beside_turn else ""
    )
    return f"{piece.how}: {piece.text}{elsewhere}"


_RANGES_LISTED = 6
_UNSEEN = {
    Unseen.EVERYTHING: (
        "No turn or memory is recorded",
        "Start your agent with `memspan run -- python app.py`, or name its data folder with "
        "--dir. If you did, `memspan doctor` shows whether recording is switched off.",
    ),
    Unseen.MATCHES: ("No turn fits these filters", "Widen or remove them."),
    Unseen.TURNS: (
        "No turn was seen",
        "No model call was recognised, so no prompt could be checked. `memspan doctor` lists what "
        "memspan can see. Otherwise put each question's work inside "
        "`with memspan.turn(question):`. For a script that only adds and searches, use "
        "`memspan check` and `memspan why --expect TEXT`.",
    ),
    Unseen.MEMORY: (
        "No memory was seen",
        "There was no search or write, and no prompt carried chat history from an earlier turn. "
        "`memspan doctor` names installed libraries that memspan cannot see; record one with "
        "`memspan.wrap(memory, mapping)`.",
    ),
}


def unseen(what: Unseen) -> tuple[str, str]:
    """Return a title and advice. Code in the advice is between backticks."""
    return _UNSEEN[what]


def turn_link(settings: Settings, turn: TurnSummary | None) -> str | None:
    """Return the address of a turn's page in the viewer."""
    viewer = settings.viewer_url.rstrip("/")
    return None if turn is None else f"{viewer}/?turn={parse.quote(turn.id)}"
