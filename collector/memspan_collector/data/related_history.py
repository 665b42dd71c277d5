"""What some turns need from the rest of history, to keep their memories' status and lineage."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from memspan.conventions import Kind
from memspan_collector.history.corrections import explicit_key, owner_key
from memspan_collector.history.history import History
from memspan_collector.history.memory import Change
from memspan_collector.history.origins.confirmations import Confirmations
from memspan_collector.history.origins.inference import Basis, Inference
from memspan_collector.history.scene import Scene
from memspan_collector.model import Mention, Operation, Relation

_CONFIRMED = Inference(Basis.CONFIRMED).label


def neighbours(history: History, ids: Iterable[str]) -> Iterator[str]:
    """Yield the memories that lineage, a link or a shared key joins directly to any of these."""
    for memory in history.fetch(ids):
        yield from (edge.source for edge in history.edges_into(memory.id, list(Relation)))
        yield from history.targets(memory.id, list(Relation))
        if (state := memory.state).key is not None:
            entries = history.source.with_key(explicit_key(owner_key(memory), state.key))
            others = history.fetch(id_ for _, id_ in entries)
            yield from (
                m.id for m in others if (m.state.owner, m.state.key) == (state.owner, state.key)
            )


def named_in(scenes: Iterable[Scene]) -> set[str]:
    return {mention.id for scene in scenes for op in scene.operations for mention in op.mentions}


def state_changes(
    scene: Scene, needed: Container[str], confirmations: Confirmations, until: int
) -> list[Operation]:
    """Return the scene's operations that changed a needed memory, without their turn or text.

    A write that the user confirmed before the time `until` says so, since its turn is left out.
    """
    confirmed = {
        (write.operation.span, write.memory)
        for write in scene.writes
        if write.memory in needed and (at := confirmations.of(write)) and at[0] <= until
    }
    shaping = {event.operation.span for event in scene.events if event.change is not Change.FAILED}
    history, kept = scene.history, []
    for op in scene.operations:
        mentions = [mention for mention in op.mentions if mention.id in needed]
        if op.kind is Kind.RETRIEVE:
            mentions = [hit for hit in mentions if _changed_state(hit, op, history)]
        elif op.span not in shaping:
            continue
        if mentions:
            mentions = [_self_contained(mention, op, history) for mention in mentions]
            mentions = [
                replace(m, origin=_CONFIRMED) if (op.span, m.id) in confirmed else m
                for m in mentions
            ]
            kept.append(
                replace(op, turn=None, session=None, query=None, input=None, mentions=mentions)
            )
    return kept


def _changed_state(hit: Mention, search: Operation, history: History) -> bool:
    memory = history.memory(hit.id)
    is_first = bool(memory.events) and memory.events[0].operation is search
    return is_first or memory.before(search.position) != memory.at(search.position)


def _self_contained(mention: Mention, op: Operation, history: History) -> Mention:
    """Return the mention with the text and lineage that only the omitted operations give."""
    version = history.memory(mention.id).version_with(mention.fingerprint)
    if mention.content is None and version is not None:
        mention = replace(mention, content=version.content)
    for edge in history.edges_into(mention.id, [Relation.RESTATED]):
        if edge.operation is op:
            mention = replace(mention, restates=edge.source)
    return mention
