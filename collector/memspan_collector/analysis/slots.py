"""Reads single-valued facts out of English text, to find corrections that nobody linked.

Two texts conflict only if they fill the same slot for the same subject with different values.
Slots are a short list of things that one has only one of, so "likes pizza" fills none.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from memspan_collector.analysis import words
from memspan_collector.analysis.regions import REGIONS

_MAX_SENTENCE = 300
_MAX_SUBJECT_WORDS = 5

_NAME = r"(?P<value>(?-i:[A-Z][\w&'-]*(?:\.? [A-Z][\w&'-]*){0,3})|(?-i:[a-z]+(?: [a-z]+)?)(?=\W*$))"
_PHRASES = {
    "home": r"(?:lives?|living|resides?|residing|(?:is|am|are|'m) based) in"
    r"|(?:moved|relocated)(?: from [\w ]{1,30}?)? to",
    "employer": r"(?:works?|working|(?:is|am|'m) employed)(?: as an? [\w -]{1,40}?)? (?:at|for)"
    r"|(?:started|took|got) a new job at",
}
_NAMED_SLOTS = {
    slot: re.compile(rf"^(?P<subject>.*?)\b(?:{phrase}) {_NAME}", re.I)
    for slot, phrase in _PHRASES.items()
}
_ONE_OF_A_KIND = (
    "name|address|email|phone(?: number)?|city|hometown|time ?zone|birthday|age|employer|manager"
    r"|job title|deadline|budget|target|region|port|gate code|door code|favou?rite \w+(?: \w+)??"
)
_ATTRIBUTE = re.compile(
    rf"^(?P<subject>.*?)\b(?P<slot>{_ONE_OF_A_KIND})"
    r"(?: is now| is| (?:has )?(?:changed|moved) to|:) (?P<value>[^,]{1,60})",
    re.I,
)
_AGE = re.compile(r"^(?P<subject>.*?)\b(?:is|am|'m|turned) (?:now )?(?P<value>\d+) years old", re.I)
# The sentence is about another time, a wish, someone else's words, or one of several.
_NOT_A_PRESENT_FACT = re.compile(
    r"\b(?:used to|previous(?:ly)?|former(?:ly)?|old (?!\W*$)|once|was|were|had|will|would"
    r"|if|when|until|ago|wants?|plan(?:s|ning)?|hop(?:es?|ing)|dreams?|consider(?:s|ing)"
    r"|think(?:s|ing)|going to|also|too|another|second|other|part[- ]time|weekends|summers?"
    r"|winters?|child(?:hood)?|in (?:19|20)\d\d)\b|\?",
    re.I,
)
_OPENING = re.compile(r"^(?:actually|oh|well|so|btw|these days|since [^,]{1,40}|update)\W+", re.I)
_ASIDE = re.compile(r" \([^()]*\)|,? (?:after|having|(?<=, )previously|(?<=, )formerly) .*")
_UNKNOWN_SUBJECT = re.compile(r"\b(?:he|she|it|they|you|his|her|its|their|your)\b", re.I)
_FILLER = frozenset(words.claim("recently current new").stems)
_NOT_A_NAME = re.compile(r"(?:an?|the|my|his|her|their|our|home|night|\w+ly)\b|\d")


class Filling(NamedTuple):
    slot: tuple[str, frozenset[str]]
    """What is filled, and whose it is."""
    value: frozenset[str]

    def conflicts_with(self, other: "Filling") -> bool:
        """ "Oakland" and "Oakland Hills" may be one place, and so may a city and a country."""
        if self.slot != other.slot or self.value <= other.value or other.value <= self.value:
            return False
        is_place = self.slot[0] == "home"
        return not is_place or (self.value in _regions()) == (other.value in _regions())


def fillings(content: Any) -> tuple[Filling, ...]:
    return _fillings(words.plain(content))


@functools.lru_cache(maxsize=50_000)
def _fillings(text: str) -> tuple[Filling, ...]:
    found: list[Filling] = []
    sentences = words.sentences(text)
    for sentence in (_ASIDE.sub("", sentence) for sentence in sentences):
        doubtful = _NOT_A_PRESENT_FACT.search(sentence) or words.HEDGE.search(sentence)
        if len(sentence) > _MAX_SENTENCE or doubtful or _UNKNOWN_SUBJECT.match(sentence):
            continue
        claim = words.claim(sentence)
        if not claim.negated:
            found += _stated(_OPENING.sub("", sentence.replace("’", "'")))
        if len(sentences) == 1 and len(claim.stems) > 1:  # "no longer eats meat" after "eats meat"
            found.append(Filling(("truth", claim.stems), frozenset([str(claim.negated)])))
    return tuple(found)


def _stated(sentence: str) -> Iterator[Filling]:
    matches = [
        (slot, match)
        for slot, pattern in _NAMED_SLOTS.items()
        if (match := pattern.match(sentence)) and _is_a_name(match["value"], sentence)
    ]
    if match := _ATTRIBUTE.match(sentence):
        matches.append((match["slot"].lower().replace("favourite", "favorite"), match))
    if match := _AGE.match(sentence):
        matches.append(("age", match))
    for slot, match in matches:
        value = words.claim(match["value"]).stems
        if value and len(match["subject"].split()) <= _MAX_SUBJECT_WORDS:
            yield Filling((slot, words.claim(match["subject"]).stems - _FILLER), value)


def _is_a_name(value: str, sentence: str) -> bool:
    """A word in lower case is a name only from someone who uses no capitals."""
    return value[:1].isupper() or (sentence.islower() and not _NOT_A_NAME.match(value))


@functools.cache
def _regions() -> frozenset[frozenset[str]]:
    return frozenset(words.claim(region).stems for region in REGIONS)
