"""Everything that is known of a recording, ready for rules and questions to draw on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property

from memspan.conventions import Kind
from memspan_collector.analysis.corrections import Corrections
from memspan_collector.analysis.history import History
from memspan_collector.analysis.memory import Event
from memspan_collector.analysis.restatements import restatements
from memspan_collector.analysis.roots import Ancestry
from memspan_collector.analysis.scene import Fact, Scene, scenes
from memspan_collector.analysis.settings import Settings
from memspan_collector.analysis.taint import Taint
from memspan_collector.model import Operation, TextPair, TurnSummary

WRITES = (Kind.STORE, Kind.UPDATE, Kind.SUPERSEDE, Kind.SUMMARIZE)


class Inquiry:
    """A function of the operations and settings alone. Its indexes are built when first used."""

    def __init__(
        self,
        operations: Iterable[Operation],
        turns: Iterable[TurnSummary],
        settings: Settings,
        verdicts: Mapping[TextPair, bool] | None = None,
    ) -> None:
        self.settings = settings
        self.history = History(operations, settings.status_words)
        self.scenes = scenes(self.history, turns)
        self.turns = {scene.turn.id: scene for scene in self.scenes if scene.turn is not None}
        for scene in self.turns.values():
            for link, op in list(restatements(scene)):
                self.history.add_edge(link, op)
        self.ancestry = Ancestry(self.history)
        self.corrections = Corrections(self.history, verdicts or {})
        self.taint = Taint(self.history, self.ancestry, self.corrections)

    def select(
        self, session: str | None, user: str | None, since: datetime | None, until: datetime | None
    ) -> list[Scene]:
        """The scenes that began in a span of time, and in a conversation or with a user."""
        start = -math.inf if since is None else since.timestamp() * 1e9
        end = math.inf if until is None else until.timestamp() * 1e9
        return [
            scene
            for scene in self.scenes
            if session in (None, scene.turn and scene.turn.session)
            and user in (None, scene.user)
            and start <= (scene.turn or scene.last).started < end
        ]

    @cached_property
    def appearances(self) -> Mapping[str, list[tuple[Scene, Fact]]]:
        """For each memory, the turns that retrieved or loaded it."""
        found = defaultdict(list)
        for scene in self.turns.values():
            for fact in scene.facts:
                found[fact.id].append((scene, fact))
        return dict(found)

    @cached_property
    def writes_by_user(self) -> Mapping[str | None, list[Event]]:
        found: dict[str | None, list[Event]] = defaultdict(list)
        for scene in self.scenes:
            found[scene.user] += scene.writes
        return {user: sorted(writes, key=lambda w: w.position) for user, writes in found.items()}

    @cached_property
    def last_confirmed(self) -> Mapping[tuple[str | None, str], Operation]:
        """The last write or search to show that a text is stored, by user and text."""
        return {
            (op.user, text): op
            for op in self.history.operations
            if op.kind in (*WRITES, Kind.RETRIEVE) and not op.failed and not op.pending
            for text in (op.input, *(mention.fingerprint for mention in op.mentions))
            if text is not None
        }

    @cached_property
    def last_search_by(self) -> Mapping[str | None, Operation]:
        operations = self.history.operations
        return {op.user: op for op in operations if op.kind is Kind.RETRIEVE and not op.failed}

    @cached_property
    def owners(self) -> Mapping[str, int]:
        """When each owner was first known to have a memory."""
        first: dict[str, int] = {}
        for op in self.history.operations:
            for mention in op.mentions if not op.failed else ():
                if mention.owner is not None:
                    first.setdefault(mention.owner, op.ended)
        return first

    @cached_property
    def users(self) -> frozenset[str]:
        return frozenset(scene.user for scene in self.turns.values() if scene.user is not None)

    @cached_property
    def textless_memories(self) -> int:
        """How many have a text that was not captured."""
        versions = (memory.state.version for memory in self.history.memories.values())
        return sum(version is not None and version.content is None for version in versions)
