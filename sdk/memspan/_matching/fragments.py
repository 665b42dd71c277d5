"""Finds where a text, or a fragment of it, stands in a folded prompt."""

from collections.abc import Iterator
from typing import NamedTuple

from memspan._matching.folding import BREAK, QUOTE, STOP, Folded
from memspan.conventions import Presence

_MAX_PLACES = 100
# Lengths in folded characters, about two, four and ten words.
_SHORT, _MEDIUM, _LONG = 12, 24, 60
_EXCERPT = 48
_MAX_EXCERPTS = 16


class Place(NamedTuple):
    """A stretch of the prompt's words, and what it would mean for the memory it resembles."""

    start: int
    end: int
    presence: Presence = Presence.WHOLE

    def within(self, other: "Place") -> bool:
        return other.start <= self.start and self.end <= other.end


def occurrences(words: str, prompt: Folded) -> list[Place]:
    return [Place(start, start + len(words) - 1) for start in _starts(words, prompt.words)]


def fragments(text: Folded, prompt: Folded) -> list[Place]:
    """Places that hold the text's beginning, its ending or a stretch from its middle."""
    last = len(prompt.words) - 1
    found = list(_beginnings(text, prompt, from_the_end=False))
    if len(text.words) > _SHORT and text.words[-_SHORT - 1 :] in prompt.words:
        endings = _beginnings(text.mirrored, prompt.mirrored, from_the_end=True)
        found += [Place(last - end, last - start, presence) for start, end, presence in endings]
    step = max(_EXCERPT, len(text.words) // _MAX_EXCERPTS)
    for offset in range(_EXCERPT, len(text.words) - _EXCERPT, step):
        for place in occurrences(text.words[offset : offset + _EXCERPT], prompt):
            found.append(place._replace(presence=Presence.UNKNOWN))
    return found


def _beginnings(text: Folded, prompt: Folded, *, from_the_end: bool) -> Iterator[Place]:
    for start in _starts(text.words[: _SHORT + 1], prompt.words):
        shared = _shared_length(text.words, prompt.words, start)
        if shared == len(text.words):
            continue
        # The next line may happen to begin like the missing words, so look one word back too.
        end = prompt.words.rfind(" ", start, start + shared + 1)
        for cut in (end, prompt.words.rfind(" ", start, end)):
            length = cut - start
            if length > _SHORT and (presence := _judge(text, length, prompt, cut, from_the_end)):
                yield Place(start, cut, presence)
                break


def _judge(
    text: Folded, length: int, prompt: Folded, cut: int, from_the_end: bool
) -> Presence | None:
    """Whether the prompt stops here, or goes on as another sentence that begins the same way."""
    gap = prompt.gap_at(cut)
    mid_word = text.words[length] != " "
    own_gap = "" if mid_word else text.gap_at(length)
    if STOP * 3 in gap:
        return Presence.PARTIAL
    if STOP in gap and STOP not in own_gap and not from_the_end:  # a finished, shorter sentence
        if length < _MEDIUM:
            return None
        return Presence.PARTIAL if mid_word else Presence.UNKNOWN
    # A quote with nothing beside it is an apostrophe, and a lone stop is a decimal point.
    if BREAK in gap or (len(gap) > 1 and (QUOTE in gap or STOP in gap)):
        substantial = length >= _MEDIUM or 2 * length >= len(text.words)
        if mid_word or (length >= _LONG if from_the_end else substantial):
            return Presence.PARTIAL
        return Presence.UNKNOWN if substantial or not from_the_end else None
    return Presence.UNKNOWN if length >= (_MEDIUM if mid_word else _LONG) else None


def _starts(needle: str, words: str) -> Iterator[int]:
    start = -1
    for _ in range(_MAX_PLACES):
        start = words.find(needle, start + 1)
        if start < 0:
            return
        yield start


def _shared_length(text: str, words: str, start: int) -> int:
    low, high = 0, len(text)
    while low < high:
        middle = (low + high + 1) // 2
        if words.startswith(text[low:middle], start + low):
            low = middle
        else:
            high = middle - 1
    return low
