"""Answers a reader from the derived tables, when workers have published all that it needs."""

from __future__ import annotations

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy
from memspan_collector.index.database import VERSION, Database
from memspan_collector.index.index import Index
from memspan_collector.index.shared.read_ahead import ReadAheadSource
from memspan_collector.index.shared.tables import SharedTables
from memspan_collector.index.view import IndexView, Ruleset, StoreFacts
from memspan_collector.progress import Progress
from memspan_collector.store.clickhouse.builds import Build
from memspan_collector.store.clickhouse.store import ClickHouseStore

_POLL_SECONDS = 0.2
_WAITING = "Waiting for the workers"
_log = logging.getLogger("memspan")


class SharedIndex:
    """The workers' tables, with a local index to fall back on. Thread-safe."""

    def __init__(self, local: Index) -> None:
        self.local = local
        self._explained: set[str] = set()

    def update(self, progress: Progress, max_age: int = 0) -> IndexView:
        """Return a view that has every span stored so far, from whichever index can give one.

        With `max_age`, running workers' tables may lack the spans of that many seconds.
        """
        return self.from_workers(progress, max_age) or self.local.update(progress)

    def from_workers(
        self, progress: Progress, max_age: int = 0, policy: Policy | None = None
    ) -> SharedView | None:
        """Wait for the workers to catch up, and return a view of their tables.

        Return None if no set of workers covers every share, or none checks the given `policy`.
        """
        storage, config = self.local.storage, self.local.config
        if storage.is_a_file:
            return None
        with storage.open(progress) as store:
            assert isinstance(store, ClickHouseStore)
            if not (builds := store.builds.all()):
                return None
            goal, days = _Goal.of(store, max_age), store.connection.address.days
            if self.local.path.is_file():  # it may hold text that has since been erased
                self.local.database().prepare(goal.epoch)
            wanted = config.digest(policy or config.settings.policy)
            while True:
                usable = [b for b in builds if (b.index_version, b.days) == (VERSION, days)]
                usable = [b for b in usable if policy is None or wanted in b.rulesets]
                if chosen := _one_for_each_share(filter(goal.is_met_by, usable), wanted):
                    progress(_WAITING, goal.rows, goal.rows)
                    return SharedView(self, chosen, goal.facts)
                coming = (b for b in usable if b.is_alive or goal.is_met_by(b))
                if not (chosen := _one_for_each_share(coming, wanted)):
                    active = [b for b in builds if b.is_alive or goal.is_met_by(b)]
                    self._explain(_why_not(active, days, policy))
                    return None
                done = min(build.rows if build.epoch == goal.epoch else 0 for build in chosen)
                progress(_WAITING, max(0, min(done, goal.rows - 1)), goal.rows or 1)
                time.sleep(_POLL_SECONDS)
                if (store.epoch(), store.verdicts()) != (goal.epoch, goal.facts.verdicts):
                    goal = _Goal.of(store, max_age)
                builds = store.builds.all()

    def _explain(self, cause: str) -> None:
        if cause not in self._explained:
            self._explained.add(cause)
            _log.warning("memspan: %s, so this machine builds an index of its own.", cause)


class _Goal(NamedTuple):
    """The state of the store that a reader wants to see."""

    epoch: str
    now: int
    rows: int
    facts: StoreFacts
    recent_enough: int | None
    """A running worker will do if its last complete pass began at this second or later."""

    @staticmethod
    def of(store: ClickHouseStore, max_age: int) -> _Goal:
        epoch, since = store.epoch(), store.now - max_age if max_age else None
        return _Goal(epoch, store.now, store.count_rows(), StoreFacts.of(store), since)

    def is_met_by(self, build: Build) -> bool:
        if build.is_retired or build.epoch != self.epoch or (build.ends or math.inf) <= self.now:
            return False
        since = self.recent_enough
        is_recent = since is not None and build.is_alive and build.read_at >= since
        has_verdicts = build.verdicts == self.facts.verdicts_digest
        return has_verdicts and (build.rows >= self.rows or is_recent)


class SharedView(IndexView):
    _source = ReadAheadSource

    def __init__(self, index: SharedIndex, builds: Sequence[Build], facts: StoreFacts) -> None:
        local = index.local
        super().__init__(SharedTables(local.storage, builds), local.storage, local.config, facts)
        self._index, self.builds = index, builds

    def check(
        self, policy: Policy, selection: Selection, progress: Progress, *, retry: bool = False
    ) -> Ruleset:
        if (ruleset := self.known_ruleset(policy)).id:
            return ruleset
        index = self._index
        other = index.from_workers(progress, policy=policy) or index.local.update(progress)
        return other.check(policy, selection, progress, retry=retry)

    def known_ruleset(self, policy: Policy) -> Ruleset:
        digest = self.config.digest(policy)
        is_checked = all(digest in build.rulesets for build in self.builds)
        return Ruleset(self.tables, digest if is_checked else 0)

    def _embedding_cache(self) -> tuple[Database, int]:
        database = self._index.local.database()
        return database, database.prepare(self.builds[0].epoch)


def _one_for_each_share(builds: Iterable[Build], ruleset: int) -> list[Build]:
    """Return builds that together hold every scene once, if possible with the wanted ruleset."""

    def preference(build: Build) -> tuple[bool, int, int]:
        return ruleset in build.rulesets, build.rows, build.id

    by_count: dict[int, dict[int, Build]] = defaultdict(dict)
    for build in sorted(builds, key=preference):
        number, count = build.share
        by_count[count][number] = build
    complete = (
        [found[number] for number in sorted(found)]
        for count, found in by_count.items()
        if len(found) == count
    )
    return max(complete, key=lambda chosen: min(map(preference, chosen)), default=[])


def _why_not(active: Sequence[Build], days: int | None, policy: Policy | None) -> str:
    """Say why the builds that are current, or whose workers are running, will not do."""
    if policy is not None:
        return f"the workers do not check the {policy} policy with these rules and settings"
    if not active:
        return "no worker is running, and the workers' tables are out of date"
    if all(build.index_version != VERSION for build in active):
        return "the workers run another version of memspan"
    if all(build.days != days for build in active):
        return "the workers' URL has another ?days= window"
    shares = sorted({f"{build.share[0]}/{build.share[1]}" for build in active})
    return f"there are workers only for the shares {', '.join(shares)}"
