"""A local index: updating it from the store, and running the checks that it caches."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from pathlib import Path

from memspan_collector.errors import MemspanError
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy, Settings
from memspan_collector.index import build, checking, second_process
from memspan_collector.index.checking import Checker
from memspan_collector.index.database import Database
from memspan_collector.index.share import Share
from memspan_collector.index.tables import hashed
from memspan_collector.index.view import CheckConfig, IndexView, Ruleset, StoreFacts
from memspan_collector.progress import Progress, no_progress
from memspan_collector.rules import plugins
from memspan_collector.storage import Storage

LONG_CHECK = 10_000
"""From this many scenes on, a second process is worth starting."""
_POLL_SECONDS = 0.5


class Index:
    """The local index of one store, or a worker's index for its `share`. Thread-safe."""

    def __init__(
        self,
        storage: Storage,
        config: CheckConfig,
        share: Share | None = None,
        path: Path | None = None,
    ) -> None:
        self.storage, self.config, self._share = storage, config, share
        self.path = path or storage.index
        self._lock = threading.Lock()
        self._databases: dict[bool, Database] = {}

    def database(self, has_data: bool = True) -> Database:
        with self._lock:
            if has_data not in self._databases:
                # Looking at a project with no data must not leave files behind.
                self._databases[has_data] = Database(self.path if has_data else None)
            return self._databases[has_data]

    def update(self, progress: Progress) -> LocalView:
        has_data = self.storage.has_data
        with self.storage.open(progress) as store:
            database = self.database(has_data)
            if has_data:
                reset_id = build.update(database, store, progress, self._share)
            else:
                reset_id = database.prepare("")
            return LocalView(database, reset_id, self.storage, self.config, StoreFacts.of(store))

    def wipe(self) -> None:
        """Erase every byte of the index's files. The next query rebuilds the index."""
        for path in self.storage.indexes():
            database = Database(path)
            if database.path != path:
                raise MemspanError(
                    f"Cannot change {path}, so it still holds the old text. Delete it and its -wal "
                    "file, or run this command again as its owner."
                )
            # A random epoch forces a reset even if a reader has refilled a wiped index.
            database.prepare(os.urandom(16).hex())
            if not database.shrink():
                raise MemspanError(
                    f"Another program is in the middle of reading {database.path}, so its files "
                    "still hold the old bytes. Close that program and run this command again."
                )


class LocalView(IndexView):
    def __init__(
        self,
        database: Database,
        reset_id: int,
        storage: Storage,
        config: CheckConfig,
        facts: StoreFacts,
    ) -> None:
        super().__init__(database, storage, config, facts)
        self.database, self.reset_id = database, reset_id

    def check(
        self, policy: Policy, selection: Selection, progress: Progress, *, retry: bool = False
    ) -> Ruleset:
        checker, storage = self.checker(policy), self.storage
        if retry:
            checker.requeue_failures()
        waiting = checker.waiting(selection)
        can_be_shared = self.config.reproducible and storage.index == self.database.path
        with contextlib.ExitStack() as stack:
            if len(waiting) >= LONG_CHECK and can_be_shared and storage.is_a_file:
                task = (self.config.settings, policy, selection)
                stack.enter_context(second_process.running(_check_in_reverse, storage, *task))
            checker.run(waiting, progress)
        return Ruleset(self.database, checker.ruleset)

    def known_ruleset(self, policy: Policy) -> Ruleset:
        return Ruleset(self.database, checking.known_ruleset(self.database, self._digest(policy)))

    def checker(self, policy: Policy) -> Checker:
        database, digest, rules = self.database, self._digest(policy), self.active_rules(policy)
        ruleset = checking.ruleset_for(database, digest, self.config.reproducible)

        def confirm() -> None:
            is_kept = checking.known_ruleset(database, digest) == ruleset
            if not is_kept or database.reset_id() != self.reset_id:
                raise MemspanError(
                    "Another command, such as `erase` or `prune`, cleared the findings during the "
                    "check. Run it again."
                )

        return Checker(database, self.fetch, self.inquiry, rules, ruleset, confirm)

    def _embedding_cache(self) -> tuple[Database, int]:
        return self.database, self.reset_id

    def _digest(self, policy: Policy) -> int:
        return hashed(f"{self.config.digest(policy)} {self.facts.verdicts_digest}")


def keep_up_to_date(storage: Storage) -> None:
    """Keep the index up to date, in a second process of `collect`, so queries need not wait."""
    index = Index(storage, CheckConfig((), Settings(), "", reproducible=False))
    while True:
        with contextlib.suppress(MemspanError):  # the next query meets the error and reports it
            index.update(no_progress)
        time.sleep(_POLL_SECONDS)


def _check_in_reverse(
    storage: Storage, settings: Settings, policy: Policy, selection: Selection
) -> None:
    """Check the queue from its end, while the parent process starts at the front."""
    with contextlib.suppress(MemspanError):  # the parent meets the same error and reports it
        config = CheckConfig(
            plugins.all_rules(()), settings, plugins.version(()), reproducible=True
        )
        checker = Index(storage, config).update(no_progress).checker(policy)
        checker.run(checker.waiting(selection)[::-1], no_progress)
