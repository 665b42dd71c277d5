"""How complete a recording is: what the instrumentation misses, and which spans were lost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from memspan.conventions import Word
from memspan_collector.formatting import count
from memspan_collector.history import user_passages
from memspan_collector.history.counts import Count
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.rules import clues
from memspan_collector.rules.rule import Severity, Sighting, rule


class Aspect(Word):
    """A kind of data that can be recorded. The most important for diagnosis come first."""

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
    """How many items should have the aspect; None if one item is enough."""

    @property
    def is_missing(self) -> bool:
        return self.seen < (1 if self.of is None else self.of)


class Unseen(Word):
    """What a recording lacks, without which "no findings" would mean nothing."""

    EVERYTHING = "everything"
    MATCHES = "matches"
    """Something is recorded, but no turn fits the filters."""
    TURNS = "turns"
    MEMORY = "memory"


def unseen(
    chosen: Counter[str], overall: Counter[str], turns: Iterable[tuple[Scene, Inquiry]]
) -> Unseen | None:
    """Return what is missing, given the totals with (`chosen`) and without (`overall`) filters.

    `turns` is read, to look for chat history, only if no memory operation was recorded.
    """
    if not overall[Count.SPANS]:
        return Unseen.EVERYTHING
    if not chosen[Count.TURNS]:
        return Unseen.MATCHES if overall[Count.TURNS] else Unseen.TURNS
    if chosen[Count.SEARCHES] or chosen[Count.WRITES] or chosen[Count.WITH_FACTS]:
        return None
    return None if any(_carries_history(*each) for each in turns) else Unseen.MEMORY


def _carries_history(scene: Scene, inquiry: Inquiry) -> bool:
    """Return whether a prompt has an earlier turn's message. Few-shot examples do not count."""
    question = {user_passages.key(scene.question), user_passages.key(scene.typed)}
    return any(
        passage.key not in question and inquiry.activity.was_said(passage.key, scene.started - 1)
        for passage in user_passages.in_prompts(scene.main_messages)
    )


def coverage(totals: Counter[str]) -> list[Coverage]:
    """Return each aspect's coverage, leaving out aspects that apply to nothing recorded."""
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


@rule(
    "telemetry-gap",
    Severity.WARNING,
    "Check the agent's log and disk, and `memspan doctor`. What seems missing here may not be.",
)
def telemetry_gap(scene: Scene, inquiry: Inquiry) -> Iterator[Sighting]:
    gaps = scene.history.source.gaps()
    for op in scene.operations if gaps else ():
        if gap := gaps.get(op.span):
            first = op.sequence - gap.spans
            numbers = f"{first}" if gap.spans == 1 else f"{first} to {op.sequence - 1}"
            yield Sighting(
                f"{count(gap.spans, 'span')} never arrived. Rules that argue from absence "
                "hold back around the gap.",
                evidence=[clues.observed(f"process {op.process} has no span {numbers}", op)],
                problem=op.process,
            )
