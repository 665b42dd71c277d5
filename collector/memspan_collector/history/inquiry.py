"""The object through which rules and diagnosis read a recording."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from memspan_collector.history.activity_index import ActivityIndex
from memspan_collector.history.clocks import Clocks
from memspan_collector.history.corrections import Corrections
from memspan_collector.history.history import History
from memspan_collector.history.lineage import Ancestry, Root
from memspan_collector.history.memory import State
from memspan_collector.history.origins.confirmations import Confirmations
from memspan_collector.history.origins.restatements import restatements
from memspan_collector.history.scene import Scene, load_scenes, scenes_of
from memspan_collector.history.settings import Settings
from memspan_collector.history.source import Meaning
from memspan_collector.history.taint import TaintTracker
from memspan_collector.model import Operation, TextPair

_MAX_TOLERANCE = 2**60  # a time plus the tolerance must fit the index's integers


class Inquiry:
    """Loads history lazily from its source and caches it. Not thread-safe."""

    def __init__(
        self, history: History, settings: Settings, verdicts: Mapping[TextPair, bool] | None = None
    ) -> None:
        self.history, self.settings = history, settings
        self._verdicts = verdicts or {}
        # With one clock there is no skew, so rules need not look past the end of a scene.
        clocks = {*history.source.clocks(), *(op.clock for op in history.operations if op.clock)}
        seconds = settings.thresholds.clock_skew_seconds if len(clocks) > 1 else 0
        tolerance = int(min(seconds * 1e9, _MAX_TOLERANCE))
        history.dependencies.lookahead = tolerance
        self.scenes = scenes_of(self.history.operations, self.history)
        """The scenes of `history.operations`, by key, in the order that they began."""
        inferred = [found for scene in self.scenes.values() for found in restatements(scene)]
        for link, op in sorted(inferred, key=lambda found: found[1].position):
            self.history.add_edge(link, op)
        self.activity = ActivityIndex(self.history, self.scenes)
        self.clocks = Clocks(self.history, tolerance, self.activity.scene)
        self.confirmations = Confirmations(self.history, self.activity)
        self.ancestry = Ancestry(self.history, self.confirmations)
        self.corrections = Corrections(self.history, self._verdicts)
        self.taint = TaintTracker(self.history, self.ancestry, self.corrections)

    @cached_property
    def meaning(self) -> Meaning | None:
        """Compares texts by meaning; None without a model. The first use may download the model."""
        return self.history.source.meaning()

    def state(self, id: str, scene: Scene) -> State:
        """Return a memory's state at the end of the scene."""
        return self.history.memory(id).at(scene.last.position)

    def latest(self, id: str) -> State:
        """Return a memory's state now. The scene is checked again when that state changes."""
        return self.history.track_latest(id).state

    def roots(self, id: str, scene: Scene) -> list[Root]:
        """Return the independent evidence that a memory rested on by the end of the scene."""
        return self.ancestry.roots(id, scene.last.position)

    @staticmethod
    def of(operations: Iterable[Operation], settings: Settings) -> Inquiry:
        """Return an inquiry into a whole recording that is held in memory."""
        return Inquiry(History(operations, settings.status_words), settings)

    def load(self, keys: Collection[str]) -> list[Scene]:
        """Load scenes in the order of `keys`, leaving out any that is no longer stored."""
        found = load_scenes([key for key in keys if key not in self.scenes], self.history)
        return [scene for key in keys if (scene := self.scenes.get(key) or found.get(key))]

    def counterfactual(self, operations: Iterable[Operation]) -> Inquiry:
        """Return a counterfactual inquiry, in which `operations` replace their stored scenes."""
        history = History(operations, self.settings.status_words, self.history.source)
        return Inquiry(history, self.settings, self._verdicts)
