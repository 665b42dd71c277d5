"""Opens a project's store, settings and index, for `Project`, the CLI and the viewer."""

from collections.abc import Iterable
from pathlib import Path

from memspan_collector import config as config_file
from memspan_collector.index.index import Index
from memspan_collector.index.shared.view import SharedIndex
from memspan_collector.index.view import CheckConfig
from memspan_collector.progress import Progress, no_progress
from memspan_collector.queries.queries import Queries
from memspan_collector.rules import plugins
from memspan_collector.rules.rule import Rule
from memspan_collector.storage import PathLike, Storage


class Dataset:
    """Takes the arguments of `Project`. No spans are read until `queries` is called."""

    def __init__(
        self,
        dir: PathLike | None = None,
        db: str | None = None,
        config: PathLike | None = None,
        rules: Iterable[Rule] = (),
        progress: Progress = no_progress,
        *,
        window: bool = True,
    ) -> None:
        self.storage = Storage(dir, db, window=window)
        self.folder, self.progress = self.storage.folder, progress
        own = list(rules)
        self.rules = all_rules = plugins.all_rules(own)
        self.settings = config_file.load(
            None if config is None else Path(config),
            near=(Path.cwd(), self.folder.parent),
            rule_ids=[rule.id for rule in all_rules],
        )
        checks = CheckConfig(all_rules, self.settings, plugins.version(own), reproducible=not own)
        self.index = Index(self.storage, checks)
        self._shared = SharedIndex(self.index)
        self._cached: Queries | None = None

    def queries(self) -> Queries:
        """Return queries on every span so far. This is quick when nothing is new."""
        return Queries(self._shared.update(self.progress), self.progress)

    def local_queries(self) -> Queries:
        """Like `queries`, but never on workers' tables, which change with no transaction."""
        return Queries(self.index.update(self.progress), self.progress)

    def cached_queries(self, progress: Progress = no_progress, max_age: int = 0) -> Queries:
        """Like `queries`, but return the same object, with its caches, until the data changes.

        To spare a wait for workers, the spans of the last `max_age` seconds may be missing.
        """
        view, cached = self._shared.update(progress, max_age), self._cached
        if cached is None or cached.revision != view.revision:
            cached = self._cached = Queries(view)
            _ = cached.health  # read now, so that the counts are those of this revision
        return cached
