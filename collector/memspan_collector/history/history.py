"""Every memory's past and the links between memories, whatever order operations arrived in."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from memspan.conventions import Word
from memspan_collector.history import apply_operation
from memspan_collector.history.dependencies import GAPS, Dependencies, subject
from memspan_collector.history.memory import Event, Memory
from memspan_collector.history.origins.attribution import with_inferred_origins
from memspan_collector.history.source import HistorySource, Past
from memspan_collector.history.status import Standing, Status, word
from memspan_collector.model import Link, Mention, Operation, Position, Relation

DERIVATIONS = (Relation.DERIVED, Relation.SUMMARIZED, Relation.RESTATED)
RETRY_WINDOW = 60_000_000_000
"""How long after a scene's end a lost span can still affect its findings, in nanoseconds."""

by_position = attrgetter("position")

_Part = tuple[Operation, int, Mention | Link]
"""One mention or link of an operation, with its place among that operation's parts."""


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    relation: Relation
    target: str
    operation: Operation
    """The first operation that recorded the link."""

    @property
    def position(self) -> Position:
        return self.operation.position

    @property
    def inferred(self) -> bool:
        if self.relation is Relation.SUPERSEDED:
            return self.operation.inferred is not None
        return self.relation is Relation.RESTATED


class History:
    """Rebuilds memories from `operations`, and on demand from `source` for any other memory.

    `operations` must be whole scenes; they override the source's copies of those scenes.

    The index builder passes two more arguments. `replacing` names further scenes to override, which
    may have no operations left. `cached` holds memories as the source has them: any that the
    operations do not change is reused, without its links, and listed in `unchanged`.
    """

    def __init__(
        self,
        operations: Iterable[Operation],
        status_words: Mapping[str, Standing] | None = None,
        source: HistorySource | None = None,
        replacing: Iterable[str] = (),
        cached: Mapping[str, Memory] | None = None,
    ) -> None:
        self.operations = with_inferred_origins(sorted(operations, key=by_position))
        self.source = source or HistorySource()
        self.dependencies = Dependencies()
        self.classify = functools.cache(lambda spelled: Status.of(spelled, status_words))
        self.memories: dict[str, Memory] = {}
        """The memories that have been rebuilt so far."""
        self.own_scenes = {*replacing, *(op.scene for op in self.operations)}
        # A span that a turn claimed later is still in the source under its former scene.
        self._own_spans = {op.span for op in self.operations if op.mentions}
        self._changing_ops: dict[str, Operation] = {}
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._into: dict[str, dict[tuple[str, Relation], Edge]] = defaultdict(dict)
        self._out_of: dict[str, list[Edge]] = defaultdict(list)
        self._targets = functools.cache(self.source.targets)
        own = _parts(self.operations)
        self.own_memories = own.keys()
        for id_, parts in own.items() if cached else ():
            if cached and (memory := cached.get(id_)) and _are_no_ops(parts, memory):
                self.memories[id_] = memory
        self.unchanged = set(self.memories)
        self._rebuild(own.keys() - self.unchanged, own)

    def memory(self, id_: str) -> Memory:
        """Return a memory, rebuilding it if need be. An unknown id gives an empty memory."""
        if id_ not in self.memories:
            self._rebuild([id_], {})
        return self.memories[id_]

    def fetch(self, ids: Iterable[str]) -> list[Memory]:
        """Return several memories, rebuilding the missing ones in one batch."""
        wanted = list(ids)
        if missing := {id_ for id_ in wanted if id_ not in self.memories}:
            self._rebuild(missing, {})
        return [self.memories[id_] for id_ in wanted]

    def adopt(self, operations: list[Operation]) -> list[Operation]:
        """Sort stored operations, swapping in the objects that memories' events refer to."""
        self.fetch({mention.id for op in operations for mention in op.mentions})
        return sorted((self._changing_ops.get(op.span, op) for op in operations), key=by_position)

    def changed_any(self, op: Operation) -> bool:
        return op.span in self._changing_ops

    def events_of(self, operations: Iterable[Operation]) -> list[Event]:
        events = [event for op in operations for event in self._events.get(op.span, ())]
        return sorted(events, key=lambda event: (event.position, self.age(event.memory)))

    def add_edge(self, link: Link, op: Operation) -> bool:
        """Add an edge; return False if it is a self-link or was already recorded earlier."""
        known = self._into[link.target]
        first = known.get((link.source, link.relation))
        if link.source == link.target or (first and first.position <= op.position):
            return False
        if first:
            self._out_of[link.source].remove(first)
        known[link.source, link.relation] = edge = Edge(*link, op)
        self._out_of[link.source].append(edge)
        return True

    def has_edges_into(self, id_: str) -> bool:
        """Return whether any edge ever leads into the memory. Use this only to skip work."""
        return self.memory(id_).id in self._into

    def edges_into(
        self, id_: str, relations: Collection[Relation], at: Position | None = None
    ) -> list[Edge]:
        return _among(self._into[id_].values(), relations, at) if self.has_edges_into(id_) else []

    def edges_out_of(
        self, id_: str, relations: Collection[Relation], at: Position | None = None
    ) -> list[Edge]:
        self.fetch(target for relation, target in self._targets(id_) if relation in relations)
        edges = _among(self._out_of.get(id_, ()), relations, at)
        return sorted(edges, key=lambda edge: (edge.position, self.age(edge.target)))

    def targets(self, id_: str, relations: Collection[Relation]) -> list[str]:
        """Return the targets of `edges_out_of` at any time, if possible without rebuilding them."""
        if self.operations:
            return [edge.target for edge in self.edges_out_of(id_, relations)]
        return [target for relation, target in self._targets(id_) if relation in relations]

    def partners(self, id_: str, relation: Relation, at: Position | None = None) -> list[str]:
        """Return the memories linked to this memory by a relation, in either direction."""
        sources = [edge.source for edge in self.edges_into(id_, [relation], at)]
        targets = [edge.target for edge in self.edges_out_of(id_, [relation], at)]
        return list(dict.fromkeys(sources + targets))

    def age(self, id_: str) -> tuple[Position, int]:
        """Return a sort key that orders memories by their first mention."""
        return self.memory(id_).first_named

    def track_latest(self, id_: str, since: int | None = None) -> Memory:
        """Return a memory, and record that findings depend on its later state and links."""
        self.dependencies.latest(subject("memory", id_), since)
        return self.memory(id_)

    def lost_between(self, start: int, end: int) -> bool:
        """Return whether a span that is known to be lost may fall between these times."""
        self.dependencies.as_of(GAPS)
        return any(gap.until > start and gap.since < end for gap in self.source.gaps().values())

    def _rebuild(self, ids: Collection[str], own: Mapping[str, list[_Part]]) -> None:
        pasts = self.source.pasts(ids)
        distinct = {op.span: op for past in pasts.values() for op in past.operations}
        stored = _parts(
            self._changing_ops.get(span, op)
            for span, op in distinct.items()
            if op.scene not in self.own_scenes and span not in self._own_spans
        )
        for id_ in ids:
            parts, past = own.get(id_, []), pasts.get(id_)
            if past is not None:
                spans = {op.span for op in past.operations}
                earlier = [part for part in stored.get(id_, ()) if part[0].span in spans]
                earlier.sort(key=_by_operation)
                parts = earlier + parts
                if (
                    0 < (n := len(earlier)) < len(parts)
                    and parts[n - 1][0].ended >= parts[n][0].ended
                ):
                    parts.sort(key=_by_operation)
            self._apply_parts(id_, parts)
            if past is not None and past.restated:
                self._restore_inferences(id_, past)

    def _apply_parts(self, id_: str, parts: Sequence[_Part]) -> None:
        memory = self.memories[id_] = Memory(id_)
        changing = memory.operations
        for op, place, part in parts:
            if isinstance(part, Mention):
                changed = apply_operation.apply(memory, part, op, self.classify)
            else:
                changed = part.target == id_ and self.add_edge(part, op)
            if not changing:
                memory.first_named = (op.position, place)
            if not changing or (changed and changing[-1] is not op):
                changing.append(op)
                self._changing_ops[op.span] = op
        for event in memory.events:
            self._events[event.operation.span].append(event)

    def _restore_inferences(self, id_: str, past: Past) -> None:
        for source, span in past.restated:
            if (op := self._changing_ops.get(span)) and op.scene not in self.own_scenes:
                self.add_edge(Link(source, Relation.RESTATED, id_), op)


