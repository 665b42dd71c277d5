"""How the turn's memories are related, as of the turn."""

from memspan_collector.analysis.replay import Replay
from memspan_viz.views import family_tree
from memspan_viz.visit import Visit

_ROOM = 928


def show(replay: Replay, visit: Visit) -> None:
    loaded = [fact.id for fact in replay.loaded]
    others = [*(fact.id for fact in replay.facts), *(event.memory for event in replay.changes)]
    ids = list(dict.fromkeys([*replay.at_fault, *loaded, *others]))
    marks = dict.fromkeys(loaded, "in the prompt")
    family_tree.show(visit, "Where these memories came from", ids, replay.turn.id, marks, _ROOM)
