"""Finds the turn in which the user confirmed a fact that the assistant or a page had supplied."""

from __future__ import annotations

from memspan_collector.history.activity_index import ActivityIndex
from memspan_collector.history.history import History
from memspan_collector.history.memory import Event, State
from memspan_collector.history.origins import attribution, cues
from memspan_collector.history.origins.inference import Basis, Inference
from memspan_collector.history.scene import Scene
from memspan_collector.model import Position

_TURNS_READ = 3
_UNCONFIRMED = ("model", "external")


class Confirmations:
    def __init__(self, history: History, activity: ActivityIndex) -> None:
        self._history, self._activity = history, activity
        self._cache: dict[tuple[str, str], Position | None] = {}

    def state(self, id_: str, at: Position | None) -> State:
        """Return a memory's state, with the user as its origin once the user has confirmed it."""
        memory = self._history.memory(id_)
        state = memory.at(at)
        if state.inferred_origin not in _UNCONFIRMED:
            return state
        writes = (e for e in memory.events if e.is_write and e.after.version is state.version)
        write = next((e for e in writes if e.after.inference), None)
        confirmed = write and self.of(write)
        if confirmed is None or (at is not None and confirmed > at):
            return state
        return state._replace(inference=Inference(Basis.CONFIRMED))

    def of(self, write: Event) -> Position | None:
        """Return the start of the turn that confirmed a write whose origin was inferred."""
        if write.after.inferred_origin not in _UNCONFIRMED:
            return None
        key = (write.memory, write.operation.span)
        if key not in self._cache:
            turn = self._confirming_turn(write)
            self._cache[key] = None if turn is None else (turn.started, "", 0, "")
        return self._cache[key]

    def _confirming_turn(self, write: Event) -> Scene | None:
        for place, turn in enumerate(self._activity.turns_after(write.operation, _TURNS_READ)):
            said = turn.typed
            # A "yes" answers only the reply just before it, and cannot vouch for a page.
            is_answer = place == 0 and write.after.likely_origin == "model"
            if (is_answer and cues.agrees(said)) or attribution.states(said, write.after.content):
                return turn
        return None
