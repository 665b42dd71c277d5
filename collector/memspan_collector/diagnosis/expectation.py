"""Compares the words of a text with those of the fact that someone expected, as they typed it."""

import functools
import re
from typing import Any

from rapidfuzz import process
from rapidfuzz.distance import OSA

from memspan._text.normalize import contains, normalize
from memspan_collector.history import claims

_MIN_LENGTH_FOR_TYPOS = 5
# With up to _FEW_WORDS words, all must be present. With more, a share of _MIN_SHARE is enough.
_FEW_WORDS, _MIN_SHARE = 3, 0.75
_SOME_WORDS = 5
_NUMBER_WORDS = "two three four five six seven eight nine ten eleven twelve"
_DIGITS = {stem: str(n) for n, stem in enumerate(claims.claim(_NUMBER_WORDS).order, 2)}
_ORDINAL_ENDING = re.compile(r"(?<=\d)(?:st|nd|rd|th)$")
_SHORTEST_NICKNAME = 3
_CACHED_LENGTH = 1_000
_NUMBER = re.compile(r"[\d.,:]*\d")
_YES_OR_NO = re.compile(r"^\s*(?:yes|no|none)\s*[,:;]\s*(?=\w)", re.IGNORECASE)
# A text with one of these can agree with a negated fact, though it has no "not".
_AGAINST = re.compile(
    r"\b(?:g[ai]ven? up|rather than|instead of|without|avoid|dislik|hate|opted out|ban|forbid)",
    re.IGNORECASE,
)


class ExpectedFact:
    def __init__(self, text: str) -> None:
        self.text = text = _YES_OR_NO.sub("", text)
        self.claim = claims.claim(text)
        self.terms = terms(self.claim.stems)
        # Names, numbers and the last word are usually the point of a fact.
        self._essential = terms(self.claim.specifics.union(self.claim.order[-1:]))
        if len(self.terms) <= _FEW_WORDS or claims.is_unspaced(text):
            self._essential = self.terms

    def fit(self, content: Any) -> float:
        """Return 0 if the content lacks the fact's own words, and up to 1 for a closer fit."""
        text = all_text(content)
        if not self.terms or (claims.is_unspaced(self.text) and len(self.text.strip()) == 1):
            return float(contains(text, self.text))  # only stop words, or one ideograph
        found = self.found_in(text)
        share = len(found) / len(self.terms)
        # In a short fact, a missing word may have been replaced by its opposite.
        replaced = len(self.terms) <= _SOME_WORDS and terms_of(text) - found
        if share < 1 and replaced:
            return 0
        holds = share >= _MIN_SHARE and self._essential <= found and not self.is_denied_by(text)
        return share if holds else 0

    def found_in(self, text: str) -> frozenset[str]:
        """Return the fact's terms that the text has, allowing for typos."""
        own, spellings = _spellings(text) if len(text) > _CACHED_LENGTH else _cached_spellings(text)
        return frozenset(term for term in self.terms if term in own or _is_typo(term, spellings))

    def is_denied_by(self, text: str) -> bool:
        """Return whether one of the two negates what the other states.

        "Does not like spicy food" holds "spicy food", but negates "likes spicy food". "Is a
        vegetarian" does not negate "eats no meat", since it lacks the negated word.
        """
        closest = max(
            claims.sentences(text),
            key=lambda sentence: claims.share(self.claim, claims.claim(sentence)),
            default="",
        )
        other = claims.claim(closest)
        if other.negated == self.claim.negated:
            return False
        negating, stating = (closest, self.text) if other.negated else (self.text, closest)
        is_a_topic = other.negated and " " not in self.text.strip()
        if is_a_topic or _AGAINST.search(stating):
            return False
        return claims.negated_stem(negating) in claims.claim(stating).stems

    def has_another_number(self, text: str) -> bool:
        ours, theirs = _numbers(self.terms), _numbers(terms_of(text))
        return bool(ours - theirs and theirs - ours)

    def has_swapped_characters(self, text: str) -> bool:
        """Return whether, in a script without spaces, the text is the fact with a part replaced."""
        if not claims.is_unspaced(self.text):
            return False
        ours, theirs = self.terms - terms_of(text), terms_of(text) - self.terms
        return 0 < len(ours) == len(theirs) <= len(self.terms) / 2

    def swapped_words(self, text: str) -> tuple[str, str] | None:
        """Return the two words, if the text is a short fact with one word swapped for another.

        A word that several others follow is left alone, since a verb is so often reworded.
        """
        order, missing = self.claim.order, self.terms - self.found_in(text)
        if len(missing) != 1 or not 2 <= len(order) <= _SOME_WORDS:
            return None
        ours, theirs = _words(self.text), _words(text)
        at = next((i for i, (_, term) in enumerate(ours) if term in missing), None)
        if at is None:
            return None
        (_, before), (word, term), (_, after) = ours[at - 1 : at + 2]
        if term not in order[-2:] and not (word[0].isupper() and at == 1 and after != "to"):
            return None
        unmatched = terms_of(text) - self.terms
        if len(unmatched) > _SOME_WORDS:
            return None
        for (_, left), (other, middle), (_, right) in zip(
            theirs, theirs[1:], theirs[2:], strict=False
        ):
            if middle in unmatched and left == before and after in ("", right):
                return word, other
        return None


