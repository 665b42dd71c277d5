"""The viewer's questions, asked of one unchanging state of a recording.

Every answer is bounded by a limit that the caller gives, and says what it leaves out.
"""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from memspan_collector.analysis import findings, tallies, why
from memspan_collector.analysis.coverage import Coverage, coverage
from memspan_collector.analysis.diagnosis import Diagnosis
from memspan_collector.analysis.findings import Finding, Report
from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.knowledge import Knowledge, knowledge
from memspan_collector.analysis.latency import Latency, latencies
from memspan_collector.analysis.lineage import Fits, Lineage, lineage
from memspan_collector.analysis.listing import Order, Shelf, listing
from memspan_collector.analysis.memory import Memory
from memspan_collector.analysis.replay import Replay, replay
from memspan_collector.analysis.rules.rule import Rule
from memspan_collector.analysis.scene import Fact, Scene
from memspan_collector.analysis.search import Query, TurnMatch, find_turns
from memspan_collector.analysis.selection import Choices, Selection, choices, conversation_of
from memspan_collector.analysis.settings import Policy
from memspan_collector.analysis.slices import Slice, around, cut
from memspan_collector.analysis.story import Story, story
from memspan_collector.analysis.suspects import Suspect, suspects
from memspan_collector.analysis.tallies import Funnel, Tally
from memspan_collector.analysis.timeline import Row, timeline
from memspan_collector.errors import NotFound
from memspan_collector.model import Health, TurnSummary

_SELECTIONS_REMEMBERED = 4


@dataclass(frozen=True, slots=True)
class Usage:
    """Of the memories that some turns touched; their counts are over the whole recording."""

    funnel: Funnel
    passed_over: Slice[Tally]
    never_retrieved: Slice[Tally]
    latencies: Slice[Latency]


@dataclass(frozen=True, slots=True)
class Step:
    """A turn in its conversation."""

    number: int
    """From 1."""
    turn: TurnSummary
    suspect: Suspect | None


