"""Compares what two texts say, by their content words.

These tests are cautious: texts that differ in a name, a number or a negation never say the same
thing. Stop words and stems are English; other languages are compared word for word.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from memspan._text.json_fields import TEXT_FIELDS, leaves
from memspan._text.normalize import decode, normalize

if sys.version_info < (3, 15):
    from Stemmer import Stemmer
else:  # PyStemmer has no wheel here. This is the same algorithm in Python.
    from snowballstemmer import stemmer as Stemmer

_MAX_COMPARED = 4_000
# Scripts that are compared by pairs of characters, since spaces do not separate their words.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u109f\u1780-\u17ff"
_UNSPACED_RUN = re.compile(f"([{UNSPACED}]+)")
_PAIR = re.compile(f"([{UNSPACED}])(?=(?: ([{UNSPACED}]))?)")
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|[;\n]")
_NEGATION = re.compile(r"\b(?:not|no|never|cannot|stopped|quit)\b|n['’]t\b|[不没]|ない", re.I)
HEDGE = re.compile(
    r"\b(?:(?-i:may)(?= \w)|^may(?= [a-z])|might|maybe|perhaps|possibl[ey]|probabl[ey]"
    r"|(?:un)?likely|seem(?:s|ed|ingly)?|appears? to|apparently|could (?:be|have)"
    r"|suspect(?:s|ed)?|presumably"
    r"|potentially|unconfirmed|unverified|unclear|uncertain|unsure|tentative(?:ly)?"
    r"|not (?:sure|certain|confirmed)|reportedly|allegedly|supposedly|rumou?red"
    r"|i (?:think|guess|believe)|thought to|believed to)\b",
    re.I,
)
_STOP_WORDS = re.compile(
    r"a|an|the|and|or|but|of|in|on|at|to|for|from|with|by|as|about|into|that|this|these|those|it|its"
    r"|is|are|was|were|be|been|being|am|has|have|had|do|does|did|will|would|can|so|then|there"
    r"|i|me|my|we|our|you|your|he|him|his|she|her|they|them|their|user|s|t|m|d|ll|re|ve|also|very"
    r"|because|since|due|now|currently|still|just|really|actually|said|says|each|every|what|which|who"
    r"|not|no|never|cannot|don|doesn|didn|isn|aren|wasn|longer|anymore|stopped|quit"
)
_NUMBER_WORDS = re.compile(r"two|three|four|five|six|seven|eight|nine|ten|eleven|twelve")
_COMPARISONS = frozenset(["over", "than", "instead"])
_SYNONYMS = {"love": "like", "enjoy": "like", "prefer": "like", "resid": "live"}


@dataclass(frozen=True, slots=True)
class Claim:
    stems: frozenset[str]
    specifics: frozenset[str]
    """The stems that are names or numbers."""
    negated: bool
    order: tuple[str, ...]
    """The stems in the order of the text."""


def plain(content: Any) -> str:
    """Return a memory's text. For JSON, that is its text fields, or else all of its values."""
    if isinstance(content, str):
        return content
    values = [(name, str(value)) for name, value in leaves(content)]
    named = [text for name, text in values if name.lower() in TEXT_FIELDS]
    return "\n".join(named or [text for _, text in values])


def is_unspaced(text: str) -> bool:
    """Return whether the text has a script that puts no spaces between words."""
    return _UNSPACED_RUN.search(text) is not None


def with_pairs_spaced(text: str) -> str:
    """In normalised text, turn each character of an unspaced script into a pair with the next."""
    return text if text.isascii() else _PAIR.sub(r"\1\2", text)


def sentences(content: Any) -> list[str]:
    return [s.strip() for s in _SENTENCE_END.split(plain(content)[:_MAX_COMPARED]) if s.strip()]


def claim(content: Any) -> Claim:
    return _claim(plain(content)[:_MAX_COMPARED])


@functools.lru_cache(maxsize=50_000)
def _claim(text: str) -> Claim:
    return read_claim(text)


def read_claim(text: str) -> Claim:
    """Return the claim of a text of any length, without caching it."""
    stems: list[str] = []
    specifics: set[str] = set()
    text = decode(text)
    for sentence in _SENTENCE_END.split(text):
        for index, token in enumerate(_tokens(HEDGE.sub("x", sentence))):
            own, is_number, is_capitalised = _read_token(token)
            stems += own
            if is_number or (index > 0 and is_capitalised):
                specifics.update(own)
    return Claim(frozenset(stems), frozenset(specifics), bool(_NEGATION.search(text)), tuple(stems))


def _tokens(sentence: str) -> Iterator[str]:
    """Yield the words with their case kept. A run of an unspaced script is one token."""
    for index, part in enumerate(_UNSPACED_RUN.split(sentence)):
        is_run = index % 2
        yield from (
            [part] if is_run else normalize(part, keep_case=True, strict_numbers=True).split()
        )


@functools.lru_cache(maxsize=100_000)
def _read_token(token: str) -> tuple[tuple[str, ...], bool, bool]:
    """Return the token's stems, whether it is a number, and whether it is capitalised."""
    if _UNSPACED_RUN.match(token):
        return tuple(token[i : i + 2] for i in range(max(len(token) - 1, 1))), False, False
    lowered = normalize(token, strict_numbers=True)
    if token == "x" or not any(map(str.isalnum, token)) or _STOP_WORDS.fullmatch(lowered):
        return (), False, False
    # A stemmer holds its word as state, so threads cannot share one.
    stem = str(Stemmer("english").stemWord(lowered))
    is_number = any(c.isdigit() for c in token) or _NUMBER_WORDS.fullmatch(lowered) is not None
    return (_SYNONYMS.get(stem, stem),), is_number, token[0].isupper()


def negated_stem(sentence: str) -> str | None:
    """Return the first stem after a negation: "eat" in "does not eat meat"."""
    negation = _NEGATION.search(sentence)
    return next(iter(claim(sentence[negation.end() :]).order), None) if negation else None


def share(part: Claim, whole: Claim) -> float:
    """Return the share of `part`'s stems that `whole` has too, from 0 to 1."""
    return len(part.stems & whole.stems) / len(part.stems) if part.stems else 0


def restates(new: Claim, old: Claim) -> bool:
    """Return whether `new` says most of what `old` says, and next to nothing else."""
    if len(new.stems & old.stems) < 2 or new.negated != old.negated:
        return False
    if new.stems & _COMPARISONS and new.order != old.order:
        return False  # "tea over coffee" is not "coffee over tea"
    if new.stems <= old.stems:
        return share(old, new) >= 0.5
    return old.stems <= new.stems and share(new, old) >= 0.75 and new.specifics <= old.stems


def alike(one: Claim, other: Claim, overlap: float) -> bool:
    """Return whether both share `overlap` of the shorter claim, and agree in names and numbers."""
    clash = one.specifics - other.stems and other.specifics - one.stems
    enough = len(one.stems & other.stems) >= 2 or one.stems == other.stems
    shared = max(share(one, other), share(other, one))
    return enough and shared >= overlap and not clash and one.negated == other.negated
