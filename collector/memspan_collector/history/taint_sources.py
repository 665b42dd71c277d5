"""The taints that start at a memory: it was corrected or forgotten, or came from outside."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from rapidfuzz import fuzz

from memspan.conventions import Kind, Word
from memspan_collector.history import claims
from memspan_collector.history.changed_values import same_attributes
from memspan_collector.history.compaction import is_compaction
from memspan_collector.history.corrections import Corrections, same_text
from memspan_collector.history.history import DERIVATIONS, Edge, History
from memspan_collector.history.lineage import OUTSIDE_ORIGINS, Ancestry, Trust
from memspan_collector.history.memory import Change, Memory, Version
from memspan_collector.history.status import FORGOTTEN, is_discredited, is_retired, word
from memspan_collector.model import Operation, Position

_TYPO_RATIO = 95


class TaintKind(Word):
    CORRECTED = "corrected"
    FORGOTTEN = "forgotten"
    OUTSIDE = "outside"


@dataclass(frozen=True, slots=True)
class Taint:
    kind: TaintKind
    ancestor: Memory
    cause: Operation
    """The operation that corrected, deleted or imported the ancestor."""
    since: Position
    until: Position | None = None
    replacement: Memory | None = None
    rewritten: bool = False
    """The ancestor's text changed, and only its wording suggests that this was a correction."""
    inferred: bool = False
    """Some step of the descent is inferred."""

    def holds_at(self, at: Position) -> bool:
        return self.since <= at and (self.until is None or at < self.until)


def is_untainted(memory: Memory, history: History) -> bool:
    """Return whether the memory certainly has no taint to pass on. This is true of most."""
    return (
        len(memory.events) <= 1
        and not history.has_edges_into(memory.id)
        and not any(
            s.key or is_retired(s.status) or s.likely_origin in OUTSIDE_ORIGINS
            for s in memory.states
        )
    )


class TaintSources:
    def __init__(self, history: History, ancestry: Ancestry, corrections: Corrections) -> None:
        self._history = history
        self._ancestry = ancestry
        self._corrections = corrections
        self._taints: dict[str, list[Taint]] = {}
        self._vouched: dict[str, Position | None] = {}

    def of(self, id_: str) -> list[Taint]:
        if id_ not in self._taints:
            self._taints[id_] = self._of(id_)
        return self._taints[id_]

    def vouched_for(self, id_: str) -> Position | None:
        """Return when a person first approved the memory, or a trusted witness confirmed it."""
        if id_ not in self._vouched:
            self._vouched[id_] = self._vouched_for(id_)
        return self._vouched[id_]

    def _of(self, id_: str) -> list[Taint]:
        memory = self._history.memory(id_)
        taints = [*self._changes(memory), *self._newer_values(memory)]
        imported = next(
            (e for e in memory.events if e.after.likely_origin in OUTSIDE_ORIGINS), None
        )
        if memory.events and (imported or memory.state.likely_origin in OUTSIDE_ORIGINS):
            op = (imported or memory.events[0]).operation
            taints.append(Taint(TaintKind.OUTSIDE, memory, op, op.position, self.vouched_for(id_)))
        return taints

    def _changes(self, memory: Memory) -> Iterator[Taint]:
        for index, event in enumerate(memory.events):
            before, after, op = event.before, event.after, event.operation
            later = islice(memory.events, index + 1, None)
            if event.change is Change.FORGOTTEN:
                if not is_compaction(event, self._history):
                    back = (e.position for e in later if word(e.after.status) != FORGOTTEN)
                    yield Taint(TaintKind.FORGOTTEN, memory, op, op.position, next(back, None))
            elif is_discredited(after.status) and not is_discredited(before.status):
                by = self._history.memory(after.superseded_by) if after.superseded_by else None
                is_copy = by is not None and _is_copy(before.version, by.at(op.position).version)
                if not is_copy and not is_compaction(event, self._history):
                    undone = (e.position for e in later if not is_retired(e.after.status))
                    yield Taint(
                        TaintKind.CORRECTED, memory, op, op.position, next(undone, None), by
                    )
            elif (
                op.kind is not Kind.SUMMARIZE
                and before.version
                and _changes_meaning(before.version, after.version)
            ):
                old = before.version.fingerprint
                undone = (e.position for e in later if e.version and e.version.fingerprint == old)
                until = next(undone, None)
                yield Taint(TaintKind.CORRECTED, memory, op, op.position, until, memory, True)

    def _newer_values(self, memory: Memory) -> Iterator[Taint]:
        for newer, since, until in self._corrections.by_key(memory):
            if version := newer.at(since).version:
                yield Taint(TaintKind.CORRECTED, memory, version.operation, since, until, newer)

    def _vouched_for(self, id_: str) -> Position | None:
        approvals = [
            event.position
            for event in self._history.memory(id_).events
            if event.change is Change.TRANSITION
            and event.operation.approved_by
            and not is_retired(event.after.status)
        ]
        backers = self._ancestry.backers(id_, None)
        witnesses = [
            e.position for e in backers if e.relation not in DERIVATIONS and self._vouches(e)
        ]
        return min([*approvals, *witnesses, *self._confirmations(id_)], default=None)

    def _confirmations(self, id_: str) -> Iterator[Position]:
        """Yield when the user confirmed a text whose origin was inferred, or said it anew."""
        for event in self._history.memory(id_).events:
            before, after = event.before, event.after
            if event.is_write and (confirmed := self._ancestry.confirmations.of(event)):
                yield confirmed
            elif (
                before.inference
                and before.version is after.version
                and after.likely_origin == "user"
            ):
                yield event.position

    def _vouches(self, backing: Edge) -> bool:
        """Return whether an edge's source is trusted, independent and not quarantined since."""
        at = backing.position
        latest = self._history.track_latest(backing.source, backing.operation.ended).state
        if word(latest.status) == "quarantined":
            return False
        witness, claim = (
            {root.identity for root in self._ancestry.derived_roots(id_, at)}
            for id_ in (backing.source, backing.target)
        )
        return self._ancestry.trust(backing.source, at) is Trust.TRUSTED and not witness <= claim


def _is_copy(one: Version | None, other: Version | None) -> bool:
    return one is not None and other is not None and same_text(one) == same_text(other)


def _changes_meaning(before: Version | None, after: Version | None) -> bool:
    """Return whether an edit is more than a copy, a rewording, an addition or a typo fix."""
    if before is None or after is None or _is_copy(before, after):
        return False
    if before.content is None or after.content is None:
        return True
    old, new = claims.claim(before.content), claims.claim(after.content)
    if old.negated != new.negated or not old.specifics <= new.stems:
        return True
    reworded = same_attributes(before.content, after.content)
    typo = fuzz.ratio(claims.plain(before.content), claims.plain(after.content)) >= _TYPO_RATIO
    return not (old.stems <= new.stems or reworded or typo)
