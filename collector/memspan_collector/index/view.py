"""An index that is up to date, whether it is a local file or tables in ClickHouse."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import NamedTuple

from memspan_collector import embedding_model
from memspan_collector.history.history import History
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy, Settings
from memspan_collector.history.source import Meaning
from memspan_collector.index.database import Database
from memspan_collector.index.history_source import IndexHistorySource, fetch_scenes
from memspan_collector.index.tables import Tables, hashed
from memspan_collector.model import Operation, Rejection, TextPair
from memspan_collector.progress import Progress, no_progress
from memspan_collector.rules import findings
from memspan_collector.rules.rule import Rule
from memspan_collector.storage import Storage
from memspan_collector.store.interface import Store

_REJECTIONS_LISTED = 20


@dataclass(frozen=True)
class CheckConfig:
    rules: Sequence[Rule]
    settings: Settings
    version: str
    """Changes whenever the code of a plug-in rule or a user's rule may have changed."""
    reproducible: bool
    """Whether another process can load the same rules; false for rules passed as objects."""

    def digest(self, policy: Policy) -> int:
        """Hash all that findings depend on, beside the store. Any machine gets the same number."""
        settings = self.settings
        tuning = (settings.thresholds, sorted(settings.status_words.items()), settings.suppressions)
        return hashed(repr((policy, _memspan_version(), self.version, tuning)))


class StoreFacts(NamedTuple):
    """What queries need from the store, beside its spans."""

    rejections: tuple[int, list[Rejection]]
    verdicts: Mapping[TextPair, bool]

    @staticmethod
    def of(store: Store) -> StoreFacts:
        return StoreFacts(store.rejections(_REJECTIONS_LISTED), store.verdicts())

    @property
    def verdicts_digest(self) -> int:
        return hashed(repr(sorted(self.verdicts.items())))


class Ruleset(NamedTuple):
    """Where the findings of one policy are."""

    tables: Tables
    id: int
    """0 if nothing was checked under the policy."""


class IndexView(ABC):
    """Other processes may go on updating the index. Thread-safe."""

    _source = IndexHistorySource

    def __init__(
        self, tables: Tables, storage: Storage, config: CheckConfig, facts: StoreFacts
    ) -> None:
        self.tables, self.storage, self.config, self.facts = tables, storage, config, facts
        self.revision = (tables.revision(), facts)

    @abstractmethod
    def check(
        self, policy: Policy, selection: Selection, progress: Progress, *, retry: bool = False
    ) -> Ruleset:
        """Check the selected scenes that need it; with `retry`, also those where a rule raised."""

    @abstractmethod
    def known_ruleset(self, policy: Policy) -> Ruleset:
        """Return the findings so far, without running any rule."""

    @abstractmethod
    def _embedding_cache(self) -> tuple[Database, int]:
        """Return the local index that keeps vectors, and its reset id."""

    def fetch(self, keys: Collection[str]) -> list[Operation]:
        with self.storage.open_to_read() as store:
            return fetch_scenes(self.tables, store, keys)

    def inquiry(self, progress: Progress = no_progress) -> Inquiry:
        source = self._source(self.tables, self.fetch, lambda: self._meaning(progress))
        history = History((), self.config.settings.status_words, source)
        return Inquiry(history, self.config.settings, self.facts.verdicts)

    def active_rules(self, policy: Policy) -> list[Rule]:
        return findings.active(self.config.rules, policy)

    def _meaning(self, progress: Progress) -> Meaning | None:
        if (model := embedding_model.load(self.config.settings.embedding_model)) is None:
            return None
        from memspan_collector.index.embeddings import Embeddings  # needs the `semantic` extra

        return Embeddings(model, *self._embedding_cache(), progress)


@functools.cache
def _memspan_version() -> str | None:
    """Return the installed version. Any release may change a rule, so findings are keyed by it."""
    return next((found.version for found in metadata.distributions(name="memspan")), None)
