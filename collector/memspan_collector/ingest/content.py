"""Masks, bounds and matches other senders' text by the SDK's own rules."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from memspan._text import messages as sdk
from memspan._text.capture import MAX_MESSAGE, MAX_VALUE, Capture, bounded_id
from memspan._text.match.candidate import Candidate
from memspan._text.match.matcher import match
from memspan._text.messages import read_prompt
from memspan.conventions import Presence, Role
from memspan_collector.model import ERASED, Mention, Message, Operation

MAX_RECORDS = 10_000
# JavaScript's spans start on a whole millisecond, so one may seem to start before the last ended.
CLOCK_SLACK = 2_000_000
TOOL_ROOM = 20_000
"""The nanoseconds before a prompt in which the operations of its tool results are placed."""
CUT_PROMPT = "the sender cut or dropped part of a prompt"
NO_TOOL_RESULT = "the sender left a tool's result out of a prompt"
_UNREADABLE_PROMPT = "part of the prompt could not be read"


class TextLimits:
    """Masks secrets in one span's texts, and trims the texts to the size limits."""

    def __init__(self) -> None:
        self._capture = Capture()

    def label(self, value: object) -> str | None:
        return None if value is None or value == "" else self._capture.label(value)

    def text(self, value: object) -> str | None:
        return None if value is None else self._capture.value(value, MAX_VALUE).text()

    def describe(self, mention: Mention, content: object, metadata: object = None) -> Mention:
        """Set a mention's content, fingerprint and metadata, and return the mention."""
        full = self._capture.is_full
        if content is not None:
            snapshot = self._capture.content(content)
            mention.content = None if full else snapshot.value
            mention.fingerprint = snapshot.fingerprint()
            mention.trimmed = snapshot.trimmed or None
            mention.masked = snapshot.masked > 0 or None
            self._capture.trimmed += full and not snapshot.trimmed
        if metadata and not full:
            value = self._capture.value(metadata, MAX_VALUE).value
            mention.metadata = value if isinstance(value, dict) else {"value": value}
        return mention

    def message(self, role: str, text: str) -> Message:
        return Message(self._capture.label(role), self._capture.value(text, MAX_MESSAGE).value)

    def set_prompt(self, op: Operation, messages: Sequence[sdk.Message]) -> None:
        op.messages = [self.message(message.role, message.text) for message in messages]
        if not all(message.complete for message in messages):
            add_gap(op, _UNREADABLE_PROMPT)

    def close(self, op: Operation) -> Operation:
        """Record on the operation how much was trimmed and masked."""
        if len(op.mentions) > MAX_RECORDS:
            del op.mentions[MAX_RECORDS:]
            add_gap(op, f"only the first {MAX_RECORDS:,} memories of the operation were kept")
        op.trimmed = self._capture.trimmed or None
        op.masked = self._capture.masked or None
        return op


def add_gap(op: Operation, message: str) -> None:
    op.gaps = list(dict.fromkeys([*(op.gaps or ()), message]))


def identifier(value: object) -> str | None:
    return bounded_id(str(value)) if type(value) in (str, int) and value != "" else None


def number(value: Any) -> float | None:
    """Also read a number that is written as text, as all of Langfuse's attributes are."""
    with suppress(ValueError, OverflowError):
        if type(value) in (int, float, str) and math.isfinite(float(value)):
            return float(value)
    return None


def joined_text(messages: object) -> str:
    return "\n".join(message.text for message in read_prompt(messages).messages)


def check_prompt(
    call: Operation, hits: Sequence[Mention], written: Sequence[Mention], question: str | None
) -> list[Mention]:
    """Return for each hit how much of its text is in this model call's messages."""
    messages = call.messages or []
    prompt = read_prompt([{"role": role, "content": text} for role, text in messages])
    cut = call.trimmed or call.gaps or any(ERASED in text for _, text in messages)
    prompt.complete = call.messages is not None and not cut
    # A reply that repeats a memory does not show that it was loaded.
    replies = {text for role, text in messages if role == "assistant"}
    found = match(
        prompt,
        _candidates(hits),
        competing=_candidates([m for m in written if all(m.id != hit.id for hit in hits)]),
        question=question,
        was_spoken=replies.__contains__,
    )
    # Where the record of the prompt was cut, half a memory does not show that the model got half.
    cut_here = call.trimmed or CUT_PROMPT in (call.gaps or ())
    return [
        Mention(
            verdict.candidate.id,
            Role.CHECKED,
            fingerprint=verdict.candidate.fingerprint,
            presence=Presence.UNKNOWN
            if cut_here and verdict.presence is Presence.PARTIAL
            else verdict.presence,
            message=verdict.message,
        )
        for verdict in found
    ]


def _candidates(mentions: Sequence[Mention]) -> list[Candidate]:
    versions = {(m.id, m.fingerprint): m.content for m in mentions}
    return [Candidate(id_, text, fingerprint) for (id_, fingerprint), text in versions.items()]
