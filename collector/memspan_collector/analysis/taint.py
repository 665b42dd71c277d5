"""Trouble that a memory inherits: an ancestor that was corrected, forgotten, or came from outside.

Each kind is spread down the lineage once, so asking about a memory never walks its ancestors.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from rapidfuzz import fuzz

from memspan.conventions import Kind
from memspan_collector.analysis import slots, words
from memspan_collector.analysis.corrections import Corrections, same_text
from memspan_collector.analysis.history import DERIVATIONS, Edge, History
from memspan_collector.analysis.memory import Change, Memory, Version
from memspan_collector.analysis.roots import OUTSIDE_ORIGINS, Ancestry, Trust
from memspan_collector.analysis.status import FORGOTTEN, is_discredited, is_retired, word
from memspan_collector.analysis.tidying import is_tidying
from memspan_collector.model import Operation, Position

# A finding names one ancestor. Keeping a few for each memory keeps the spreading linear.
_MAX_MARKS = 8
_TYPO_RATIO = 95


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
    rewritten: bool = False
    """The ancestor's text changed, and only its wording suggests that this was a correction."""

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
        built = self._built(id_, at)
        return _first((m for m in self._corrected.get(id_, ()) if m.cause.ended > built), at)

    def _built(self, id_: str, at: Position) -> int:
        """When it last got new text, or was summarised afresh."""
        past = self._history.memory(id_).latest_events(at)
        builds = (
            e for e in past if e.is_write and (e.others or e.before.version is not e.after.version)
        )
        return next((event.operation.ended for event in builds), 0)

    def forgotten_ancestor(self, id_: str, at: Position) -> Mark | None:
        """One whose text the memory may still hold: it has not been rewritten since."""
        version = self._history.memory(id_).at(at).version
        rewritten = version.operation.ended if version and version.number > 1 else 0
        marks = (mark for mark in self._forgotten.get(id_, ()) if mark.cause.ended > rewritten)
        return _first(marks, at)

    def outside_ancestor(self, id_: str, at: Position) -> Mark | None:
        """One from outside, with nothing on the way down that a person or witness vouched for."""
        return _first(iter(self._outside.get(id_, ())), at)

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

            self._spread(marks, mark, stop, since_built=True)
        return marks

    def _corrections_of(self, memory: Memory) -> Iterator[Mark]:
        for index, event in enumerate(memory.events):
            before, after, op = event.before, event.after, event.operation
            later = memory.events[index + 1 :]
            if is_discredited(after.status) and not is_discredited(before.status):
                if not is_tidying(event, self._history):
                    undone = (e.position for e in later if not is_retired(e.after.status))
                    by = self._history.memories.get(after.superseded_by or "")
                    if by is None or not _is_copy(before.version, by.at(op.position).version):
                        yield Mark(memory, op, op.position, next(undone, None), replacement=by)
            elif (
                op.kind is not Kind.SUMMARIZE
                and before.version
                and _changes_meaning(before.version, after.version)
            ):
                old = before.version.fingerprint
                undone = (e.position for e in later if e.version and e.version.fingerprint == old)
                yield Mark(
                    memory, op, op.position, next(undone, None), replacement=memory, rewritten=True
                )
        keyed = self._corrections.of(memory, self._history.operations[-1])
        if keyed and not keyed.inferred and (version := keyed.memory.state.version):
            op = version.operation
            yield Mark(memory, op, op.position, replacement=keyed.memory)

    @cached_property
    def _forgotten(self) -> Marks:
        marks: Marks = defaultdict(list)
        for memory in self._parents:
            for index, event in enumerate(memory.events):
                if event.change is Change.FORGOTTEN and not is_tidying(event, self._history):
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
            and word(self._history.memory(edge.source).state.status) != "quarantined"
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
        since_built: bool = False,
    ) -> None:
        """`since_built`: marks that were undone, or predate a rebuild, leave room for more."""
        queue = deque([(start.ancestor.id, start)])
        while queue:
            id_, mark = queue.popleft()
            for edge in self._history.edges_out_of(id_, DERIVATIONS):
                held = marks[edge.target]
                built = self._built(edge.target, start.since) if since_built else 0
                recent = held[-_MAX_MARKS:]
                is_full = len(recent) == _MAX_MARKS and all(
                    m.cause.ended > built
                    and (m.until is None or m.until > start.since or not since_built)
                    for m in recent
                )
                if edge.target == start.ancestor.id or is_full or stop(edge):
                    continue
                passed = replace(
                    mark,
                    since=max(mark.since, edge.position),
                    until=min(
                        filter(None, (mark.until, ends(edge.target), self._dropped(edge))),
                        default=None,
                    ),
                    inferred=mark.inferred or edge.inferred,
                )
                if not any(_covers(other, passed) for other in recent):
                    held.append(passed)
                    queue.append((edge.target, passed))

    def _dropped(self, edge: Edge) -> Position | None:
        """When the target was rebuilt without this source."""
        dropped = None
        for event in self._history.memory(edge.target).events:
            if event.position <= edge.position or not event.is_write:
                continue
            if edge.source in event.others:
                dropped = None
            elif event.before.version is not event.after.version:
                rebuilt = event.others and edge.target not in event.others
                dropped = dropped or (event.position if rebuilt or edge.inferred else None)
        return dropped


def _covers(mark: Mark, other: Mark) -> bool:
    lasts = mark.until is None or (other.until is not None and mark.until >= other.until)
    same = mark.ancestor is other.ancestor and mark.cause is other.cause
    return same and lasts and mark.since <= other.since and mark.inferred <= other.inferred


def _first(marks: Iterator[Mark], at: Position) -> Mark | None:
    return min((m for m in marks if m.holds_at(at)), key=lambda m: m.inferred, default=None)


def _is_copy(one: Version | None, other: Version | None) -> bool:
    return one is not None and other is not None and same_text(one) == same_text(other)


def _changes_meaning(before: Version | None, after: Version | None) -> bool:
    """A copy, a rewording, an addition or a mended typo corrects nothing."""
    if before is None or after is None or _is_copy(before, after):
        return False
    if before.content is None or after.content is None:
        return True
    old, new = words.claim(before.content), words.claim(after.content)
    if old.negated != new.negated or not old.specifics <= new.stems:
        return True
    stated = {filling for filling in slots.fillings(before.content) if filling.slot[0] != "truth"}
    reworded = stated and stated <= set(slots.fillings(after.content))
    typo = fuzz.ratio(words.plain(before.content), words.plain(after.content)) >= _TYPO_RATIO
    return not (old.stems <= new.stems or reworded or typo)
