"""Finds the newer memory that makes an older one stale, where no `supersede` links the two."""

from __future__ import annotations

import heapq
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from memspan_collector.analysis import slots, words
from memspan_collector.analysis.history import History
from memspan_collector.analysis.memory import Memory, State, Version
from memspan_collector.analysis.scene import Fact, Scene
from memspan_collector.analysis.status import is_retired
from memspan_collector.model import Operation, Relation, TextPair

_Entry = tuple[int, Memory]
_time = itemgetter(0)

_SIGNS = re.compile(r"[^\w\s.,'’]")
_SUSPECTS_PER_FACT = 3
_SUSPECT_OVERLAP = 0.3
_AGREEING = (Relation.SUPPORTS, Relation.DUPLICATES)
_LINKED = (*_AGREEING, Relation.CONTRADICTS)


def shelf(memory: Memory) -> Hashable:
    """Memories on one shelf are about one party. Without an owner: one namespace and writer."""
    if memory.state.owner is not None:
        return memory.state.owner
    return (memory.id.rpartition("/")[0], next(iter(memory.writers), None))


@dataclass(frozen=True, slots=True)
class Correction:
    memory: Memory
    inferred: bool
    basis: str


class Corrections:
    def __init__(self, history: History, verdicts: Mapping[TextPair, bool]) -> None:
        self._history = history
        self._verdicts = verdicts
        self._judged: dict[str, list[str]] = defaultdict(list)
        for pair in verdicts:
            self._judged[pair.old].append(pair.new)

    def of(self, memory: Memory, op: Operation) -> Correction | None:
        """The latest live correction of the memory, as of `op`."""
        old = memory.at(op.position)
        if old.version is None:
            return None
        labels: list[Hashable] = [("key", old.key)] if old.key else []
        labels += [filling.slot for filling in slots.fillings(old.content)]
        labels += self._judged.get(old.version.fingerprint, ())
        place = shelf(memory)
        since = old.written_at or old.version.operation.ended
        runs = [_between(self._index.get((place, label), []), since, op.ended) for label in labels]
        for _, other in heapq.merge(*runs, key=_time, reverse=True):
            is_newer = other is not memory and _is_newer(other.at(op.position), old, op)
            if is_newer and (found := self._compare(memory, other, op)):
                return found
        return None

    def with_text(self, memory: Memory, version: Version) -> Iterator[Memory]:
        """The other memories on its shelf that have ever held the same text."""
        holders = self._index.get((shelf(memory), same_text(version)), ())
        return (holder for _, holder in holders if holder is not memory)

    def suspects(self, fact: Fact, scene: Scene) -> Iterator[tuple[Version, Version]]:
        """The loaded text beside the few newer ones most likely to correct it, for a judge."""
        old, op = fact.then, fact.moment
        if old.version is None or old.content is None or is_retired(fact.status):
            return
        claim, beside = words.claim(old.content), {other.id for other in scene.facts}
        ranked = []
        for other in dict.fromkeys(m for _, m in self._index.get((shelf(fact.memory), None), ())):
            new = other.at(op.position)
            if new.version and new.content is not None and _is_newer(new, old, op):
                overlap = words.share(claim, words.claim(new.content))
                if other.id in beside or overlap >= _SUSPECT_OVERLAP:
                    ranked.append((overlap, other.id, new.version))
        for *_, version in sorted(ranked, key=lambda r: r[:2], reverse=True)[:_SUSPECTS_PER_FACT]:
            yield old.version, version

    def _compare(self, memory: Memory, other: Memory, op: Operation) -> Correction | None:
        old, new = memory.at(op.position), other.at(op.position)
        assert old.version is not None
        assert new.version is not None
        if old.key is not None and old.key == new.key:
            agree = _same_value(old.content, new.content) or self._linked(memory, other, _AGREEING)
            return None if agree else Correction(other, False, f"both have the key {old.key}")
        if (old.key and new.key) or self._linked(memory, other, _LINKED):
            return None  # the app has said how the two relate
        verdict = self._verdicts.get(TextPair(old.version.fingerprint, new.version.fingerprint))
        if verdict is not None:
            return (
                Correction(other, True, "a judge model read it as a correction")
                if verdict
                else None
            )
        slot = conflicting_slot(old.content, new.content)
        if slot is None:
            return None
        basis = "one denies the other" if slot == "truth" else f"they give a different {slot}"
        return Correction(other, True, f"the wording heuristic: {basis}")

    def _linked(self, one: Memory, other: Memory, relations: tuple[Relation, ...]) -> bool:
        return any(other.id in self._history.partners(one.id, relation) for relation in relations)

    @cached_property
    def _index(self) -> dict[tuple[Hashable, Hashable], list[_Entry]]:
        """By shelf and label: when each memory was written under it, oldest first."""
        index: dict[tuple[Hashable, Hashable], list[_Entry]] = defaultdict(list)
        for memory in self._history.memories.values():
            entries: set[tuple[Hashable, int]] = set()
            for state in (memory.state, *(event.after for event in memory.events)):
                if state.version is not None:
                    labels = [None, state.version.fingerprint, same_text(state.version)]
                    labels += [("key", state.key)] if state.key else []
                    labels += [filling.slot for filling in slots.fillings(state.content)]
                    entries.update((label, state.written_at or 0) for label in labels)
            for label, written_at in entries:
                index[shelf(memory), label].append((written_at, memory))
        return {key: sorted(entries, key=_time) for key, entries in index.items()}


def _between(entries: list[_Entry], after: int, until: int) -> Iterator[_Entry]:
    """Newest first."""
    start, end = (bisect_right(entries, time, key=_time) for time in (after, until))
    return (entries[index] for index in range(end - 1, start - 1, -1))


def _same_value(one: object, other: object) -> bool:
    """Whether two texts differ only in words such as "the user", and in no sign or order."""
    if not isinstance(one, str) or not isinstance(other, str):
        return False
    first, second = words.claim(one), words.claim(other)
    same_signs = _SIGNS.findall(one) == _SIGNS.findall(other)
    return (
        bool(first.order)
        and same_signs
        and (first.order, first.negated) == (second.order, second.negated)
    )


def conflicting_slot(old: object, new: object) -> str | None:
    for before in slots.fillings(old):
        after = [filling for filling in slots.fillings(new) if filling.slot == before.slot]
        if after and all(before.is_corrected_by(filling) for filling in after):
            return before.slot[0]
    return None


def same_text(version: Version) -> Hashable:
    """Equal for texts that differ only in case, spacing or a final full stop."""
    if isinstance(version.content, str) and not version.trimmed:
        return ("text", " ".join(version.content.casefold().split()).rstrip("."))
    return version.fingerprint


def _is_newer(new: State, old: State, op: Operation) -> bool:
    if new.version is None or old.version is None or new.written_at is None or new.pending:
        return False
    if is_retired(new.status_at(op.ended)) or same_text(new.version) == same_text(old.version):
        return False
    # With no time of its own, the old one is only known to date from before it was first seen.
    return new.written_at > (old.written_at or old.version.operation.ended)
