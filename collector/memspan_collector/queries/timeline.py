"""What some turns of a session did with each memory, as a grid."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from memspan.conventions import Word
from memspan_collector.history.memory import Change, Event, Memory
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import Slice, cut
from memspan_collector.history.status import is_retired
from memspan_collector.history.text_search import Query
from memspan_collector.model import TurnSummary
from memspan_collector.queries.findings import Suspect


@dataclass(frozen=True, slots=True)
class SessionTurn:
    """A turn with its number, from 1, in its session."""

    number: int
    turn: TurnSummary
    suspect: Suspect | None


class Act(Word):
    """What a turn did to a memory. Of several acts, the first in this list colours the cell."""

    AT_FAULT = "at_fault"
    """The memory was loaded, and an error or a warning of the turn names it."""
    RETIRED = "retired"
    LOADED = "loaded"
    WRITTEN = "written"
    UNDECIDED = "undecided"
    """The memory was retrieved, and may or may not have been loaded."""
    RETRIEVED = "retrieved"


@dataclass(slots=True)
class Cell:
    acts: list[Act] = field(default_factory=list)
    elsewhere: list[Act] = field(default_factory=list)
    """What happened since the turn before: in the background, in another session or by expiry."""
    was_retired: bool = False
    """Whether the memory was retired when the turn used it, or else when the turn ended."""
    content: Any = None
    """The text that the turn used or wrote, if it is known."""

    @property
    def main_acts(self) -> list[Act]:
        """At most two acts, in the order of `Act`. The turn's own use is always one of them."""
        own, others = ([act for act in Act if act in acts] for acts in (self.acts, self.elsewhere))
        chosen = list(dict.fromkeys([*own[:1], *others[:1], *own, *others]))[:2]
        return [act for act in Act if act in chosen]

    @property
    def act(self) -> Act | None:
        return next(iter(self.main_acts), None)


@dataclass(frozen=True, slots=True)
class TimelineRow:
    memory: Memory
    cells: list[Cell]
    retired_earlier: bool
    """Whether the memory was already retired when the first of these turns began."""
    retired_later: bool
    """Whether it was in use when the last of them ended, and is retired now."""

    @property
    def texts(self) -> list[tuple[int, Any]]:
        """Each text that the memory had in these turns, with the first column that has it."""
        texts: list[tuple[int, Any]] = []
        for column, cell in enumerate(self.cells):
            if cell.content is not None and (not texts or cell.content != texts[-1][1]):
                texts.append((column, cell.content))
        return texts


def timeline(
    turns: Sequence[tuple[Scene, Suspect | None]],
    rows: range,
    now: int,
    search: str = "",
    first: str | None = None,
) -> Slice[TimelineRow]:
    """Return a page of the memories that the turns touched, and that fit the search.

    The memory `first` leads, and then those at fault. The rest are in order of first use if they
    fit on one page. Otherwise retired and written ones come first, and then the most used.
    """
    used: dict[str, dict[int, Cell]] = defaultdict(lambda: defaultdict(Cell))
    for column, (scene, suspect) in enumerate(turns):
        _add_turn(used, column, scene, _blamed(suspect))
    scenes = [scene for scene, _ in turns]
    memories = scenes[0].history.fetch(used) if scenes else []
    if search:
        query = Query(search)
        memories = [memory for memory in memories if query.fit_memory(memory)[0]]

    def priority(memory: Memory) -> tuple[int, ...]:
        acts = [act for cell in used[memory.id].values() for act in cell.acts]
        leads = (memory.id == first, Act.AT_FAULT in acts)
        if len(memories) <= len(rows):
            return leads
        retired = is_retired(memory.state.status_at(now))
        return *leads, retired, Act.WRITTEN in acts, len(acts) + acts.count(Act.LOADED)

    page = cut(sorted(memories, key=priority, reverse=True), len(rows), rows.start)
    found = [_row(memory, scenes, used[memory.id], now) for memory in page.items]
    return Slice(found, page.start, page.total)


def _blamed(suspect: Suspect | None) -> set[str]:
    findings = suspect.findings if suspect else []
    return {id_ for found in findings if found.is_agent_fault for id_ in found.memories}


def _add_turn(
    used: dict[str, dict[int, Cell]], column: int, scene: Scene, blamed: Collection[str]
) -> None:
    for fact in scene.facts:
        cell = used[fact.id][column]
        act = {True: Act.LOADED, False: Act.RETRIEVED, None: Act.UNDECIDED}[fact.loaded]
        cell.acts.append(Act.AT_FAULT if fact.loaded and fact.id in blamed else act)
        cell.was_retired, cell.content = is_retired(fact.status), fact.content
    for event in scene.events:
        if done := _act(event):
            cell = used[event.memory][column]
            cell.acts += [done] * (done not in cell.acts)
            cell.content = event.after.content if cell.content is None else cell.content


def _row(memory: Memory, turns: list[Scene], used: dict[int, Cell], now: int) -> TimelineRow:
    cells = [used.get(column) or Cell() for column in range(len(turns))]
    own = {scene.turn.id for scene in turns if scene.turn}
    ends = [scene.last.position for scene in turns]
    start = turns[0].operations[0].position
    for event in memory.events:
        is_elsewhere = start <= event.position <= ends[-1] and event.operation.turn not in own
        if is_elsewhere and (act := _act(event)):
            cell = cells[bisect_left(ends, event.position)]
            cell.elsewhere += [act] * (act not in cell.elsewhere)
    earlier = was_retired = is_retired(memory.before(start).status_at(turns[0].started))
    for scene, cell in zip(turns, cells, strict=True):
        retired = is_retired(memory.status_during(scene.last))
        # An expiry is no event, and neither is a status that the memory had when first seen.
        if (
            retired
            and not was_retired
            and not {Act.RETIRED, Act.WRITTEN} & {*cell.acts, *cell.elsewhere}
        ):
            cell.elsewhere.append(Act.RETIRED)
        if not set(cell.acts) - {Act.RETIRED, Act.WRITTEN}:
            cell.was_retired = retired
        was_retired = retired
    later = not was_retired and is_retired(memory.state.status_at(now))
    return TimelineRow(memory, cells, earlier, later)


def _act(event: Event) -> Act | None:
    was_retired = is_retired(event.before.status)
    if is_retired(event.after.status) and not was_retired and event.change is not Change.FIRST_SEEN:
        return Act.WRITTEN if event.is_write and event.before.version is None else Act.RETIRED
    return Act.WRITTEN if event.is_write else None
