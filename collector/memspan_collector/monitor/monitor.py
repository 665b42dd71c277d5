"""Checks the scenes that arrive, and counts each span, turn, load and finding once.

What is published cannot be taken back, so a scene is looked at only when its spans have stopped
arriving. Everything is counted under a hash of what it is, so looking again does no harm.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from memspan.conventions import Kind
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import TURN_KINDS
from memspan_collector.history.settings import Policy
from memspan_collector.index.build import SCENES_PER_BATCH
from memspan_collector.index.tables import hashed
from memspan_collector.model import Form
from memspan_collector.monitor import metrics
from memspan_collector.monitor.metrics import Sample
from memspan_collector.monitor.state import CHECKED_UNTIL, HAS_CAUGHT_UP, LOST_SPANS, State
from memspan_collector.progress import no_progress
from memspan_collector.queries.dataset import Dataset
from memspan_collector.queries.findings import FindingQueries
from memspan_collector.queries.queries import Queries
from memspan_collector.rules.findings import Finding

SETTLE_SECONDS = 2.0
"""How long a scene must be quiet. Other processes' spans, sent twice a second, may bear on it."""
INCOMPLETE_SECONDS = 30.0
"""How long to wait for a turn's end, its missing spans, or the retry of a write."""
_MAY_CLEAR = ("lost-write", "telemetry-gap")
"""The rules whose findings a retry, a confirmation or a late span often removes."""
BURST_SCENES = 500
_MAX_BURST_SECONDS = 30
"""While this many scenes arrive in each step, and for so long, they are only indexed. Queries
wait for the index, and checking would compete with it."""

_STORE_EPOCH, _STORE_CURSOR, _FINDINGS_CURSOR = "store epoch", "store cursor", "findings cursor"


class Step(NamedTuple):
    samples: list[Sample]
    findings: list[Finding]
    """The samples and findings are those that no earlier step has returned."""
    has_more: bool


class Monitor:
    def __init__(self, dataset: Dataset, policy: Policy, state: State) -> None:
        self._dataset, self._policy, self._state = dataset, policy, state
        self._last_check = time.time()
        self._queries: Queries | None = None

    def step(self) -> Step:
        """Do one batch of work, so that a long backlog does not hold up indexing."""
        state, now = self._state, time.time()
        is_burst = self._queue_arrivals(now) >= BURST_SCENES
        # The monitor follows findings as they are stored, so it checks in an index of its own.
        view = self._dataset.index.update(no_progress)
        if is_burst and now < self._last_check + _MAX_BURST_SECONDS:
            return Step([], [], has_more=True)
        self._last_check = now
        checker = view.checker(self._policy)
        has_more = checker.run_one_batch()
        if self._queries is None or self._queries.revision != view.revision:
            self._queries = Queries(view)
        queries, found = self._queries, self._queries.stored_findings(self._policy)
        # A late span may give an old scene a new finding.
        scenes, cursor = checker.found_since(state.get(_FINDINGS_CURSOR))
        if scenes:
            with state.writing():
                state.wait(dict.fromkeys(scenes, now), SETTLE_SECONDS, restart=False)
                state.put(_FINDINGS_CURSOR, cursor)
        due = state.due(now, SCENES_PER_BATCH)
        samples, findings = self._count(due, queries, found, now)
        has_more = has_more or len(due) == SCENES_PER_BATCH
        with state.writing():
            state.put(CHECKED_UNTIL, min(state.oldest_arrival() or now, now))
            state.put(LOST_SPANS, queries.health.lost_spans)
            if not has_more:
                state.put(HAS_CAUGHT_UP, True)
        return Step(samples, findings, has_more)

    def _queue_arrivals(self, now: float) -> int:
        """Queue the scenes that have changed in the store, and return how many did."""
        state, arrived = self._state, 0
        with self._dataset.storage.open() as store:
            epoch = store.epoch() if self._dataset.storage.has_data else ""
            cursor = state.get(_STORE_CURSOR) if state.get(_STORE_EPOCH) == epoch else None
            is_backlog = not state.get(HAS_CAUGHT_UP)
            while (changes := store.changes(cursor)).cursor != cursor:
                # What was there before the first start has settled already, unless it is recent.
                arrivals = {
                    key: min(ended / 1e9, now) if is_backlog else now
                    for key, ended in changes.scenes.items()
                }
                with state.writing():
                    state.wait(arrivals, SETTLE_SECONDS, restart=True)
                    state.put(_STORE_EPOCH, epoch)
                    state.put(_STORE_CURSOR, cursor := changes.cursor)
                arrived += len(arrivals)
        return arrived

    def _count(
        self, due: dict[str, float], queries: Queries, found: FindingQueries, now: float
    ) -> tuple[list[Sample], list[Finding]]:
        samples: dict[int, list[Sample]] = {}
        findings: dict[int, tuple[str, Finding]] = {}
        held, done = set(), due.keys() - found.unchecked(due)
        for scene in queries.view.inquiry().load(sorted(done)):
            identity, may_wait = _identity(scene), now < due[scene.key] + INCOMPLETE_SECONDS
            for op in scene.operations:
                if of_operation := list(metrics.of_operation(op)):
                    samples[hashed(f"span {op.span}")] = of_operation
            if scene.turn is not None:
                samples[hashed(f"turn {identity}")] = [Sample(metrics.TURNS)]
                if may_wait and not _is_complete(scene):
                    held.add(scene.key)
                    continue
            for memory, load in metrics.of_loads(scene):
                samples[hashed(f"{load.metric.name} {identity} {memory}")] = [load]
            if (of_scene := found.of_scene(scene.key)) is None:  # another process has changed it
                done.discard(scene.key)
            for id_, finding in by_id(scene, of_scene or ()).items():
                if may_wait and finding.rule in _MAY_CLEAR:
                    held.add(scene.key)
                else:
                    samples[id_], findings[id_] = (
                        [metrics.of_finding(finding)],
                        (scene.key, finding),
                    )
        with self._state.writing():
            new = self._state.count(samples)
            findings = {id_: found_in for id_, found_in in findings.items() if id_ in new}
            self._state.add_unsent((id_, key) for id_, (key, _) in findings.items())
            self._state.hold(held, INCOMPLETE_SECONDS)
            self._state.release(done - held)
        return [s for group in new.values() for s in group], [f for _, f in findings.values()]


def by_id(scene: Scene, findings: Iterable[Finding]) -> dict[int, Finding]:
    """Key a scene's findings by ids that outlast the index, and any change of wording."""
    identity, seen, keyed = _identity(scene), Counter[str](), {}
    for finding in findings:
        seen[name := f"finding {identity} {finding.problem} {finding.severity}"] += 1
        keyed[hashed(f"{name} {seen[name]}")] = finding
    return keyed


def _is_complete(scene: Scene) -> bool:
    """An inferred turn ends after each model call, so one that has only asked a router goes on."""
    if not scene.finished or scene.missing_spans:
        return False
    if scene.turn is None or scene.turn.inferred is None:
        return True
    has_main_call = any(op.purpose is None for op in scene.of_kind(Kind.PROMPT))
    return scene.last.kind is Kind.TURN and (has_main_call or not scene.of_kind(Kind.PROMPT))


def _identity(scene: Scene) -> str:
    """Another sender's turn is known by a span, since its id changes when its root span arrives."""
    if scene.operations[0].form is not Form.ASSEMBLED:
        return scene.key
    return next((op.span for op in scene.operations if op.kind not in TURN_KINDS), scene.key)
