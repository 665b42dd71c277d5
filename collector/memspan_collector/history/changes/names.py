"""Finds a name that has changed: of a place, a person or a product."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from memspan_collector.history import claims
from memspan_collector.history.changes import places, subjects
from memspan_collector.history.changes.statements import CONTENT, Statement, Token, became, spelled
from memspan_collector.history.changes.vocabulary import AT_EMPLOYER, Tag

_DOUBTS = frozenset([Tag.UNSURE, Tag.WISH, Tag.NOT, Tag.ENDED, Tag.PAST])
_MAX_SUBJECT_WORDS = 6
_MAX_PLAIN_WORDS = 3
_ADJECTIVE = re.compile(r"(?:ian|can|ish|ese|ic|ist)$")  # Brazilian, Catholic


class Attribute(NamedTuple):
    """Something with one value at a time, as in "the deploy target is X" or "lives in X"."""

    subject: frozenset[str]
    value: Statement
    previous: frozenset[str] = frozenset()
    """The value that the sentence says it replaces."""


def other_name(old: Statement, new: Statement) -> str | None:
    before, after = attribute(old), attribute(new)
    if not before or not after or before.subject != after.subject:
        return None
    if _may_be_the_same(before.value, after.value):
        return None
    if after.previous and after.previous.isdisjoint(before.value.words):
        return None  # "moved from Jira to Linear" is not about a home
    sizes = {places.size_of(spelled(each.value.tokens)) for each in (before, after)}
    if Tag.LIVES.name in before.subject and len(sizes) > 1:
        return None
    return became(before.value.tokens, after.value.tokens)


def replaced(old: Statement, new: Statement) -> str | None:
    """Find "uses X" changed by "switched from X to Y", "moved the site to Y" or "now uses Y"."""
    cue = new.first(Tag.REPLACED, Tag.MOVED, Tag.NOW)
    if cue is None or (attribute(old) and attribute(new)) or subjects.is_event(old):
        return None
    clause = new.clause(cue)
    if (clause.tags | old.tags) & _DOUBTS - {Tag.PAST} or subjects.differ_in_person(old, clause):
        return None
    gone, come = old.names - new.words, clause.names - old.words
    if gone and come and old.words - gone == clause.words - come and old.links == clause.links:
        return _swap(old, clause)
    rest = clause.part(clause.first(new.tokens[cue].tag) or 0)
    if new.tokens[cue].tag is Tag.NOW or (target := rest.first(Tag.TO)) is None:
        return None
    named, now = rest.part(0, target), _phrase(rest, target + 1)
    if not named.words or not named.words <= old.words or not now.words or now.words & old.words:
        return None
    if (source := named.first(Tag.FROM)) is None:
        # The old value is not named, so the old text must have just one of the same sort.
        own = old.clause(0).words - named.words
        is_same = len(own) == 1 or (bool(now.names) and 0 < len(gone) >= len(own) - 1)
        return f"it was changed to “{spelled(now.tokens)}”" if is_same and not now.values else None
    # "Switched from Python to Go for the API" leaves other uses of Python.
    scope = rest.words - named.words - now.words
    is_same = bool(scope & old.words) if scope else len(old.words - named.words) <= 2
    is_move = new.tokens[cue].tag is Tag.MOVED and not named.part(0, source).words
    return became(named.tokens[source + 1 :], now.tokens) if is_same and not is_move else None


def ruled_out(old: Statement, new: Statement) -> str | None:
    """Find a name that the newer text leaves no room for, as "their only bank is Y" does."""
    if (cue := new.first(Tag.ONLY)) is None or (old.tags | new.tags) & _DOUBTS:
        return None
    if not (old.names - new.words and new.names - old.words) or subjects.is_event(old):
        return None
    is_same = len(old.words & new.words) >= 2 and _phrase(new, cue).words & old.words
    if not is_same or subjects.differ_in_person(old, new) or Tag.BE not in new.tags:
        return None
    return None if subjects.contrast(old, new, verbs_count=False) else _swap(old, new)


def _swap(old: Statement, new: Statement) -> str:
    own = (old.names - new.words) | (new.names - old.words)
    return became(*([token for token in each.tokens if token.stem in own] for each in (old, new)))


@functools.lru_cache(maxsize=20_000)
def attribute(statement: Statement) -> Attribute | None:
    for read, verbs in (
        (_home_or_employer, (Tag.LIVES, Tag.WORKS, Tag.MOVED)),
        (_named_value, (Tag.BE, Tag.REPLACED)),
    ):
        if (verb := statement.first(*verbs)) is None:
            continue
        clause = statement.clause(verb)
        verb = clause.first(*verbs) or 0
        if clause.tags & _DOUBTS or Tag.SOMEONE in clause.part(0, verb).tags:
            return None
        if found := read(clause.part(0, verb), clause.tokens[verb], clause.part(verb + 1)):
            return found if len(found.subject) <= _MAX_SUBJECT_WORDS else None
    return None


def _home_or_employer(subject: Statement, verb: Token, rest: Statement) -> Attribute | None:
    relation = {Tag.WORKS.name if verb.tag is Tag.WORKS else Tag.LIVES.name}
    link = rest.first(Tag.TO) if verb.tag is Tag.MOVED else rest.first(Tag.AT, Tag.TO)
    if verb.tag is Tag.WORKS:
        link = next((i for i, t in enumerate(rest.tokens) if t.text in AT_EMPLOYER), None)
        if link is not None and rest.tokens[link].text == "for":
            relation.add("for")  # it may name a manager and not a firm
    if link is None or any(value.kind == "YEAR" for value in rest.values):
        return None
    if (verb.text, rest.tokens[link].text) == ("based", "on"):
        return None
    between, source = rest.part(0, link), rest.first(Tag.FROM)
    if between.words and Tag.FROM not in between.tags and "as" not in between.links:
        return None
    after = rest.tokens[link + 1 :]
    length = len(list(takewhile(lambda token: token.tag is Tag.NAME, after)))
    if not length and _may_be_a_name(after, spelled([*subject.tokens, verb, *rest.tokens])):
        length = len(after)
    previous = frozenset() if source is None else _phrase(rest, source + 1).words
    value = rest.part(link + 1, link + 1 + length)
    return Attribute(subject.words | relation, value, previous) if length else None


def _may_be_a_name(tokens: Sequence[Token], sentence: str) -> bool:
    """Return whether the words may be a name in a sentence, or a script, that has no capitals."""
    are_words = 0 < len(tokens) <= _MAX_PLAIN_WORDS and all(t.tag is Tag.WORD for t in tokens)
    return are_words and sentence == sentence.lower() and tokens[0].text not in ("home", "night")


def _named_value(subject: Statement, verb: Token, rest: Statement) -> Attribute | None:
    """Read "X is Y", where Y is a name or a code and not a remark such as "tight"."""
    start = rest.first(*CONTENT, Tag.VALUE)
    if start is None or not subject.words or subject.values:
        return None
    is_single = bool(subject.tags & {Tag.SINGLE, Tag.ONLY})
    if subject.tags & {Tag.INDEFINITE, Tag.SEVERAL} and not is_single:
        return None
    if rest.part(0, start).tags & {Tag.AT, Tag.FROM, Tag.PREPOSITION}:
        return None
    value = _phrase(rest, start)
    if not value.words or (value.tokens[0].tag is Tag.VALUE and len(value.names) < 2):
        return None  # an amount with its unit
    if claims.is_unspaced(verb.text):
        # These scripts have no capitals. A subject of two characters may be a person's name.
        is_name = len(subject.words) > 1 and len(value.tokens[0].text) > 1 and not rest.values
    else:
        is_name = all(t.tag is not Tag.WORD or "-" in t.text for t in value.tokens)
        is_name = is_name and not _ADJECTIVE.search(value.tokens[-1].text)
        # "The car is a Corolla" names the car, while "Sam is a Virgo" only describes Sam.
        is_name = is_name and not (subject.names and Tag.INDEFINITE in rest.part(0, start).tags)
    # "The main goal is speed on phones" may be one goal of several.
    is_whole = not rest.part(start + len(value.tokens)).words
    is_single = is_single or verb.tag is Tag.REPLACED
    is_value = (is_name and (is_whole or is_single)) or (is_single and is_whole)
    return Attribute(subject.words, value) if is_value else None


def _phrase(statement: Statement, start: int) -> Statement:
    """Return the next run of content words and values."""
    start += statement.part(start).first(*CONTENT, Tag.VALUE) or 0
    run = takewhile(lambda token: token.tag in (*CONTENT, Tag.VALUE), statement.tokens[start:])
    return statement.part(start, start + len(list(run)))


def _may_be_the_same(one: Statement, other: Statement) -> bool:
    """Match "Oakland" with "Oakland Hills", and "NYC" with "New York"."""
    short, long = sorted(([t.text.lower() for t in each.tokens] for each in (one, other)), key=len)
    initials = "".join(word[0] for word in long)
    abbreviates = len(short) == 1 < len(long) and len(short[0]) <= 4
    if (abbreviates and short[0].startswith(initials)) or "".join(short) == "".join(long):
        return True
    first, second = ({token.stem for token in each.tokens} for each in (one, other))
    return first <= second or second <= first
