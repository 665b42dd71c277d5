"""What the agent's instrumentation lets memspan see, and what it does not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from memspan.conventions import Kind, Word
from memspan_collector.analysis.inquiry import WRITES, Inquiry


class Aspect(Word):
    """The more that diagnosis depends on it, the earlier."""

    SEARCHES = "searches"
    WRITES = "writes"
    LOADS = "loads"
    PROMPTS = "prompts"
    TEXT = "text"
    TURNS = "turns"
    ANSWERS = "answers"
    USERS = "users"
    SESSIONS = "sessions"
    SELECTION = "selection"
    ORIGINS = "origins"
    FEEDBACK = "feedback"


@dataclass(frozen=True, slots=True)
class Coverage:
    aspect: Aspect
    seen: int
    of: int | None
    """How many should have it; None where any at all will do."""

    @property
    def is_missing(self) -> bool:
        return self.seen < (1 if self.of is None else self.of)


def coverage(inquiry: Inquiry) -> list[Coverage]:
    """Leaves out an aspect that nothing on record could have."""
    scenes = list(inquiry.turns.values())
    turns = [scene.turn for scene in scenes if scene.turn]
    with_hits = [scene for scene in scenes if scene.facts]
    kinds = [op.kind for op in inquiry.history.operations]
    states = [m.state for m in inquiry.history.memories.values() if m.state.version is not None]
    found = [
        Coverage(Aspect.SEARCHES, kinds.count(Kind.RETRIEVE), None),
        Coverage(Aspect.WRITES, sum(map(kinds.count, WRITES)), None),
        _share(Aspect.LOADS, (bool(s.of_kind(Kind.PROMPT, Kind.LOAD)) for s in with_hits)),
        _share(Aspect.PROMPTS, (bool(s.of_kind(Kind.PROMPT)) for s in with_hits)),
        _share(Aspect.TEXT, (state.content is not None for state in states)),
        _share(Aspect.TURNS, (turn.inferred is None for turn in turns))
        if turns
        else Coverage(Aspect.TURNS, 0, None),
        _share(
            Aspect.ANSWERS,
            (
                bool(s.of_kind(Kind.ANSWER) or (s.turn and s.turn.output is not None))
                for s in with_hits
                if s.finished and not s.error
            ),
        ),
        _share(Aspect.USERS, (turn.user is not None for turn in turns)),
        _share(Aspect.SESSIONS, (turn.session is not None for turn in turns)),
        _share(
            Aspect.SELECTION,
            (any(fact.use.selected is not None for fact in s.facts) for s in with_hits),
        ),
        _share(Aspect.ORIGINS, (state.origin is not None for state in states)),
        Coverage(Aspect.FEEDBACK, kinds.count(Kind.FEEDBACK), None if turns else 0),
    ]
    return [entry for entry in found if entry.of != 0]


def _share(aspect: Aspect, answers: Iterable[bool]) -> Coverage:
    listed = list(answers)
    return Coverage(aspect, sum(listed), len(listed))
