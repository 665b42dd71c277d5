"""Plain words for analysis results, so that the CLI and the viewer say the same thing.

Everything here is plain text that may hold users' words: escape it where it is shown.
"""

import json
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any

from memspan.conventions import Kind, Presence, Role
from memspan_collector.analysis.history import History
from memspan_collector.analysis.memory import Change, Event, Version
from memspan_collector.analysis.replay import Fact, Replay
from memspan_collector.analysis.usage import Evidence, Use
from memspan_collector.model import Health, Operation

NOT_CAPTURED = "(text not captured)"
NO_STATUS = "not reported"
_QUOTED = 60
_LISTED = 4


def text(content: Any) -> str:
    if content is None:
        return NOT_CAPTURED
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def version_text(version: Version | None) -> str:
    if version is None:
        return NOT_CAPTURED
    return text(version.content) + (" [trimmed]" if version.trimmed and version.content else "")


def shorten(words: str, limit: int) -> str:
    line = " ".join(words[: limit * 4].split())
    return line if len(line) <= limit >= len(words) // 4 else line[: limit - 1].rstrip() + "…"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def iso_time(nanoseconds: int) -> str:
    return _datetime(nanoseconds).isoformat(timespec="microseconds")


def local_time(nanoseconds: int) -> str:
    return f"{_datetime(nanoseconds).astimezone():%Y-%m-%d %H:%M:%S}"


def _datetime(nanoseconds: int) -> datetime:
    seconds, rest = divmod(nanoseconds, 1_000_000_000)
    return datetime.fromtimestamp(seconds, timezone.utc).replace(microsecond=rest // 1000)


def yes_no(answer: bool | None) -> str:
    return "unknown" if answer is None else "yes" if answer else "no"


def loaded(use: Use) -> str:
    return "in part" if use.presence is Presence.PARTIAL else yes_no(use.loaded)


def how_known(use: Use) -> str:
    """Why memspan says that a memory was loaded, was not, or cannot tell."""
    if use.load_evidence is Evidence.OBSERVED and use.check is not None:
        prompt, check = use.check
        if not use.loaded:
            return "reported as loaded, but not in the prompt" if use.loads else "not in the prompt"
        seen = "cut short in" if use.presence is Presence.PARTIAL else "seen in"
        return f"{seen} {_message(prompt, check.message)}"
    if use.load_evidence is Evidence.REPORTED:
        if not use.loaded:
            return "not among the app's reported loads"
        return "reported by the app, as history" if use.historical else "reported by the app"
    if use.presence is Presence.UNKNOWN:
        return "too short or ambiguous to tell from the prompt"
    return "no load or prompt on record"


def _message(prompt: Operation, index: int | None) -> str:
    if index is None:
        return "the prompt"
    messages = prompt.messages or []
    role = f" ({messages[index].role})" if index < len(messages) else ""
    return f"prompt message {index + 1}{role}"


def remarks(fact: Fact) -> list[str]:
    """What else a reader should know about one row of a turn."""
    use, said = fact.use, []
    if use.retrieved is False:
        said.append("not retrieved in this turn")
    if use.selected is False:
        said.append("dropped by the app" + (f": {use.drop_reason}" if use.drop_reason else ""))
    if fact.version is not None and fact.version.trimmed:
        said.append("text trimmed when recorded")
    if fact.text_changed_since:
        said.append(f"the latest version reads {_quote(fact.now.content)}")
    return said


def tally(replay: Replay) -> str:
    answers = [fact.use.loaded for fact in replay.facts]
    retrieved = sum(bool(fact.use.retrieved) for fact in replay.facts)
    parts = [f"{retrieved:,} retrieved"]
    if not answers or any(answer is not None for answer in answers):
        parts.append(f"{answers.count(True):,} loaded")
    if None in answers:
        parts.append(f"{answers.count(None):,} not known to be loaded or not")
    return ", ".join(parts)


def search(op: Operation) -> str:
    asked = "Listed memories" if op.query is None else f"Searched for {_quote(op.query)}"
    if op.method in ("get", "aget") and op.query is not None:
        asked = f"Fetched {_quote(op.query)}"
    elif op.query is None and op.method not in ("get_all", "search", "asearch"):
        asked = "Searched"
    where = "".join(
        f" {word} {value}" for word, value in (("in", op.store), ("owned by", op.owner)) if value
    )
    outcome = f"failed ({op.failure})" if op.failed else count(len(op.having(Role.HIT)), "hit")
    return f"{asked}{where}: {outcome}" + (
        ", lower scores are better" if op.lower_is_better else ""
    )


def event(happened: Event, history: History) -> str:
    op, before, after = happened.operation, happened.before, happened.after
    others = _names(happened.others, history, op)
    words = {
        Change.STORED: "stored again" if before.version else "stored",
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
    if before.version is not None and after.version is not before.version:
        parts.append(f"was {_quote(before.content)}")
    if after.status != before.status and happened.change is not Change.FORGOTTEN:
        now = after.status or "live again"
        parts.append(f"{before.status} → {now}" if before.status else f"now {now}")
    if op.pending:
        parts.append("pending, not known to be committed")
    if op.approved_by:
        parts.append(f"approved by {op.approved_by}")
    if op.reason:
        parts.append(f"reason: {shorten(op.reason, 300)}")
    return "; ".join(parts)


def event_subject(happened: Event) -> str:
    """The text that an event is about: what was written or seen, or else what the memory held."""
    if happened.change is Change.FAILED:
        attempts = (m.content for m in happened.operation.mentions if m.id == happened.memory)
        if (attempt := next(attempts, None)) is not None:
            return text(attempt)
    return version_text(happened.version or happened.after.version)


def idle_writes(replay: Replay) -> list[str]:
    """Writes and deletes that named no memory, and so appear in no memory's history."""
    lines = []
    for op in replay.of_kind(Kind.STORE, Kind.FORGET):
        if not op.mentions and not op.gaps:
            what = f"{op.method or op.kind}" + (f" of {_quote(op.input)}" if op.input else "")
            nothing = "stored nothing" if op.kind is Kind.STORE else "removed nothing"
            lines.append(f"The {what} " + (f"failed ({op.failure})" if op.failed else nothing))
    return lines


def turn_notes(replay: Replay) -> list[str]:
    """What went wrong in the turn, and what its record lacks."""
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
        notes.append("To see what was loaded, pass the prompt to turn.prompt(), or call load().")
    return notes


def feedback(op: Operation) -> str:
    return ("good" if op.feedback_ok else "bad") + (f": {op.reason}" if op.reason else "")


def losses(health: Health) -> list[str]:
    """What the whole recording is known to lack."""
    counted = [
        (health.lost_spans, "span", "lost"),
        (health.rejected, "spool line", "unreadable"),
        (health.trimmed_values, "value", "trimmed"),
        (sum(health.gaps.values()), "gap", "in what was recorded"),
    ]
    return [f"{count(number, noun)} {state}" for number, noun, state in counted if number]


def _quote(content: Any) -> str:
    return NOT_CAPTURED if content is None else f"“{shorten(text(content), _QUOTED)}”"


def _names(ids: Iterable[str], history: History, op: Operation) -> str:
    """Memories by their text at the time, or by id where that is unknown."""
    ids = list(ids)
    contents = [(id_, history.memory(id_).at(op.position).content) for id_ in ids[:_LISTED]]
    named = ", ".join(id_ if content is None else _quote(content) for id_, content in contents)
    return named + (f" and {len(ids) - _LISTED:,} more" if len(ids) > _LISTED else "")
