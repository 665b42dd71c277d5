"""One project's index: updating it from the store, and running the checks that it caches."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata

from memspan_collector import embedding_model
from memspan_collector.errors import MemspanError
from memspan_collector.history.history import History
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy, Settings
from memspan_collector.history.source import Meaning
from memspan_collector.index import build, checking, workers
from memspan_collector.index.checking import Checker
from memspan_collector.index.database import Database, hashed
from memspan_collector.index.history_source import IndexHistorySource, fetch_scenes
from memspan_collector.model import Operation, Rejection, TextPair
from memspan_collector.progress import Progress, no_progress
from memspan_collector.rules import findings, plugins
from memspan_collector.rules.rule import Rule
from memspan_collector.storage import Storage

LONG_CHECK = 10_000
"""From this many scenes on, a second process is worth starting."""
_POLL_SECONDS = 0.5
_REJECTIONS_LISTED = 20


@dataclass(frozen=True)
class CheckConfig:
    rules: Sequence[Rule]
    settings: Settings
    version: str
    """Changes whenever the code of a plug-in rule or a user's rule may have changed."""
    reproducible: bool
    """Whether another process can load the same rules; false for rules passed as objects."""


class Index:
    """The index of one store. Thread-safe."""

    def __init__(self, storage: Storage, config: CheckConfig) -> None:
        self._storage, self._config = storage, config
        self._lock = threading.Lock()
        self._databases: dict[bool, Database] = {}

    def update(self, progress: Progress) -> IndexView:
        has_data = self._storage.has_data
        with self._storage.open(progress) as store:
            with self._lock:
                if has_data not in self._databases:
                    # Looking at a project with no data must not leave files behind.
                    self._databases[has_data] = Database(self._storage.index if has_data else None)
            database = self._databases[has_data]
            build_id = build.update(database, store, progress) if has_data else database.prepare("")
            rejections, verdicts = store.rejections(_REJECTIONS_LISTED), store.verdicts()
        return IndexView(database, build_id, self._storage, self._config, rejections, verdicts)

    def wipe(self) -> None:
        """Erase every byte of the index's files. The next query rebuilds the index."""
        for path in self._storage.indexes():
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


class IndexView:
    """An updated index, which other processes may go on updating. Thread-safe."""

    def __init__(
        self,
        database: Database,
        build_id: int,
        storage: Storage,
        config: CheckConfig,
        rejections: tuple[int, list[Rejection]],
        verdicts: Mapping[TextPair, bool],
    ) -> None:
        self.database, self._build_id = database, build_id
        self.storage, self.config, self.rejections = storage, config, rejections
        self.revision = (database.revision(), rejections, verdicts)
        self._verdicts = verdicts

    def fetch(self, keys: Collection[str]) -> list[Operation]:
        with self.storage.open_to_read() as store:
            return fetch_scenes(self.database, store, keys)

    def inquiry(self, progress: Progress = no_progress) -> Inquiry:
        source = IndexHistorySource(self.database, self.fetch, lambda: self._meaning(progress))
        history = History((), self.config.settings.status_words, source)
        return Inquiry(history, self.config.settings, self._verdicts)

    def check(self, policy: Policy, selection: Selection, progress: Progress) -> int:
        """Check the selected scenes that need it, and return the id of the policy's ruleset."""
        checker, storage = self.checker(policy), self.storage
        waiting = checker.waiting(selection)
        can_be_shared = self.config.reproducible and storage.index == self.database.path
        with contextlib.ExitStack() as stack:
            if len(waiting) >= LONG_CHECK and can_be_shared and storage.is_a_file:
                task = (self.config.settings, policy, selection)
                stack.enter_context(workers.running(_check_in_reverse, storage, *task))
            checker.run(waiting, progress)
        return checker.ruleset

    def known_ruleset(self, policy: Policy) -> int:
        """Return the id of the policy's ruleset, or 0 if nothing was checked under it."""
        return checking.known_ruleset(self.database, self._digest(policy))

    def checker(self, policy: Policy) -> Checker:
        database, digest, rules = self.database, self._digest(policy), self.active_rules(policy)
        ruleset = checking.ruleset_for(database, digest, self.config.reproducible)

        def confirm() -> None:
            is_kept = checking.known_ruleset(database, digest) == ruleset
            if not is_kept or database.build_id() != self._build_id:
                raise MemspanError(
                    "Another command, such as `erase` or `prune`, cleared the findings during the "
                    "check. Run it again."
                )

        return Checker(database, self.fetch, self.inquiry, rules, ruleset, confirm)

    def active_rules(self, policy: Policy) -> list[Rule]:
        return findings.active(self.config.rules, policy)

    def _meaning(self, progress: Progress) -> Meaning | None:
        if (model := embedding_model.load(self.config.settings.embedding_model)) is None:
            return None
        from memspan_collector.index.embeddings import Embeddings  # needs the `semantic` extra

        return Embeddings(model, self.database, self._build_id, progress)

    def _digest(self, policy: Policy) -> int:
        settings = self.config.settings
        tuning = (settings.thresholds, settings.status_words, settings.suppressions)
        zone = (time.tzname, time.timezone)  # evidence gives local times
        versions = (_memspan_version(), self.config.version)
        return hashed(repr((policy, versions, tuning, self._verdicts, zone)))


@functools.cache
def _memspan_version() -> str | None:
    """Return the installed version. Any release may change a rule, so findings are keyed by it."""
    return next((found.version for found in metadata.distributions(name="memspan")), None)


def keep_up_to_date(storage: Storage) -> None:
    """Update the index for ever. A collector runs this in a worker, so queries need not wait."""
    index = Index(storage, CheckConfig((), Settings(), "", reproducible=False))
    while True:
        with contextlib.suppress(MemspanError):  # the next query meets the error and reports it
            index.update(no_progress)
        time.sleep(_POLL_SECONDS)


def _check_in_reverse(
    storage: Storage, settings: Settings, policy: Policy, selection: Selection
) -> None:
    """Check the queue from its end, in a worker, while the parent process starts at the front."""
    with contextlib.suppress(MemspanError):  # the parent meets the same error and reports it
        config = CheckConfig(
            plugins.all_rules(()), settings, plugins.version(()), reproducible=True
        )
        checker = Index(storage, config).update(no_progress).checker(policy)
        checker.run(checker.waiting(selection)[::-1], no_progress)
