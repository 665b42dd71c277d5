"""Every memory's past and the links between memories, whatever order the operations came in."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from memspan_collector.analysis import fold
from memspan_collector.analysis.memory import Memory
from memspan_collector.analysis.status import Standing, Status
from memspan_collector.model import Link, Operation, Position, Relation

DERIVATIONS = (Relation.DERIVED, Relation.SUMMARIZED, Relation.RESTATED)


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    relation: Relation
    target: str
    operation: Operation
    """The first one to show it."""

    @property
    def position(self) -> Position:
        return self.operation.position

    @property
    def inferred(self) -> bool:
        if self.relation is Relation.SUPERSEDED:
            return self.operation.inferred is not None
        return self.relation is Relation.RESTATED


@dataclass(frozen=True, slots=True)
class Gap:
    """Spans that a process numbered, but that never arrived."""

    spans: int
    before: Operation | None
    after: Operation


class History:
    def __init__(
        self, operations: Iterable[Operation], status_words: Mapping[str, Standing] | None = None
    ) -> None:
        self.operations = sorted(operations, key=lambda operation: operation.position)
        self.classify = functools.cache(lambda spelled: Status.of(spelled, status_words))
        self.memories: dict[str, Memory] = {}
        self.edges: dict[Link, Edge] = {}
        self.gaps: dict[Position, Gap] = {}  # by the span that follows each
        self._into: dict[str, list[Edge]] = defaultdict(list)
        self._out_of: dict[str, list[Edge]] = defaultdict(list)
        for op in self.operations:
            for mention in op.mentions:
                fold.apply(self._named(mention.id, op), mention, op, self.classify)
            for link in op.links():
                self.add_edge(link, op)
        self._find_gaps()

    def add_edge(self, link: Link, op: Operation) -> None:
        if link.source != link.target and link not in self.edges:
            self._named(link.source, op)
            self.edges[link] = edge = Edge(*link, op)
            self._into[link.target].append(edge)
            self._out_of[link.source].append(edge)

    def memory(self, id_: str) -> Memory:
        """A memory that nothing described has an empty history."""
        return self.memories.get(id_) or Memory(id_)

    def edges_into(
        self, id_: str, relations: Collection[Relation], at: Position | None = None
    ) -> list[Edge]:
        return _among(self._into.get(id_, ()), relations, at)

    def edges_out_of(
        self, id_: str, relations: Collection[Relation], at: Position | None = None
    ) -> list[Edge]:
        return _among(self._out_of.get(id_, ()), relations, at)

    def partners(self, id_: str, relation: Relation, at: Position | None = None) -> list[str]:
        """The other ends of its links of this kind, whichever way they point."""
        sources = [edge.source for edge in self.edges_into(id_, [relation], at)]
        targets = [edge.target for edge in self.edges_out_of(id_, [relation], at)]
        return list(dict.fromkeys(sources + targets))

    def age(self, id_: str) -> tuple[int, int]:
        """A sort key: the memory that was named first comes first."""
        return self.memory(id_).first_named

    def lost_between(self, start: int, end: int) -> bool:
        """Whether a span that is known to be lost may fall between these times."""
        return any(
            gap.after.ended > start and (gap.before is None or gap.before.ended < end)
            for gap in self.gaps.values()
        )

    def _named(self, id_: str, op: Operation) -> Memory:
        if id_ not in self.memories:
            self.memories[id_] = Memory(id_, first_named=(op.ended, len(self.memories)))
        return self.memories[id_]

    def _find_gaps(self) -> None:
        previous: dict[str, Operation] = {}
        for op in sorted(self.operations, key=lambda op: op.sequence):
            before = previous.get(op.process)
            lost = op.sequence - (0 if before is None else before.sequence) - 1
            if lost > 0:
                self.gaps[op.position] = Gap(lost, before, op)
            previous[op.process] = op


def _among(
    edges: Iterable[Edge], relations: Collection[Relation], at: Position | None
) -> list[Edge]:
    return [e for e in edges if e.relation in relations and (at is None or e.position <= at)]
