"""What one scene or memory adds to a recording's totals."""

from __future__ import annotations

from collections import Counter

from memspan.conventions import Kind, Word
from memspan_collector.history.activity_index import WRITES
from memspan_collector.history.memory import Change, Memory
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import provider_of


class Count(Word):
    SPANS = "spans"
    TRIMMED = "trimmed"
    MASKED = "masked"
    SEARCHES = "searches"
    ANSWERED_SEARCHES = "answered searches"
    WRITES = "writes"
    FEEDBACK = "feedback"

    TURNS = "turns"
    DECLARED = "declared"
    WITH_USER = "with user"
    WITH_SESSION = "with session"
    UNENDED = "unended"
    # The next counts cover only turns that retrieved or loaded something.
    WITH_FACTS = "with facts"
    WITH_LOADS = "with loads"
    WITH_PROMPT = "with prompt"
    WITH_SELECTION = "with selection"
    UNDECIDED = "undecided"
    NOBODYS = "nobody's"
    FINISHED = "finished"
    ANSWERED = "answered"

    VERSIONED = "versioned"
    WITH_TEXT = "with text"
    WITH_ORIGIN = "with origin"
    WORDLESS = "wordless"
    """Memories that have a known state but no known text."""
    PREDATING = "predating"
    MEMORIES = "memories"


class Named(Word):
    """The prefix of a group of totals, such as one total for each provider."""

    SERVICE = "service:"
    PROVIDER = "provider:"
    GAP = "gap:"

    def among(self, totals: Counter[str]) -> dict[str, int]:
        named = ((key, number) for key, number in totals.most_common() if key.startswith(self))
        return {key.removeprefix(self): number for key, number in named if number}


def of_scene(scene: Scene) -> Counter[str]:
    found = Counter([*_of_operations(scene), *_of_turn(scene)])
    for op in scene.operations:
        if op.trimmed or op.masked:
            found.update({Count.TRIMMED: op.trimmed or 0, Count.MASKED: op.masked or 0})
    return found


def _of_operations(scene: Scene) -> list[str]:
    found: list[str] = []
    for op in scene.operations:
        kind = op.kind
        found += (Count.SPANS, Named.SERVICE + (op.service or ""))
        if op.gaps:
            found += [Named.GAP + gap for gap in op.gaps]
        if provider := provider_of(op):
            found.append(Named.PROVIDER + provider)
        if kind is Kind.RETRIEVE:
            found += [Count.SEARCHES] if op.failed else [Count.SEARCHES, Count.ANSWERED_SEARCHES]
        elif kind in WRITES:
            found.append(Count.WRITES)
        elif kind is Kind.FEEDBACK and scene.turn is None:
            found.append(Named.GAP + "feedback names a turn that is not on record")
        elif kind is Kind.FEEDBACK:
            found.append(Count.FEEDBACK)
    return found


def _of_turn(scene: Scene) -> list[str]:
    if (turn := scene.turn) is None:
        return []
    kinds = {op.kind for op in scene.operations}
    holds = {
        Count.TURNS: True,
        Count.DECLARED: turn.inferred is None,
        Count.WITH_USER: turn.user is not None,
        Count.WITH_SESSION: turn.session is not None,
        Count.UNENDED: Kind.TURN_START in kinds and Kind.TURN not in kinds,
    }
    if uses := scene.facts:
        finished = Kind.TURN in kinds and not scene.error
        holds |= {
            Count.WITH_FACTS: True,
            Count.WITH_LOADS: Kind.PROMPT in kinds or Kind.LOAD in kinds,
            Count.WITH_PROMPT: Kind.PROMPT in kinds,
            Count.WITH_SELECTION: any(
                hit.selected is not None for use in uses for _, hit in use.hits
            ),
            Count.UNDECIDED: any(use.loaded is None for use in uses),
            Count.NOBODYS: turn.user is None,
            Count.FINISHED: finished,
            Count.ANSWERED: finished and turn.output is not None,
        }
    return [count for count, yes in holds.items() if yes]


def of_memory(memory: Memory) -> Counter[str]:
    state = memory.state
    holds = {
        Count.MEMORIES: True,
        Count.VERSIONED: state.version is not None,
        Count.WITH_TEXT: state.content is not None,
        Count.WITH_ORIGIN: state.version is not None and state.origin is not None,
        Count.WORDLESS: bool(memory.states) and state.content is None,
        Count.PREDATING: bool(memory.events) and memory.events[0].change is Change.FIRST_SEEN,
    }
    return Counter(count for count, yes in holds.items() if yes)
