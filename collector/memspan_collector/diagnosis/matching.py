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
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

from memspan_collector.diagnosis.expectation import (
    ExpectedFact,
    all_text,
    lacks_name,
    terms,
    terms_of,
    words_for,
)
from memspan_collector.diagnosis.stages import Diagnosis
from memspan_collector.history import claims
from memspan_collector.history.changed_values import changed_value
from memspan_collector.history.source import Meaning

SURE, LIKELY, POSSIBLE = 2.5, 0.5, -0.5
"""From LIKELY on a text is followed as a guess. From POSSIBLE on it cannot be ruled out."""
NO_MATCH = -math.inf

# A text this far below the best is about something else, unless it is sure itself.
_BELOW_THE_BEST = 1.0
_PASSAGE, _PASSAGES_COMPARED = 300, 2
# The two nearest texts may be the fact itself, so the texts after them show what is usual.
_NEIGHBOURS, _FEW_NEIGHBOURS, _CROWDED = slice(2, 10), 0.12, 0.6
# Two words between these similarities are alternatives, like "vanilla" and "chocolate".
_SAME_KIND, _SYNONYM = 0.25, 0.75
# From this similarity up to that of synonyms, two words may or may not mean the same.
_RELATED = 0.5
# With no more words than this beyond those of the question, a text states a single value.
_SHORT_ANSWER = 3
# Words that more memories than this have do not pick out one fact.
_FEW_MEMORIES = 2
# Among only a few memories every word would look common, so rarity assumes at least this many.
_MANY = 20
_MAX_QUESTION = 300
# These are rare among memories, and yet say nothing of what a fact or a question is about.
_LIGHT_WORDS = terms_of(
    "go went gone get got come came make made take took done let think say thing kind type way "
    "where when how why should must up out after before again some one"
)
_DATE = re.compile(
    r"\d+|januari|februari|march|april|may|june|juli|august|septemb|octob|novemb|decemb"
)


class Evidence(NamedTuple):
    """What speaks for or against a text. A share weighs each word by how rare it is."""

    constant: float
    new_words: float
    """The share of the expected words that the text has, leaving out those of the question."""
    rare_words: float
    """How many such words it has, on a log scale. A word that no other memory has counts as one."""
    all_words: float
    """The share of the expected words and the question's words together."""
    lacks_a_name: float
    of_someone_else: float
    """Whether the text has other names than the question, which the fact does not repeat."""
    meaning: float = 0
    """The similarity to the fact, beyond that of its neighbours."""
    meaning_with_question: float = 0


WITH_MEANING = Evidence(-8.9, 3.2, 3.2, 3.5, -1.1, -3.3, 12.4, 10.3)
WORDS_ONLY = Evidence(-3.5, 1, 0, 6, -1.3, -7)


