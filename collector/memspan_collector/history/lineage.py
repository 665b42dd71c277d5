"""A memory's lineage: its ancestors, its independent roots, and how far they can be trusted."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from memspan.conventions import Word
from memspan_collector.history.history import DERIVATIONS, Edge, History
from memspan_collector.history.origins.confirmations import Confirmations
from memspan_collector.history.origins.inference import Inference
from memspan_collector.history.status import Standing, is_discredited, is_retired, level
from memspan_collector.model import Operation, Position, Relation

OUTSIDE_ORIGINS = ("external", "agent", "import")
_BACKING = (*DERIVATIONS, Relation.SUPPORTS, Relation.EVIDENCE)
_MAX_CACHED_ROOTS = 8


class Trust(Word):
    """How far a memory's origin is trusted, from least to most."""

    FOREIGN = "foreign"
    UNKNOWN = "unknown"
    TRUSTED = "trusted"


_TRUST = {
    **dict.fromkeys(("user", "tool"), Trust.TRUSTED),
    **dict.fromkeys(("model", *OUTSIDE_ORIGINS), Trust.FOREIGN),
}
_LEAST_FIRST = list(Trust)


def trust_in(origin: str | None) -> Trust:
    return _TRUST.get(origin or "", Trust.UNKNOWN)


def least(trusts: Iterable[Trust]) -> Trust:
    return min(trusts, key=_LEAST_FIRST.index, default=Trust.UNKNOWN)


@dataclass(frozen=True, slots=True)
class Root:
    """One independent piece of evidence: the underived memories that share a source."""

    memories: tuple[str, ...]
    source: str | None
    origin: str | None
    """The least trusted of its memories' origins."""
    inference: Inference | None = None
    """Stands in for `origin` if that was not reported."""

    @property
    def inferred_origin(self) -> str | None:
        return None if self.inference is None else self.inference.origin

    @property
    def likely_origin(self) -> str | None:
        return self.origin or self.inferred_origin

    @property
    def origin_text(self) -> str:
        return f"{self.inferred_origin}, inferred" if self.inference else self.origin or "unknown"

    @property
    def id(self) -> str:
        return self.memories[0]

    @property
    def trust(self) -> Trust:
        return trust_in(self.likely_origin)

    @property
    def identity(self) -> tuple[str, str]:
        return ("source", self.source) if self.source else ("memory", self.id)


