"""Where a memory came from, and how many independent witnesses it has."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import networkx as nx

from memspan_collector.analysis.history import Edge, History
from memspan_collector.analysis.memory import State
from memspan_collector.analysis.status import Standing, standing
from memspan_collector.model import Position, Relation

DERIVATIONS = (Relation.DERIVED, Relation.SUMMARIZED)


@dataclass(frozen=True, slots=True)
class Root:
    """One independent piece of evidence: memories that come from no other, and share a source."""

    memories: list[str]
    source: str | None
    origin: str | None


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    state: State
    status: str | None
    layer: int
    """Sources are in lower layers than what came of them."""
    is_root: bool


@dataclass(frozen=True, slots=True)
class Lineage:
    nodes: list[Node]
    edges: list[Edge]
    folded: int
    """Relatives left out to keep the graph readable."""


def roots(id_: str, history: History, at: Position | None = None) -> list[Root]:
    """Follow derivations, support and a promotion's evidence to memories that have no parent."""
    edges = history.edges(at)
    backing = _graph((edge for edge in edges if _backs(edge)), [id_])
    witnesses = nx.ancestors(backing, id_) | {id_}
    by_source: dict[tuple[str, str], list[str]] = {}
    for original in sorted(_originals(edges, witnesses, history), key=lambda m: _age(m, history)):
        source = history.memory(original).at(at).source
        by_source.setdefault(("source", source) if source else ("id", original), []).append(
            original
        )
    firsts = [(ids, history.memory(ids[0]).at(at)) for ids in by_source.values()]
    return [Root(ids, state.source, state.origin) for ids, state in firsts]


def lineage(
    focus: Collection[str], history: History, at: Position | None, time: int, limit: int
) -> Lineage:
    """The ancestors and descendants of the memories in `focus`, nearest first, as of `at`."""
    edges = history.edges(at)
    graph = _graph(edges, focus)
    distance: dict[str, int] = {}
    for direction in (graph, graph.reverse(copy=False)):
        for steps, ids in enumerate(nx.bfs_layers(direction, list(focus))):
            for id_ in ids:
                distance[id_] = min(steps, distance.get(id_, steps))
    related = [id_ for id_ in distance if graph.degree(id_)]
    shown = sorted(related, key=lambda id_: (distance[id_], _age(id_, history)))[:limit]
    kept = set(shown)
    visible = [edge for edge in edges if edge.source in kept and edge.target in kept]
    layers = _layers(shown, visible)
    originals = _originals(edges, kept, history)
    nodes = []
    for id_ in sorted(shown, key=lambda id_: _age(id_, history)):
        state = history.memory(id_).at(at)
        nodes.append(Node(id_, state, state.status_at(time), layers[id_], id_ in originals))
    return Lineage(nodes, visible, len(related) - len(shown))


def _backs(edge: Edge) -> bool:
    if edge.relation is Relation.EVIDENCE:  # the evidence for a demotion speaks against it
        return standing(edge.operation.status) not in (Standing.DISPUTED, Standing.RETIRED)
    return edge.relation in (*DERIVATIONS, Relation.SUPPORTS)


def _originals(edges: Iterable[Edge], among: set[str], history: History) -> set[str]:
    """Those derived from nothing. Of a cycle that is derived from nothing else, its oldest."""
    derived = (edge for edge in edges if edge.relation in DERIVATIONS)
    groups = nx.condensation(_graph(derived, among))
    sources = (groups.nodes[group]["members"] for group in groups if not groups.in_degree(group))
    return {min(members, key=lambda id_: _age(id_, history)) for members in sources} & among


def _layers(ids: list[str], edges: list[Edge]) -> dict[str, int]:
    """Longest path from a source. An edge that would close a cycle does not count."""
    acyclic = _graph([], ids)
    for edge in sorted(edges, key=lambda edge: edge.relation not in DERIVATIONS):
        if not nx.has_path(acyclic, edge.target, edge.source):
            acyclic.add_edge(edge.source, edge.target)
    generations = nx.topological_generations(acyclic)
    return {id_: layer for layer, generation in enumerate(generations) for id_ in generation}


def _graph(edges: Iterable[Edge], nodes: Iterable[str]) -> nx.DiGraph[str]:
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from((edge.source, edge.target) for edge in edges)
    return graph


def _age(id_: str, history: History) -> tuple[int, str]:
    first = history.memory(id_).first_named
    return (0 if first is None else first[0], id_)
