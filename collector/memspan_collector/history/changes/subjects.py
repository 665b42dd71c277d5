"""Looks for signs that two similar statements are about different things."""

from __future__ import annotations

from itertools import pairwise

from memspan_collector.history import claims
from memspan_collector.history.changes.statements import CONTENT, LINKS, Statement, Token
from memspan_collector.history.changes.vocabulary import Tag

_SKIPPED = (Tag.FILLER, Tag.INDEFINITE, Tag.SINGLE, Tag.ONLY, Tag.NOW, Tag.LATELY)


def contrast(one: Statement, other: Statement, verbs_count: bool = True) -> bool:
    """Return whether each has a word of its own in the same place: "book budget", "food budget".

    A word that directly follows a shared one is often a verb: "shop opens", "shop closes".
    """
    both = _own_places(one, other) & _own_places(other, one)
    is_relabelled = _is_relabelled(one, other) or _is_relabelled(other, one)
    return is_relabelled or any(verbs_count or side != "after" for side, _ in both)


def is_narrowed(statement: Statement, other: Statement) -> bool:
    """Return whether the statement adds a qualifier, as in "garage rent" or "rent for the boat"."""
    for left, right in pairwise(statement.tokens):
        for word, beside in ((left, right), (right, left)):
            if _is_own(word, other) and beside.stem in other.words and not is_verb(word):
                return True
    links = (Tag.AT, Tag.PREPOSITION)
    return any(
        left.tag in links and _is_own(right, other) for left, right in _neighbours(statement)
    )


def open_differently(one: Statement, other: Statement) -> bool:
    """Return whether each begins with a word of its own: "logs are kept", "backups are kept"."""
    starts = ((s.first(*CONTENT, Tag.VALUE), s, rest) for s, rest in ((one, other), (other, one)))
    return all(i is not None and _is_own(s.tokens[i], rest) for i, s, rest in starts)


def differ_in_person(one: Statement, other: Statement) -> bool:
    """Return whether only one of them opens with a relative, a friend or a pronoun."""
    return bool(_people(one) - other.words or _people(other) - one.words)


def is_event(statement: Statement) -> bool:
    """Return whether the statement tells of the past, which no later event makes untrue."""
    for token in statement.tokens:
        if token.tag in (Tag.BE, Tag.VALUE, Tag.LIVES, Tag.WORKS, Tag.BREAK, Tag.INDEFINITE):
            break
        if token.tag is Tag.PAST or (is_past_form(token) and Tag.BE not in statement.tags):
            return True
    return False


def is_past_form(token: Token) -> bool:
    ends_so = token.text.endswith(("ed", "ó", "ou")) and not token.text.endswith(("eed", "you"))
    return token.tag is Tag.WORD and len(token.text) > 3 and ends_so


def is_verb(token: Token) -> bool:
    """Guess from its ending whether an English word is a verb or an adverb."""
    return token.tag is Tag.WORD and token.text.endswith(("s", "ed", "ly"))


def _own_places(statement: Statement, other: Statement) -> set[tuple[str, str]]:
    """Return the side and the neighbour of each word that `other` lacks."""
    found = set()
    for left, right in _neighbours(statement):
        is_qualifier = _is_own(left, other) and not left.text.endswith(("ed", "ly"))
        if is_qualifier and right.stem in other.words:
            found.add(("before", right.stem))
        if _is_own(right, other) and left.stem in other.words:
            found.add(("after", left.stem))
        if _is_own(right, other) and left.tag in LINKS:
            found.add(("after link", left.stem))
    return found


def _is_relabelled(statement: Statement, other: Statement) -> bool:
    """Return whether a label, as in "sprint 5", is another number in `other`."""
    numbers = {a.stem: b.stem for a, b in pairwise(other.tokens) if b.text[:1].isdigit()}
    return any(
        label.tag is Tag.NAME
        and label.text[0].isdigit()
        and numbers.get(word.stem, label.stem) != label.stem
        for word, label in pairwise(statement.tokens)
    )


def _neighbours(statement: Statement) -> pairwise[tuple[Token, Token]]:
    return pairwise(token for token in statement.tokens if token.tag not in _SKIPPED)


def _is_own(token: Token, other: Statement) -> bool:
    if token.tag not in CONTENT or token.tag is Tag.MEASURE or token.stem in other.words:
        return False
    # A pair of characters may only span two words that the other has apart.
    return not (claims.is_unspaced(token.text) and set(token.text) <= set("".join(other.words)))


def _people(statement: Statement) -> set[str]:
    opening = statement.part(0, statement.first(Tag.BE, Tag.VALUE, Tag.BREAK, *LINKS))
    if opening.names:
        return set()  # the name tells who it is
    return {token.stem for token in opening.tokens if token.tag in (Tag.SOMEONE, Tag.RELATIVE)}
