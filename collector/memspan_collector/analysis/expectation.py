"""Decides whether a text holds the fact that someone expected, as they typed it."""

import re
from typing import Any

from rapidfuzz import fuzz, process

from memspan_collector.analysis import words

_TYPO_RATIO = 82
_MIN_LENGTH_FOR_TYPOS = 5
# Up to this many words, every one must be there. Beyond it, this share will do.
_FEW_WORDS, _MOST = 3, 0.75


class Expectation:
    def __init__(self, text: str) -> None:
        self.text = text
        self._claim = words.claim(text)
        self._phrase = _spaced(text)

    def closeness(self, content: Any) -> float:
        """The share of the expected words that the content has, allowing for typos."""
        return self._compare(content)[0]

    def fit(self, content: Any) -> float:
        """0 if the content does not hold the fact; more for a closer fit."""
        share, has_specifics = self._compare(content)
        needed = 1 if len(self._claim.stems) <= _FEW_WORDS else _MOST
        return share if share >= needed and has_specifics else 0

    def _compare(self, content: Any) -> tuple[float, bool]:
        if content is None:
            return 0, False
        text = content if isinstance(content, str) else _all_text(content)
        if not self._claim.stems or (not text.isascii() and len(self._claim.stems) == 1):
            # Only stop words, or one ideograph: there is nothing to stem.
            wanted = self._phrase if self._phrase.isascii() else self._phrase.strip()
            if wanted in _spaced(text):
                return 1, True
        stems = words.read_claim(text).stems
        # A misspelled word may not stem, so it is held against the words as they are written too.
        spellings = stems.union(re.findall(r"\w+", text.casefold()))
        found = {s for s in self._claim.stems if s in stems or _is_typo(s, spellings)}
        return len(found) / max(len(self._claim.stems), 1), self._claim.specifics <= found


def _is_typo(stem: str, spellings: frozenset[str]) -> bool:
    if len(stem) < _MIN_LENGTH_FOR_TYPOS or not stem.isalpha():
        return False
    return (
        process.extractOne(stem, spellings, scorer=fuzz.ratio, score_cutoff=_TYPO_RATIO) is not None
    )


def _spaced(text: str) -> str:
    return f" {' '.join(text.casefold().split())} "


def _all_text(content: Any) -> str:
    if isinstance(content, dict):
        return "\n".join(f"{key} {_all_text(value)}" for key, value in content.items())
    return "\n".join(map(_all_text, content)) if isinstance(content, list) else str(content)
