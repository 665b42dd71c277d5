"""Places a layered graph: one line of boxes for each layer, one band for each family."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import networkx as nx

# An edge that passes a layer gets a lane of this many pixels there, so that it crosses no box.
_LANE = 44


class Point(NamedTuple):
    layer: int
    offset: float
    """How many pixels along the layer."""


class Layout(NamedTuple):
    nodes: dict[str, Point]
    routes: list[list[Point]]
    """For each edge, its points from source to target."""
    breadth: float


def arrange(
    layers: Mapping[str, int], edges: Sequence[tuple[str, str]], breadths: Mapping[str, float]
) -> Layout:
    """Give each node its breadth within its layer. A tie keeps the order of `layers`."""
    layer_of: dict[Hashable, int] = dict(layers.items())
    sizes: dict[Hashable, float] = defaultdict(lambda: _LANE, breadths.items())
    graph: nx.Graph[Hashable] = nx.Graph()
    graph.add_nodes_from(layers)
    paths = []
    for number, (source, target) in enumerate(edges):
        step = 1 if layers[source] < layers[target] else -1
        lanes = {(number, n): n for n in range(layers[source] + step, layers[target], step)}
        layer_of.update(lanes.items())
        paths.append([source, *lanes, target])
        graph.add_edges_from(pairwise(paths[-1]))

    offset: dict[Hashable, float] = {}
    start = 0.0
    for family in nx.connected_components(graph):
        members = defaultdict(list)
        for item in (item for item in layer_of if item in family):
            members[layer_of[item]].append(item)
        band = max(sum(sizes[item] for item in items) for items in members.values())
        for _, items in sorted(members.items()):
            # Put nodes near their neighbours in the layer before, to reduce crossings.
            items.sort(key=lambda i: fmean([offset[n] for n in graph[i] if n in offset] or [start]))
            edge = start + (band - sum(sizes[item] for item in items)) / 2
            for item in items:
                offset[item] = edge + sizes[item] / 2
                edge += sizes[item]
        start += band
    points = {item: Point(layer_of[item], offset[item]) for item in layer_of}
    routes = [[points[item] for item in path] for path in paths]
    return Layout({id_: points[id_] for id_ in layers}, routes, start)


def layers_of(nodes: Sequence[str], edges: Sequence[tuple[str, str]]) -> dict[str, int]:
    """Return each node's longest path from a source, ignoring edges that would close a cycle."""
    acyclic: nx.DiGraph[str] = nx.DiGraph()
    acyclic.add_nodes_from(nodes)
    for source, target in edges:
        if not nx.has_path(acyclic, target, source):
            acyclic.add_edge(source, target)
    depths = {id_: n for n, ids in enumerate(nx.topological_generations(acyclic)) for id_ in ids}
    return {id_: depths[id_] for id_ in nodes}
