"""Answers a rule's questions about other scenes: who is a user, who wrote or searched when.

It also lists the subjects under which each scene is indexed for those questions.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, islice, takewhile

from memspan.conventions import DELETE_MEMORY_STORE, Kind, Role, Word
from memspan_collector.history import user_passages
from memspan_collector.history.dependencies import FOREVER, subject
from memspan_collector.history.history import History
from memspan_collector.history.memory import Event
from memspan_collector.history.scene import Scene, load_scenes
from memspan_collector.history.source import Activity
from memspan_collector.model import Operation

WRITES = (Kind.STORE, Kind.UPDATE, Kind.SUPERSEDE, Kind.SUMMARIZE)
_SCENES_PER_LOAD = 20
_WINDOWS = (1, 30, 900, 86_400)


class Topic(Word):
    """A kind of activity. `subject` joins a topic to the user, owner or text that it concerns."""

    OWNS = "owns"
    HOLDS = "holds"
    SAID = "said"
    SAID_BY = "said by"
    SPOKE = "spoke"
    SEARCHED_ALONGSIDE = "searched alongside"
    SERVED = "served"
    SEARCHED = "searched"
    WROTE = "wrote"
    STORED_INPUT = "stored input"
    FAILED_WRITE = "failed write"
    WIPED = "wiped"
    RESET = "reset"
    UNRECORDED_CALL = "unrecorded call"


def activities(scene: Scene) -> set[tuple[str, int]]:
    """Return the subjects under which other scenes can look this scene up, each with its time."""
    found = {(subject(Topic.WROTE, scene.user), write.operation.ended) for write in scene.writes}
    for op in scene.operations:
        if op.mentions or op.kind not in (Kind.TURN_START, Kind.TURN, Kind.ANSWER):
            found.update((topic, op.ended) for topic in _topics(op, scene))
    if said := user_passages.key(scene.typed):
        found.add((subject(Topic.SAID, said), scene.started))
        found.add((_speaker(scene), scene.started))
        if scene.user is not None:
            found.add((subject(Topic.SAID_BY, scene.user, said), scene.started))
    if len(owners := {op.owner for op in scene.of_kind(Kind.RETRIEVE) if op.owner}) > 1:
        others = owners - {scene.user}
        found.update((subject(Topic.SEARCHED_ALONGSIDE, owner), scene.ended) for owner in others)
    return found


def _speaker(scene: Scene) -> str:
    """Return the subject of one user's turns, or of one session's if the user is unknown."""
    session = scene.turn.session if scene.turn and scene.user is None else None
    return subject(Topic.SPOKE, scene.user, session)


def _topics(op: Operation, scene: Scene) -> Iterator[str]:
    user = op.user or scene.user
    if op.kind is Kind.GAP:
        yield subject(Topic.UNRECORDED_CALL)
    if op.kind is Kind.FORGET or (op.kind is Kind.RETRIEVE and op.mentions):
        owners = {op.owner, *(hit.owner for hit in op.having(Role.HIT))}
        yield from (subject(Topic.SERVED, owner) for owner in owners if owner is not None)
    if op.failed:
        if op.kind in WRITES:
            yield from (subject(Topic.FAILED_WRITE), subject(Topic.FAILED_WRITE, user))
        return
    if op.kind is Kind.RETRIEVE:
        yield subject(Topic.SEARCHED, user)
    elif op.kind is Kind.FORGET and op.gaps and not op.mentions:
        yield subject(Topic.WIPED, op.owner, op.provider)
    if op.kind is Kind.FORGET and op.name == DELETE_MEMORY_STORE:
        yield subject(Topic.RESET, op.provider)
    if op.input is not None and _confirms(op):
        yield subject(Topic.STORED_INPUT, user, op.input)
    if scene.history.changed_any(op):  # any other operation names only known owners
        yield from (subject(Topic.OWNS, m.owner) for m in op.mentions if m.owner is not None)
        namespaces = {m.id.rpartition("/")[0] for m in op.mentions if m.owner is None}
        yield from (subject(Topic.HOLDS, namespace) for namespace in namespaces if namespace)


def invalidated_subjects(scene: Scene) -> set[str]:
    """Return the subjects, besides its `activities`, that a new or changed scene affects."""
    session = None if scene.turn is None else scene.turn.session
    pairs = ((scene.user, None), (None, session), (scene.user, session))
    texts = {m.fingerprint for op in scene.operations if _confirms(op) for m in op.mentions}
    return {
        subject("scene", scene.key),
        *(subject("turns", *pair) for pair in pairs),
        *(subject("confirmed", text) for text in texts),
    }


def _confirms(op: Operation) -> bool:
    return (op.kind is Kind.RETRIEVE or op.kind in WRITES) and not op.failed and not op.pending


class ActivityIndex:
    """Searches `scenes` and the stored scenes. A given scene replaces the stored one of its key."""

    def __init__(self, history: History, scenes: Mapping[str, Scene]) -> None:
        self._history, self._scenes = history, scenes
        self._source, self._dependencies = history.source, history.dependencies
        self._loaded: dict[str, Scene] = dict(scenes)
        self._first_turns: dict[str, str | None] = {}
        self._said_at: dict[str, int] = {}
        self._was_reset: dict[str | None, bool] = {}

    def scene(self, key: str) -> Scene | None:
        """Return a scene by its key, and record that findings depend on the scene."""
        self._dependencies.latest(subject("scene", key))
        return next(self._load([key]), None)

    def is_user(self, name: str) -> bool:
        """Return `has_turn(user=name)`, cached because many scenes ask about the same name."""
        if name not in self._first_turns:
            self._first_turns[name] = next(self._turns(name, None), None)
        turn = self._first_turns[name]
        dependency = subject("turns", name, None) if turn is None else subject("scene", turn)
        self._dependencies.latest(dependency, since=0)
        return turn is not None

    def has_said(self, user: str, key: str, until: int) -> bool:
        """Return whether the user had opened a turn by `until` with the message of this key."""
        self._dependencies.always_as_of(topic := subject(Topic.SAID_BY, user, key))
        if self._said_at.get(topic, FOREVER) > until:
            if (activity := next(self._activities(topic, 0, until), None)) is None:
                return False
            self._said_at[topic] = activity.time
        return True

    def was_said(self, key: str, until: int) -> bool:
        """Return whether anyone had opened a turn by `until` with the message that has this key."""
        self._dependencies.always_as_of(topic := subject(Topic.SAID, key))
        return next(self._activities(topic, 0, until), None) is not None

    def turns_opened_by(self, key: str, until: int, limit: int) -> list[Scene]:
        """Return the turns whose question has this `user_passages.key`, newest first."""
        self._dependencies.always_as_of(topic := subject(Topic.SAID, key))
        return list(self._load(list(islice(self._scene_keys(topic, 0, until), limit))))

    def turns_after(self, op: Operation, limit: int) -> list[Scene]:
        """Return the user's next turns within a day of the turn of `op`, oldest first."""
        scene = self.scene(op.scene) if op.turn is not None else None
        if scene is None:
            return []
        self._dependencies.always_as_of(topic := _speaker(scene))
        for seconds in _WINDOWS:  # activities come newest first, so a long window reads too many
            until = scene.started + seconds * 10**9
            if len(keys := list(self._scene_keys(topic, scene.started + 1, until))) >= limit:
                break
        return list(self._load(keys[::-1][:limit]))

    def was_searched_alongside(self, owner: str) -> bool:
        """Return whether another user's turn ever searched this owner along with a second owner."""
        return self._any_activity(subject(Topic.SEARCHED_ALONGSIDE, owner), 0)

    def has_turn(self, *, user: str | None = None, session: str | None = None) -> bool:
        """Return whether the recording has a turn with this user and session, at any time."""
        return self._any(self._turns(user, session), subject("turns", user, session))

    def has_memories(self, owner: str, by: Operation | None = None) -> bool:
        """Return whether the owner had a known memory by the end of `by`, or ever if it is None."""
        topic = subject(Topic.OWNS, owner)
        if by is None:
            return self._any_activity(topic, 0)
        self._dependencies.as_of(topic)
        return next(self._activities(topic, 0, by.ended), None) is not None

    def was_served(self, owner: str) -> bool:
        """Return whether the owner ever got a search hit, or ever had memories deleted."""
        return self._any_activity(subject(Topic.SERVED, owner), 0)

    def searched_after(self, op: Operation) -> bool:
        """Return whether the operation's user ran a search after the operation."""
        return self._any_activity(subject(Topic.SEARCHED, op.user), op.ended + 1)

    def confirmed_after(
        self, op: Operation, fingerprint: str | None, holders: Iterable[str]
    ) -> bool:
        """Return whether a later write or search shows that a failed or pending write succeeded.

        The later operation must have the same input or text. `holders` are memories with that text.
        """
        users = (op.user, None)  # a retry may run in the background, where there is no user

        def shows(later: Operation) -> bool:
            texts = (later.input, *(mention.fingerprint for mention in later.mentions))
            is_later = later.position > op.position and later.user in users and _confirms(later)
            return is_later and any(text and text in (op.input, fingerprint) for text in texts)

        def matches(keys: Iterable[str]) -> Iterator[str]:
            return (scene.key for scene in self._load(keys) if any(map(shows, scene.operations)))

        for user in users if op.input is not None else ():
            topic = subject(Topic.STORED_INPUT, user, op.input)
            if self._any(matches(self._scene_keys(topic, op.ended, FOREVER)), topic):
                return True
        if fingerprint is None:
            return False
        stored = (key for id_ in holders for key in self._source.mentioning(id_, op.user, op.ended))
        keys = chain(self._scenes, self._without_own(stored))
        return self._any(matches(keys), subject("confirmed", fingerprint))

    def writes_before(self, user: str | None, time: int) -> Iterator[tuple[Event, Scene]]:
        """Yield the writes in this user's turns that had ended by `time`, newest first."""
        for activity, scene in self._with_scenes(subject(Topic.WROTE, user), time):
            for write in reversed(scene.writes):
                if write.operation.ended == activity.time:
                    yield write, scene

    def operations(self, topic: Topic, *names: str | None, until: int) -> Iterator[Operation]:
        """Yield the operations that are indexed under a topic, newest first."""
        for activity, scene in self._with_scenes(wanted := subject(topic, *names), until):
            for op in reversed(scene.operations):
                if op.ended == activity.time and wanted in _topics(op, scene):
                    yield op

    def was_reset(self, provider: str | None) -> bool:
        """Return whether a store of the provider was ever emptied. Cached, since every hit asks."""
        if provider not in self._was_reset:
            self._dependencies.always_as_of(topic := subject(Topic.RESET, provider))
            self._was_reset[provider] = any(self._activities(topic, 0, FOREVER))
        return self._was_reset[provider]

    def resets(self, provider: str | None, since: int, until: int) -> Iterator[Operation]:
        """Yield the operations that emptied a store of the provider, newest first."""
        found = self.operations(Topic.RESET, provider, until=until)
        return takewhile(lambda reset: reset.ended >= since, found)

    def _with_scenes(self, topic: str, until: int) -> Iterator[tuple[Activity, Scene]]:
        self._dependencies.as_of(topic)
        found = self._activities(topic, 0, until)
        while page := list(islice(found, _SCENES_PER_LOAD)):
            self._fetch([activity.scene for activity in page])
            yield from ((a, self._loaded[a.scene]) for a in page if a.scene in self._loaded)

    def _load(self, keys: Iterable[str]) -> Iterator[Scene]:
        for key in keys:
            self._fetch([key])
            if key in self._loaded:
                yield self._loaded[key]

    def _fetch(self, keys: Collection[str]) -> None:
        missing = {key for key in keys if key not in self._loaded}
        self._loaded |= load_scenes(missing, self._history)

    def _any_activity(self, topic: str, since: int) -> bool:
        return self._any(self._scene_keys(topic, since, FOREVER), topic)

    def _scene_keys(self, topic: str, since: int, until: int) -> Iterator[str]:
        return (activity.scene for activity in self._activities(topic, since, until))

    def _turns(self, user: str | None, session: str | None) -> Iterator[str]:
        stored = self._without_own(self._source.turns_of(user, session))
        return chain(self._own_turns.get((user, session), ()), stored)

    def _any(self, matches: Iterator[str], what: str) -> bool:
        """Return whether any scene matches. Depend on that scene, or else on the whole subject."""
        match = next(matches, None)
        self._dependencies.latest(what if match is None else subject("scene", match))
        return match is not None

    def _activities(self, topic: str, since: int, until: int) -> Iterator[Activity]:
        own = (a for a in self._own_activities.get(topic, ()) if since <= a.time <= until)
        stored = self._source.activities(topic, since, until)
        return heapq.merge(own, (a for a in stored if a.scene not in self._scenes), reverse=True)

    def _without_own(self, keys: Iterator[str]) -> Iterator[str]:
        return (key for key in keys if key not in self._scenes)

    @cached_property
    def _own_activities(self) -> Mapping[str, list[Activity]]:
        found = defaultdict(list)
        for key, scene in self._scenes.items():
            for topic, time in activities(scene):
                found[topic].append(Activity(time, key))
        return {topic: sorted(listed, reverse=True) for topic, listed in found.items()}

    @cached_property
    def _own_turns(self) -> Mapping[tuple[str | None, str | None], list[str]]:
        found = defaultdict(list)
        for key, scene in self._scenes.items():
            if (turn := scene.turn) is not None:
                for pair in ((turn.user, None), (None, turn.session), (turn.user, turn.session)):
                    found[pair].append(key)
        return found
