"""Infers that a write only repeats a memory that its turn had loaded."""

from __future__ import annotations

from collections.abc import Iterator

from memspan.conventions import Kind
from memspan_collector.history import claims
from memspan_collector.history.facts import Fact
from memspan_collector.history.memory import Event
from memspan_collector.history.scene import Scene
from memspan_collector.model import Link, Operation, Relation

# If the question has this share of a write's words, the user said what was written.
_SAID_BY_USER = 0.5
_DECLARED = (Relation.DERIVED, Relation.SUMMARIZED)


def restatements(scene: Scene) -> Iterator[tuple[Link, Operation]]:
    for write in scene.writes if scene.turn else ():
        if scene.loaded and _may_be_an_echo(write, scene):
            for fact in scene.loaded:
                if _repeats(write, fact):
                    yield Link(fact.id, Relation.RESTATED, write.memory), write.operation
                    break


def _may_be_an_echo(write: Event, scene: Scene) -> bool:
    op, version = write.operation, write.version
    if op.kind not in (Kind.STORE, Kind.UPDATE) or version is None or version.operation is not op:
        return False
    if scene.history.edges_into(write.memory, _DECLARED, op.position) or any(
        mention.restates for mention in op.mentions if mention.id == write.memory
    ):
        return False
    if scene.question is None or version.content is None:
        return write.after.origin == "model"  # without text, only the origin rules out the user
    said = claims.share(claims.claim(version.content), claims.claim(scene.question))
    return said == 0 if write.after.origin == "user" else said < _SAID_BY_USER


def _repeats(write: Event, fact: Fact) -> bool:
    fetched = [search for search, _ in fact.hits] + fact.loads or [fact.moment]
    if fact.id == write.memory or min(op.position for op in fetched) > write.position:
        return False
    new = write.after
    if new.origin in ("tool", "external") and (
        new.source is None or new.source != fact.then.source
    ):
        return False  # a second observation, which happens to agree
    if write.version and fact.version and write.version.fingerprint == fact.version.fingerprint:
        return True
    return claims.restates(claims.claim(new.content), claims.claim(fact.content))
