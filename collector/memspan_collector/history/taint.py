"""Taint: a memory descends from one that was corrected, forgotten, or came from outside.

Each memory's taints are computed once from its parents', so a long chain is walked only once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from memspan_collector.history.corrections import Corrections
from memspan_collector.history.history import DERIVATIONS, Edge, History
from memspan_collector.history.lineage import Ancestry
from memspan_collector.history.taint_sources import Taint, TaintKind, TaintSources
from memspan_collector.model import Position


class TaintTracker:
    def __init__(self, history: History, ancestry: Ancestry, corrections: Corrections) -> None:
        self._history = history
        self._sources = TaintSources(history, ancestry, corrections)
        self._inherited: dict[str, list[Taint]] = {}

    def corrected_ancestor(self, id_: str, at: Position) -> Taint | None:
        """Find an ancestor that was corrected or discredited after the memory's last write."""
        if not (taints := self._active(id_, TaintKind.CORRECTED, at)):
            return None
        past = self._history.memory(id_).latest_events(at)
        builds = (
            e for e in past if e.is_write and (e.others or e.before.version is not e.after.version)
        )
        built = next((event.operation.ended for event in builds), 0)
        return _surest(taint for taint in taints if taint.cause.ended > built)

    def forgotten_ancestor(self, id_: str, at: Position) -> Taint | None:
        """Find an ancestor that was deleted after the memory was last rewritten."""
        if not (taints := self._active(id_, TaintKind.FORGOTTEN, at)):
            return None
        version = self._history.memory(id_).at(at).version
        rewritten = version.operation.ended if version and version.number > 1 else 0
        return _surest(taint for taint in taints if taint.cause.ended > rewritten)

    def outside_ancestor(self, id_: str, at: Position) -> Taint | None:
        """Find an ancestor from outside, if no memory on the path from it has been vouched for."""
        return _surest(self._active(id_, TaintKind.OUTSIDE, at))

    def is_vouched_for(self, id_: str, at: Position) -> bool:
        """Return whether a person or a trusted witness had backed the memory by then."""
        vouched = self._sources.vouched_for(id_)
        return vouched is not None and vouched <= at

    def _active(self, id_: str, kind: TaintKind, at: Position) -> list[Taint]:
        if id_ not in self._inherited:
            self._compute(id_)
        taints = self._inherited[id_]
        return taints and [m for m in taints if m.kind is kind and m.holds_at(at)]

    def _compute(self, id_: str) -> None:
        if not self._history.has_edges_into(id_):
            self._inherited[id_] = []
            return
        family, has_cycle = self._parents_first(id_)
        self._inherited.update((member, []) for member in family)
        changed = True
        while changed:
            changed = False
            for member, edges in family.items():
                taints = _without_redundant(
                    [taint for edge in edges for taint in self._passed_along(edge)]
                )
                changed |= has_cycle and taints != self._inherited[member]
                self._inherited[member] = taints

    def _parents_first(self, id_: str) -> tuple[dict[str, list[Edge]], bool]:
        """Return the edges into each uncomputed ancestor, parents first, and whether they cycle."""
        done: dict[str, list[Edge]] = {}
        entered: dict[str, list[Edge]] = {}
        stack, has_cycle = [id_], False
        while stack:
            member = stack[-1]
            if member in entered:
                done.setdefault(stack.pop(), entered[member])
                continue
            edges = entered[member] = self._edges_to_follow(member)
            parents = [e.source for e in edges if e.source not in self._inherited]
            self._history.fetch(parents)
            has_cycle |= any(parent in entered and parent not in done for parent in parents)
            stack += [parent for parent in parents if parent not in entered]
        return done, has_cycle

    def _edges_to_follow(self, id_: str) -> list[Edge]:
        """Return the edges from parents that may be tainted, to avoid rebuilding the others."""
        edges = self._history.edges_into(id_, DERIVATIONS)
        unread = [edge.source for edge in edges if edge.source not in self._history.memories]
        untainted = self._history.source.untainted(unread)
        return [edge for edge in edges if edge.source not in untainted]

    def _passed_along(self, edge: Edge) -> Iterator[Taint]:
        taints = [*self._sources.of(edge.source), *self._inherited[edge.source]]
        periods = self._periods(edge) if taints else ()
        for taint in taints:
            if edge.target == taint.ancestor.id or _is_cleared_by(edge, taint):
                continue
            is_outside = taint.kind is TaintKind.OUTSIDE
            vouched = self._sources.vouched_for(edge.target) if is_outside else None
            for start, end in periods:
                since = max(taint.since, start)
                until = min(filter(None, (taint.until, vouched, end)), default=None)
                if until is None or since < until:
                    inferred = taint.inferred or edge.inferred
                    yield replace(taint, since=since, until=until, inferred=inferred)

    def _periods(self, edge: Edge) -> list[tuple[Position, Position | None]]:
        """Return the periods in which the target drew on the source, until rebuilt without it."""
        periods: list[tuple[Position, Position | None]] = [(edge.position, None)]
        for event in self._history.memory(edge.target).events:
            if event.position <= edge.position or not event.is_write:
                continue
            start, end = periods[-1]
            if edge.source in event.others:
                periods += [(event.position, None)] if end else []
            elif event.before.version is not event.after.version and end is None:
                rebuilt = event.others and edge.target not in event.others
                periods[-1] = (start, event.position if rebuilt or edge.inferred else None)
        return periods


def _is_cleared_by(edge: Edge, taint: Taint) -> bool:
    """Return whether the edge's target is the correction itself, or was derived after it."""
    if taint.kind is not TaintKind.CORRECTED:
        return False
    replaces = taint.replacement is not None and edge.target == taint.replacement.id
    return replaces or edge.position >= taint.cause.position


def _without_redundant(taints: list[Taint]) -> list[Taint]:
    """Sort taints as findings prefer them, and drop any that an earlier taint covers."""
    if len(taints) < 2:
        return taints
    taints.sort(key=lambda m: (m.cause.position, m.ancestor.first_named))
    # Put the latest deletion first: a rewrite may have cleared the earlier ones.
    taints.sort(key=lambda m: -m.cause.ended if m.kind is TaintKind.FORGOTTEN else 0)
    kept: dict[object, list[Taint]] = {}
    for taint in taints:
        # Each correction is cleared by different edges, so none covers another.
        own = (taint.ancestor.id, taint.cause.span) if taint.kind is TaintKind.CORRECTED else None
        alike = kept.setdefault((taint.kind, own), [])
        if not any(_covers(other, taint) for other in alike):
            alike[:] = [o for o in alike if not (_same_cause(taint, o) and _covers(taint, o))]
            alike.append(taint)
    return [taint for alike in kept.values() for taint in alike]


def _same_cause(taint: Taint, other: Taint) -> bool:
    return taint.ancestor is other.ancestor and taint.cause is other.cause


def _covers(taint: Taint, other: Taint) -> bool:
    lasts = taint.until is None or (other.until is not None and taint.until >= other.until)
    return lasts and taint.since <= other.since and taint.inferred <= other.inferred


def _surest(taints: Iterable[Taint]) -> Taint | None:
    return min(taints, key=lambda taint: taint.inferred, default=None)