def walk(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Yield every reachable id once, breadth first. Safe for deep graphs and cycles."""
    queue = deque(dict.fromkeys(start))
    seen = set(queue)
    while queue:
        yield (id_ := queue.popleft())
        for neighbour in step(id_):
            if neighbour not in seen:
                seen.add(neighbour)
                queue.append(neighbour)


class Ancestry:
    """Answers lineage questions as of a position `at`; None means the end of the recording."""

    def __init__(self, history: History, confirmations: Confirmations) -> None:
        self._history, self.confirmations = history, confirmations
        # Originals that no later edge changes, so that a long chain is not walked in every turn.
        self._cache: dict[str, tuple[Position | None, frozenset[str]]] = {}

    def parents(self, id_: str, at: Position | None) -> list[str]:
        edges = self._history.edges_into(id_, DERIVATIONS, at)
        parents = list(dict.fromkeys(edge.source for edge in edges))
        if len(parents) > 1:
            self._history.fetch(parents)  # one batch, since callers go on to visit each
        return parents

    def ancestors(self, id_: str, at: Position | None) -> Iterator[str]:
        return (a for a in walk([id_], lambda child: self.parents(child, at)) if a != id_)

    def descendants(self, id_: str, at: Position | None) -> list[str]:
        def children(parent: str) -> list[str]:
            if at is None:
                return self._history.targets(parent, DERIVATIONS)
            return [edge.target for edge in self._history.edges_out_of(parent, DERIVATIONS, at)]

        return list(walk([id_], children))[1:]

    def backers(self, id_: str, at: Position | None) -> list[Edge]:
        """Return the edges from a memory's parents, supporters and evidence for promotion."""
        return [e for e in self._history.edges_into(id_, _BACKING, at) if self._is_backing(e)]

    def objections(self, id_: str, at: Position | None, time: int) -> list[str]:
        """Return the memories that contradict this memory and have not been retired."""
        rivals = self._history.partners(id_, Relation.CONTRADICTS, at)
        memory = self._history.memory
        return [rival for rival in rivals if not is_retired(memory(rival).at(at).status_at(time))]

    def roots(self, id_: str, at: Position | None) -> list[Root]:
        return self.grouped(self._originals(id_, at, None) or (), at)

    def few_roots(self, id_: str, op: Operation) -> list[Root] | None:
        """Return a memory's roots as of `op`, or stop early and return None if it has many."""
        originals = self._originals(id_, op.position, _MAX_CACHED_ROOTS)
        return None if originals is None else self.grouped(originals, op.position)

    def derived_roots(self, id_: str, at: Position | None) -> list[Root]:
        """Return the roots that a memory was derived from, without those that only support it."""
        return self.grouped(self.originals_among({id_, *self.ancestors(id_, at)}, at), at)

    def trust(self, id_: str, at: Position | None) -> Trust:
        """Return the trust of the least trusted ancestor. Rewording by a model has no effect."""
        return self.trusts([id_], at)[id_]

    def trusts(self, ids: Collection[str], at: Position | None) -> dict[str, Trust]:
        """Return `trust` for several memories, with a single walk of their ancestors."""
        children: dict[str, list[str]] = {}

        def parents(child: str) -> list[str]:
            for parent in (found := self.parents(child, at)):
                children.setdefault(parent, []).append(child)
            return found

        family = set(walk(ids, parents))
        originals = self.originals_among(family, at)
        origins = (
            (member, self.confirmations.state(member, at).likely_origin) for member in family
        )
        own = {m: trust_in(o) for m, o in origins if m in originals or o in OUTSIDE_ORIGINS}
        trusts = dict.fromkeys(ids, Trust.TRUSTED)
        for trust in (Trust.UNKNOWN, Trust.FOREIGN):
            descendants = walk((m for m in own if own[m] is trust), lambda m: children.get(m, ()))
            trusts.update((id_, trust) for id_ in descendants if id_ in trusts)
        return trusts

    def is_discredited(self, root: Root, at: Position | None) -> bool:
        return all(is_discredited(self._history.memory(m).at(at).status) for m in root.memories)

    def grouped(self, originals: Iterable[str], at: Position | None) -> list[Root]:
        by_source: dict[tuple[str, str], list[Root]] = {}
        for id_ in sorted(originals, key=self._history.age):
            state = self.confirmations.state(id_, at)
            root = Root((id_,), state.source, state.origin, state.inference)
            by_source.setdefault(root.identity, []).append(root)
        return [
            replace(
                min(same, key=lambda root: _LEAST_FIRST.index(root.trust)),
                memories=tuple(root.id for root in same),
            )
            for same in by_source.values()
        ]

    def originals_among(self, family: set[str], at: Position | None) -> set[str]:
        """Return the members with no parent, and the oldest of each cycle with no outside parent.

        A parent outside `family` is taken to have originals of its own.
        """
        parents = {id_: self.parents(id_, at) for id_ in family}
        children: dict[str, list[str]] = {}
        for id_, its_parents in parents.items():
            for parent in its_parents:
                children.setdefault(parent, []).append(id_)
        originals = {id_ for id_ in family if not parents[id_]}
        starts = originals | (children.keys() - family)
        cyclic = family - set(walk(starts, lambda id_: children.get(id_, ())))
        if cyclic:
            import networkx as nx  # slow to import, and cycles are rare

            groups = nx.condensation(nx.DiGraph([(p, c) for c in cyclic for p in parents[c]]))
            cycles = (groups.nodes[g]["members"] for g in groups if not groups.in_degree(g))
            originals |= {min(members, key=self._history.age) for members in cycles}
        return originals

    def _originals(self, id_: str, at: Position | None, limit: int | None) -> set[str] | None:
        found: set[str] = set()
        walked: set[str] = set()
        positions: list[Position] = []
        witnesses: set[str] = set()

        def count(originals: Iterable[str]) -> None:
            witnesses.update(self._history.memory(m).at(at).source or m for m in originals)

        def step(member: str) -> list[str]:
            since, known = self._cache.get(member, (None, None))
            if known is not None and (at is None or since is None or since <= at):
                found.update(known)
                count(known)
                positions.extend([since] if since else [])
                return []
            walked.add(member)
            edges = self.backers(member, None)
            positions.extend(edge.position for edge in edges)
            edges = [edge for edge in edges if at is None or edge.position <= at]
            if all(edge.relation not in DERIVATIONS for edge in edges):
                count([member])
            return [edge.source for edge in edges]

        for _ in walk([id_], step):
            if limit is not None and len(witnesses) > limit:
                return None
        found |= self.originals_among(walked, at)
        count(found)
        if limit is not None and len(witnesses) > limit:
            return None
        last = max(positions, default=None)
        if len(found) <= _MAX_CACHED_ROOTS and (at is None or last is None or last <= at):
            self._cache[id_] = (last, frozenset(found))
        return found

    def _is_backing(self, edge: Edge) -> bool:
        """Return whether an edge backs its target. The evidence for a demotion does not."""
        if edge.relation is not Relation.EVIDENCE or edge.operation.status is None:
            return True
        to = self._history.classify(edge.operation.status)
        before = self._history.memory(edge.target).before(edge.position).status
        stepped_down = 0 < level(to) < level(before)
        return to.standing not in (Standing.DISPUTED, Standing.RETIRED) and not stepped_down
