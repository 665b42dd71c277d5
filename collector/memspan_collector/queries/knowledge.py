"""What the agent knew at the end of a turn, and how that differs from the turn before."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from memspan.conventions import Word
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory, State
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import Slice, cut
from memspan_collector.history.status import Status, is_retired, word
from memspan_collector.queries.other_users import is_another_users


class Shift(Word):
    """What happened to a memory since the turn before."""

    STORED = "stored"
    REWRITTEN = "rewritten"
    RETIRED = "retired"
    STATUS = "status"
    ENTERED = "entered"
    LEFT = "left"


@dataclass(frozen=True, slots=True)
class Known:
    id: str
    content: Any
    status: Status | None
    shift: Shift | None


@dataclass(frozen=True, slots=True)
class Knowledge:
    """Memories in groups that do not overlap. Changed memories come first in each group."""

    new: Slice[Known]
    """Memories written since the turn before."""
    in_context: Slice[Known]
    stable: Slice[Known]
    """Older memories that are live, and not known to be in this turn's prompt."""
    retired: Slice[Known]
    """Memories retired since the turn before, and not in the prompt."""
    shifts: dict[Shift, int]
    unread: int
    """How many older memories were left out of the comparison, to bound its cost."""


def knowledge(
    scene: Scene, previous: Scene | None, memories: Slice[Memory], inquiry: Inquiry, limit: int
) -> Knowledge:
    """Group `memories`, all that the turn could have used, by their state at the turn's end."""
    end = scene.last
    # The first turn of a session is compared with the moment that it began.
    start = scene.operations[0] if previous is None else previous.last
    loaded = {fact.id: fact for fact in scene.loaded}
    were_loaded = {fact.id for fact in previous.loaded} if previous else set()
    undecided = {fact.id for fact in scene.facts if fact.loaded is None}
    changed = {event.memory for event in scene.writes}
    new, in_context, stable, retired = groups = list[list[Known]]([[], [], [], []])
    for memory in sorted(memories.items, key=lambda memory: memory.first_named, reverse=True):
        state, fact = memory.at(end.position), loaded.get(memory.id)
        if fact is None and state.version is None:
            continue
        # Another user's memory that leaked into some other turn was not this turn's to use.
        is_used = fact is not None or memory.id in were_loaded or memory.id in changed
        if not is_used and scene.user and is_another_users(memory, scene.user, inquiry, end):
            continue
        before = memory.at(start.position) if previous else memory.before(start.position)
        status = state.status_at(end.ended)
        shift = _shift(before, before.status_at(start.ended), state, status)
        if fact is not None:
            shift = shift or (None if memory.id in were_loaded else Shift.ENTERED)
            in_context.append(Known(memory.id, fact.content, status, shift))
            continue
        if shift is None and memory.id in were_loaded and memory.id not in undecided:
            shift = Shift.LEFT
        known = Known(memory.id, state.content, status, shift)
        if shift is Shift.RETIRED:
            retired.append(known)
        elif shift in (Shift.STORED, Shift.REWRITTEN):
            new.append(known)
        elif not is_retired(status):
            stable.append(known)
    ranks = {id_: rank for rank, id_ in enumerate(loaded)}
    in_context.sort(key=lambda known: ranks[known.id])
    happened = [known.shift for group in groups for known in group]
    shifts = {shift: happened.count(shift) for shift in Shift if shift in happened}

    def first(group: list[Known]) -> Slice[Known]:
        return cut(sorted(group, key=lambda known: known.shift is None), limit)

    return Knowledge(
        first(new), first(in_context), first(stable), first(retired), shifts, memories.folded
    )


def _shift(before: State, was: Status | None, state: State, status: Status | None) -> Shift | None:
    if state.version is not None and state.version is not before.version:
        if before.version is not None:
            return Shift.REWRITTEN
        # A memory that was seen, but not written, is older than the recording.
        return Shift.STORED if state.version.written else None
    if is_retired(status) and not is_retired(was):
        return Shift.RETIRED
    return None if word(status) == word(was) else Shift.STATUS
