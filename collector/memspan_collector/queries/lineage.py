"""The part of the lineage graph around some memories, for drawing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import NamedTuple

from memspan_collector.history.history import DERIVATIONS, Edge, History
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.lineage import Root, Trust, walk
from memspan_collector.history.memory import State
from memspan_collector.history.status import Status
from memspan_collector.model import Position, Relation

Fits = Callable[[Sequence[str], Sequence[tuple[str, str]]], bool]
"""Whether there is room to draw these memories and the links between them."""

_ANY = list(Relation)
_ROOTS_KEPT = 2


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    state: State
    status: Status | None
    is_root: bool
    trust: Trust


class Shortcut(NamedTuple):
    """Stands for a chain of derivations whose memories are left out."""

    source: str
    target: str
    hidden: int


class Family(NamedTuple):
    root: Root
    size: int
    """How many memories have this root as their only source, the root included."""


@dataclass(frozen=True, slots=True)
class Lineage:
    nodes: list[Node]
    """The memories shown, oldest first."""
    edges: list[Edge]
    folded: int
    """How many related memories were left out to keep the graph readable."""
    shortcuts: list[Shortcut]
    families: list[Family]
    """The shown roots that are the only source of several memories, largest first."""


def lineage(
    focus: Collection[str],
    inquiry: Inquiry,
    at: Position | None,
    time: int,
    limit: int,
    fits: Fits = lambda nodes, links: True,
) -> Lineage:
    """Return the ancestors, descendants and siblings of the memories in `focus`.

    If not all fit, the nearest memories are kept, and the first roots however far away they are.
    """
    history, ancestry = inquiry.history, inquiry.ancestry

    def sources(id_: str) -> list[str]:
        return [edge.source for edge in history.edges_into(id_, _ANY, at)]

    def targets(id_: str) -> list[str]:
        return [edge.target for edge in history.edges_out_of(id_, _ANY, at)]

    linked = [id_ for id_ in focus if sources(id_) or targets(id_)]
    ancestors = list(walk(linked, lambda id_: ancestry.parents(id_, at)))
    siblings = list(walk(ancestors, lambda id_: _children(id_, history, at)))
    both_ways = zip_longest(walk(linked, sources), walk(linked, targets))
    nearest = [id_ for pair in both_ways for id_ in pair if id_ is not None]
    originals = ancestry.originals_among({*nearest, *siblings}, at)
    roots = list(islice((id_ for id_ in ancestors if id_ in originals), _ROOTS_KEPT))
    related = list(dict.fromkeys([*linked[:1], *roots, *nearest, *siblings]))

    for size in range(min(limit, len(related)), -1, -1):
        shown = sorted(related[:size], key=history.age)
        edges = [e for id_ in shown for e in history.edges_into(id_, _ANY, at) if e.source in shown]
        made_from = {edge.source for edge in edges if edge.relation in DERIVATIONS}
        far = [root for root in roots if root in shown and root not in made_from]
        shortcuts = [s for root in far if (s := _shortcut(root, shown, history, at))]
        links = [(e.source, e.target) for e in edges] + [(s.source, s.target) for s in shortcuts]
        if fits(shown, links):
            break
    trusts = ancestry.trusts(shown, at)
    nodes = [
        Node(
            id_,
            state := inquiry.confirmations.state(id_, at),
            state.status_at(time),
            id_ in originals,
            trusts[id_],
        )
        for id_ in shown
    ]
    families = _families(ancestry.grouped(originals, at), set(shown), inquiry, at)
    return Lineage(nodes, edges, len(related) - len(shown), shortcuts, families)


def _children(id_: str, history: History, at: Position | None) -> list[str]:
    return [edge.target for edge in history.edges_out_of(id_, DERIVATIONS, at)]


def _shortcut(
    root: str, shown: list[str], history: History, at: Position | None
) -> Shortcut | None:
    depths = {root: 0}

    def step(id_: str) -> list[str]:
        children = _children(id_, history, at)
        for child in children:
            depths.setdefault(child, depths[id_] + 1)
        return children

    target = next((id_ for id_ in walk([root], step) if id_ != root and id_ in shown), None)
    return None if target is None else Shortcut(root, target, depths[target] - 1)


def _families(
    roots: list[Root], shown: set[str], inquiry: Inquiry, at: Position | None
) -> list[Family]:
    families, history, ancestry = [], inquiry.history, inquiry.ancestry
    for root in (root for root in roots if shown.intersection(root.memories)):
        members = set(walk(root.memories, lambda id_: _children(id_, history, at)))
        backed_otherwise = [
            id_
            for id_ in members
            if any(edge.source not in members for edge in ancestry.backers(id_, at))
        ]
        members -= set(walk(backed_otherwise, lambda id_: _children(id_, history, at)))
        if shown & (members - set(root.memories)):
            families.append(Family(root, len(members)))
    return sorted(families, key=lambda family: -family.size)
