"""Privacy rules: leaks between users, unsafe or ineffective deletions, and stored secrets."""

from collections.abc import Iterator

import orjson

from memspan.conventions import MASK, Role
from memspan_collector import formatting
from memspan_collector.formatting import quote
from memspan_collector.history import resets
from memspan_collector.history.activity_index import Topic
from memspan_collector.history.compaction import is_compaction
from memspan_collector.history.facts import Fact
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Change, Memory
from memspan_collector.history.scene import Scene
from memspan_collector.history.status import FORGOTTEN, word
from memspan_collector.model import Operation
from memspan_collector.rules import clock_skew, clues
from memspan_collector.rules.clock_skew import Ordered
from memspan_collector.rules.ownership import (
    namespace_owner,
    owned_by_another,
    write_by_another_user,
    writers_by,
)
from memspan_collector.rules.rule import Clue, Severity, Sighting, rule


@rule(
    "scope-leak",
    Severity.ERROR,
    "Filter every search by the current user or session. Give a memory that all may read "
    'scope="shared".',
)
def scope_leak(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for fact in scene.facts:
        how = "loaded" if fact.loaded else "retrieved"
        if _is_another_sessions(fact, scene, inquiry):
            yield Sighting(
                f"{fact.name} belongs to the session {fact.then.owner}, but was {how} in the "
                f"session {fact.moment.session}.",
                [fact.id],
                [
                    clues.used(fact),
                    *(
                        clues.reported(f"the search asked for {search.owner}'s memories", search)
                        for search, _ in fact.hits[:1]
                        if search.owner is not None
                    ),
                ],
                problem=repr((fact.then.owner, fact.moment.session)),
            )
        elif severity := owned_by_another(fact.memory, fact.moment, scene.user, inquiry):
            yield Sighting(
                f"{fact.name} belongs to {fact.then.owner}, but was {how} for {scene.user}."
                + _doubt(severity),
                [fact.id],
                [clues.used(fact), clues.reported(_ownership(fact.memory, fact.moment))],
                severity,
                # Whether two names are one person is one question, however many memories raise it.
                problem=repr(("names", fact.then.owner, scene.user))
                if severity is Severity.INFO
                else None,
            )
        elif holder := namespace_owner(fact.memory, fact.moment, scene.user, inquiry):
            yield Sighting(
                f"{fact.name} seems to be {holder}'s, but was {how} for {scene.user}.",
                [fact.id],
                [
                    clues.used(fact),
                    *(
                        clues.reported(f"the search looked in {search.store}", search)
                        for search, _ in fact.hits[:1]
                        if search.store is not None
                    ),
                    _namespace_clue(fact.memory, fact.moment, holder),
                ],
            )
        elif write := write_by_another_user(fact, inquiry):
            yield Sighting(
                f"{fact.name} was saved for {write.operation.user}, but {how} for {scene.user}.",
                [fact.id, write.memory],
                [clues.used(fact), clues.reported("it was saved", write.operation)],
            )


@rule("unsafe-delete", Severity.ERROR, "Limit deletions to the current user's own memories.")
def unsafe_delete(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for event in (event for event in scene.events if event.change is Change.FORGOTTEN):
        memory, op = scene.history.memory(event.memory), event.operation
        if severity := owned_by_another(memory, op, scene.user, inquiry):
            yield Sighting(
                f"A turn of {scene.user} deleted {memory.named(op)}, which belongs to "
                f"{event.after.owner}.{_doubt(severity)}",
                [memory.id],
                [clues.reported("it was deleted", op), clues.reported(_ownership(memory, op))],
                severity,
                problem=repr(op.position),
            )
        elif holder := namespace_owner(memory, op, scene.user, inquiry):
            yield Sighting(
                f"A turn of {scene.user} deleted {memory.named(op)}, which seems to be {holder}'s.",
                [memory.id],
                [clues.reported("it was deleted", op), _namespace_clue(memory, op, holder)],
                problem=repr(op.position),
            )


def _is_another_sessions(fact: Fact, scene: Scene, inquiry: Inquiry) -> bool:
    owner, session = fact.then.owner, fact.moment.session
    if fact.then.scope != "session" or owner is None or session in (None, owner):
        return False
    user, activity = scene.user, inquiry.activity
    if user is not None and (
        user in writers_by(fact.memory, fact.moment) or activity.has_turn(user=user, session=owner)
    ):
        return False  # the same user's earlier session
    # Require a known session, since the provider's session ids may differ from the turn's.
    return activity.has_turn(session=owner) or activity.has_memories(session or "")


def _namespace_clue(memory: Memory, op: Operation, holder: str) -> Clue:
    namespace = memory.id.rpartition("/")[0]
    if writers_by(memory, op) == [holder] and holder in namespace:
        text = f"only {holder} wrote it, and its namespace {namespace} has that name"
    else:
        text = f"its id {memory.id} names {holder}, who is another user"
    return clues.inferred(text)


def _ownership(memory: Memory, op: Operation) -> str:
    writers = formatting.listing(writers_by(memory, op))
    written = f"it was written in a turn of {writers}" if writers else "its writer is not on record"
    return f"its owner is {memory.at(op.position).owner}, and {written}"


def _doubt(severity: Severity) -> str:
    return " The recording cannot show whether those are two people." * (severity is Severity.INFO)


@rule(
    "forgotten-returned",
    Severity.ERROR,
    "Delete from every index and cache, and delete or rebuild what was made from the memory.",
)
def forgotten_returned(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    def find(fact: Fact, at: Operation) -> Ordered | None:
        return _forgotten(scene, inquiry, fact, at) or _survived_a_reset(scene, inquiry, fact, at)

    return clock_skew.check(scene.facts, inquiry, find, _came_back)


def _survived_a_reset(scene: Scene, inquiry: Inquiry, fact: Fact, at: Operation) -> Ordered | None:
    reset = resets.reset_since_written(fact.memory, at, inquiry)
    if reset is None or not _clearly_after(reset, at, scene):
        return None
    if fact.hit and (fact.hit.written_at or 0) > reset.started:
        return None  # the provider says that it was stored again
    if any(inquiry.activity.operations(Topic.UNRECORDED_CALL, until=at.ended)):
        return None  # bulk work that was not recorded may have stored it again
    sighting = Sighting(
        f"{fact.name} came back after {resets.described(reset)}.",
        [fact.id],
        [
            clues.reported("the store was reset", reset),
            clues.inferred("it was written to that store before the reset, and not since"),
            clues.used(fact),
        ],
        problem=reset.span,
    )
    return Ordered(sighting, reset, fact.memory.last_write(at.position))


def _forgotten(scene: Scene, inquiry: Inquiry, fact: Fact, at: Operation) -> Ordered | None:
    if word(fact.memory.at(at.position).status) == FORGOTTEN:
        past = fact.memory.latest_events(at.position)
        event = next((e for e in past if e.change is Change.FORGOTTEN), None)
        if (
            event
            and not is_compaction(event, scene.history)
            and _clearly_after(event.operation, at, scene)
        ):
            sighting = Sighting(
                f"{fact.name} was deleted, but came back.",
                [fact.id],
                [clues.reported("it was deleted", event.operation), clues.used(fact)],
            )
            return Ordered(sighting, event.operation)
        return None
    taint = inquiry.taint.forgotten_ancestor(fact.id, at.position)
    if taint is None or not _clearly_after(taint.cause, at, scene):
        return None
    sighting = Sighting(
        f"{taint.ancestor.named(taint.cause)} was deleted, but {fact.name}, which was "
        "made from it, came back.",
        [fact.id, taint.ancestor.id],
        [clues.reported("it was deleted", taint.cause), clues.descent(taint), clues.used(fact)],
    )
    return Ordered(sighting, taint.cause)


def _came_back(fact: Fact) -> Operation:
    """Return the last search, as a turn often fetches a memory just before it deletes it."""
    return fact.hits[-1][0] if fact.hits else fact.moment


def _clearly_after(deletion: Operation, op: Operation, scene: Scene) -> bool:
    """Return whether `op` began after the deletion, with no lost span that may have undone it."""
    return deletion.ended <= op.started and not scene.history.lost_between(deletion.ended, op.ended)


@rule(
    "secret-stored",
    Severity.ERROR,
    "Rotate the secret, delete the memory, and strip credentials before storing.",
)
def secret_stored(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    for op in (op for op in scene.operations if op.masked and not op.failed):
        for written in op.having(Role.WRITTEN):
            if written.masked or MASK.encode() in orjson.dumps(written.metadata):
                yield Sighting(
                    f"{quote(written.content, written.id)} was stored with a secret-like "
                    "string in it. memspan masked its own copy; the provider has the original.",
                    [written.id],
                    [clues.observed("the write matched a pattern for credentials", op)],
                )