class FactMatcher:
    def __init__(
        self, text: str, question: str | None, meaning: Meaning | None, texts: Iterable[Any]
    ) -> None:
        """`texts` are the user's memories. They show which words and meanings are common."""
        self.expected, self._meaning = ExpectedFact(text), meaning
        self._question = (question or "")[-_MAX_QUESTION:]
        self._asked = frozenset(
            term for term in terms_of(self._question) if not _DATE.fullmatch(term)
        )
        self._texts = list(dict.fromkeys(map(all_text, texts)))
        known = [claims.claim(each) for each in (*self._texts, self._question)]
        self._counts = Counter(term for each in self._texts for term in terms_of(each))
        self._known_names = frozenset().union(*(claim.specifics for claim in known))
        self._compared: dict[str, None] = {}
        self._scores: dict[str, float] = {}
        self._similarities: dict[tuple[str, str], float] = {}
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
        own = terms_of(all_text(content))
        return 2 * self._share(self.expected.terms, own) + self._share(self._asked, own)

    def score(self, content: Any) -> float:
        if (text := all_text(content)) not in self._scores:
            self._scores[text] = self._score(text) if text else NO_MATCH
        return self._scores[text]

    def is_sure(self, content: Any) -> bool:
        """Return whether the text has the fact's words and, if that is known, its meaning."""
        passages = self._passages(all_text(content)) if self.has_meaning else []
        scores = (self._weighted(self.evidence(passage)) for passage in passages)
        return self.score(content) >= SURE and max(scores, default=SURE) >= SURE

    def assume(self, content: Any, score: float) -> None:
        """Set a text's score, on evidence other than its wording."""
        self._scores[all_text(content)] = score

    def settle_on(self, best: float) -> None:
        """From now on, let only texts fit that score about as well as the best."""
        self._bar = max(LIKELY, min(best - _BELOW_THE_BEST, SURE))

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
        fact = self.expected
        if fact.is_denied_by(text) or changed_value(content, fact.text):
            return True
        own, names = terms_of(text), self._names(fact.text, alone=True)
        # A name that begins a sentence, or that the question has too, is the subject, not a value.
        subjects = names & self._asked.union(fact.claim.order[:1] if fact.claim.order[1:] else ())
        if any(lacks_name(own, name) for name in subjects):
            return False
        if self._contradicts(text) and not fact.has_another_number(text):
            return True
        has_another_name = self._has_other_names(text) and any(
            lacks_name(own, name) for name in names - subjects
        )
        topic = {t for t in fact.terms - names if not _DATE.fullmatch(t)} or self._asked - names
        is_on_topic = bool(topic) and 2 * len(own & topic) >= len(topic)
        return is_on_topic and (has_another_name or fact.has_another_number(text))

    def lacks_everywhere(self, contents: Iterable[Any]) -> bool:
        """Return whether no text has a name or number of the fact; rewording would keep those."""
        own = frozenset().union(*(terms(claims.read_claim(all_text(c)).stems) for c in contents))
        specifics = terms(self.expected.claim.specifics)
        return any(lacks_name(own, name) for name in specifics)

    def evidence(self, text: str) -> Evidence:
        expected = self.expected
        own = terms_of(text) | expected.found_in(text)
        names, asked = self._names(expected.text), self._names(self._question)
        own |= {name for name in names | asked if not lacks_name(own, name)}
        new = expected.terms - self._asked or expected.terms
        rarity = sum(map(self._rarity, new & own)) / math.log(max(len(self._texts), _MANY))
        return Evidence(
            1,
            self._share(new, own),
            math.log1p(rarity),
            self._share(expected.terms | self._asked, own),
            not names <= own,
            bool(asked) and asked.isdisjoint(names | own) and self._has_other_names(text),
            *(self._similarity(query, text) - usual for query, usual in self._queries),
        )

    def _score(self, text: str) -> float:
        fact = self.expected
        if not (fit := fact.fit(text)) and (text not in self._compared or self._is_remote(text)):
            return NO_MATCH
        found = [
            self.evidence(passage)
            for passage in self._passages(text)
            if fit or not (self._contradicts(passage) or self._has_another_name_instead(passage))
        ]
        score = max(map(self._weighted, found), default=NO_MATCH)
        if not fit:
            if score > POSSIBLE and self._may_have_another_word(text):
                return POSSIBLE
            return score if self.has_meaning else min(score, SURE - _BELOW_THE_BEST)
        if self.has_meaning and self._is_common:
            return score
        is_weak = self.has_meaning and (fit < 1 or not (self._has_a_name or fact.claim.order[1:]))
        if is_weak or all(each.of_someone_else for each in found):
            return max(score, POSSIBLE)
        # The second term breaks ties between texts that the floor would make equal.
        return max(score, SURE + fit * _logistic(score))

    def _weighted(self, evidence: Evidence) -> float:
        weights = WITH_MEANING if self.has_meaning else WORDS_ONLY
        return sum(weight * value for weight, value in zip(weights, evidence, strict=True))

    def _is_remote(self, text: str) -> bool:
        """Return whether the text is too far off in words and in meaning to be worth scoring."""
        if len(text) > _PASSAGE or not self.has_meaning or self.expected.terms & terms_of(text):
            return False
        return all(self._similarity(query, text) < usual for query, usual in self._queries)

    @cached_property
    def _has_a_name(self) -> bool:
        return bool(self.expected.claim.specifics or self.expected.terms & self._known_names)

    @cached_property
    def _is_common(self) -> bool:
        """Whether many memories have the fact's words, so that the question must choose one."""
        is_asked = bool(self._asked) and not self._has_a_name
        return is_asked and sum(map(self.expected.fit, self._texts)) > _FEW_MEMORIES

    def _contradicts(self, text: str) -> bool:
        fact = self.expected
        if (
            fact.is_denied_by(text)
            or fact.has_another_number(text)
            or fact.has_swapped_characters(text)
        ):
            return True
        if (swapped := fact.swapped_words(text)) is None:
            return False
        similarity = self._similarity(*map(str.lower, swapped))
        are_names = all(word[0].isupper() for word in swapped)
        return not self.has_meaning or are_names or _SAME_KIND < similarity < _SYNONYM

    def _has_another_name_instead(self, text: str) -> bool:
        """Return whether a short text lacks the fact's name, and has one of its own.

        Two cities or two weekdays are so close in meaning that a model takes one for the other.
        """
        own = terms_of(text)
        wanted = self._names(self.expected.text, alone=True) - self._asked
        if not wanted or len(own - self._asked - self.expected.terms) > _SHORT_ANSWER:
            return False
        initials = "".join(word[0] for word in text.split()[1:] if word[0].isupper()).lower()
        if initials[1:] and any(name.startswith(initials) for name in wanted):
            return False
        return all(lacks_name(own, name) for name in wanted) and self._has_other_names(text)

    def _may_have_another_word(self, text: str) -> bool:
        """Return whether a short text has a word that is like the expected one, but not the same.

        The embedding model scores "violin" and "cello" about as close as two words for one thing,
        so it is unknown whether such a text states the fact.
        """
        fact, own = self.expected, terms_of(text) - self._asked - _LIGHT_WORDS
        new = fact.terms - self._asked - _LIGHT_WORDS
        if max(len(new), len(own)) > _SHORT_ANSWER or new & fact.found_in(text):
            return False
        if claims.claim(text).negated != fact.claim.negated:
            return False  # "eats no meat" names the opposite of "vegetarian", and agrees with it
        pairs = product(words_for(new, fact.text), words_for(own, text))
        return _RELATED < max((self._similarity(*pair) for pair in pairs), default=0) < _SYNONYM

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
            similarities = self._meaning.similarities(query, others)
            self._similarities.update(zip(product([query], others), similarities, strict=True))
            nearest = sorted(similarities, reverse=True)
            usual = fmean((nearest + [_FEW_NEIGHBOURS] * _NEIGHBOURS.stop)[_NEIGHBOURS])
            found.append((query, min(usual, _CROWDED)))
        return found

    def _similarity(self, text: str, other: str) -> float:
        if self._meaning and (text, other) not in self._similarities:
            self._similarities[text, other] = self._meaning.similarities(text, [other])[0]
        return self._similarities.get((text, other), 0)

    def _share(self, wanted: Collection[str], own: Collection[str]) -> float:
        found = sum(self._rarity(term) for term in wanted if term in own)
        return found / (sum(map(self._rarity, wanted)) or 1)

    def _rarity(self, term: str) -> float:
        rarity = math.log((max(len(self._texts), _MANY) + 2) / (self._counts[term] + 1))
        return rarity / 10 if term in _LIGHT_WORDS else rarity

    def _names(self, text: str, *, alone: bool = False) -> frozenset[str]:
        """Return the stems of names. A first word is one if other texts capitalise it as well."""
        claim = claims.claim(text)
        is_a_name = alone and len(claim.order) == 1 and text.strip()[:1].isupper()
        first = claim.order[:1] if is_a_name else self._known_names.intersection(claim.order[:1])
        return frozenset(t for t in terms(claim.specifics.union(first)) if not _DATE.match(t[0]))

    def _has_other_names(self, text: str) -> bool:
        wanted = self.expected.terms | terms_of(self._question)
        return any(lacks_name(wanted, name) for name in self._names(text))


def _logistic(score: float) -> float:
    return 1 / (1 + math.exp(-score))
