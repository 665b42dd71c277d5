"""Scores how surely a text states an expected fact, by its words and, with a model, its meaning.

A score is the log of the odds: 0 is even, and 2 is about nine to one. The weights come from a
logistic regression, which `benchmarks/why.py --fit` repeats.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from memspan_collector.diagnosis.expectation import ExpectedFact, all_text, lacks_name, terms
from memspan_collector.diagnosis.stages import Diagnosis
from memspan_collector.history import claims
from memspan_collector.history.source import Meaning

SURE, LIKELY, POSSIBLE = 2.5, 0.25, -0.75
"""From LIKELY on a text is followed as a guess. From POSSIBLE on it cannot be ruled out."""
NO_MATCH = -math.inf

# A text this far below the best is about something else, unless it is all but certain itself.
_BELOW_THE_BEST, _CERTAIN = 1.0, 5.0
_PASSAGE, _PASSAGES_COMPARED = 300, 2
# The two nearest texts may be the fact itself, so the texts after them show what is usual.
_NEIGHBOURS, _FEW_NEIGHBOURS, _CROWDED = slice(2, 10), 0.12, 0.6
_SYNONYM, _SAME_TOPIC = 0.75, 0.35
_MAX_QUESTION = 300
_DATE = re.compile(
    r"\d+|januari|februari|march|april|may|june|juli|august|septemb|octob|novemb|decemb"
)


class Evidence(NamedTuple):
    """What speaks for or against a text. A share weighs each word by how rare it is."""

    constant: float
    new_words: float
    """The share of the expected words that the text has, leaving out those of the question."""
    all_words: float
    """The share of the expected words and the question's words together."""
    lacks_a_name: float
    of_someone_else: float
    """Whether the fact names nobody, and the text has another name than the question has."""
    meaning: float = 0
    """The similarity to the fact, beyond that of its neighbours."""
    meaning_with_question: float = 0


WITH_MEANING = Evidence(-7.5, 2.8, 6.6, -1, -7, 10, 8)
WORDS_ONLY = Evidence(-3.5, 1, 6, -1.3, -7)


