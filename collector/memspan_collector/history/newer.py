"""Finds later memories about the same thing as a memory. They are leads, and prove nothing."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from memspan_collector import formatting
from memspan_collector.history import claims, corrections
from memspan_collector.history.changed_values import changed_value, tells_of_change
from memspan_collector.history.changes.fields import is_record
from memspan_collector.history.history import History
from memspan_collector.history.memory import Memory, State, Version
from memspan_collector.history.source import Meaning
from memspan_collector.model import Operation

_MAX_LEADS = 3
_MAX_READ = 3_000
# Embedding takes milliseconds a text, so it is kept for the best by words, and the newest.
_BEST_COMPARED, _NEWEST_COMPARED = 60, 40
_WORDS_WEIGHT = 0.5
_MIN_WITH_MEANING, _MIN_BY_WORDS = 0.27, 0.12
# A hint is too little by itself. Two of them make a lead even if no word is shared.
_SURE_BONUS, _HINT_BONUS = 0.5, 0.1
# Providers open every fact with "User", which makes unrelated facts seem alike to a model.
_OPENING = re.compile(r"^(?:the )?user(?:['’]s)? ", re.IGNORECASE)


class Lead(NamedTuple):
    id: str
    version: Version
    score: float


class NewerMemories:
    """Reads nothing until it is asked, so every scene can have one."""

    def __init__(self, history: History, in_scene: Collection[str]) -> None:
        self._history, self._in_scene = history, in_scene
        self._found: dict[tuple[str, str], list[Lead]] = {}

    def of(self, memory: Memory, op: Operation) -> list[Lead]:
        """Return the owner's best few memories that were written after this one and before `op`."""
        if (key := (memory.id, op.span)) not in self._found:
            self._found[key] = self._find(memory, op)
        return self._found[key]

    def _find(self, memory: Memory, op: Operation) -> list[Lead]:
        old = memory.at(op.position)
        if old.content is None or not (later := self._later(memory, old, op)):
            return []
        ids, text = list(later), _text(old.content)
        by_words = dict(
            zip(ids, _overlaps(text, [_text(s.content) for s in later.values()]), strict=True)
        )
        best = sorted(ids, key=by_words.__getitem__, reverse=True)[:_BEST_COMPARED]
        ids = list(
            dict.fromkeys(
                [*best, *ids[:_NEWEST_COMPARED], *(i for i in ids if i in self._in_scene)]
            )
        )
        scores, minimum = [by_words[id_] for id_ in ids], _MIN_BY_WORDS
        if self._meaning is not None:
            similar = self._meaning.similarities(text, [_text(later[id_].content) for id_ in ids])
            scores = [s + _WORDS_WEIGHT * words for s, words in zip(similar, scores, strict=True)]
            minimum = _MIN_WITH_MEANING
        leads = []
        for id_, score in zip(ids, scores, strict=True):
            new = later[id_]
            if (old.key and old.key == new.key) or changed_value(old.content, new.content):
                score += _SURE_BONUS
            score += _HINT_BONUS * ((id_ in self._in_scene) + tells_of_change(new.content))
            if score >= minimum and new.version:
                leads.append(Lead(id_, new.version, score))
        return sorted(leads, key=lambda lead: -lead.score)[:_MAX_LEADS]

    def _later(self, memory: Memory, old: State, op: Operation) -> dict[str, State]:
        """Return the states of the owner's live memories that are newer, newest first."""
        owner = corrections.owner_key(memory)
        entries = self._keys.between(owner, corrections.written(old), op.ended, _MAX_READ)
        found = {}
        for other in self._history.fetch(id_ for _, id_ in reversed(entries)):
            new = other.at(op.position)
            is_own = other is not memory and corrections.owner_key(other) == owner
            if is_own and new.content is not None and corrections.is_newer(new, old, op):
                found[other.id] = new
        return found

    @cached_property
    def _keys(self) -> corrections.KeyLookup:
        return corrections.KeyLookup(self._history)

    @cached_property
    def _meaning(self) -> Meaning | None:
        return self._history.source.meaning()


def _text(content: Any) -> str:
    """Return the text to compare. A record's field names say what it is about, so they stay."""
    return (
        formatting.text(content) if is_record(content) else _OPENING.sub("", claims.plain(content))
    )


def _overlaps(text: str, others: Sequence[str]) -> list[float]:
    """Return the cosine of the text's words with each other's. Words that many have count less."""
    own, *rest = (claims.claim(each).stems for each in (text, *others))
    counts = Counter(stem for stems in rest for stem in stems)

    def weight(stems: frozenset[str]) -> float:
        return math.fsum(math.log(1 + len(rest) / (counts[stem] or 1)) ** 2 for stem in stems)

    total = weight(own)
    return [
        weight(shared) / math.sqrt(total * weight(stems)) if (shared := own & stems) else 0
        for stems in rest
    ]
