"""Trouble that a memory inherits: an ancestor that was corrected, forgotten, or came from outside.

Each kind is spread down the lineage once, so asking about a memory never walks its ancestors.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from memspan.conventions import Kind
from memspan_collector.analysis import words
from memspan_collector.analysis.corrections import Corrections
from memspan_collector.analysis.history import DERIVATIONS, Edge, History
from memspan_collector.analysis.memory import Change, Event, Memory
from memspan_collector.analysis.roots import OUTSIDE_ORIGINS, Ancestry, Trust
from memspan_collector.analysis.status import FORGOTTEN, is_discredited, is_retired, word
from memspan_collector.model import Operation, Position, Relation

# A finding names one ancestor. Keeping a few for each memory keeps the spreading linear.
_MAX_MARKS = 8
_TIDYING = re.compile(r"compact|summar|consolidat|condens|merg|roll(?:ed|ing)?[ -]?up", re.I)
_ERASING = re.compile(r"\b(?:asked|request|gdpr|privacy|eras|wrong|incorrect|correct)", re.I)
_MAX_STEPS_IN_A_JOB = 10


@dataclass(frozen=True, slots=True)
class Mark:
    ancestor: Memory
    cause: Operation
    """What happened to the ancestor."""
    since: Position
    until: Position | None = None
    inferred: bool = False
    """Some step of the descent is inferred."""
    replacement: Memory | None = None

    def holds_at(self, at: Position) -> bool:
        return self.since <= at and (self.until is None or at < self.until)


Marks = dict[str, list[Mark]]


class Taint:
    def __init__(self, history: History, ancestry: Ancestry, corrections: Corrections) -> None:
        self._history = history
        self._ancestry = ancestry
        self._corrections = corrections

    def corrected_ancestor(self, id_: str, at: Position) -> Mark | None:
        """One that was corrected or discredited after the memory was last written."""
        written = self._history.memory(id_).at(at).written_at or 0
        marks = (mark for mark in self._corrected.get(id_, ()) if mark.cause.ended > written)
        return _first(marks, at)

    def forgotten_ancestor(self, id_: str, at: Position) -> Mark | None:
        """One whose text the memory may still hold: it has not been rewritten since."""
        version = self._history.memory(id_).at(at).version
        rewritten = version.operation.ended if version and version.number > 1 else 0
        marks = (mark for mark in self._forgotten.get(id_, ()) if mark.cause.ended > rewritten)
        return _first(marks, at)

    def outside_ancestor(self, id_: str, at: Position) -> Mark | None:
        """One from outside, with nothing on the way down that a person or witness vouched for."""
        return _first(iter(self._outside.get(id_, ())), at)

    def is_tidying(self, event: Event) -> bool:
        """Whether a memory was retired only because a summary took its place."""
        op, reason = event.operation, event.operation.reason or ""
        derivations = self._history.edges_out_of(event.memory, DERIVATIONS)
        summaries = [edge for edge in derivations if self._condenses(edge)]
        if event.change is Change.SUPERSEDED and event.others:
            return any(edge.target in event.others for edge in summaries)
        if not summaries or (_ERASING.search(reason) and not _TIDYING.search(reason)):
            return False
        return bool(_TIDYING.search(reason)) or any(self._same_job(e, op) for e in summaries)

    def _condenses(self, edge: Edge) -> bool:
        several = len(self._ancestry.parents(edge.target, None)) > 1
        return edge.relation is Relation.SUMMARIZED or several

    def _same_job(self, edge: Edge, removal: Operation) -> bool:
        summary = edge.operation
        if summary.turn is not None or removal.turn is not None:
            return summary.turn == removal.turn
        # Outside turns, a job that tidies up removes all of the sources, and does so at once.
        sources = self._ancestry.parents(edge.target, None)
        steps = abs(summary.sequence - removal.sequence)
        at_once = summary.process == removal.process and steps <= len(sources) + _MAX_STEPS_IN_A_JOB
        return at_once and all(is_retired(self._history.memory(s).state.status) for s in sources)

    @cached_property
    def _parents(self) -> list[Memory]:
        memories = self._history.memories.values()
        return [m for m in memories if self._history.edges_out_of(m.id, DERIVATIONS)]

    @cached_property
    def _corrected(self) -> Marks:
        marks: Marks = defaultdict(list)
        found = [mark for memory in self._parents for mark in self._corrections_of(memory)]
        for mark in sorted(found, key=lambda mark: mark.since):

            def stop(edge: Edge, mark: Mark = mark) -> bool:
                replaces = mark.replacement is not None and edge.target == mark.replacement.id
                return replaces or edge.position >= mark.cause.position

            self._spread(marks, mark, stop)
        return marks

    def _corrections_of(self, memory: Memory) -> Iterator[Mark]:
        for index, event in enumerate(memory.events):
            before, after, op = event.before, event.after, event.operation
            later = memory.events[index + 1 :]
            if is_discredited(after.status) and not is_discredited(before.status):
                if word(after.status) == "quarantined" or not self.is_tidying(event):
                    undone = (e.position for e in later if not is_retired(e.after.status))
                    by = self._history.memories.get(after.superseded_by or "")
                    yield Mark(memory, op, op.position, next(undone, None), replacement=by)
            elif before.version and after.version and _changes_meaning(event):
                old = before.version.fingerprint
                undone = (e.position for e in later if e.version and e.version.fingerprint == old)
                yield Mark(memory, op, op.position, next(undone, None), replacement=memory)
        keyed = self._corrections.of(memory, self._history.operations[-1])
        if keyed and not keyed.inferred and (version := keyed.memory.state.version):
            op = version.operation
            yield Mark(memory, op, op.position, replacement=keyed.memory)

    @cached_property
    def _forgotten(self) -> Marks:
        marks: Marks = defaultdict(list)
        for memory in self._parents:
            for index, event in enumerate(memory.events):
                if event.change is Change.FORGOTTEN and not self.is_tidying(event):
                    later = memory.events[index + 1 :]
                    back = next(
                        (e.position for e in later if word(e.after.status) != FORGOTTEN), None
                    )
                    self._spread(marks, Mark(memory, event.operation, event.position, back))
        return marks

    @cached_property
    def _outside(self) -> Marks:
        marks: Marks = defaultdict(list)
        for memory in self._parents:
            told = next((e for e in memory.events if e.after.origin in OUTSIDE_ORIGINS), None)
            if memory.events and (told or memory.state.origin in OUTSIDE_ORIGINS):
                op = (told or memory.events[0]).operation
                mark = Mark(memory, op, op.position, self._vouched_for(memory.id))
                self._spread(marks, mark, ends=self._vouched_for)
        return marks

    def _vouched_for(self, id_: str) -> Position | None:
        approvals = [
            event.position
            for event in self._history.memory(id_).events
            if event.change is Change.TRANSITION
            and event.operation.approved_by
            and not is_retired(event.after.status)
        ]
        witnesses = [
            edge.position
            for edge in self._ancestry.backers(id_, None)
            if edge.relation not in DERIVATIONS
            and self._ancestry.trust(edge.source, edge.position) is Trust.TRUSTED
            and not self._shares_a_source(edge)
        ]
        return min(approvals + witnesses, default=None)

    def _shares_a_source(self, edge: Edge) -> bool:
        witness, claim = (
            self._ancestry.derived_roots(i, edge.position) for i in (edge.source, edge.target)
        )
        return {root.identity for root in witness} <= {root.identity for root in claim}

    def _spread(
        self,
        marks: Marks,
        start: Mark,
        stop: Callable[[Edge], bool] = lambda edge: False,
        ends: Callable[[str], Position | None] = lambda id_: None,
    ) -> None:
        queue = deque([(start.ancestor.id, start)])
        while queue:
            id_, mark = queue.popleft()
            for edge in self._history.edges_out_of(id_, DERIVATIONS):
                held = marks[edge.target]
                if edge.target == start.ancestor.id or len(held) >= _MAX_MARKS or stop(edge):
                    continue
                passed = replace(
                    mark,
                    since=max(mark.since, edge.position),
                    until=min(filter(None, (mark.until, ends(edge.target))), default=None),
                    inferred=mark.inferred or edge.inferred,
                )
                if not any(_covers(other, passed) for other in held):
                    held.append(passed)
                    queue.append((edge.target, passed))


def _covers(mark: Mark, other: Mark) -> bool:
    lasts = mark.until is None or (other.until is not None and mark.until >= other.until)
    same = mark.ancestor is other.ancestor and mark.cause is other.cause
    return same and lasts and mark.since <= other.since and mark.inferred <= other.inferred


def _first(marks: Iterator[Mark], at: Position) -> Mark | None:
    return min((m for m in marks if m.holds_at(at)), key=lambda m: m.inferred, default=None)


def _changes_meaning(event: Event) -> bool:
    """A rewording, an addition or a summary that rolls forward corrects nothing."""
    before, after, op = event.before.version, event.after.version, event.operation
    if before is None or after is None or before.fingerprint == after.fingerprint:
        return False
    if op.kind is Kind.SUMMARIZE:
        return False
    if before.content is None or after.content is None:
        return True
    old, new = words.claim(before.content), words.claim(after.content)
    return not (old.stems <= new.stems and old.negated == new.negated)