class FactMatcher:
    def __init__(
        self, text: str, question: str | None, meaning: Meaning | None, texts: Iterable[Any]
    ) -> None:
        """`texts` are the user's memories. They show which words and meanings are common."""
        self.expected, self._meaning = ExpectedFact(text), meaning
        self._question = (question or "")[-_MAX_QUESTION:]
        self._asked = frozenset(
            term for term in terms(claims.claim(self._question).stems) if not _DATE.fullmatch(term)
        )
        self._texts = list(dict.fromkeys(map(all_text, texts)))
        known = [claims.claim(each) for each in (*self._texts, self._question)]
        self._counts = Counter(term for claim in known[:-1] for term in terms(claim.stems))
        self._known_names = frozenset().union(*(claim.specifics for claim in known))
        self._compared: dict[str, None] = {}
        self._scores: dict[str, float] = {}
        self._bar = LIKELY

    @property
    def has_meaning(self) -> bool:
        return self._meaning is not None

    def compare(self, contents: Iterable[Any]) -> None:
        """Allow these to be embedded. Any other text counts only if it has the fact's words."""
        self._compared.update(dict.fromkeys(map(all_text, contents)))

    def is_compared(self, text: str) -> bool:
        return text in self._compared

    def overlap(self, content: Any) -> float:
        """Return a quick measure of shared words, for choosing the texts to compare."""
        own = terms(claims.claim(all_text(content)).stems)
        return 2 * self._share(self.expected.terms, own) + self._share(self._asked, own)

    def score(self, content: Any) -> float:
        if (text := all_text(content)) not in self._scores:
            self._scores[text] = self._score(text) if text else NO_MATCH
        return self._scores[text]

    def assume(self, content: Any, score: float) -> None:
        """Set a text's score, on evidence other than its wording."""
        self._scores[all_text(content)] = score

    def settle_on(self, best: float) -> None:
        """From now on, let only texts fit that score about as well as the best."""
        self._bar = max(LIKELY, min(best - _BELOW_THE_BEST, _CERTAIN))

    def fit(self, content: Any) -> float:
        """Return the score of a text that holds the fact, and 0 for any other."""
        return score if (score := self.score(content)) >= self._bar else 0

    def qualified(self, diagnosis: Diagnosis, score: float) -> Diagnosis:
        """Return the diagnosis, marked as a guess unless the score is sure."""
        if score >= SURE or diagnosis.guess:
            return diagnosis
        how = "meaning" if self.has_meaning else "wording"
        message = f"{diagnosis.message} This is a guess: that text is only the closest in {how}."
        return replace(diagnosis, message=message, guess=True)

    def gives_another_value(self, content: Any) -> bool:
        """Return whether the text seems to be about the same thing, and to say otherwise."""
        text = all_text(content)
        if self.score(text) >= LIKELY or len(text) > _PASSAGE:
            return False
        own = terms(claims.claim(text).stems)
        if self._contradicts(text) and not self.expected.has_another_number(text):
            return True
        names = self._names(self.expected.text, alone=True)
        differs = self.expected.has_another_number(text) or (
            any(lacks_name(own, name) for name in names) and self._has_other_names(text)
        )
        shared = own & (self.expected.terms | self._asked) - self._known_names
        return differs and bool(shared or self._similarity(self.expected.text, text) > _SAME_TOPIC)

    def lacks_everywhere(self, contents: Iterable[Any]) -> bool:
        """Return whether no text has a name or number of the fact; rewording would keep those."""
        own = frozenset().union(*(terms(claims.read_claim(all_text(c)).stems) for c in contents))
        specifics = terms(self.expected.claim.specifics)
        return any(lacks_name(own, name) for name in specifics)

    def evidence(self, text: str) -> Evidence:
        expected = self.expected
        own = terms(claims.claim(text).stems) | expected.found_in(text)
        names, asked = self._names(expected.text), self._names(self._question)
        own |= {name for name in names | asked if not lacks_name(own, name)}
        return Evidence(
            1,
            self._share(expected.terms - self._asked or expected.terms, own),
            self._share(expected.terms | self._asked, own),
            not names <= own,
            not names and not asked <= own and self._has_other_names(text),
            *(self._similarity(query, text) - usual for query, usual in self._queries),
        )

    def _score(self, text: str) -> float:
        fit = self.expected.fit(text)
        if not fit and text not in self._compared:
            return NO_MATCH
        weights = WITH_MEANING if self.has_meaning else WORDS_ONLY
        found = [self.evidence(p) for p in self._passages(text) if fit or not self._contradicts(p)]
        scores = (sum(w * value for w, value in zip(weights, e, strict=True)) for e in found)
        score = max(scores, default=NO_MATCH)
        if not fit:
            return score if self.has_meaning else min(score, SURE - _BELOW_THE_BEST)
        if all(each.of_someone_else for each in found):
            return max(score, POSSIBLE)
        # A lone word is in many texts that are about something else, which the model can tell.
        is_a_lone_word = self.has_meaning and len(self.expected.terms) == 1
        # The fit breaks ties between texts that the floor would make equal.
        return max(score, (LIKELY if is_a_lone_word else SURE) + fit * _logistic(score))

    def _contradicts(self, text: str) -> bool:
        if self.expected.is_denied_by(text) or self.expected.has_another_number(text):
            return True
        swapped = self.expected.swapped_words(text)
        return swapped is not None and self._similarity(*map(str.lower, swapped)) < _SYNONYM

    def _passages(self, text: str) -> list[str]:
        """Return a short text whole, or the sentences of a long one that share the most words."""
        if len(text) <= _PASSAGE:
            return [text]
        sentences = (s[:_PASSAGE] for line in text.splitlines() for s in claims.sentences(line))
        return sorted(sentences, key=self.overlap, reverse=True)[:_PASSAGES_COMPARED]

    @cached_property
    def _queries(self) -> list[tuple[str, float]]:
        """The fact alone and after the question, each with the similarity of its neighbours."""
        if self._meaning is None:
            return []
        texts = [p for text in self._compared for p in self._passages(text)]
        others = [text for text in texts if not self.expected.fit(text)]
        found = []
        for query in (self.expected.text, f"{self._question} {self.expected.text}"):
            nearest = sorted(self._meaning.similarities(query, others), reverse=True)
            usual = fmean((nearest + [_FEW_NEIGHBOURS] * _NEIGHBOURS.stop)[_NEIGHBOURS])
            found.append((query, min(usual, _CROWDED)))
        return found

    def _similarity(self, text: str, other: str) -> float:
        return self._meaning.similarities(text, [other])[0] if self._meaning else 0

    def _share(self, wanted: Collection[str], own: Collection[str]) -> float:
        rarity = {w: math.log((len(self._texts) + 2) / (self._counts[w] + 1)) for w in wanted}
        return sum(rarity[w] for w in wanted if w in own) / (sum(rarity.values()) or 1)

    def _names(self, text: str, *, alone: bool = False) -> frozenset[str]:
        """Return the stems of names. A first word is one if other texts capitalise it as well."""
        claim = claims.claim(text)
        is_a_name = alone and len(claim.order) == 1 and text.strip()[:1].isupper()
        first = claim.order[:1] if is_a_name else self._known_names.intersection(claim.order[:1])
        return frozenset(t for t in terms(claim.specifics.union(first)) if not _DATE.match(t[0]))

    def _has_other_names(self, text: str) -> bool:
        wanted = self.expected.terms | terms(claims.claim(self._question).stems)
        return any(lacks_name(wanted, name) for name in self._names(text))


def _logistic(score: float) -> float:
    return 1 / (1 + math.exp(-score))