def terms(stems: frozenset[str]) -> frozenset[str]:
    """Return the stems with numbers in one spelling: "seven" and "7th" are both "7"."""
    return frozenset(_DIGITS.get(stem) or _ORDINAL_ENDING.sub("", stem) for stem in stems)


@functools.lru_cache(maxsize=20_000)
def terms_of(text: str) -> frozenset[str]:
    return terms(claims.claim(text).stems)


def _spellings(text: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return the terms, and those with the unstemmed words, since a misspelling may not stem."""
    own = terms_of(text) if len(text) <= _CACHED_LENGTH else terms(claims.read_claim(text).stems)
    return own, own.union(normalize(text).split())


_cached_spellings = functools.lru_cache(maxsize=10_000)(_spellings)


def lacks_name(own: frozenset[str], name: str) -> bool:
    """Return whether none of the terms is the name, or a short or long form of it."""
    return name not in own and not any(
        min(len(term), len(name)) >= _SHORTEST_NICKNAME
        and (term.startswith(name) or name.startswith(term))
        for term in own
    )


def words_for(wanted: frozenset[str], text: str) -> list[str]:
    """Return the words of a text that have one of these terms, in lower case."""
    return [word.lower() for word, term in _words(text) if term in wanted]


def all_text(content: Any) -> str:
    if isinstance(content, dict):
        return "\n".join(f"{key} {all_text(value)}" for key, value in content.items())
    if isinstance(content, list):
        return "\n".join(map(all_text, content))
    return "" if content is None else str(content)


def _numbers(own: frozenset[str]) -> set[str]:
    """Return the numbers without their units: "50mg" is "50"."""
    return {number[0] for number in map(_NUMBER.match, own) if number}


def _words(text: str) -> list[tuple[str, str]]:
    """Return each word with its term, between two empty pairs. A stop word is its own term."""
    words = normalize(text, keep_case=True, strict_numbers=True).split()
    pairs = ((w, min(terms_of(w), default=w.lower())) for w in words)
    return [("", ""), *pairs, ("", "")]


def _is_typo(stem: str, spellings: frozenset[str]) -> bool:
    """Return whether a spelling differs by one added, dropped, changed or swapped letter.

    A changed first letter does not count, since it more often makes another word: beach, teach.
    """
    if len(stem) < _MIN_LENGTH_FOR_TYPOS or not stem.isalpha():
        return False
    alike = [word for word in spellings if word[0] == stem[0] or word[1:2] == stem[0]]
    return process.extractOne(stem, alike, scorer=OSA.distance, score_cutoff=1) is not None
