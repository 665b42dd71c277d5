"""Decides whether a newer text gives another value for the thing that an older text is about.

A wrong yes becomes a false warning, so each test here is narrow. The less that the newer text says
about a change, the more alike the two texts must be.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from memspan_collector.history import changed_fields, claims, places
from memspan_collector.history.statements import CONTENT, Statement, Token, statements, words_of
from memspan_collector.history.vocabulary import MINUTES, PERIODS, Tag

_CHANGE = frozenset([Tag.NOW, Tag.ADJUSTED, Tag.REPLACED, Tag.MOVED])
_LINKS = (Tag.AT, Tag.TO, Tag.FROM, Tag.PREPOSITION)
_CALENDAR = frozenset(["date", "weekday", "day", "year"])
_MAX_SUBJECT_WORDS = 5
_ADJECTIVE = re.compile(r"(?:ian|can|ish|ese|ic|ist)$")


def changed_value(old: Any, new: Any) -> str | None:
    """Say how `new` changes what `old` states, or return None unless that is clear.

    Both are a memory's content: text or JSON. The answer reads "“3 pm” became “5 pm”".
    """
    old, new = changed_fields.parsed(old), changed_fields.parsed(new)
    if changed_fields.is_record(old) and changed_fields.is_record(new):
        return changed_fields.changed_field(old, new)
    if any(map(changed_fields.is_record, (old, new))) or changed_fields.name_other_things(old, new):
        return None
    return _changed_text(claims.plain(old), claims.plain(new))


def same_attributes(old: Any, new: Any) -> bool:
    """Return whether `new` only rewords `old`, as "is based in Rome" does "lives in Rome"."""
    before, after = ([_attribute(s) for s in statements(content)] for content in (old, new))
    kept = {(each.subject, each.value.words) for each in after if each}
    return any(before) and all((each.subject, each.value.words) in kept for each in before if each)


def subject_words(content: Any) -> set[str]:
    """Return the words that a correction of this content would have some of."""
    if changed_fields.is_record(content := changed_fields.parsed(content)):
        return changed_fields.field_names(content)
    return {word for statement in statements(content) for word in _subject_words(statement)}


def correcting_words(content: Any) -> set[str]:
    """Return the words by which to find what this content corrects. Most content has none."""
    if changed_fields.is_record(content := changed_fields.parsed(content)):
        return changed_fields.field_names(content)
    cues = {*_CHANGE, Tag.ENDED, Tag.NOT, Tag.ONLY, Tag.VALUE}
    able = (s for s in statements(content) if s.tags & cues or _attribute(s))
    return {word for statement in able for word in _subject_words(statement)}


def _subject_words(statement: Statement) -> frozenset[str]:
    attribute = _attribute(statement)
    return statement.words | attribute.subject if attribute else statement.words


@functools.lru_cache(maxsize=50_000)
def _changed_text(old: str, new: str) -> str | None:
    earlier, later = statements(old), statements(new)
    for before in earlier:
        if any(before.tokens == after.tokens for after in later):
            continue
        for after in later:
            if _subject_words(before).isdisjoint(_subject_words(after)):
                continue
            if before.possessors - after.words or after.possessors - before.words:
                continue
            for test in (_other_attribute, _denied, _announced, _replaced, _only, _other_amount):
                if how := test(before, after):
                    return how
    return None


def _became(old: Sequence[Token], new: Sequence[Token]) -> str:
    return f"“{_spelled(old)}” became “{_spelled(new)}”"


def _spelled(tokens: Sequence[Token]) -> str:
    return " ".join(token.text for token in tokens)


class _Attribute(NamedTuple):
    """Something with one value at a time, as in "the deploy target is X" or "lives in X"."""

    subject: frozenset[str]
    value: Statement
    previous: frozenset[str]
    """The value that the sentence says it replaces."""


def _other_attribute(old: Statement, new: Statement) -> str | None:
    before, after = _attribute(old), _attribute(new)
    if not before or not after or before.subject != after.subject:
        return None
    if _may_be_the_same(before.value, after.value):
        return None
    if after.previous and after.previous.isdisjoint(before.value.words):
        return None  # "moved from Jira to Linear" is not about a home
    sizes = {places.size_of(_spelled(each.value.tokens)) for each in (before, after)}
    if Tag.LIVES.name in before.subject and len(sizes) > 1:
        return None
    return _became(before.value.tokens, after.value.tokens)


@functools.lru_cache(maxsize=20_000)
def _attribute(statement: Statement) -> _Attribute | None:
    verb = statement.first(Tag.LIVES, Tag.WORKS, Tag.MOVED)
    found = None if verb is None else _home_or_employer(statement, verb)
    if found is None and (verb := statement.first(Tag.BE, Tag.REPLACED)) is not None:
        found = _named_value(statement, verb)
    if found is None or verb is None:
        return None
    clause = _clause(statement, verb)
    is_dated = any(value.kind == "year" for value in clause.values)
    is_unclear = (
        Tag.SOMEONE in statement.part(0, verb).tags or len(found.subject) > _MAX_SUBJECT_WORDS
    )
    is_doubtful = clause.tags & {Tag.UNSURE, Tag.NOT, Tag.ENDED, Tag.PAST}
    return None if is_dated or is_unclear or is_doubtful else found


def _home_or_employer(statement: Statement, verb: int) -> _Attribute | None:
    tag, rest = statement.tokens[verb].tag, _clause(statement, verb, from_here=True).part(1)
    link = rest.first(Tag.TO, Tag.INDEFINITE) if tag is Tag.MOVED else rest.first(Tag.AT, Tag.TO)
    relation = {Tag.WORKS.name if tag is Tag.WORKS else Tag.LIVES.name}
    if tag is Tag.WORKS:
        # "Works in Berlin" and "works on Atlas" name no employer, and "works for" may name a boss.
        links = [token.text.lower() for token in rest.tokens]
        link = next(
            (i for i, w in enumerate(links) if w in ("at", "for", "bei", "chez", "en")), None
        )
        relation |= {"for"} if link is not None and links[link] == "for" else set()
    if link is None:
        return None
    between, source = rest.part(0, link), rest.first(Tag.FROM)
    if between.words and between.tokens[0].tag is not Tag.FROM and between.tokens[0].text != "as":
        return None
    after = rest.tokens[link + 1 :]
    value = list(takewhile(lambda token: token.tag is Tag.NAME, after))
    if not value and _is_lower_case_name(statement, after):
        value = list(after)
    previous = () if source is None else takewhile(_is_content, rest.tokens[source + 1 :])
    subject = _clause(statement.part(0, verb), verb).words | relation
    if not value:
        return None
    return _Attribute(subject, rest.part(link + 1, link + 1 + len(value)), words_of(previous))


def _is_lower_case_name(statement: Statement, tokens: Sequence[Token]) -> bool:
    """Return whether a sentence that has no capitals at all ends with what may be a name."""
    text = _spelled(statement.tokens)
    are_words = 0 < len(tokens) <= 3 and all(token.tag is Tag.WORD for token in tokens)
    return are_words and text == text.lower() and tokens[0].text not in ("home", "night")


def _named_value(statement: Statement, verb: int) -> _Attribute | None:
    subject = _clause(statement.part(0, verb), verb)
    rest = _clause(statement, verb, from_here=True).part(1)
    start = rest.first(*CONTENT, Tag.VALUE)
    if start is None or not subject.words or subject.values:
        return None
    skipped = rest.part(0, start).tags
    if skipped & {Tag.AT, Tag.FROM, Tag.PREPOSITION} or subject.tokens[0].tag is Tag.INDEFINITE:
        return None
    tokens = list(takewhile(lambda t: t.tag in (*CONTENT, Tag.VALUE), rest.tokens[start:]))
    value = rest.part(start, start + len(tokens))
    is_name = all(t.tag is not Tag.WORD or "-" in t.text for t in tokens) and bool(value.words)
    is_name = is_name and not _ADJECTIVE.search(tokens[-1].text)  # Brazilian, Catholic
    if not (is_name or subject.tags & {Tag.SINGLE, Tag.ONLY} or Tag.REPLACED in statement.tags):
        return None
    if not value.words or rest.part(start + len(tokens)).words:
        return None  # "the main goal is speed on phones" may be one goal of several
    return _Attribute(subject.words, value, frozenset())


def _may_be_the_same(one: Statement, other: Statement) -> bool:
    """Match "Oakland" with "Oakland Hills", and "NYC" with "New York"."""
    short, long = sorted(([t.stem for t in each.tokens] for each in (one, other)), key=len)
    initials = "".join(stem[0] for stem in long)
    abbreviates = (
        len(short) == 1 < len(long) and len(short[0]) <= 4 and short[0].startswith(initials)
    )
    return set(short) <= set(long) or "".join(short) == "".join(long) or abbreviates


def _denied(old: Statement, new: Statement) -> str | None:
    """Find "eats meat" ended by "no longer eats meat", or negated word for word."""
    if old.tags & {Tag.NOT, Tag.ENDED} or (cue := new.first(Tag.ENDED, Tag.NOT)) is None:
        return None
    if Tag.ENDED not in new.tags:
        is_same = _stems(old) == _stems(new) and Tag.UNSURE not in old.tags | new.tags
        return "the newer one denies it" if is_same and not _is_past(old) else None
    clause = _clause(new, cue)
    is_negated = Tag.NOT in clause.tags and not re.search("more", _spelled(clause.tokens))
    if is_negated or Tag.UNSURE in clause.tags or Tag.ENDED not in clause.tags or _is_past(old):
        return None
    # The verb comes last in German and Japanese, and then the whole clause is what has ended.
    ended = _clause(new, cue, from_here=True)
    if ended.words and not _clause(new.part(0, cue), cue).words <= old.words:
        return None
    ended = ended if ended.words else clause
    shared = ended.words & old.words
    enough = 0.5 if shared & _names(ended) else 0.6
    if not shared or len(shared) < enough * len(ended.words) or 4 * len(shared) < len(old.words):
        return None
    if _contrast(old, clause) or _people(old) - new.words or _new_values(ended, old):
        return None
    return "the newer one says that it has ended"


def _announced(old: Statement, new: Statement) -> str | None:
    """Find an amount or date that the newer text says has changed, as in "was raised to $50"."""
    if (cue := new.first(*_CHANGE)) is None or not new.values or not old.values:
        return None
    if (place := _place_of_new_value(new, cue)) is None:
        return None
    value, new = new.tokens[place], _up_to_reason(new, place)
    if new.part(0, place).tags & {Tag.UNSURE, Tag.NOT} or _people(new) - old.words:
        return None
    stated = [each for each in old.values if _same_kind(each, value, old, new)]
    if any(each.stem == value.stem for each in stated):
        return None
    # In "moved from June 21 to June 22", only a text that says June 21 is corrected.
    earlier = {v.stem for v in new.part(0, place).values if v.kind in (value.kind, "")}
    stated = [each for each in stated if each.stem in earlier] if earlier else stated
    if not stated or _contrast(old, new, strict=False) or _differ_in_period(old, new):
        return None
    subject, about = new.words - _unit_words(new), old.words - _unit_words(old)
    shared, opening = subject & about, old.part(0, old.first(Tag.VALUE)).words & about
    is_same_subject = len(shared) >= 2 and 2 * len(shared) >= min(len(subject), len(about))
    # One shared word is enough if either text has no other before its value: "rent is $900".
    heading = new.part(0, place).words & subject
    is_same_heading = bool(heading) and heading <= about and opening <= subject and bool(opening)
    is_same = is_same_subject or is_same_heading or (bool(shared) and subject == about)
    return _became(stated[-1:] if earlier else stated[:1], [value]) if is_same else None


def _place_of_new_value(statement: Statement, cue: int) -> int | None:
    """Return the index of the value that the change led to."""
    tokens = statement.tokens
    places = [
        i for i, token in enumerate(tokens) if token.tag is Tag.VALUE and token.kind != "year"
    ]
    if claims.is_unspaced(tokens[cue].text):
        return places[-1] if places else None
    places = [i for i in places if i > cue]
    for place in places:
        link = next(
            (t for t in tokens[place - 1 : cue : -1] if t.tag is not Tag.FILLER), tokens[cue]
        )
        if link.tag is Tag.TO or link.text.endswith((" to", "through", "until")):
            return place
    # Any other date mostly says when the change happened.
    for place in places:
        between, is_date = statement.part(cue + 1, place), tokens[place].kind in _CALENDAR
        if tokens[cue].tag is Tag.NOW and not (is_date and len(between.words) > 1):
            return place
        if not is_date and (Tag.TO in between.tags or not between.words):
            return None if Tag.FROM in between.tags else place
    return None


def _replaced(old: Statement, new: Statement) -> str | None:
    """Find a name or word that the newer text replaces: "switched from X to Y", "now drives Y"."""
    if (cue := new.first(Tag.REPLACED, Tag.MOVED, Tag.NOW)) is None or _is_past(old):
        return None
    clause = _clause(new, cue)
    if (clause.tags | old.tags) & {Tag.UNSURE, Tag.NOT, Tag.ENDED} or _people(old) != _people(new):
        return None
    gone, come = _names(old) - new.words, _names(clause) - old.words
    is_swap = gone and come and old.words - gone == clause.words - come and _same_links(old, clause)
    if is_swap and not clause.words & {Tag.LIVES.name, Tag.WORKS.name}:
        return _became(_tokens_of(gone, old), _tokens_of(come, clause))
    to = clause.first(Tag.TO)
    if new.tokens[cue].tag is Tag.NOW or to is None or _attribute(new):
        return None
    subject, value = clause.part(0, to), list(takewhile(_is_content, clause.tokens[to + 1 :]))
    if not value or not subject.words or not words_of(value).isdisjoint(old.words):
        return None
    is_about_old = subject.words <= old.words and 4 * len(subject.words) >= len(old.words)
    # Without "from", the old value is not named, so the old text must have one of the same sort.
    has_old_value = Tag.FROM in subject.tags or (
        bool(gone) if words_of(value) & come else len(old.words - subject.words) == 1
    )
    return f"it was changed to “{_spelled(value)}”" if is_about_old and has_old_value else None


def _only(old: Statement, new: Statement) -> str | None:
    """Find a name that the newer text rules out, as in "the only test runner is Vitest"."""
    if Tag.ONLY not in new.tags or _is_past(old) or _is_past(new) or _people(old) != _people(new):
        return None
    if (old.tags | new.tags) & {Tag.UNSURE, Tag.NOT, Tag.ENDED} or _contrast(
        old, new, strict=False
    ):
        return None
    gone, come, shared = _names(old) - new.words, _names(new) - old.words, old.words & new.words
    if new.first(Tag.BE) == 1:  # the first word has a capital anyway
        come |= new.part(0, 1).words - old.words
    # A word of what there is only one of must be shared, and not just the name of a project.
    single = words_of(takewhile(_is_content, new.tokens[(new.first(Tag.ONLY) or 0) + 1 :]))
    is_about_old = len(shared) >= 2 and single & shared
    return (
        _became(_tokens_of(gone, old), _tokens_of(come, new))
        if gone and come and is_about_old
        else None
    )


def _other_amount(old: Statement, new: Statement) -> str | None:
    """Find two statements of the present that agree in all but one amount or date."""
    gone, come = _new_values(old, new), _new_values(new, old)
    if len(gone) != 1 or len(come) != 1 or gone[0].kind != come[0].kind:
        return None
    if (old.tags | new.tags) & {Tag.UNSURE, Tag.NOT, Tag.ENDED} or _is_past(old) or _is_past(new):
        return None
    if any(_is_one_of_several(s, value) for s, value in ((old, gone[0]), (new, come[0]))):
        return None
    if _contrast(old, new) or _differ_in_period(old, new) or _names(old) - new.words:
        return None
    if _names(new) - old.words or _is_qualified(old, new) or _is_qualified(new, old):
        return None
    shared = old.words & new.words
    is_alike = old.words == new.words or (
        len(shared) >= 2 and 2 * len(shared) >= min(len(old.words), len(new.words))
    )
    return _became(gone, come) if is_alike else None


def _is_one_of_several(statement: Statement, value: Token) -> bool:
    """Return whether another value may hold too, as with "has a 27-inch monitor"."""
    before = statement.part(0, statement.tokens.index(value))
    if value.kind in _CALENDAR and Tag.BE not in before.tags:
        return True  # "swims on Monday"
    is_indefinite = bool(before.tokens) and before.tokens[-1].tag is Tag.INDEFINITE
    return is_indefinite or Tag.SOMEONE in before.tags


def _contrast(one: Statement, other: Statement, strict: bool = True) -> bool:
    """Return whether each has a word of its own in the same place: "book budget", "food budget".

    Unless `strict`, a word that directly follows another is ignored, since it is often a verb.
    """
    both = _places(one, other) & _places(other, one)
    return any(strict or side != "after word" for side, _ in both)


def _places(statement: Statement, other: Statement) -> set[tuple[str, str]]:
    """Return the neighbours of the words that `other` lacks."""
    found = set()
    skipped = (Tag.FILLER, Tag.INDEFINITE, Tag.SINGLE, Tag.ONLY, Tag.NOW)
    own = statement.words - other.words - _unit_words(statement)
    for left, right in pairwise(t for t in statement.tokens if t.tag not in skipped):
        if _is_content(left) and _is_content(right):
            if left.stem in own and not left.text.endswith(("ed", "ly")):
                found.add(("before", right.stem))
            if right.stem in own:
                found.add(("after word", left.stem))
        elif left.tag in _LINKS and _is_content(right) and right.stem in own:
            found.add(("after link", left.stem))
    return found


def _is_qualified(statement: Statement, other: Statement) -> bool:
    """Return whether a shared word is narrowed, as in "rent deposit" or "rent for the garage"."""
    own = statement.words - other.words - _unit_words(statement)
    for left, right in pairwise(statement.tokens):
        is_verb = right.text.endswith("s")
        if (left.stem in own and right.stem in other.words) or (
            left.stem in other.words and right.stem in own and not is_verb
        ):
            return True
    return any(stem in ("for", "in", "at") for _, stem in _places(statement, other))


def _same_kind(one: Token, other: Token, old: Statement, new: Statement) -> bool:
    if one.kind == other.kind or {one.kind, other.kind} == {"date", "weekday"}:
        return True
    # "150 commits", and then "the number of commits has grown to 165"
    return (not other.kind and one.kind in new.words) or (not one.kind and other.kind in old.words)


def _new_values(statement: Statement, other: Statement) -> list[Token]:
    known = {value.stem for value in other.values if value.kind != "weekday"}
    days = {value.stem for value in other.values if value.kind == "weekday"}
    return [v for v in statement.values if v.stem not in (days if v.kind == "weekday" else known)]


def _differ_in_period(one: Statement, other: Statement) -> bool:
    """Return whether one is, say, a weekly amount and the other a monthly one."""
    first, second = ({PERIODS.get(t.text.lower()) for t in s.tokens} - {None} for s in (one, other))
    return bool(first and second) and first.isdisjoint(second)


def _unit_words(statement: Statement) -> frozenset[str]:
    """Return the words for periods and durations, which say nothing of the subject."""
    return words_of(t for t in statement.tokens if t.text.lower() in PERIODS or t.text in MINUTES)


def _clause(statement: Statement, index: int, from_here: bool = False) -> Statement:
    """Return the clause that holds a token, or only the rest of it."""
    breaks = [i for i, token in enumerate(statement.tokens) if token.tag is Tag.BREAK]
    start = index if from_here else max((i + 1 for i in breaks if i < index), default=0)
    return statement.part(start, min((i for i in breaks if i > index), default=None))


def _up_to_reason(statement: Statement, value: int) -> Statement:
    """Cut off the clauses after the new value, which mostly say why it changed."""
    end = statement.part(value).first(Tag.BREAK, Tag.TO)
    return statement if end is None else statement.part(0, value + end)


def _is_past(statement: Statement) -> bool:
    """Return whether the statement tells of an event, which no later event makes untrue."""
    for token in statement.tokens:
        if token.tag in (Tag.BE, Tag.VALUE, Tag.LIVES, Tag.WORKS, Tag.BREAK, Tag.INDEFINITE):
            break
        is_verb = token.tag is Tag.WORD and re.search(r"(?:\w[^e]ed|ó|ou)$", token.text)
        if token.tag is Tag.PAST or (is_verb and Tag.BE not in statement.tags):
            return True
    return False


def _people(statement: Statement) -> frozenset[str]:
    opening = takewhile(lambda t: t.tag not in (Tag.BE, Tag.VALUE, *_LINKS), statement.tokens)
    return frozenset(t.stem for t in opening if t.tag is Tag.SOMEONE and len(t.text) > 2)


def _same_links(one: Statement, other: Statement) -> bool:
    first, second = ([t.stem for t in s.tokens if t.tag in _LINKS] for s in (one, other))
    return first == second


def _names(statement: Statement) -> frozenset[str]:
    return frozenset(token.stem for token in statement.tokens if token.tag is Tag.NAME)


def _stems(statement: Statement) -> list[str]:
    return [t.stem for t in statement.tokens if t.tag in (*CONTENT, Tag.VALUE, Tag.PREPOSITION)]


def _tokens_of(stems: frozenset[str], statement: Statement) -> list[Token]:
    return [token for token in statement.tokens if token.stem in stems]


def _is_content(token: Token) -> bool:
    return token.tag in CONTENT
