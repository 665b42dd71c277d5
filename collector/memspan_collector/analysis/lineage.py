"""The part of the lineage graph around some memories, for drawing."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import zip_longest

from memspan_collector.analysis.history import Edge, History
from memspan_collector.analysis.memory import State
from memspan_collector.analysis.roots import Ancestry, walk
from memspan_collector.analysis.status import Status
from memspan_collector.model import Operation, Relation

_ANY = list(Relation)


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    state: State
    status: Status | None
    is_root: bool


@dataclass(frozen=True, slots=True)
class Lineage:
    nodes: list[Node]
    """Oldest first."""
    edges: list[Edge]
    folded: int
    """Relatives left out to keep the graph readable."""


def lineage(focus: Collection[str], history: History, as_of: Operation, limit: int) -> Lineage:
    """What led to the memories in `focus` and what came of them, nearest first."""
    at = as_of.position

    def sources(id_: str) -> list[str]:
        return [edge.source for edge in history.edges_into(id_, _ANY, at)]

    def targets(id_: str) -> list[str]:
        return [edge.target for edge in history.edges_out_of(id_, _ANY, at)]

    linked = sorted((id_ for id_ in focus if sources(id_) or targets(id_)), key=history.age)
    both_ways = zip_longest(walk(linked, sources), walk(linked, targets))
    related = list(dict.fromkeys(id_ for pair in both_ways for id_ in pair if id_ is not None))
    shown = sorted(related[:limit], key=history.age)
    originals = Ancestry(history).originals_among(set(shown), at)
    nodes = [
        Node(
            id_,
            (memory := history.memory(id_)).at(at),
            memory.status_during(as_of),
            id_ in originals,
        )
        for id_ in shown
    ]
    edges = [e for id_ in shown for e in history.edges_into(id_, _ANY, at) if e.source in shown]
    return Lineage(nodes, edges, len(related) - len(shown))
