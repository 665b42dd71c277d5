"""Finds where a prompt only repeats what the user or the model said, which proves no load."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, pairwise

from memspan._text.match.fragments import Occurrence, occurrences
from memspan._text.messages import Prompt
from memspan._text.normalize import MESSAGE_END, NormalizedText

# The pattern starts with the line break, which is far quicker to scan for than `^`.
_TRANSCRIPT_LINE = re.compile(
    r"\n((?:\[[^\]\n]{0,40}\] ?)?(?:human|user|ai|assistant): ?(.+))", re.IGNORECASE
)
_TIME_STAMP = re.compile(r"\[[^\]\n]{0,40}\] ?")


class Dialogue:
    def __init__(
        self,
        prompt: Prompt,
        normalized: NormalizedText,
        question: str | None,
        was_spoken: Callable[[str], bool],
    ) -> None:
        self._ends = ends = list(
            accumulate(len(words) + 1 for words in normalized.words.split(MESSAGE_END))
        )
        extents = [Occurrence(start, end - 2) for start, end in pairwise([0, *ends])]
        messages = list(zip(prompt.messages, extents, strict=False))
        chat = [(m, extent) for m, extent in messages if m.role in ("user", "assistant")]

        # A tool call or a transcript's line explains its own words, but not a copy elsewhere.
        self._covering = [
            place
            for message, extent in messages
            for text in (*message.call_texts, *_transcript_lines(message.text, was_spoken))
            for place in _occurrences(text, normalized)
            if place.within(extent)
        ]
        self._covering += [e for m, e in chat if was_spoken(_without_time_stamp(m.text))]

        self._questions = _occurrences(question or "", normalized)
        from_user = [p for p in self._questions if any(p.within(extent) for _, extent in chat)]
        # A memory may be the question word for word, so only its last copy is surely the user's.
        self._covering += (from_user or self._questions)[-1:]
        # History that this process never saw: a user's message that got a reply.
        self._answered = {
            extent[:2]
            for (message, extent), (reply, _) in pairwise(messages)
            if (message.role, reply.role) == ("user", "assistant")
        }

    def message_at(self, place: Occurrence) -> int:
        return bisect_right(self._ends, place.start)

    def accounts_for(self, place: Occurrence) -> bool:
        start, end = extent = place[:2]
        for said_start, said_end, _ in self._covering:
            if said_start <= start and end <= said_end:
                return True
        for asked in self._questions:
            if place.within(asked) and extent != asked[:2]:
                return True
        return extent in self._answered


def _transcript_lines(text: str, was_spoken: Callable[[str], bool]) -> list[str]:
    return [line for line, words in _TRANSCRIPT_LINE.findall(f"\n{text}") if was_spoken(words)]


def _without_time_stamp(text: str) -> str:
    stamp = _TIME_STAMP.match(text)
    return text[stamp.end() :] if stamp else text


def _occurrences(text: str, normalized: NormalizedText) -> list[Occurrence]:
    words = NormalizedText.of(text).words
    return occurrences(words, normalized) if words.strip() else []
