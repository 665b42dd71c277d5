"""The part of the lineage graph around some memories, for drawing."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from memspan_collector.history.history import DERIVATIONS, Edge, History
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.lineage import OUTSIDE_ORIGINS, Root, Trust, walk
from memspan_collector.history.memory import State
from memspan_collector.history.selection import Slice, cut
from memspan_collector.history.status import Status
from memspan_collector.model import Position, Relation

_ANY = list(Relation)
_ROOTS_KEPT = 2
_LEAST_FIRST = list(Trust)


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    state: State
    status: Status | None
    is_root: bool
    trust: Trust

    @property
    def is_untrusted_source(self) -> bool:
        """Whether the memory's own origin is foreign, and not only that of an ancestor."""
        return self.trust is Trust.FOREIGN and (
            self.is_root or self.state.likely_origin in OUTSIDE_ORIGINS
        )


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


Fits = Callable[[Lineage], bool]
"""Whether there is room to draw a lineage."""


class Relatives(NamedTuple):
    sources: Slice[Node]
    """Ancestors: the least trusted first, and then the nearest."""
    descendants: Slice[Node]
    """The nearest first."""


def lineage(
    focus: Collection[str],
    inquiry: Inquiry,
    at: Position | None,
    time: int,
    limit: int,
    fits: Fits = lambda lineage: True,
) -> Lineage:
    """Return the ancestors, descendants and siblings of the memories in `focus`.

    If not all fit, the nearest memories are kept, and the least trusted roots however far away.
    """
    history, ancestry = inquiry.history, inquiry.ancestry

    def sources(id_: str) -> list[str]:
        return [edge.source for edge in history.edges_into(id_, _ANY, at)]

    def targets(id_: str) -> list[str]:
        return [edge.target for edge in history.edges_out_of(id_, _ANY, at)]

    def least_trusted_first(ids: list[str]) -> list[str]:
        return sorted(ids, key=lambda id_: _LEAST_FIRST.index(trusts.get(id_, Trust.TRUSTED)))

    linked = [id_ for id_ in focus if sources(id_) or targets(id_)]
    ancestors = list(walk(linked, lambda id_: ancestry.parents(id_, at)))
    trusts = ancestry.trusts(ancestors, at)
    siblings = list(walk(ancestors, lambda id_: _children(id_, history, at)))
    upwards = walk(linked, lambda id_: least_trusted_first(sources(id_)))
    both_ways = zip_longest(upwards, walk(linked, targets))
    nearest = [id_ for pair in both_ways for id_ in pair if id_ is not None]
    originals = ancestry.originals_among({*nearest, *siblings}, at)
    roots = least_trusted_first([id_ for id_ in ancestors if id_ in originals])[:_ROOTS_KEPT]
    related = list(dict.fromkeys([*linked[:1], *roots, *nearest, *siblings]))
    candidates = _nodes(related[:limit], originals, inquiry, at, time)

    for size in range(len(candidates), -1, -1):
        nodes = sorted(candidates[:size], key=lambda node: history.age(node.id))
        shown = [node.id for node in nodes]
        edges = [e for id_ in shown for e in history.edges_into(id_, _ANY, at) if e.source in shown]
        made_from = {edge.source for edge in edges if edge.relation in DERIVATIONS}
        far = [root for root in roots if root in shown and root not in made_from]
        shortcuts = [s for root in far if (s := _shortcut(root, shown, history, at))]
        found = Lineage(nodes, edges, len(related) - size, shortcuts, [])
        if fits(found):
            break
    found.families.extend(_families(ancestry.grouped(originals, at), set(shown), inquiry, at))
    return found


def relatives(
    id_: str, inquiry: Inquiry, time: int, limit: int, starts: tuple[int, int]
) -> Relatives:
    """Return a page of a memory's ancestors and one of its descendants, which begin at `starts`."""
    ancestry = inquiry.ancestry
    ancestors = list(ancestry.ancestors(id_, None))
    sources = _nodes(
        ancestors, ancestry.originals_among({id_, *ancestors}, None), inquiry, None, time
    )
    sources.sort(key=lambda node: (not node.is_untrusted_source, _LEAST_FIRST.index(node.trust)))
    page = cut(ancestry.descendants(id_, None), limit, starts[1])
    return Relatives(
        cut(sources, limit, starts[0]),
        Slice(_nodes(page.items, set(), inquiry, None, time), page.start, page.total),
    )


def _nodes(
    ids: list[str], roots: set[str], inquiry: Inquiry, at: Position | None, time: int
) -> list[Node]:
    trusts = inquiry.ancestry.trusts(ids, at)
    states = {id_: inquiry.confirmations.state(id_, at) for id_ in ids}
    return [Node(id_, s, s.status_at(time), id_ in roots, trusts[id_]) for id_, s in states.items()]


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
