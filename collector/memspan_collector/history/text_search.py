"""Finds turns and memories by text as people paste it: reformatted, cut short or retold."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, TypeVar

from memspan._text.normalize import normalize
from memspan_collector import formatting
from memspan_collector.history import claims
from memspan_collector.history.facts import Fact
from memspan_collector.history.memory import Memory, Version
from memspan_collector.model import TurnSummary

MAX_QUERY = 6_000
"""The longest query that the viewer takes, because it has to fit in a URL."""
MAX_INDEXED = 20_000
_MIN_SHARE = 0.6
_MIN_ID_PREFIX = 6
_MIN_QUOTED_WORDS = 3
_MIN_FRAGMENT = 4
_INSIDE_A_WORD = 0.5
_MAX_STEMS = 10
_PREFIX_LENGTH = 4
# A word with a sign, such as "c++" or "3.12", is indexed whole and also as these pieces.
_PIECE = re.compile(r"[^\s.,:<>#+-]+")
_SIGN = re.compile(r"[.,:<>#+-]")
_ACCENT = re.compile("[\u0300-\u036f]")
Result = TypeVar("Result")


class Fit(IntEnum):
    """How closely a text quotes a query. A text that only shares words with it scores below 1."""

    ALL_WORDS = 1
    CUT_MID_WORD = 2
    QUOTED = 3
    SAME_WORDS = 4
    SAME_TEXT = 5
    ID = 6


class Query:
    def __init__(self, text: str) -> None:
        self.text = text.strip()[:MAX_INDEXED]
        self._words = _words(self.text)
        self._claim = claims.claim(fold_accents(self.text))
        stems = _longest_stems(self.text)
        # The stemmer also maps synonyms, so "prefers" has a stem that is no part of the word.
        unstemmed = (word for word in _PIECE.findall(self._words) if claims.claim(word).stems)
        stems += [w[:-1] for w in unstemmed if w[1:] and not w.startswith(tuple(stems))]
        self.beginnings = sorted(set(stems), key=lambda stem: (-len(stem), stem))[:_MAX_STEMS]
        """Word prefixes, of which a text that retells the query has most."""
        self.words = claims.with_pairs_spaced(self._words).split() or _symbols(self.text)
        """The index's words for the query. A paste may have cut the first and the last."""

    def fit(self, content: Any) -> float:
        """Return a `Fit`, or else the share of the query's content words if that is most, or 0."""
        if content is None or not self.text:
            return 0
        text = formatting.text(content)
        if text.strip() == self.text:
            return Fit.SAME_TEXT
        if not self._words:
            return Fit.QUOTED if self.text in text else 0
        words = _words(text)
        if f" {self._words} " in f" {words} ":
            return Fit.SAME_WORDS if words == self._words else Fit.QUOTED
        is_inside = self._words in words
        if is_inside and (" " in self._words or f" {self._words}" in f" {words}"):
            return Fit.CUT_MID_WORD
        claim = claims.claim(fold_accents(claims.plain(content)))
        share = claims.share(self._claim, claim)
        if len(claim.stems) >= _MIN_QUOTED_WORDS:  # a long paste may hold all of a short text
            share = max(share, 0.9 * (claim.stems <= self._claim.stems))
        if share >= _MIN_SHARE:
            return share
        return _INSIDE_A_WORD if is_inside and len(self._words) >= _MIN_FRAGMENT else 0

    def fit_memory(self, memory: Memory) -> tuple[float, Version | None]:
        """Return the fit of the memory's best version, and that version. The newest wins a tie."""
        if self.names(memory.id):
            return Fit.ID, None
        fits = ((self.fit(version.content), version) for version in reversed(memory.versions))
        return max(fits, key=lambda pair: pair[0], default=(0, None))

    def names(self, id_: str) -> bool:
        is_prefix = len(self.text) >= _MIN_ID_PREFIX and id_.startswith(self.text)
        return is_prefix or id_ == self.text


@dataclass(frozen=True, slots=True)
class TurnMatch:
    turn: TurnSummary
    where: Literal["id", "answer", "question", "memory"]
    fit: float
    fact: Fact | None = None
    """The memory that matched, which the turn loaded."""
    shortened: TurnSummary | None = None
    """The turn with excerpts for its question and answer."""


def without_near_misses(results: Sequence[tuple[float, Result]]) -> list[Result]:
    """If any result quotes the query, leave out those that lack some of its content words."""
    least = Fit.ALL_WORDS if any(fit >= Fit.CUT_MID_WORD for fit, _ in results) else 0
    return [result for fit, result in results if fit and fit >= least]


def find_turns(
    query: Query,
    turns: Iterable[TurnSummary],
    loaded: Mapping[str, Sequence[Fact]],
    rank: Mapping[str, int],
) -> list[TurnMatch]:
    """Return matches in what was said, then in what was loaded; each by fit, rank and recency."""
    matches = [match for turn in turns if (match := _match(query, turn, loaded.get(turn.id, ())))]
    return sorted(
        matches,
        key=lambda m: (
            m.where == "memory",
            -m.fit,
            rank.get(m.turn.id, len(rank)),
            -m.turn.started,
        ),
    )


def _match(query: Query, turn: TurnSummary, loaded: Sequence[Fact]) -> TurnMatch | None:
    if query.names(turn.id):
        return TurnMatch(turn, "id", Fit.ID)
    said = [
        TurnMatch(turn, "answer", query.fit(turn.output)),
        TurnMatch(turn, "question", query.fit(turn.input)),
    ]
    if not any(match.fit for match in said):
        said += [TurnMatch(turn, "memory", query.fit(fact.content), fact) for fact in loaded]
    best = max(said, key=lambda match: match.fit)
    return best if best.fit else None


def tokens(texts: Iterable[Any]) -> str:
    """Return the words under which these texts are indexed."""
    joined = " ".join(formatting.text(text)[:MAX_INDEXED] for text in texts if text is not None)
    words = claims.with_pairs_spaced(_words(joined))
    signed = (word for word in words.split() if _SIGN.search(word)) if _SIGN.search(words) else ()
    pieces = (piece for word in signed for piece in _PIECE.findall(word))
    return " ".join([words, *pieces, *_symbols(joined)])


def fold_accents(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", text)))


def _symbols(text: str) -> list[str]:
    """Return symbols such as ❤ and ✓, most of which the normaliser treats as punctuation."""
    return [] if text.isascii() else sorted(c for c in set(text) if unicodedata.category(c) == "So")


def _words(text: str) -> str:
    return fold_accents(normalize(text, strict_numbers=True))


def beginnings(text: str) -> list[str]:
    """Return the prefixes to look up in the index: each stem, and its first few letters."""
    both = (each for stem in _longest_stems(text) for each in (stem, stem[:_PREFIX_LENGTH]))
    return list(dict.fromkeys(both))[: 2 * _MAX_STEMS]


def _longest_stems(text: str) -> list[str]:
    """Return the stems, longest first, since long words are likely to be the rarest."""
    stems = claims.claim(fold_accents(text)).order or tokens([text]).split()
    # The stemmer turns "city" into "citi", which is not a prefix of the word, so the i is dropped.
    folded = (stem.removesuffix("i") or stem for stem in _PIECE.findall(" ".join(stems)))
    return sorted(dict.fromkeys(folded), key=len, reverse=True)
