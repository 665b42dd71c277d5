"""Finds the newer memory that makes an older one stale, where no `supersede` links the two.

Candidates are found through lookup keys: strings that memories share if they have the same text,
the same `Record.key`, or a word of their subject.
"""

from __future__ import annotations

import functools
import heapq
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

from memspan._text.normalize import normalize
from memspan_collector.history import claims
from memspan_collector.history.changed_values import changed_value, correcting_words, subject_words
from memspan_collector.history.dependencies import subject
from memspan_collector.history.history import History, by_position
from memspan_collector.history.memory import Memory, State, Version
from memspan_collector.history.status import is_retired
from memspan_collector.model import Operation, Position, Relation, TextPair

_Entry = tuple[int, str]
_time = itemgetter(0)

_SIGNS = re.compile(r"[^\w\s.,'’]")
# A key's value may change in every turn, so `by_key` stops after this many values.
_VALUES_FOLLOWED = 8
# These bound the work for an owner with thousands of similar memories.
_NEWEST_PER_WORD, _COMPARED_BY_WORDING = 100, 16
_AGREEING = (Relation.SUPPORTS, Relation.DUPLICATES)
_LINKED = (*_AGREEING, Relation.CONTRADICTS)


@dataclass(frozen=True, slots=True)
class Correction:
    memory: Memory
    inferred: bool
    basis: str


class KeyLookup:
    """Finds memories by lookup key, in the history's source and among its own operations."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._entries: dict[str, list[_Entry]] = {}

    def all(self, lookup_key: str) -> list[_Entry]:
        """Return (write time, memory id) for each memory with this lookup key, oldest first."""
        if lookup_key not in self._entries:
            stored, own = self._history.source.with_key(lookup_key), self._history.own_memories
            kept = [entry for entry in stored if entry[1] not in own]
            self._entries[lookup_key] = sorted([*kept, *self._own_entries.get(lookup_key, ())])
        return self._entries[lookup_key]

    def between(self, lookup_key: str, after: int, until: int, limit: int) -> list[_Entry]:
        """Return the newest entries that were written in a period, oldest first."""
        entries = self.all(lookup_key)
        start, end = (bisect_right(entries, time, key=_time) for time in (after, until))
        return entries[max(start, end - limit) : end]

    @cached_property
    def _own_entries(self) -> Mapping[str, list[_Entry]]:
        found = defaultdict(list)
        for memory in self._history.fetch(self._history.own_memories):
            for lookup_key, written_at in lookup_keys(memory):
                found[lookup_key].append((written_at, memory.id))
        return found


class _Candidates(NamedTuple):
    """The entries of each lookup key that one version of a memory shares with a later memory."""

    stated: list[list[_Entry]]
    """By `Record.key`, or by a judge's verdict."""
    by_word: list[list[_Entry]]
    ranked: dict[tuple[int, ...], list[_Entry]]
    """The best of `by_word`, cached by how many entries of each list had been written."""


