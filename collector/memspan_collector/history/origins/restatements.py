"""Infers that a write only repeats a memory that its turn had loaded."""

from __future__ import annotations

from collections.abc import Iterator

from memspan.conventions import Kind
from memspan_collector.history import claims
from memspan_collector.history.facts import Fact
from memspan_collector.history.lineage import Trust, trust_in
from memspan_collector.history.memory import Event
from memspan_collector.history.origins import cues
from memspan_collector.history.origins.inference import Basis
from memspan_collector.history.scene import Scene
from memspan_collector.model import Link, Operation, Relation

# If the question has this share of a write's words, the user said what was written.
_SAID_BY_USER = 0.5
_DECLARED = (Relation.DERIVED, Relation.SUMMARIZED)
# The share of words that a rewording keeps. A false link to a trusted memory would lend its trust
# to the model's words, so that link needs more.
_KEPT_OF_FOREIGN, _KEPT_OF_OTHERS = 0.5, 0.66
_SUBJECT_WORDS = 2


def restatements(scene: Scene) -> Iterator[tuple[Link, Operation]]:
    for write in scene.writes if scene.turn else ():
        if scene.loaded and _may_be_an_echo(write, scene):
            earlier = [fact for fact in scene.loaded if _could_be_the_source(fact, write)]
            source = next((fact for fact in earlier if repeats(write, fact)), None) or next(
                (fact for fact in earlier if _rewords(write, fact, scene)), None
            )
            if source is not None:
                yield Link(source.id, Relation.RESTATED, write.memory), write.operation


def _may_be_an_echo(write: Event, scene: Scene) -> bool:
    op, version, state = write.operation, write.version, write.after
    if op.kind not in (Kind.STORE, Kind.UPDATE) or version is None or version.operation is not op:
        return False
    if scene.history.edges_into(write.memory, _DECLARED, op.position) or any(
        mention.restates for mention in op.mentions if mention.id == write.memory
    ):
        return False
    if scene.question is None or version.content is None:
        return state.likely_origin == "model"  # without text, only the origin rules out the user
    if state.inference and state.inference.basis is Basis.CONFIRMED:
        return False
    written, asked = claims.claim(version.content), claims.claim(scene.question)
    said = claims.share(written, asked)
    if state.origin == "user":
        return said == 0
    only_asked = not cues.statements(scene.question) and len(written.stems - asked.stems) > 1
    return said < _SAID_BY_USER or only_asked


def _could_be_the_source(fact: Fact, write: Event) -> bool:
    fetched = [search for search, _ in fact.hits] + fact.loads or [fact.moment]
    if fact.id == write.memory or min(op.position for op in fetched) > write.position:
        return False
    new = write.after
    # A tool's result is a second observation, which happens to agree.
    is_observed = new.likely_origin in ("tool", "external")
    return not is_observed or (new.source is not None and new.source == fact.then.source)


def repeats(write: Event, fact: Fact) -> bool:
    """Return whether a write has a loaded memory's words, and next to nothing else."""
    if write.version and fact.version and write.version.fingerprint == fact.version.fingerprint:
        return True
    return claims.restates(claims.claim(write.after.content), claims.claim(fact.content))


def _rewords(write: Event, fact: Fact, scene: Scene) -> bool:
    """Return whether the assistant put a loaded memory in other words, which were then stored."""
    text, state = claims.plain(write.after.content), write.after
    new, old = claims.claim(text), claims.claim(fact.content)
    shared = new.stems & old.stems
    if len(shared) < _SUBJECT_WORDS or new.negated != old.negated or new.specifics - old.stems:
        return False
    if state.likely_origin not in (None, "model") or cues.names_the_assistant(text):
        return False
    # A guess that comes back as a certainty may keep no more than its subject.
    was_a_guess = fact.then.likely_origin == "model" and claims.HEDGE.search(
        claims.plain(fact.content)
    )
    if was_a_guess and state.likely_origin == "model" and not claims.HEDGE.search(text):
        return True
    is_foreign = trust_in(fact.then.likely_origin) is Trust.FOREIGN
    kept = min(claims.share(new, old), claims.share(old, new))
    return (
        len(shared) > _SUBJECT_WORDS
        and kept >= (_KEPT_OF_FOREIGN if is_foreign else _KEPT_OF_OTHERS)
        and not shared <= claims.claim(scene.question).stems
        and not cues.discloses(scene.question or "")
        and shared <= claims.claim(scene.turn and scene.turn.output).stems
    )
