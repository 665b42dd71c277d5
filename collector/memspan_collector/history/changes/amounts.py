"""Finds an amount, a date or a time that has changed."""

from __future__ import annotations

from itertools import pairwise

from memspan_collector.history.changes import subjects
from memspan_collector.history.changes.statements import DAYS, MOMENTS, Statement, Token, became
from memspan_collector.history.changes.vocabulary import Tag

_CUES = frozenset([Tag.NOW, Tag.LATELY, Tag.ADJUSTED, Tag.REPLACED, Tag.MOVED])
_FEW_WORDS = 5
_DOUBTS = frozenset([Tag.UNSURE, Tag.NOT, Tag.ENDED])


def other_amount(old: Statement, new: Statement) -> str | None:
    if not old.values or (place := _place_of_new_value(old, new)) is None:
        return None
    value, told = new.tokens[place], _without_reason(new, place)
    rivals = [each for each in old.values if _same_kind(each, value, old, told)]
    if any(each.stem == value.stem for each in rivals):
        return None
    # "Moved from June 21 to June 22" corrects only a text that says June 21.
    earlier = {each.stem for each in told.part(0, place).values if each.kind == value.kind}
    if earlier and (told.tags & _CUES or Tag.FROM in told.tags):
        rivals = [each for each in rivals if each.stem in earlier]
    if not rivals or told.part(0, place).tags & _DOUBTS or subjects.differ_in_person(old, told):
        return None
    if old.periods and told.periods and old.periods.isdisjoint(told.periods):
        return None
    # Of "rose from 40% to 55%", the last holds. Of several amounts, the one among the shared words.
    rival = max(
        rivals,
        key=lambda each: (len(_around(old, each) & told.words), _link_to(old, each) is Tag.TO),
    )
    if _is_announced(old, told, place):
        is_same = _is_about(old, rival, told, value)
    else:
        is_same = _states_the_same(old, rival, new, value)
    return became([rival], [value]) if is_same else None


def _place_of_new_value(old: Statement, new: Statement) -> int | None:
    """Return the index of the value that `new` is there to tell."""
    known = {(value.stem, value.kind in DAYS) for value in old.values}
    ranked = []
    for place, token in enumerate(new.tokens):
        if token.tag is not Tag.VALUE or token.kind == "YEAR":
            continue
        link, is_day = _link_to(new, token), token.kind in DAYS
        is_difference = not is_day and new.tokens[place - 1].text == "by"
        if link is Tag.TO or not (
            link is Tag.FROM or is_difference or (token.stem, is_day) in known
        ):
            # A date beside an amount mostly says when the amount changed.
            ranked.append((link is not Tag.TO, is_day, place))
    if not ranked:
        return None
    is_unlinked, is_day, place = min(ranked)
    if is_unlinked and is_day and (cue := new.first(*_CUES)) is not None:
        # "Is now on May 5" gives a new date, and "was raised on May 5" does not.
        is_date_of_change = new.tokens[cue].tag is not Tag.NOW
        return None if is_date_of_change or len(new.part(cue, place).topic) > 3 else place
    return place


def _link_to(statement: Statement, value: Token) -> Tag | None:
    """Return the tag of the word that leads to a value, such as the "to" of "to about $5"."""
    before = reversed(statement.tokens[: statement.tokens.index(value)])
    skipped = (Tag.FILLER, Tag.INDEFINITE, Tag.MEASURE)
    link = next((t for t in before if t.tag not in skipped and t.text != "of"), None)
    return link and (Tag.TO if link.text.endswith(" to") else link.tag)


def _without_reason(statement: Statement, place: int) -> Statement:
    """Cut off the clauses after the value, which mostly say why it changed."""
    end = statement.part(place).first(Tag.BREAK, Tag.TO)
    return statement if end is None else statement.part(0, place + end)


def _same_kind(one: Token, other: Token, old: Statement, new: Statement) -> bool:
    if one.kind == other.kind or {one.kind, other.kind} == {"DATE", "WEEKDAY"}:
        return True
    # "40 members", and then "the number of members has grown to 45"
    return (not other.kind and one.kind in new.words) or (not one.kind and other.kind in old.words)


def _is_announced(old: Statement, new: Statement, place: int) -> bool:
    """Return whether there is a word of change, or an unlisted verb as in "X was trimmed to 5"."""
    is_linked = _link_to(new, new.tokens[place]) is Tag.TO
    # The verb may come last, as in German, but then a word such as "to" leads to the value.
    if (new if is_linked else new.part(0, place)).tags & _CUES or Tag.NOW in new.tags:
        return True
    has_verb = any(
        subjects.is_past_form(token) or (before.tag is Tag.BREAK and token.text.endswith("ing"))
        for before, token in pairwise(new.tokens[:1] + new.tokens[:place])
        if token.stem not in old.words
    )
    return has_verb and is_linked


