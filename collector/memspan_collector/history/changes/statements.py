"""Reads a sentence as a statement: the words that say what it is about, and its values."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from memspan._text.normalize import decode, normalize
from memspan_collector.history import claims
from memspan_collector.history.changes import vocabulary
from memspan_collector.history.changes.vocabulary import MONTHS, TAGS, WEEKDAYS, Tag

_MAX_SENTENCE = 400
_MAX_SENTENCES = 12
# Stems are English. Cutting them short also drops most endings of other languages.
_STEM_LENGTH = 6
_LONGEST_PHRASE = 3

_MONTH = "|".join(sorted(MONTHS, key=len, reverse=True))
_NUMBER = r"\d+(?:[.,]\d+)*"
_DAY = r"\d\d?(?:st|nd|rd|th|er)?"
_YEAR = r"(?:,? (?:de )?\d{4}\b)?"
_PIECE = re.compile(
    rf"""(?P<date>\d{{4}}-\d\d-\d\d(?:T[\d:.+Z-]+)?|\d\d?[./]\d\d?[./]\d{{4}}|\d\d?月\d\d?[日号]
        |(?=\w+\.?[ ]\d)(?:{_MONTH})\.?[ ]{_DAY}\b{_YEAR.replace(" ", "[ ]")}
        |{_DAY}\.?[ ](?:of[ ]|de[ ])?(?:{_MONTH})\b{_YEAR.replace(" ", "[ ]")})
    |(?P<time>\d\d?(?::\d\d)?[ ]?(?:[ap]m\b|uhr\b|[時点](?!間))|\d\d?:\d\d)
    |(?P<day>\d\d?(?:st|nd|rd|th)\b)
    |(?P<money>[$€£¥₹][ ]?{_NUMBER}k?|{_NUMBER}k?[ ]?(?:[$€£円元]|(?:euros?|dollars?|usd|eur)\b))
    |(?P<percent>{_NUMBER}[ ]?(?:%|percent\b))
    |(?P<number>\+?\d{{3}}[\d -]{{3,}}\d|(?:(?<!\w)[-v])?{_NUMBER}(?:[-\u2013/]{_NUMBER})?(?:k\b)?)
    |(?P<unspaced>[{claims.UNSPACED}]+)
    |(?P<word>[^\W\d{claims.UNSPACED}][^\W{claims.UNSPACED}]*(?:[@._/+-][a-z0-9]+)*[+#]*)
    |(?P<colon>[:=])
    |(?P<comma>[,()\u2014、])""",
    re.IGNORECASE | re.VERBOSE,
)
_UNSPACED_WORDS = sorted(filter(claims.is_unspaced, (*TAGS, *WEEKDAYS)), key=len, reverse=True)
# Between the listed words, hiragana is mostly grammar.
_UNSPACED_PARTS = re.compile(
    f"({'|'.join(word.replace(' ', '') for word in _UNSPACED_WORDS)})|[\u3040-\u309f]"
)
_PHRASE_STARTS = {phrase.split()[0] for phrase in TAGS if " " in phrase}
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\d\.)(?<!\b\d\d\.)(?<!\b[A-Z][a-z]\.)\s+|[;\n。！]")
_QUESTION = re.compile(r"(?:^|,)[^,]*\?$")
_IDENTIFIER = re.compile(r"[\d@._/]|[a-z][A-Z]")
_POSSESSOR = re.compile(r"(\w+)(?:['’]s|(?<=s)['’]) ")
_SPELLINGS = {"favourite": "favorite", "colour": "color"}

CONTENT = frozenset(
    [Tag.WORD, Tag.NAME, Tag.MEASURE, Tag.SEVERAL, Tag.SOMEONE, Tag.RELATIVE, Tag.LIVES, Tag.WORKS]
)
DAYS = frozenset(["DATE", "WEEKDAY", "DAY", "MONTH"])
MOMENTS = DAYS | {"TIME", "YEAR"}
LINKS = frozenset([Tag.AT, Tag.TO, Tag.FROM, Tag.PREPOSITION])


class Token(NamedTuple):
    tag: Tag
    text: str
    """As written."""
    stem: str = ""
    """The form to compare: a word's stem, or a value in its plainest spelling."""
    kind: str = ""
    """What a value measures: "DATE", "MONEY" and the like, its unit's stem, or nothing."""


@dataclass(frozen=True, eq=False)
class Statement:
    tokens: tuple[Token, ...]
    possessors: frozenset[str] = frozenset()

    @cached_property
    def tags(self) -> frozenset[Tag]:
        return frozenset(token.tag for token in self.tokens)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(token.stem for token in self.tokens if token.tag in CONTENT)

    @cached_property
    def values(self) -> list[Token]:
        return [token for token in self.tokens if token.tag is Tag.VALUE]

    @property
    def names(self) -> set[str]:
        return {token.stem for token in self.tokens if token.tag is Tag.NAME}

    @property
    def measures(self) -> set[str]:
        return {token.stem for token in self.tokens if token.tag is Tag.MEASURE}

    @property
    def topic(self) -> frozenset[str]:
        """The words that say which thing is meant, without those such as "price" and "number"."""
        return self.words - self.measures

    @property
    def periods(self) -> set[int]:
        texts = (token.text.lower() for token in self.tokens)
        return {vocabulary.PERIODS[text] for text in texts if text in vocabulary.PERIODS}

    @property
    def links(self) -> list[str]:
        return [token.stem for token in self.tokens if token.tag in LINKS]

    def first(self, *tags: Tag) -> int | None:
        return next((i for i, token in enumerate(self.tokens) if token.tag in tags), None)

    def part(self, start: int, end: int | None = None) -> Statement:
        return Statement(self.tokens[start:end], self.possessors)

    def clause(self, index: int) -> Statement:
        """Return the clause that holds a token."""
        breaks = [i for i, token in enumerate(self.tokens) if token.tag is Tag.BREAK]
        start = max((i + 1 for i in breaks if i < index), default=0)
        return self.part(start, min((i for i in breaks if i > index), default=None))


def spelled(tokens: Iterable[Token]) -> str:
    text = ""
    for token in tokens:
        # Pairs of characters overlap.
        overlaps = claims.is_unspaced(token.text) and text.endswith(token.text[0])
        text += token.text[1:] if overlaps else f" {token.text}"
    return text.strip()


def became(old: Iterable[Token], new: Iterable[Token]) -> str:
    return f"“{spelled(old)}” became “{spelled(new)}”"


def statements(content: Any) -> tuple[Statement, ...]:
    """Return what a memory states. Questions and hedged sentences state nothing."""
    if content is None:
        return ()
    return _statements(claims.plain(content)[: _MAX_SENTENCE * _MAX_SENTENCES])


@functools.lru_cache(maxsize=20_000)
def _statements(text: str) -> tuple[Statement, ...]:
    sentences = (s.strip() for s in _SENTENCE_END.split(decode(text))[:_MAX_SENTENCES])
    stated = (_QUESTION.sub("", s) for s in sentences if len(s) <= _MAX_SENTENCE)
    return tuple(read(s) for s in stated if s and not claims.HEDGE.search(s))


def read(sentence: str) -> Statement:
    tokens: list[Token] = []
    for piece in _PIECE.finditer(sentence):
        tokens += _tokens(piece.lastgroup or "", piece[0], not tokens)
    possessors = [t for word in _POSSESSOR.findall(sentence) for t in _tokens("word", word, True)]
    whose = Statement(tuple(possessors)).words
    return Statement(tuple(_with_units(list(_with_phrases(tokens)))), whose)


@functools.lru_cache(maxsize=100_000)
def _tokens(kind: str, text: str, is_first: bool) -> tuple[Token, ...]:
    if kind in ("comma", "colon"):
        return (Token(Tag.BREAK if kind == "comma" else Tag.BE, text),)
    if kind == "unspaced":
        return tuple(_unspaced(text))
    if kind != "word":
        return (
            Token(Tag.VALUE, text, _plainest(kind, text), "" if kind == "number" else kind.upper()),
        )
    word = normalize(text)
    if day := WEEKDAYS.get(word) or WEEKDAYS.get(word.removesuffix("s")):
        return (Token(Tag.VALUE, text, str(day), "WEEKDAY"),)
    if word in MONTHS and len(word) > 3 and not is_first:
        return (Token(Tag.VALUE, text, str(MONTHS[word]), "MONTH"),)
    if word in vocabulary.NUMBERS:
        return (Token(Tag.VALUE, text, str(vocabulary.NUMBERS[word])),)
    if re.fullmatch("[A-HJ-Z]", text) and not is_first:
        return (Token(Tag.NAME, text, text),)  # plan A, vitamin D
    is_name = _IDENTIFIER.search(text) or (text[0].isupper() and not is_first)
    tag = TAGS.get(word)
    if is_name and len(word) > 1 and tag in (Tag.FILLER, Tag.AT, Tag.TO, Tag.UNSURE, Tag.SINGLE):
        tag = None  # "Los Angeles", "Will", "Main Street"
    if tag in (Tag.LIVES, Tag.WORKS):
        return (Token(tag, text, tag.name),)
    stems = claims.claim(_SPELLINGS.get(word, word)).order
    if tag is None and not stems:
        tag = Tag.FILLER
    cut = " ".join(stem[:_STEM_LENGTH].removesuffix("i") for stem in stems)
    stem = word if _IDENTIFIER.search(text) else cut or word
    if word in vocabulary.PERIODS or text in vocabulary.MINUTES:
        tag = Tag.PERIOD
    return (Token(tag or (Tag.NAME if is_name else Tag.WORD), text, stem),)


def _unspaced(run: str) -> Iterator[Token]:
    """Yield the listed words of a script without spaces, and pairs of characters for the rest."""
    for index, part in enumerate(_UNSPACED_PARTS.split(run)):
        if part and index % 2:
            yield from _tokens("word", part, True) if part not in WEEKDAYS else _weekday(part)
        elif part:
            yield from (Token(Tag.WORD, pair, pair) for pair in claims.claim(part).order)


def _weekday(word: str) -> Iterator[Token]:
    yield Token(Tag.VALUE, word, str(WEEKDAYS[word]), "WEEKDAY")


def _plainest(kind: str, text: str) -> str:
    """Return one spelling for equal values, such as "March 3rd" and "3 March"."""
    text = text.lower()
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    if kind == "date":
        if named := [MONTHS[word] for word in re.findall(r"[^\W\d]+", text) if word in MONTHS]:
            numbers.insert(0, named[0])
        # Day and month come in either order, and the year is often left out.
        return str(sorted([number for number in numbers if number <= 31][:2]))
    if kind == "time":
        return f"{numbers[0] % 12}:{sum(numbers[1:])}"
    digits = re.sub(r"(?<=\d)[.,](?=\d{3}\b)|[^\d.,k/-]|(?<=\d{3})-", "", text).replace(",", ".")
    try:
        return f"{float(digits.removesuffix('k')) * (1000 if digits.endswith('k') else 1):.15g}"
    except ValueError:  # a range, or a version such as 1.2.3
        return digits


def _with_phrases(tokens: Sequence[Token]) -> Iterator[Token]:
    """Join the tokens of each listed phrase, such as "no longer", into one."""
    index = 0
    while index < len(tokens):
        token, length = tokens[index], 1
        if token.text.lower() in _PHRASE_STARTS:
            for count in range(_LONGEST_PHRASE, 1, -1):
                phrase = " ".join(each.text for each in tokens[index : index + count])
                if tag := TAGS.get(phrase.lower()):
                    token, length = Token(tag, phrase), count
                    break
        yield token
        index += length


def _with_units(tokens: Sequence[Token]) -> Iterator[Token]:
    """Give each bare number its unit. A number that only labels a thing becomes a name."""
    edge = Token(Tag.BREAK, "")
    padded = [edge, edge, *tokens, edge]
    for earlier, before, token, after in zip(padded, padded[1:], tokens, padded[3:], strict=False):
        if token.tag is not Tag.VALUE or token.kind:
            yield token
        elif re.fullmatch(r"(?:19|20)\d\d", token.text) and before.tag is not Tag.BE:
            yield token._replace(kind="YEAR")
        elif (minutes := vocabulary.MINUTES.get(after.text)) and _is_decimal(token.stem):
            yield token._replace(stem=f"{float(token.stem) * minutes:g}", kind="DURATION")
        elif before.tag is Tag.NAME and "." in token.text:  # Python 3.12
            yield token._replace(stem=token.text.lstrip("v"), kind=before.stem)
        elif after.tag in (*CONTENT, Tag.PERIOD) and not (
            before.tag is Tag.NAME and after.tag is Tag.WORD
        ):
            yield token._replace(kind=after.stem.partition(" ")[0])
        elif before.text == "at" and token.text.isdecimal() and int(token.stem) <= 12:
            yield token._replace(stem=_plainest("time", token.text), kind="TIME")
        elif before.tag not in CONTENT and before.text != "day":
            yield token
        elif earlier.tag is Tag.AT or before.tag is Tag.MEASURE:  # on port 8080, size 42
            yield token._replace(kind=before.stem)
        else:  # Ticket 31
            yield token._replace(tag=Tag.NAME)


def _is_decimal(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()
