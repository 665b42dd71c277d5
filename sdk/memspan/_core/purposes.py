"""Recognises the wording of side tasks, such as a guardrail or a title, in a prompt."""

from __future__ import annotations

import functools
import re

from memspan.conventions import Purpose

# A task is stated at the start of its instructions, or at either end of a message that wraps text.
_TASK_LENGTH = 240
# Two templates are the same if they begin or end with this many equal characters.
_SHARED_LENGTH = 24
_MAX_LABEL_WORDS = 4

_CHAT = r"(?:chats?|conversations?|threads?|sessions?|dialog(?:ue)?s?|exchange|transcript)"
_TASKS = {
    Purpose.TITLE: (
        r"\b(?:generat|writ|creat|giv|suggest|produc|propos|return|mak|pick)\w*\b[^.\n]{0,40}"
        rf"\b(?:titles?|headline)\b|\b(?:title|name|label)s?\b[^.\n]{{0,24}}\b{_CHAT}\b"
        rf"|\b{_CHAT} (?:titl|nam)|\btitle (?:generat|writ)|\bfollow.?up questions"
    ),
    Purpose.SUMMARY: (
        r"\bsummari[sz](?:e|es|er|ing|ation)\b|\b(?:condens|distil|recap)\w*|\bcontext extraction"
        r"|\b(?:creat|writ|extend|updat|produc|generat|provid)\w*\b[^.\n]{0,30}\bsummary\b"
        rf"|\b(?:compress|compact|shorten)\w*\b[^.\n]{{0,30}}\b(?:{_CHAT}|history)\b"
    ),
    Purpose.CHECK: (
        r"\bguardrail|\bmoderat(?:e|or|ion)\b|\bclassif(?:y|ier|ication)|\bunsafe\b|\bjailbreak"
        r"|\bprompt injection|\boff.topic\b|\brouter\b|\broute (?:the|this|each)\b"
        r"|^\W*(?:check|determine|decide|detect|judge|grade)\b[^.\n]{0,20}\b(?:if|whether)\b"
    ),
    Purpose.OTHER: (
        r"\bextract\w*\b[^.\n]{0,50}\b(?:facts?|memor|preferences|entities)"
        r"|\b(?:rephras|rewrit|reformulat)\w*\b[^.\n]{0,50}\b(?:question|query)"
        r"|\bstand.?alone question"
    ),
}
_ANSWERING = r"\b(?:answer|respond to|reply to|translate|polish|improve|revise|final)\b"
# Patterns are compiled on first use, because a program that calls no model never needs them.
_compiled = functools.cache(re.compile)


@functools.lru_cache(maxsize=256)
def _purpose_in(task: str) -> Purpose | None:
    # A pattern that ignores case is several times slower than one on lowered text.
    task = task.lower()
    found = ((_compiled(pattern).search(task), purpose) for purpose, pattern in _TASKS.items())
    return min(((m.start(), purpose) for m, purpose in found if m), default=(0, None))[1]


def stated_in_instructions(system: str) -> Purpose | None:
    """Return the side task in the first paragraph. Later paragraphs may quote memories."""
    return _purpose_in(system[:_TASK_LENGTH].strip().partition("\n\n")[0])


def stated_in_message(message: str, quoted: tuple[str | None, ...] = ()) -> Purpose | None:
    """Return the side task that a message asks for, ignoring the `quoted` texts in it."""
    for text in filter(None, quoted):
        message = message.replace(text, " ")
    return _purpose_in(message[:_TASK_LENGTH]) or _purpose_in(message[-_TASK_LENGTH:])


def asks_for_an_answer(system: str, message: str) -> bool:
    ends = (system[:_TASK_LENGTH], message[:_TASK_LENGTH], message[-_TASK_LENGTH:])
    return any(map(_compiled(_ANSWERING).search, map(str.lower, ends)))


def same_template(one: str, other: str) -> bool:
    """Return whether two texts could be one template, filled in with different values."""
    if one == other:
        return True
    needed = min(_SHARED_LENGTH, len(one), len(other))
    first_lines = one[:_TASK_LENGTH].partition("\n")[0], other[:_TASK_LENGTH].partition("\n")[0]
    return needed > 0 and (
        one[:needed] == other[:needed]
        or (needed == _SHARED_LENGTH and one[-needed:] == other[-needed:])
        or (first_lines[0] == first_lines[1] != "")
    )


def is_label(reply: str) -> bool:
    """Return whether a reply is a verdict or data for the program, and not a sentence."""
    reply = reply.strip()
    if reply.startswith(("{", "```json")) or reply.isupper():
        return True
    is_short = len(reply.split()) <= _MAX_LABEL_WORDS and len(reply) < 2 * _SHARED_LENGTH
    return is_short and reply.isascii() and not reply.endswith((".", "!", "?"))