class Corrections:
    def __init__(self, history: History, verdicts: Mapping[TextPair, bool]) -> None:
        self._history = history
        self._verdicts = verdicts
        self._judged: dict[str, list[str]] = defaultdict(list)
        for pair, corrects in verdicts.items():
            if corrects:
                self._judged[pair.old].append(fingerprint_key(pair.new))
        self._keys = KeyLookup(history)
        self._candidates: dict[tuple[Version, str | None, int], _Candidates] = {}
        self._changes: dict[tuple[Version, Version], str | None] = {}

    def of(self, memory: Memory, op: Operation) -> Correction | None:
        """Return the latest live correction of the memory, as of `op`."""
        return next(self.all_of(memory, op), None)

    def all_of(self, memory: Memory, op: Operation) -> Iterator[Correction]:
        """Yield the live corrections of the memory as of `op`, latest first."""
        old, seen = memory.at(at := op.position), {memory.id}
        for written_at, id_ in self._later(memory, old, op.ended):
            other = self._history.memory(id_)
            new = other.at(at)
            if id_ in seen or new.written_at != written_at:
                continue
            seen.add(id_)
            if owner_key(other) == owner_key(memory) and (
                found := self._compare(memory, other, op)
            ):
                yield found

    def _later(self, memory: Memory, old: State, until: int) -> Iterable[_Entry]:
        """Return the entries that may correct the memory, newest first."""
        if (version := old.version) is None:
            return ()
        if (cached := (version, old.key, written(old))) not in self._candidates:
            owner = owner_key(memory)
            stated = self._judged.get(version.fingerprint, [])
            stated = [*stated, explicit_key(owner, old.key)] if old.key else stated
            words = [word_key(owner, word) for word in subject_words(old.content)]
            self._candidates[cached] = _Candidates(
                self._after(stated, old), self._after(words, old), {}
            )
        stated_entries, by_word, ranked = self._candidates[cached]
        ends = tuple(bisect_right(entries, until, key=_time) for entries in by_word)
        if ends not in ranked:
            best = _sharing_most(by_word, ends)
            others = self._history.fetch(id_ for _, id_ in best)
            ranked[ends] = list(compress(best, (self._may_reword(version, o) for o in others)))
        if not stated_entries:
            return ranked[ends]
        runs = (_newest_first(entries, until) for entries in stated_entries)
        return heapq.merge(ranked[ends], *runs, reverse=True)

    def _may_reword(self, old: Version, other: Memory) -> bool:
        """Return False if wording cannot make `other` a correction, to spare every later load."""
        return len(other.versions) != 1 or bool(self._changed_value(old, other.versions[0]))

    def _after(self, keys: list[str], old: State) -> list[list[_Entry]]:
        lists = map(self._keys.all, keys)
        return [
            later
            for each in lists
            if (later := each[bisect_right(each, written(old), key=_time) :])
        ]

    def by_key(self, memory: Memory) -> Iterator[tuple[Memory, Position, Position | None]]:
        """Yield each memory that held the newer value for this memory's key, with its period."""
        if not (keys := {state.key for state in memory.states if state.key}):
            return
        entries = (
            entry for key in keys for entry in self._keys.all(explicit_key(owner_key(memory), key))
        )
        others = self._history.fetch({id_ for _, id_ in entries})
        moments = {op.span: op for other in others for op in other.operations}
        current: tuple[Memory, Position] | None = None
        values = 0
        for op in sorted(moments.values(), key=by_position):
            if op.position < memory.first_named[0]:
                continue
            found = self.of(memory, op)
            newer = None if found is None or found.inferred else found.memory
            if current is not None and current[0] is not newer:
                yield *current, op.position
                current = None
            if current is None and newer is not None:
                current = newer, op.position
                if (values := values + 1) == _VALUES_FOLLOWED:
                    break
        if current is not None:
            yield *current, None

    def with_text(self, memory: Memory, version: Version) -> Iterator[Memory]:
        """Yield the same owner's other memories that hold the version's text at any time."""
        self._history.dependencies.latest(lookup_key := text_key(owner_key(memory), version))
        return (
            self._history.memory(id_) for _, id_ in self._keys.all(lookup_key) if id_ != memory.id
        )

    def holders(self, fingerprint: str) -> list[str]:
        """Return the ids of the memories, of any owner, that have ever held a text."""
        return list({id_: None for _, id_ in self._keys.all(fingerprint_key(fingerprint))})

    def _compare(self, memory: Memory, other: Memory, op: Operation) -> Correction | None:
        old, new = memory.at(op.position), other.at(op.position)
        if old.version is None or new.version is None or not is_newer(new, old, op):
            return None
        if old.key is not None and old.key == new.key:
            agree = _same_value(old.content, new.content) or self._linked(memory, other, _AGREEING)
            return None if agree else Correction(other, False, f"both have the key {old.key}")
        if old.key and new.key:
            return None
        verdict = self._verdicts.get(TextPair(old.version.fingerprint, new.version.fingerprint))
        how = self._changed_value(old.version, new.version) if verdict is None else None
        if not (verdict or how) or self._linked(memory, other, _LINKED):
            return None  # a link that the app recorded overrides any inference
        if verdict:
            return Correction(other, True, "a judge model read it as a correction")
        return Correction(other, True, f"the wording heuristic: {how}")

    def _changed_value(self, old: Version, new: Version) -> str | None:
        """Return `changed_value`, cached because a memory is loaded in many turns."""
        if (old, new) not in self._changes:
            self._changes[old, new] = changed_value(old.content, new.content)
        return self._changes[old, new]

    def _linked(self, one: Memory, other: Memory, relations: tuple[Relation, ...]) -> bool:
        self._history.track_latest(one.id, other.first_named[0][0])
        return any(other.id in self._history.partners(one.id, relation) for relation in relations)


