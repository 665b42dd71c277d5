"""Finds a statement that a newer one denies, or says has ended."""

from __future__ import annotations

from memspan_collector.history.changes import subjects
from memspan_collector.history.changes.statements import CONTENT, Statement
from memspan_collector.history.changes.vocabulary import Tag

_DOUBTS = frozenset([Tag.UNSURE, Tag.WISH])


def ended(old: Statement, new: Statement) -> str | None:
    """Find "eats meat" ended by "no longer eats meat" or "gave up meat"."""
    if (cue := new.first(Tag.ENDED)) is None or old.tags & {Tag.NOT, Tag.ENDED}:
        return None
    clause = new.clause(cue)
    is_negated = Tag.NOT in clause.tags and not new.tokens[cue].text.endswith("more")
    if is_negated or clause.tags & _DOUBTS or subjects.is_event(old):
        return None
    # The verb comes last in German and Japanese, and then the whole clause is what has ended.
    rest = clause.part(clause.first(Tag.ENDED) or 0)
    what = rest if rest.words else clause
    shared = what.words & old.words
    if not shared or clause.words - what.words - old.words or 4 * len(shared) < len(old.words):
        return None
    if len(what.words - shared) > len(shared) or subjects.is_narrowed(what, old):
        return None
    if subjects.contrast(old, clause) or subjects.differ_in_person(old, clause):
        return None
    is_same = {value.stem for value in what.values} <= {value.stem for value in old.values}
    return "the newer one says that it has ended" if is_same else None


def negated(old: Statement, new: Statement) -> str | None:
    """Find "drinks coffee daily" and "does not drink coffee", in either order."""
    if (Tag.NOT in old.tags) == (Tag.NOT in new.tags):
        return None
    denial, other = (old, new) if Tag.NOT in old.tags else (new, old)
    if (old.tags | new.tags) & {*_DOUBTS, Tag.ENDED} or subjects.is_event(other):
        return None
    denied, stated = _stems(denial), _stems(other)
    # What is denied must open the other statement, or "partner drinks coffee" would count.
    is_same = bool(denied) and stated[: len(denied)] == denied
    last = next((i for i, t in enumerate(other.tokens) if denied and t.stem == denied[-1]), 0)
    if not is_same or subjects.is_narrowed(other.part(last, last + 2), denial):
        return None
    return "one denies the other"


def _stems(statement: Statement) -> list[str]:
    return [t.stem for t in statement.tokens if t.tag in (*CONTENT, Tag.VALUE, Tag.PREPOSITION)]
