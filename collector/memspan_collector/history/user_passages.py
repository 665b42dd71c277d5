"""Finds the passages of a turn's prompts that may be a user's earlier messages."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from memspan._text.normalize import normalize
from memspan_collector.model import Message

_MAX_COMPARED = 2_000
# A speaker, after any bullet or time stamp: `User:`, `- ann (09:30):`, `[user]` or `<human>`.
_SPEAKER = re.compile(
    r"^[ \t>*#•-]*(?:\d+[.)] )?(?:\[[\d:/. TZ+-]{4,40}\] ?)?"
    r"(?:\*{0,2}[^\W_][\w.@ -]{0,40}(?:\([^)\n]{0,40}\))?\*{0,2}[:：](?![\d/])"
    r"|\[[\w.@ -]{1,40}\]:?|<[\w|]{1,20}>)",
    re.MULTILINE,
)
_USERS_ENTRY = re.compile(r"^(?:user|human): *(.+(?:\n(?!\w+:).+)*)", re.IGNORECASE | re.MULTILINE)
_CLOSING_TAG = re.compile(r"</\w+>\s*$")
# The value of a text field, where a history was pasted in as JSON or as Python's repr.
_FIELD = re.compile(
    r"""\b(?:content|text|message|user|human)["']?[:=] ?(["'])((?:\\.|(?!\1)[^\\\n]){1,4000})\1"""
)
_ABOUT_ONESELF = re.compile(r"^[^\w\n]*((?:I|My|We|Our)\b[^?\n]*)$", re.MULTILINE)
_cached_normalize = functools.lru_cache(maxsize=10_000)(normalize)


class UserPassage(NamedTuple):
    key: str
    message: Message
    """The message of the prompt that holds the passage."""
    has_speaker: bool
    """False for a bare line, which nothing marks as part of a conversation."""


def key(text: str | None) -> str:
    """Return a key that is equal for copies of a message, whatever their formatting."""
    return _cached_normalize(text[:_MAX_COMPARED]) if text else ""


def last_entry(text: str) -> str | None:
    """Return the last `User:` or `Human:` entry of a transcript, if it has no reply yet."""
    entries = list(_USERS_ENTRY.finditer(text))
    if not entries or any(map(str.strip, _SPEAKER.split(text[entries[-1].end() :])[1:])):
        return None
    return entries[-1][1]


def in_prompts(prompts: Iterable[list[Message]]) -> Iterator[UserPassage]:
    """Yield the passages of each distinct message once, since a tool loop repeats messages."""
    for message in dict.fromkeys(chain.from_iterable(prompts)):
        yield from in_message(message)


def in_message(message: Message) -> Iterable[UserPassage]:
    """Return the message itself if it is a user's, and each entry of any transcript in it."""
    if message.role == "assistant":
        return ()
    # Each later turn of a session repeats a user's message as history.
    is_cached = message.role == "user" and len(message.text) <= _MAX_COMPARED
    return _cached_passages(message) if is_cached else _passages(message)


def _passages(message: Message) -> tuple[UserPassage, ...]:
    text = message.text
    spoken = [text] if message.role == "user" else []
    for entry in _SPEAKER.split(text)[1:]:
        entry = entry.strip()
        # An entry may have several lines, or be followed by the rest of the template.
        ends = (entry, entry.partition("\n\n")[0], entry.partition("\n")[0])
        spoken += (_CLOSING_TAG.sub("", each) for each in ends)
    spoken += (value for _, value in _FIELD.findall(text))
    # A bare line of a user's message is most likely part of what that user typed.
    bare = [] if message.role == "user" else _ABOUT_ONESELF.findall(text)
    found = dict.fromkeys(map(key, bare), False)
    found |= dict.fromkeys(map(key, spoken), True)
    return tuple(
        UserPassage(each, message, has_speaker) for each, has_speaker in found.items() if each
    )


_cached_passages = functools.lru_cache(maxsize=1_000)(_passages)