def _newest_first(entries: list[_Entry], until: int) -> Iterator[_Entry]:
    return (entries[i] for i in reversed(range(bisect_right(entries, until, key=_time))))


def _sharing_most(by_word: list[list[_Entry]], ends: tuple[int, ...]) -> list[_Entry]:
    """Return the entries that share the most and the rarest words, newest first."""
    votes: dict[_Entry, float] = defaultdict(float)
    for entries, end in zip(by_word, ends, strict=True):
        for entry in entries[max(end - _NEWEST_PER_WORD, 0) : end]:
            votes[entry] += end**-0.5
    best = heapq.nlargest(_COMPARED_BY_WORDING, votes, key=lambda entry: (votes[entry], entry))
    return sorted(best, reverse=True)


def _same_value(one: object, other: object) -> bool:
    """Return whether two texts differ only in filler words such as "the user"."""
    if not isinstance(one, str) or not isinstance(other, str):
        return False
    first, second = claims.claim(one), claims.claim(other)
    same_signs = _SIGNS.findall(one) == _SIGNS.findall(other)
    return (
        bool(first.order)
        and same_signs
        and (first.order, first.negated) == (second.order, second.negated)
    )


def written(state: State) -> int:
    """Return when a memory's text was written, or else when it was first seen."""
    return state.written_at or (state.version.operation.ended if state.version else 0)


def is_newer(new: State, old: State, op: Operation) -> bool:
    """Return whether `new` is live as of `op`, was written after `old`, and is no copy of it."""
    if new.version is None or old.version is None or new.written_at is None or new.pending:
        return False
    if is_retired(new.status_at(op.ended)) or same_text(new.version) == same_text(old.version):
        return False
    return new.written_at > written(old)


def owner_key(memory: Memory) -> str:
    """Return a key for whom the memory is about: its owner, or else its namespace and writer."""
    if memory.state.owner is not None:
        return subject("owner", memory.state.owner)
    return subject("owner", memory.id.rpartition("/")[0], next(iter(memory.writers), None))


def same_text(version: Version) -> str:
    """Return a string that is equal for texts that differ only in case, spacing or punctuation."""
    if isinstance(version.content, str) and not version.trimmed:
        return _comparable(version.content)
    return version.fingerprint


@functools.lru_cache(maxsize=20_000)
def _comparable(text: str) -> str:
    # The normaliser drops the signs that tell $5 from 5%.
    return f"text {normalize(text, strict_numbers=True)} {''.join(_SIGNS.findall(text))}"


def text_key(owner: str, version: Version) -> str:
    return owner + same_text(version)


def fingerprint_key(fingerprint: str) -> str:
    return "fingerprint " + fingerprint


def explicit_key(owner: str, key: str) -> str:
    return f"{owner}key {key}"


def word_key(owner: str, word: str) -> str:
    return f"{owner}word {word}"


def lookup_keys(memory: Memory) -> set[tuple[str, int]]:
    """Return every lookup key that the memory has had, each with the write time of its text."""
    owner = owner_key(memory)
    return {
        (lookup_key, state.written_at or 0)
        for state in memory.states
        if (version := state.version) is not None
        for lookup_key in (
            fingerprint_key(version.fingerprint),
            text_key(owner, version),
            owner,
            *(word_key(owner, word) for word in correcting_words(state.content)),
            *([explicit_key(owner, state.key)] if state.key else []),
        )
    }
