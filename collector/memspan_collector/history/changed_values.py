"""Decides whether a newer memory gives another value for the thing that an older one is about.

A wrong yes becomes a false warning, so the less that the newer text says about a change, the more
alike the two must be. No embedding model takes part: it rates "allergic to nuts" and "allergic to
fish" as closer than most real corrections, and findings should not depend on what is installed.
"""

from __future__ import annotations

import functools
from typing import Any

from memspan_collector.history import claims
from memspan_collector.history.changes import amounts, denials, fields, names
from memspan_collector.history.changes.statements import Statement, statements
from memspan_collector.history.changes.vocabulary import Tag

_TESTS = (
    names.other_name,
    names.replaced,
    names.ruled_out,
    amounts.other_amount,
    denials.ended,
    denials.negated,
)
_MAY_CORRECT = frozenset(
    [Tag.VALUE, Tag.NOW, Tag.REPLACED, Tag.MOVED, Tag.ONLY, Tag.ENDED, Tag.NOT]
)
_CHANGES = frozenset([Tag.NOW, Tag.ADJUSTED, Tag.REPLACED, Tag.MOVED, Tag.ENDED])
_MAX_SUBJECT_WORDS, _MAX_CORRECTING_WORDS = 24, 12


def changed_value(old: Any, new: Any) -> str | None:
    """Say how `new` changes what `old` states, or return None unless that is clear.

    Both are a memory's content: text or JSON. The answer reads "“3 pm” became “5 pm”".
    """
    old, new = fields.parsed(old), fields.parsed(new)
    if fields.is_record(old) or fields.is_record(new):
        are_records = fields.is_record(old) and fields.is_record(new)
        return fields.changed_field(old, new) if are_records else None
    if fields.name_other_things(old, new):
        return None
    return _changed_text(claims.plain(old), claims.plain(new))


def same_attributes(old: Any, new: Any) -> bool:
    """Return whether `new` only rewords `old`, as "is based in Rome" does "lives in Rome"."""
    before, after = (
        {(each.subject, each.value.words) for s in statements(text) if (each := names.attribute(s))}
        for text in (old, new)
    )
    return bool(before) and before <= after


def tells_of_change(content: Any) -> bool:
    """Return whether a text says that something has ended or changed, whatever that is."""
    return any(statement.tags & _CHANGES for statement in statements(content))


def subject_words(content: Any) -> list[str]:
    """Return the words by which to find a correction of this content, among `correcting_words`."""
    if fields.is_record(content := fields.parsed(content)):
        return fields.lookup_words(content)[:_MAX_SUBJECT_WORDS]
    words = (word for statement in statements(content) for word in _words(statement))
    return list(dict.fromkeys(words))[:_MAX_SUBJECT_WORDS]


def correcting_words(content: Any) -> list[str]:
    """Return the words under which to index a memory, so that what it corrects can find it."""
    if fields.is_record(content := fields.parsed(content)):
        return fields.lookup_words(content)[:_MAX_CORRECTING_WORDS]
    words: list[str] = []
    for statement in statements(content):
        # A plain statement can only correct its own denial, which opens with the same word.
        may_correct = statement.tags & _MAY_CORRECT or names.attribute(statement)
        words += _words(statement)[: None if may_correct else 1]
    return list(dict.fromkeys(words))[:_MAX_CORRECTING_WORDS]


def _words(statement: Statement) -> list[str]:
    attribute = names.attribute(statement)
    own = [token.stem for token in statement.tokens if token.stem in statement.words]
    return [*sorted(attribute.subject), *own] if attribute else own


@functools.lru_cache(maxsize=50_000)
def _changed_text(old: str, new: str) -> str | None:
    later = statements(new)
    for before in statements(old):
        if any(before.tokens == after.tokens for after in later):
            continue
        for after in later:
            if before.possessors - after.words and after.possessors - before.words:
                continue  # "Ann's rent" and "Bo's rent"
            for test in _TESTS:
                if how := test(before, after):
                    return how
    return None