class Survey:
    """Made by `Project.survey`. It never opens the store, and threads may share it."""

    def __init__(self, inquiry: Inquiry, rules: Sequence[Rule], health: Health) -> None:
        self.health = health
        self.settings = inquiry.settings
        self._inquiry = inquiry
        self._rules = rules
        self._reports: dict[Policy, tuple[Report, dict[str, Suspect]]] = {}
        self._selected = functools.lru_cache(_SELECTIONS_REMEMBERED)(self._select)

    @cached_property
    def choices(self) -> Choices:
        return choices(self._inquiry.scenes)

    @cached_property
    def coverage(self) -> list[Coverage]:
        return coverage(self._inquiry)

    def count_turns(self, selection: Selection) -> int:
        return sum(scene.turn is not None for scene in self._selected(selection))

    def report(self, policy: Policy, selection: Selection | None = None) -> Report:
        report, _ = self._checked(policy)
        if selection is None or selection == Selection():
            return report
        scenes = self._selected(selection)
        ids = {scene.turn.id for scene in scenes if scene.turn}
        # A finding does not say which background operation it is of, so those are checked again.
        background = [scene for scene in scenes if scene.turn is None]
        kept = findings.check(self._inquiry, background, self._rules, policy).findings

        def is_selected(finding: Finding) -> bool:
            return finding.turn.id in ids if finding.turn else finding in kept

        return replace(
            report,
            turns=len(ids),
            findings=list(filter(is_selected, report.findings)),
            suppressed=[
                pair for pair in report.suppressed if pair[0].turn and is_selected(pair[0])
            ],
        )

    def suspects(
        self, policy: Policy, selection: Selection, start: int, limit: int
    ) -> Slice[Suspect]:
        found = self._checked(policy)[1].values()
        return cut([suspect for suspect in found if selection.holds(suspect.scene)], limit, start)

    def suspect(self, turn: str, policy: Policy) -> Suspect | None:
        return self._checked(policy)[1].get(turn)

    def newest_turns(self, selection: Selection, limit: int) -> Slice[TurnSummary]:
        return cut([s.turn for s in reversed(self._selected(selection)) if s.turn], limit)

    def search(
        self, text: str, policy: Policy, selection: Selection, start: int, limit: int
    ) -> Slice[TurnMatch]:
        rank = {id_: number for number, id_ in enumerate(self._checked(policy)[1])}
        return cut(find_turns(Query(text), self._selected(selection), rank), limit, start)

    def usage(self, selection: Selection, limit: int) -> Usage:
        tallied = self._touched(selection)
        operations = (op for scene in self._selected(selection) for op in scene.operations)
        return Usage(
            tallies.funnel(tallied),
            cut(tallies.passed_over(tallied), limit),
            cut(tallies.never_retrieved(tallied), limit),
            cut(latencies(operations), 4 * limit),
        )

    def memories(
        self, text: str, selection: Selection, shelf: Shelf, order: Order, start: int, limit: int
    ) -> Slice[Tally]:
        query = Query(text) if text.strip() else None
        found = listing(self._touched(selection), query, shelf, order, time.time_ns())
        return cut(found, limit, start)

    def memory(self, id_: str) -> Memory:
        """By its id, or a unique prefix of it."""
        memories = self._inquiry.history.memories
        return memories[_resolve("memory", id_, memories)]

    def content(self, id_: str) -> Any:
        """A memory's latest text; None if it is not known."""
        return self._inquiry.history.memory(id_).state.content

    def story(self, id_: str) -> Story:
        return story(id_, self._inquiry, None, time.time_ns())

    def findings_about(self, id_: str, policy: Policy, limit: int) -> Slice[list[Finding]]:
        """The problems that name a memory."""
        report = self.report(policy)
        naming = [finding for finding in report.findings if id_ in finding.memories]
        return cut(replace(report, findings=naming).problems, limit)

    def reach(self, told: Story, start: int, limit: int) -> Slice[tuple[TurnSummary, list[Fact]]]:
        """The turns that retrieved a memory, or loaded it or a descendant; the newest first."""
        facts: dict[TurnSummary, list[Fact]] = defaultdict(list)
        for id_ in (told.id, *told.descendants):
            for scene, fact in self._inquiry.appearances.get(id_, ()):
                if scene.turn and (id_ == told.id or fact.use.loaded):
                    facts[scene.turn].append(fact)
        return cut(sorted(facts.items(), key=lambda pair: -pair[0].started), limit, start)

    def lineage(self, ids: Collection[str], turn: str | None, limit: int, fits: Fits) -> Lineage:
        """As of the end of a turn, or else now. The first of `ids` is the last to be left out."""
        history = self._inquiry.history
        if turn is not None:
            return lineage(ids, history, self._inquiry.turns[turn].last, limit, fits)
        last = history.operations[-1]
        now = replace(last, ended=max(time.time_ns(), last.ended))
        return lineage(ids, history, now, limit, fits)

    def turn(self, id_: str) -> TurnSummary:
        """By its id, or a unique prefix of it."""
        turn = self._inquiry.turns[_resolve("turn", id_, self._inquiry.turns)].turn
        assert turn is not None
        return turn

    def replay(self, turn: str, policy: Policy) -> Replay:
        return replay(self._inquiry, turn, self._rules, policy)

    def why(self, turn: str, expected: str) -> Diagnosis:
        """`expected` is a fact in words, or a memory's id."""
        scene = self._inquiry.turns[turn]
        diagnosis = why.why_text(expected, scene, self._inquiry)
        if not diagnosis.memories and expected in self._inquiry.history.memories:
            return why.why_memory(expected, scene, self._inquiry)
        return diagnosis

    def knowledge(self, turn: TurnSummary, limit: int) -> Knowledge:
        scenes, index = self._conversations[conversation_of(turn)], self.number(turn) - 1
        history, scene = self._inquiry.history, scenes[index]
        shared = (m.id for m in history.memories.values() if m.state.is_for_everyone)
        ids = {*self._within_reach[_audience(turn)], *shared}
        previous = scenes[index - 1] if index else None
        return knowledge(scene, previous, map(history.memory, ids), limit)

    def number(self, turn: TurnSummary) -> int:
        """Its place in its conversation, from 1."""
        return self._numbers[turn.id]

    def length(self, session: str) -> int:
        return len(self._conversations.get(session, ()))

    def turn_at(self, session: str, number: int) -> TurnSummary:
        turn = self._conversations[session][number - 1].turn
        assert turn is not None
        return turn

    def steps_around(self, turn: TurnSummary, policy: Policy, limit: int) -> Slice[Step]:
        scenes = self._conversations[conversation_of(turn)]
        return self._steps(around(scenes, self.number(turn) - 1, limit), policy)

    def timeline(
        self, session: str, policy: Policy, turns: range, rows: range
    ) -> tuple[Slice[Step], Slice[Row]]:
        """The ranges count from 0."""
        scenes = cut(self._conversations[session], len(turns), turns.start)
        return self._steps(scenes, policy), timeline(scenes.items, rows.start, len(rows))

    def _steps(self, scenes: Slice[Scene], policy: Policy) -> Slice[Step]:
        steps = [
            Step(number, scene.turn, self.suspect(scene.turn.id, policy))
            for number, scene in enumerate(scenes.items, scenes.start + 1)
            if scene.turn
        ]
        return Slice(steps, scenes.start, scenes.total)

    def _checked(self, policy: Policy) -> tuple[Report, dict[str, Suspect]]:
        if policy not in self._reports:
            report = findings.check(self._inquiry, self._inquiry.scenes, self._rules, policy)
            self._reports[policy] = report, suspects(report, self._inquiry.turns)
        return self._reports[policy]

    def _select(self, selection: Selection) -> list[Scene]:
        return list(filter(selection.holds, self._inquiry.scenes))

    def _touched(self, selection: Selection) -> list[Tally]:
        if selection == Selection():
            return list(self._tallies.values())
        ids = dict.fromkeys(id_ for scene in self._selected(selection) for id_ in _named(scene))
        return [self._tallies[id_] for id_ in ids]

    @cached_property
    def _tallies(self) -> Mapping[str, Tally]:
        return tallies.tallies(self._inquiry)

    @cached_property
    def _conversations(self) -> Mapping[str, list[Scene]]:
        found = defaultdict(list)
        for _, id_, turn in sorted(
            (s.turn.started, id_, s.turn) for id_, s in self._inquiry.turns.items() if s.turn
        ):
            found[conversation_of(turn)].append(self._inquiry.turns[id_])
        return dict(found)

    @cached_property
    def _numbers(self) -> Mapping[str, int]:
        numbered = (pair for s in self._conversations.values() for pair in enumerate(s, 1))
        return {scene.turn.id: number for number, scene in numbered if scene.turn}

    @cached_property
    def _within_reach(self) -> Mapping[tuple[str, str], set[str]]:
        """For each audience: the memories that it owns, or that its turns ever touched."""
        found = defaultdict(set)
        for scene in self._inquiry.turns.values():
            if scene.turn:
                found[_audience(scene.turn)].update(_named(scene))
        for memory in self._inquiry.history.memories.values():
            if memory.state.owner is not None:
                found["user", memory.state.owner].add(memory.id)
        return dict(found)


def _audience(turn: TurnSummary) -> tuple[str, str]:
    return ("session", conversation_of(turn)) if turn.user is None else ("user", turn.user)


def _named(scene: Scene) -> list[str]:
    return [*(fact.id for fact in scene.facts), *(event.memory for event in scene.events)]


def _resolve(what: str, prefix: str, ids: Collection[str]) -> str:
    fitting = [prefix] if prefix in ids else [id_ for id_ in ids if id_.startswith(prefix)]
    if len(fitting) == 1:
        return fitting[0]
    problem = f"More than one {what}" if fitting else f"No recorded {what}"
    raise NotFound(f"{problem} has an id that starts with {prefix[:80]!r}.")