def _around(statement: Statement, value: Token) -> frozenset[str]:
    return statement.clause(statement.tokens.index(value)).words


def _is_about(old: Statement, was: Token, new: Statement, now: Token) -> bool:
    """Return whether `old` has most of the words with which `new` says what has changed."""
    if subjects.contrast(old, new, verbs_count=False):
        return False
    opening = new.part(0, new.tokens.index(now))
    if {value.stem for value in opening.values if value.kind == "MONTH"} - _stems(old):
        return False  # the budget for another month
    if was.stem in _stems(opening) and new.topic & old.words:
        return True  # it names the old value
    # The subject is before the verb of change, or between that and the value, or after the value.
    for part in (
        opening.part(0, opening.first(*_CUES)),
        opening.clause(len(opening.tokens)),
        opening,
        new,
    ):
        shared = part.topic & old.words
        own = {t.stem for t in part.tokens if not subjects.is_past_form(t)} & part.topic - old.words
        if own & part.names and old.names - new.words:
            return False
        if len(shared) >= max(2, len(own)):
            return True
        # One shared word is enough if neither says much else: "rent is $900", "rent rose to $950".
        near = _around(old, was)
        is_brief = len(near) <= _FEW_WORDS or bool(part.measures & old.words)
        is_shared = shared & near if old.topic else part.measures & near
        if is_shared and is_brief and len(own) <= len(part.measures & old.words):
            return bool(own) or not subjects.is_narrowed(new.clause(len(opening.tokens)), old)
    return False


def _stems(statement: Statement) -> set[str]:
    return {value.stem for value in statement.values}


def _amounts(statement: Statement) -> set[str]:
    return {value.stem for value in statement.values if value.kind not in MOMENTS}


def _states_the_same(old: Statement, was: Token, new: Statement, now: Token) -> bool:
    """Return whether two statements of the present agree in all but the value."""
    if was.stem in _stems(new) or subjects.contrast(old, new):
        return False
    if any(len(_amounts(a) - _stems(b)) > 1 for a, b in ((old, new), (new, old))):
        return False  # one of the numbers may say which is meant: "room 12 seats 8"
    old, new = (_without_reason(s, s.tokens.index(value)) for s, value in ((old, was), (new, now)))
    shared = old.words & new.words
    for one, value, other in ((old, was, new), (new, now, old)):
        if one.tags & {*_DOUBTS, Tag.WISH} or subjects.is_event(one):
            return False
        if (one.names | one.possessors) - other.words or _is_one_of_several(one, value, other):
            return False
    # A later mention often drops a first word, but one that adds a word means something else.
    start = next((i for i, t in enumerate(old.tokens) if t.stem in shared), 0)
    compared = old.part(start) if len(shared & old.topic) >= 2 else old
    if subjects.is_narrowed(new, old) or subjects.is_narrowed(compared, new):
        return False
    if old.measures and new.measures and old.measures.isdisjoint(new.measures):
        return False
    if subjects.open_differently(old, new):
        return False
    own = (old.topic - shared, new.topic - shared)
    is_alike = bool(shared) or old.words == new.words
    fewer, more = sorted(map(len, own))
    return is_alike and fewer < max(len(shared), 1) and more <= len(shared) + 1


def _is_one_of_several(statement: Statement, value: Token, other: Statement) -> bool:
    """Return whether both values may hold, as with "has a 27-inch monitor"."""
    before = statement.part(0, statement.tokens.index(value))
    if Tag.SOMEONE in before.tags and not before.names:
        return True
    if value.kind in MOMENTS:
        if any(
            a.tag is Tag.INDEFINITE and b.stem in before.words for a, b in pairwise(before.tokens)
        ):
            return True
        has_subject = len(before.words) >= 2 or (before.words and before.tokens[0].stem == "the")
        return not (has_subject or Tag.BE in statement.tags | other.tags)  # "swims on Monday"
    # With another day as well as another amount, these are two entries of a log.
    days = {each.stem for each in statement.values if each.kind in {*DAYS, "YEAR"}}
    is_log = bool(days - _stems(other))
    return is_log or (bool(before.tokens) and before.tokens[-1].tag in (Tag.INDEFINITE, Tag.BREAK))
