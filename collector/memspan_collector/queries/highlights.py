"""Finds where each loaded memory sits in a captured prompt.

Whether a memory is in the prompt, and in which message, was decided when the prompt was recorded.
This module only finds the characters to highlight, and prefers none to the wrong ones.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any, NamedTuple

from memspan._text.json_fields import leaves
from memspan._text.normalize import NormalizedText, Offsets, is_sign_at, normalize
from memspan._text.substring_index import find_all
from memspan.conventions import IN_PROMPT, Kind, Presence
from memspan_collector.history import claims
from memspan_collector.history.facts import Fact
from memspan_collector.history.scene import Scene
from memspan_collector.model import Mention, Operation

_MIN_FRAGMENT = 10
_MAX_COPIES = 50


class Highlight(NamedTuple):
    start: int
    end: int
    fact: Fact
    partial: bool


@dataclass(frozen=True, slots=True)
class MarkedMessage:
    role: str
    text: str
    marks: list[Highlight]
    """The highlights, in order. They never overlap."""


@dataclass(frozen=True, slots=True)
class HighlightedPrompt:
    """The prompt of one model call, with its memories highlighted."""

    operation: Operation
    messages: list[MarkedMessage] | None
    """None if the messages were not captured."""
    facts: list[Fact]
    """The memories that were found in the prompt."""
    unmarked: list[Fact]


def prompts(scene: Scene) -> list[Operation]:
    return scene.of_kind(Kind.PROMPT)


def calls_holding(fact: Fact, scene: Scene) -> list[int]:
    """Return the numbers, from 1, of the turn's prompts that hold the memory."""
    held = {op.position for op, check in fact.checks if check.presence in IN_PROMPT}
    return [number for number, op in enumerate(prompts(scene), 1) if op.position in held]


def call(scene: Scene, prompt: Operation) -> HighlightedPrompt:
    highlighter = Highlighter(scene)
    facts, marks = highlighter.facts(prompt), highlighter.marks(prompt)
    if prompt.messages is None:
        return HighlightedPrompt(prompt, None, facts, facts)
    messages = [
        MarkedMessage(role, text, marks.get(index, []))
        for index, (role, text) in enumerate(prompt.messages)
    ]
    marked = {mark.fact.id for message in messages for mark in message.marks}
    return HighlightedPrompt(
        prompt, messages, facts, [fact for fact in facts if fact.id not in marked]
    )


class Highlighter:
    """Highlights the prompts of one turn. A message that several repeat is searched once."""

    def __init__(self, scene: Scene) -> None:
        self._facts = {fact.id: fact for fact in scene.facts}
        self._cache: dict[tuple[object, ...], list[Highlight]] = {}

    def facts(self, prompt: Operation) -> list[Fact]:
        """Return the memories that were found in the prompt, in the turn's order."""
        found = {check.id for check in prompt.mentions if check.presence in IN_PROMPT}
        return [fact for id_, fact in self._facts.items() if id_ in found]

    def marks(self, prompt: Operation) -> dict[int, list[Highlight]]:
        """Return the highlights by the index of their message."""
        messages = prompt.messages or []
        checks: dict[int, list[Mention]] = defaultdict(list)
        for check in prompt.mentions:
            if check.presence in IN_PROMPT and check.id in self._facts:
                for index in range(len(messages)) if check.message is None else [check.message]:
                    checks[index].append(check)
        return {
            index: self._in_message(messages[index].text, own)
            for index, own in checks.items()
            if index < len(messages)
        }

    def _in_message(self, text: str, checks: Sequence[Mention]) -> list[Highlight]:
        key = (text, *((check.id, check.fingerprint, check.presence) for check in checks))
        if key not in self._cache:
            wanted = []
            for check in checks:
                fact = self._facts[check.id]
                version = fact.memory.version_with(check.fingerprint)
                content = version.content if version and version.content else fact.content
                wanted.append((fact, content, check.presence is Presence.PARTIAL))
            self._cache[key] = _marks(text, wanted)
        return self._cache[key]


def _marks(text: str, wanted: Sequence[tuple[Fact, Any, bool]]) -> list[Highlight]:
    """Place whole memories first, and the longest first, so that none lands inside another."""
    search, taken, marks = _MessageSearch(text), bytearray(len(text)), []

    def claim(places: Iterator[tuple[int, int]], fact: Fact, partial: bool) -> bool:
        for start, end in places:
            if taken.find(1, start, end) < 0:
                taken[start:end] = b"\1" * (end - start)
                marks.append(Highlight(start, end, fact, partial))
                return True
        return False

    for fact, content, partial in sorted(wanted, key=lambda w: (w[2], -len(claims.plain(w[1])))):
        whole = claims.plain(content)
        if claim(search.copies(whole), fact, partial):
            continue
        # An app may lay out a memory's lines or fields in its own way.
        parts = [line for _, leaf in leaves(content) for line in str(leaf).splitlines()]
        laid_out = [
            claim(search.copies(part), fact, partial)
            for part in parts
            if len(parts) > 1 and not partial
        ]
        if not any(laid_out):
            claim(search.fragments(whole), fact, partial)
    return sorted(marks, key=lambda mark: mark.start)


class _MessageSearch:
    """Finds a memory's text in one message, as ranges of the message's characters."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._words = NormalizedText.of(text).words

    @cached_property
    def _offsets(self) -> Offsets:
        return Offsets(self._text)

    def copies(self, wanted: str) -> Iterator[tuple[int, int]]:
        """Yield exact copies, then normalised copies, then exact copies that split a word."""
        if not (wanted := wanted.strip()):
            return
        starts = find_all(wanted, self._text, _MAX_COPIES)
        exact = [(start, start + len(wanted)) for start in starts]
        exact = [span for span in exact if not is_sign_at(self._text, span[1])]
        yield from filterfalse(self._splits_a_word, exact)
        if words := normalize(wanted):
            yield from self._spans(f" {words} ")
        yield from filter(self._splits_a_word, exact)

    def fragments(self, wanted: str) -> Iterator[tuple[int, int]]:
        """Yield the longest beginning or ending of the text that the message has."""
        words = NormalizedText.of(wanted).words
        sizes = range(1, len(words) + 1)
        head = bisect_left(sizes, True, key=lambda size: words[:size] not in self._words)
        tail = bisect_left(sizes, True, key=lambda size: words[-size:] not in self._words)
        fragment = words[:head] if head >= tail else words[-tail:]
        if len(fragment.replace(" ", "")) >= _MIN_FRAGMENT:
            yield from self._spans(fragment)

    def _spans(self, words: str) -> Iterator[tuple[int, int]]:
        for start in find_all(words, self._words, _MAX_COPIES):
            yield self._offsets.span(start, start + len(words))

    def _splits_a_word(self, span: tuple[int, int]) -> bool:
        return any(edge and self._text[edge - 1 : edge + 1].isalnum() for edge in span)
