"""Finds texts where other texts quote them, whatever their case, punctuation or escaping."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from memspan._text.normalize import Offsets, is_sign_at, normalize
from memspan._text.substring_index import MultiSearch
from memspan_collector.model import ERASED

_MIN_BYTES_IN_PHRASE = 8
_MIN_BYTES_IN_WORD = 12
_CACHED_TEXTS = 4_096  # each prompt of a session repeats the messages of the one before


def is_distinctive(text: str) -> bool:
    """Return whether the text is too long to occur in an unrelated place by chance."""
    words = normalize(_blank_erased(text)).split()
    size = len("".join(words).encode())
    return size >= (_MIN_BYTES_IN_PHRASE if len(words) > 1 else _MIN_BYTES_IN_WORD)


class Quotes:
    def __init__(self, texts: Iterable[str], replacement: str = ERASED) -> None:
        self._replacement = replacement
        self._texts_by_words: dict[str, list[str]] = defaultdict(list)
        literals = []
        for text in set(texts):
            if words := normalize(_blank_erased(text)):
                self._texts_by_words[f" {words} "].append(text)
            # A text may have no words, or be run together with its neighbours.
            if text.strip(" \t\r\n") not in ERASED and (not words or is_distinctive(text)):
                literals.append(text)
        self._is_empty = not (self._texts_by_words or literals)
        self._by_words = MultiSearch(self._texts_by_words)
        self._literally = MultiSearch(literals)
        self._scrub_text = functools.lru_cache(_CACHED_TEXTS)(self._replace_quotations)

    def found_in(self, text: str) -> set[str]:
        found = {quoted for _, quoted in self._literal_copies(text)}
        return found.union(*(self._texts_by_words[words] for _, words in self._word_copies(text)))

    def any_in(self, text: str) -> bool:
        copies = (
            () if self._is_empty else chain(self._word_copies(text), self._literal_copies(text))
        )
        return any(copies)

    def scrub(self, value: Any) -> Any:
        """Return a copy of a JSON value in which each quotation is replaced."""
        if isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.scrub, value))
        if not isinstance(value, str) or self._is_empty:
            return value
        return self._scrub_text(value)

    def _replace_quotations(self, text: str) -> str:
        pieces, done = [], 0
        for start, end in sorted(self._spans(text)):
            if start >= done:
                pieces += [text[done:start], self._replacement]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for start, quoted in self._literal_copies(text):
            yield start, start + len(quoted)
        if copies := list(self._word_copies(text)):
            offsets = Offsets(_blank_erased(text))
            yield from (offsets.span(start, start + len(words)) for start, words in copies)

    def _word_copies(self, text: str) -> Iterator[tuple[int, str]]:
        return self._by_words.find_all(f" {normalize(_blank_erased(text))} ")

    def _literal_copies(self, text: str) -> Iterator[tuple[int, str]]:
        for start, quoted in self._literally.find_all(text):
            if not is_sign_at(text, start + len(quoted)):
                yield start, quoted


def _blank_erased(text: str) -> str:
    """Hide the markers of earlier erasures, so that erasing twice changes nothing."""
    return text.replace(ERASED, " " * len(ERASED))
