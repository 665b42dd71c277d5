"""The read facade: every question that `Project`, the CLI and the viewer ask."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from memspan_collector.diagnosis import search_causes, why
from memspan_collector.diagnosis.stages import Diagnosis
from memspan_collector.errors import MemspanError, NotFound
from memspan_collector.gc_control import gc_paused
from memspan_collector.history.chat_history import ChatHistory, SessionHistory
from memspan_collector.history.counts import Count, Named
from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.facts import Fact
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import (
    Choices,
    Selection,
    Slice,
    cut,
    first_of_page,
    session_key,
)
from memspan_collector.history.settings import Policy
from memspan_collector.history.status import Status
from memspan_collector.history.text_search import Query, TurnMatch, find_turns
from memspan_collector.index.build import SCENES_PER_BATCH
from memspan_collector.index.view import IndexView, Ruleset
from memspan_collector.model import IN_TURN, Health, TurnSummary
from memspan_collector.progress import Progress, no_progress
from memspan_collector.queries import judging, search_results
from memspan_collector.queries.bulk import BulkQueries
from memspan_collector.queries.context_changes import TurnContext, turn_contexts
from memspan_collector.queries.findings import FindingQueries
from memspan_collector.queries.knowledge import Knowledge, knowledge
from memspan_collector.queries.latency import latencies
from memspan_collector.queries.lineage import Fits, Lineage, Relatives, lineage, relatives
from memspan_collector.queries.memories import (
    MemoryGroup,
    MemoryQueries,
    Order,
    Tally,
    Usage,
    within_reach,
)
from memspan_collector.queries.search import CANDIDATES, SearchQueries
from memspan_collector.queries.story import Story, story
from memspan_collector.queries.timeline import SessionTurn, TimelineRow, timeline
from memspan_collector.queries.turns import TurnQueries
from memspan_collector.rules.coverage import Coverage, Unseen, coverage
from memspan_collector.rules.coverage import unseen as find_unseen
from memspan_collector.rules.findings import Replay, Report, replay
from memspan_collector.rules.judge import Judge

BEST_MATCHES = CANDIDATES
_MEMORIES_COMPARED = 2_000
_SELECTIONS_CACHED = 4
_SEARCHED_FOR_HISTORY, _SCENES_PER_LOAD = 1_000, 10
_CHOICES_LISTED = 5


def select(
    session: str | None, user: str | None, since: datetime | None, until: datetime | None
) -> Selection:
    def nanoseconds(moment: datetime | None) -> int | None:
        return None if moment is None else max(0, min(int(moment.timestamp() * 1e9), FOREVER))

    return Selection(session, user, None, nanoseconds(since), nanoseconds(until))


class Queries:
    """Made by `Dataset`. Thread-safe. The id of a turn or memory may be a unique prefix."""

    def __init__(self, view: IndexView, progress: Progress = no_progress) -> None:
        self.view, self._progress = view, progress
        self.revision, self.settings = view.revision, view.config.settings
        self.turns, self.lookup = TurnQueries(view.tables), SearchQueries(view.tables)
        self.bulk = BulkQueries(view.tables)
        self.unseen = functools.lru_cache(_SELECTIONS_CACHED)(self._unseen)
        self._memory_queries = functools.lru_cache(_SELECTIONS_CACHED)(self._new_memory_queries)
        self._findings: dict[Policy, tuple[int, FindingQueries]] = {}
        self._whole_ids: set[tuple[str, str]] = set()
        self._local = threading.local()

    def policy(self, name: str | None) -> Policy:
        """Return the policy with this name, or for None the one in the settings."""
        if name is not None and name not in list(Policy):
            raise MemspanError(f"There is no policy {name!r}; choose {', '.join(Policy)}.")
        return self.settings.policy if name is None else Policy(name)

    def resolve(self, what: Literal["turn", "memory"], prefix: str) -> str:
        """Return the one id that starts with the prefix, or raise NotFound."""
        if (what, prefix) in self._whole_ids:
            return prefix
        starting = self.turns.ids_starting if what == "turn" else self.lookup.memory_ids_starting
        ids = starting(prefix, _CHOICES_LISTED + 1) if prefix else []
        if len(ids) == 1 or ids[:1] == [prefix]:
            self._whole_ids.add((what, ids[0]))
            return ids[0]
        if not ids:
            where = (
                "`memspan turns` lists turns" if what == "turn" else "`memspan memories` lists ids"
            )
            raise NotFound(
                f"No {what} in {self.view.storage.where} has an id starting with {prefix[:80]!r}; "
                f"{where}."
            )
        listed = ", ".join(ids[:_CHOICES_LISTED]) + (", …" if len(ids) > _CHOICES_LISTED else "")
        raise NotFound(f"{prefix!r} fits more than one {what}: {listed}. Give more of the id.")

    @cached_property
    def health(self) -> Health:
        totals, (rejected, rejections) = self.lookup.totals(), self.view.facts.rejections
        lost = self.view.tables.value("SELECT sum(lost) FROM runs WHERE lost > 0")
        return Health(
            spans=totals[Count.SPANS],
            turns=totals[Count.TURNS],
            services=sorted(Named.SERVICE.among(totals)),
            lost_spans=lost or 0,
            trimmed_values=totals[Count.TRIMMED],
            masked_secrets=totals[Count.MASKED],
            gaps=Named.GAP.among(totals),
            rejected=rejected,
            rejections=rejections,
            unended_turns=totals[Count.UNENDED],
        )

    @cached_property
    def choices(self) -> Choices:
        return self.turns.choices()

    @property
    def coverage(self) -> list[Coverage]:
        return coverage(self.lookup.totals())

    def check(self, policy: str | None = None, selection: Selection | None = None) -> Report:
        """Run the rules on the selected turns only, and return all their findings."""
        chosen, selection = self.policy(policy), selection or Selection()
        ruleset = self.view.check(chosen, selection, self._progress, retry=True)
        report = self._finding_queries(chosen, ruleset).report(chosen, selection)
        return replace(report, unseen=self.unseen(selection))

    def findings(self, policy: Policy, progress: Progress = no_progress) -> FindingQueries:
        """Run the rules on every turn that needs it, and return queries on the findings."""
        revision = self.view.tables.revision()
        if policy not in self._findings or self._findings[policy][0] != revision:
            ruleset = self.view.check(policy, Selection(), progress)
            self._findings[policy] = revision, self._finding_queries(policy, ruleset)
        return self._findings[policy][1]

    def stored_findings(self, policy: Policy) -> FindingQueries:
        """Return queries on the findings so far, without running any rule."""
        return self._finding_queries(policy, self.view.known_ruleset(policy))

    def consult(self, judge: Judge, selection: Selection, max_calls: int) -> int:
        """Store the judge's verdicts on possible corrections; return how many were not asked."""
        scenes = self._newest_scenes(selection, None, SCENES_PER_BATCH)
        pairs = judging.questions(scene for scene, _ in scenes)
        with self.view.storage.open() as store:
            return judging.ask(judge, pairs, store, max_calls, self._progress)

    @gc_paused()
    def search(
        self, text: str, policy: Policy | None, selection: Selection, start: int, limit: int
    ) -> tuple[Slice[TurnMatch], Slice[Tally]]:
        """Return a page of the turns that said or loaded the text, and the matching memories.

        Of equal matches, the turn with the worst finding under `policy`, if given, is first.
        """
        query = Query(text)
        named = filter(query.names, self.turns.ids_starting(query.text, BEST_MATCHES))
        turns = self.lookup.turns_saying(query, selection)
        if not any(query.fit(turn.output) or query.fit(turn.input) for turn in turns):
            turns = self.lookup.turns_containing(query.text, selection)
        turns += self.turns.turns(list(named))
        matches = self.memories(text, selection, MemoryGroup.ALL, Order.LOADED, 0, BEST_MATCHES)
        keys = self.lookup.newest_turns_loading(
            [tally.memory.id for tally in matches.items], selection
        )
        scenes = self._inquiry().load(keys)
        turns += [scene.turn for scene in scenes if scene.turn]
        loaded = {scene.turn.id: scene.loaded for scene in scenes if scene.turn}
        ranks = self.findings(policy).ranks({turn.id for turn in turns}) if policy else {}
        found = find_turns(query, dict.fromkeys(turns), loaded, ranks)
        return search_results.page_of_turns(query, found, start, limit), matches

    def usage(self, selection: Selection, limit: int) -> Usage:
        funnel, *pages = self._memory_queries(selection).usage(time.time_ns(), limit)
        passed_over, unused = (Slice(self._tallies(p.items), p.start, p.total) for p in pages)
        timed = cut(latencies(self.view.tables, selection), 4 * limit)
        return Usage(funnel, passed_over, unused, timed)

    def memories(
        self,
        text: str,
        selection: Selection,
        group: MemoryGroup,
        order: Order,
        start: int,
        limit: int,
    ) -> Slice[Tally]:
        """Return a page of memories. With a text, the best match is first; `order` breaks ties."""
        listing, now = self._memory_queries(selection), time.time_ns()
        if not text.strip():
            page = listing.page(group, order, now, start, limit)
            return Slice(self._tallies(page.items), page.start, page.total)
        query = Query(text)
        named = self.lookup.memory_ids_starting(query.text, BEST_MATCHES)
        found = self._tallies(listing.like(query, named, group, order, now))
        return search_results.page_of_memories(query, found, start, limit)

    def content(self, id_: str) -> Any:
        """Return a memory's latest text, or None if it is not known."""
        return self._inquiry().history.memory(id_).state.content

    def prefetch_memories(self, ids: Iterable[str]) -> None:
        """Read memories together, so that `content` needs no query for each."""
        self._inquiry().history.fetch(ids)

    @gc_paused()
    def story(self, id_: str, at: str | None = None) -> Story:
        """Return a memory's history, up to now or to the end of the turn `at`."""
        id_ = self.resolve("memory", id_)
        if at is None:
            return story(id_, self._inquiry(), self.lookup, None, time.time_ns())
        scene, inquiry = self._scene(at)
        return story(id_, inquiry, self.lookup, scene.last.position, scene.last.ended)

    def reach(self, memory: Story, start: int, limit: int) -> Slice[tuple[TurnSummary, list[Fact]]]:
        """Return the turns that retrieved a memory, or loaded it or a descendant, newest first."""
        keys = cut(self.lookup.reached(memory.id, memory.descendants), limit, start)
        descendants = set(memory.descendants)
        turns = [
            (
                turn,
                [f for f in scene.facts if f.id == memory.id or (f.id in descendants and f.loaded)],
            )
            for scene in self._inquiry().load(keys.items)
            if (turn := scene.turn)
        ]
        return Slice(turns, keys.start, keys.total)

    @gc_paused()
    def lineage(self, ids: Collection[str], turn: str | None, limit: int, fits: Fits) -> Lineage:
        """Return the lineage at the end of a turn, or now. `ids` are in order of importance."""
        if turn is not None:
            scene, inquiry = self._scene(turn)
            return lineage(ids, inquiry, scene.last.position, scene.last.ended, limit, fits)
        return lineage(ids, self._inquiry(), None, time.time_ns(), limit, fits)

    @gc_paused()
    def relatives(self, id_: str, limit: int, starts: tuple[int, int]) -> Relatives:
        return relatives(id_, self._inquiry(), time.time_ns(), limit, starts)

    def turn(self, id_: str) -> TurnSummary:
        return self.turns.turns([self.resolve("turn", id_)])[0]

    def scene(self, turn: str, inquiry: Inquiry | None = None) -> tuple[Scene, Inquiry]:
        inquiry = inquiry or self.view.inquiry()
        for scene in inquiry.load([IN_TURN + self.resolve("turn", turn)]):
            return scene, inquiry
        raise NotFound(f"The turn {turn} has just been removed from the store. Choose another.")

    def replay(self, turn: str, policy: str | None = None) -> Replay:
        chosen = self.policy(policy)
        scene, inquiry = self.scene(turn)
        cached = self.stored_findings(chosen).of_scene(scene.key)
        if cached is None:
            return replay(scene, inquiry, self.view.config.rules, chosen)
        return Replay.showing(scene, cached)

    @gc_paused()
    def why(
        self,
        turn: str | None,
        expect: str | None,
        memory: str | None = None,
        judge: Judge | None = None,
        *,
        thorough: bool = False,
    ) -> Diagnosis:
        """Find the stage at which a fact, given as text or as a memory's id, was lost.

        Without a turn, this looks at a search that was made outside any turn.
        """
        if (expect is None) == (memory is None) or not (expect or memory or "").strip():
            raise MemspanError(
                "Give either the text that you expected (--expect) or an id (--memory)."
            )
        inquiry = self._inquiry()
        if turn is None:
            scene = search_causes.search_outside_turns(expect or "", inquiry)
        else:
            scene, _ = self.scene(turn, inquiry)
        if memory is None:
            return why.why_text(expect or "", scene, inquiry, self.lookup, judge, thorough=thorough)
        return why.why_memory(self.resolve("memory", memory), scene, inquiry, self.lookup)

    def why_text_or_id(self, turn: str, expected: str) -> Diagnosis:
        """Diagnose `expected` as text, and as a memory's id if no memory has that text."""
        diagnosis = self.why(turn, expected)
        if not diagnosis.memories and self._inquiry().history.memory(expected).operations:
            return self.why(turn, None, expected)
        return diagnosis

    @gc_paused()
    def chat_history(self, scene: Scene) -> ChatHistory:
        return SessionHistory(scene, self.view.inquiry(), self.lookup).history

    def context(self, turn: str) -> TurnContext:
        """Return what filled each prompt of a turn, and what came and went."""
        return TurnContext(*self._scene(turn), self.lookup)

    @gc_paused()
    def session_context(self, session: str, start: int, limit: int) -> Slice[TurnContext]:
        """Return the same for a page of a session's turns."""
        start = first_of_page(total := self.turns.length(session), limit, start)
        keys = [IN_TURN + turn.id for turn in self.turns.in_session(session, start, limit)]
        inquiry = self._inquiry()
        return Slice(turn_contexts(inquiry.load(keys), inquiry, self.lookup), start, total)

    def knowledge(self, turn: TurnSummary, limit: int) -> Knowledge:
        (scene, inquiry), number = self._scene(turn.id), self.turns.number(turn)
        earlier = [self.turn_at(session_key(turn), number - 1)] if number > 1 else []
        previous = next(iter(inquiry.load([IN_TURN + each.id for each in earlier])), None)
        # Turns that name no session are listed together, whoever their users are.
        if previous and turn.session is None and previous.user != scene.user:
            previous = None
        tables, ended = self.view.tables, scene.last.ended
        near = within_reach(tables, turn, ended, _MEMORIES_COMPARED)
        ids = {*near.items, *(event.memory for event in scene.events)}
        ids.update(fact.id for each in (scene, previous) if each for fact in each.loaded)
        memories = Slice(inquiry.history.fetch(ids), 0, max(near.total, len(ids)))
        return knowledge(scene, previous, memories, inquiry, limit)

    def turn_at(self, session: str, number: int) -> TurnSummary:
        return self.turns.in_session(session, number - 1, 1)[0]

    def steps_around(self, turn: TurnSummary, policy: Policy, limit: int) -> Slice[SessionTurn]:
        session = session_key(turn)
        start = min(self.turns.number(turn) - 1 - limit // 2, self.turns.length(session) - limit)
        return self._steps(session, start, limit, policy)

    def timeline(
        self,
        session: str,
        policy: Policy,
        turns: range,
        rows: range,
        search: str = "",
        first: str | None = None,
    ) -> tuple[Slice[SessionTurn], Slice[TimelineRow]]:
        """Return the timeline's columns and rows within the two ranges, which count from 0."""
        steps = self._steps(session, turns.start, len(turns), policy)
        scenes = self._inquiry().load([IN_TURN + step.turn.id for step in steps.items])
        suspects = {IN_TURN + step.turn.id: step.suspect for step in steps.items}
        columns = [(scene, suspects[scene.key]) for scene in scenes]
        return steps, timeline(columns, rows, time.time_ns(), search, first)

    def _inquiry(self) -> Inquiry:
        """Return this thread's cached inquiry: the sections of a page read the same memories."""
        revision = self.view.tables.revision()
        if getattr(self._local, "revision", None) != revision:
            self._local.revision, self._local.inquiry = revision, self.view.inquiry(self._progress)
        inquiry: Inquiry = self._local.inquiry
        return inquiry

    def _scene(self, turn: str) -> tuple[Scene, Inquiry]:
        return self.scene(turn, self._inquiry())

    def _newest_scenes(
        self, selection: Selection, limit: int | None, batch: int, shared: Inquiry | None = None
    ) -> Iterator[tuple[Scene, Inquiry]]:
        """Without a `shared` inquiry, each batch gets a new one, which bounds memory use."""
        keys = self.turns.newest_keys(selection, limit)
        for start in range(0, len(keys), batch):
            inquiry = shared or self.view.inquiry()
            yield from ((scene, inquiry) for scene in inquiry.load(keys[start : start + batch]))

    def _unseen(self, selection: Selection) -> Unseen | None:
        inquiry = self.view.inquiry()
        newest = self._newest_scenes(selection, _SEARCHED_FOR_HISTORY, _SCENES_PER_LOAD, inquiry)
        return find_unseen(self.turns.totals(selection), self.lookup.totals(), newest)

    def _finding_queries(self, policy: Policy, ruleset: Ruleset) -> FindingQueries:
        rules = self.view.active_rules(policy)
        return FindingQueries(*ruleset, rules, self.settings)

    def _steps(self, session: str, start: int, limit: int, policy: Policy) -> Slice[SessionTurn]:
        start = first_of_page(total := self.turns.length(session), limit, start)
        turns = self.turns.in_session(session, start, limit)
        suspects = self.findings(policy).suspects_among([turn.id for turn in turns])
        steps = [SessionTurn(n, t, suspects.get(t.id)) for n, t in enumerate(turns, start + 1)]
        return Slice(steps, start, total)

    def _new_memory_queries(self, selection: Selection) -> MemoryQueries:
        classify = functools.partial(Status.of, own_words=self.settings.status_words)
        return MemoryQueries(self.view.tables, selection, classify)

    def _tallies(self, rows: list[tuple[Any, ...]]) -> list[Tally]:
        memories = self._inquiry().history.fetch(id_ for id_, *_ in rows)
        return [Tally(memory, *row[1:]) for memory, row in zip(memories, rows, strict=True)]
