"""What the agent's instrumentation lets memspan see, and what it does not."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from memspan.conventions import Word
from memspan_collector.analysis.counts import Count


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


def coverage(totals: Counter[str]) -> list[Coverage]:
    """Leaves out an aspect that nothing on record could have."""
    turns, with_facts = totals[Count.TURNS], totals[Count.WITH_FACTS]
    found = [
        Coverage(Aspect.SEARCHES, totals[Count.SEARCHES], None),
        Coverage(Aspect.WRITES, totals[Count.WRITES], None),
        Coverage(Aspect.LOADS, totals[Count.WITH_LOADS], with_facts),
        Coverage(Aspect.PROMPTS, totals[Count.WITH_PROMPT], with_facts),
        Coverage(Aspect.TEXT, totals[Count.WITH_TEXT], totals[Count.VERSIONED]),
        Coverage(Aspect.TURNS, totals[Count.DECLARED], turns or None),
        Coverage(Aspect.ANSWERS, totals[Count.ANSWERED], totals[Count.FINISHED]),
        Coverage(Aspect.USERS, totals[Count.WITH_USER], turns),
        Coverage(Aspect.SESSIONS, totals[Count.WITH_SESSION], turns),
        Coverage(Aspect.SELECTION, totals[Count.WITH_SELECTION], with_facts),
        Coverage(Aspect.ORIGINS, totals[Count.WITH_ORIGIN], totals[Count.VERSIONED]),
        Coverage(Aspect.FEEDBACK, totals[Count.FEEDBACK], None if turns else 0),
    ]
    return [entry for entry in found if entry.of != 0]