def _are_no_ops(parts: list[_Part], memory: Memory) -> bool:
    return parts[0][0].ended > memory.operations[-1].ended and all(
        isinstance(part, Mention) and apply_operation.is_no_op(part, memory) for _, _, part in parts
    )


def _by_operation(part: _Part) -> Position:
    return part[0].position


def _parts(operations: Iterable[Operation]) -> dict[str, list[_Part]]:
    found: dict[str, list[_Part]] = defaultdict(list)
    for op in operations:
        if op.mentions:
            for place, mention in enumerate(op.mentions):
                found[mention.id].append((op, place, mention))
            for place, link in enumerate(op.links(), len(op.mentions)):
                found[link.source].append((op, place, link))
                found[link.target].append((op, place, link))
    return found


def _among(
    edges: Iterable[Edge], relations: Collection[Relation], at: Position | None
) -> list[Edge]:
    return [e for e in edges if e.relation in relations and (at is None or e.position <= at)]


class WriteOutcome(Word):
    NEW = "new"
    SUPPORTING = "supporting"
    SUPERSEDING = "superseding"
    CONTRADICTORY = "contradictory"
    DUPLICATE = "duplicate"
    EVIDENCE_ONLY = "evidence_only"


# If a memory has several of these links, the first listed decides the outcome.
_BY_LINK = {
    Relation.CONTRADICTS: WriteOutcome.CONTRADICTORY,
    Relation.DUPLICATES: WriteOutcome.DUPLICATE,
    Relation.SUPPORTS: WriteOutcome.SUPPORTING,
    Relation.EVIDENCE: WriteOutcome.EVIDENCE_ONLY,
}


def merge_outcome(event: Event, history: History) -> WriteOutcome | None:
    """Classify a write by the links made before the memory's next write; None if not a write."""
    if not event.is_write:
        return None
    writes = (e for e in history.memory(event.memory).events if e.is_write)
    until = next((e.position for e in writes if e.position > event.position), None)
    edges = history.edges_into(event.memory, [Relation.SUPERSEDED])
    edges += history.edges_out_of(event.memory, _BY_LINK)
    relations = {
        edge.relation
        for edge in edges
        if edge.position >= event.position and (until is None or edge.position < until)
    }
    before, after = event.before.version, event.after.version
    existed = before is not None and word(event.before.status) != "forgotten"
    if word(event.after.status) == "evidence_only":
        return WriteOutcome.EVIDENCE_ONLY
    if Relation.SUPERSEDED in relations or (existed and after is not before):
        return WriteOutcome.SUPERSEDING
    linked = next(
        (outcome for relation, outcome in _BY_LINK.items() if relation in relations), None
    )
    return linked or (WriteOutcome.DUPLICATE if existed else WriteOutcome.NEW)
