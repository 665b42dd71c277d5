"""`memspan worker`: derives turns, memories and findings, and publishes them to ClickHouse.

A worker keeps a local index as its working state. It has to know every memory's past, so it reads
all spans. It keeps turns' text and totals, runs the rules and publishes scenes only for its own
share. The worker of the first share also publishes the memories.
"""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from memspan_collector.errors import MemspanError
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy
from memspan_collector.index import checking
from memspan_collector.index.database import VERSION
from memspan_collector.index.index import Index, LocalView
from memspan_collector.index.share import Share
from memspan_collector.index.shared import schema
from memspan_collector.index.shared.publisher import Publisher
from memspan_collector.index.view import CheckConfig
from memspan_collector.progress import Progress, no_progress
from memspan_collector.storage import Storage
from memspan_collector.store.clickhouse import feed
from memspan_collector.store.clickhouse.builds import REPORT_SECONDS, Build
from memspan_collector.store.clickhouse.cleanup import DAY
from memspan_collector.store.clickhouse.store import ClickHouseStore, edition_of

_PREPARE_SECONDS = 6 * 3600
_PREPARE_POLL_SECONDS = 60
_FAILURES_TOLERATED = 3
_log = logging.getLogger("memspan")


class _Outdated(Exception):
    """`erase`, `prune` or midnight has changed the visible history, so the build starts again."""


class Worker:
    def __init__(
        self, storage: Storage, config: CheckConfig, policies: Sequence[Policy], share: Share
    ) -> None:
        self._storage, self._config, self._policies, self._share = storage, config, policies, share
        self._rulesets = tuple(map(config.digest, policies))
        self._index: Index | None = None
        self._build: Build | None = None
        self._dropped: set[tuple[int, bool]] = set()
        self._failures = 0
        self._reported_at = 0.0
        self._tomorrow: tuple[int, Worker] | None = None
        self._stopped = threading.Event()

    def catch_up(self, progress: Progress) -> Build:
        """Publish all that follows from the spans stored so far."""
        try:
            while True:
                with contextlib.suppress(_Outdated):
                    build, self._failures = self._take_turn(progress), 0
                    return build
        except MemspanError:
            self._failures += 1
            if self._failures >= _FAILURES_TOLERATED:
                self._report_not_running()
            raise

    def _take_turn(self, progress: Progress) -> Build:
        """Two workers with one share and one data folder take turns with one index."""
        from filelock import FileLock  # needs the `clickhouse` extra

        with self._storage.open(progress) as store:
            assert isinstance(store, ClickHouseStore)
            index, day = self._index_for(store), store.day
            with FileLock(f"{index.database().path}-lock", mode=0o600):
                epoch = store.epoch()
                if store.day != day:
                    raise _Outdated
                return self._pass(store, index, epoch, progress)

    def prepare_tomorrow(self) -> None:
        """In the hours before a midnight that ends the epoch, make the next build on a thread.

        At midnight `catch_up` takes over that build's index, so readers need not wait for one.
        """
        with self._opened() as store:
            ends, day = store.epoch_ends, store.day + 1
            if ends is None or ends - store.now > _PREPARE_SECONDS:
                return
        if self._tomorrow is None or self._tomorrow[0] != day:
            worker = Worker(self._storage.as_of(day), self._config, self._policies, self._share)
            self._tomorrow = day, worker
            threading.Thread(target=worker._run_until, args=(ends,), daemon=True).start()

    def stop(self) -> None:
        """Tell readers not to wait for this worker."""
        self._stopped.set()
        if self._tomorrow is not None:
            self._tomorrow[1].stop()
        self._report_not_running()

    def _report_not_running(self) -> None:
        if self._build is not None:
            # If the store is down, readers notice the worker's silence instead.
            with contextlib.suppress(MemspanError), self._opened() as store:
                store.builds.report(replace(self._build, is_running=False))

    def _run_until(self, midnight: int) -> None:
        while not self._stopped.is_set():
            try:
                with self._opened() as store:
                    if store.now >= midnight:
                        return
                self.catch_up(no_progress)
            except MemspanError as error:
                _log.warning("memspan: cannot prepare tomorrow's tables yet. %s", error)
            self._stopped.wait(_PREPARE_POLL_SECONDS)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[ClickHouseStore]:
        with self._storage.open_to_read() as store:
            assert isinstance(store, ClickHouseStore)
            yield store

    def _index_for(self, store: ClickHouseStore) -> Index:
        """Return the index for the store's day, and delete those of past days with their text."""
        share, base, day = self._share, self._storage.index, store.day if store.epoch_ends else 0
        stem = f"{base.stem}.worker-{share.number}-of-{share.of}-day-"
        path = base.with_name(f"{stem}{day}.index")
        if self._index is None or self._index.path != path:
            self._index = Index(self._storage, self._config, share, path)
            wanted = (day, store.now // DAY, store.now // DAY + 1) if day else (day,)
            for old in base.parent.glob(f"{stem}*"):
                if not old.name.startswith(tuple(f"{stem}{each}.index" for each in wanted)):
                    with contextlib.suppress(OSError):  # Windows keeps a file that is open
                        old.unlink()
        return self._index

    def _pass(self, store: ClickHouseStore, index: Index, epoch: str, progress: Progress) -> Build:
        is_first, database, connection = self._build is None, index.database(), store.connection
        if is_first:
            for statement in schema.create_statements(
                connection.address.database, connection.cluster
            ):
                connection.run(statement)
        read_at = store.now
        reset_id = database.prepare(epoch)
        publisher = Publisher(database, connection, self._share)
        build = self._build = self._resume(store, publisher, epoch)

        def reporting(doing: str, done: int, total: int) -> None:
            self._report(store, build)
            progress(doing, done, total)

        try:
            view = index.update(reporting)
            if view.reset_id != reset_id:
                raise _Outdated
            rulesets = self._check(view, reporting, retry=is_first)
            batch = publisher.publish(rulesets, build.expires, reporting)
        except MemspanError:
            if database.reset_id() != reset_id:  # `erase` or `prune` has emptied the index
                raise _Outdated from None
            raise
        rows = feed.rows_read(database.value("SELECT cursor FROM state"))
        done = replace(build, rows=rows, verdicts=view.facts.verdicts_digest, batch=batch)
        self._report(store, replace(done, read_at=read_at), at_once=done != build)
        return done

    def _drop_old_builds(self, store: ClickHouseStore, builds: list[Build], epoch: str) -> None:
        """Drop the builds that are retired, or that predate the last `erase` or `prune`.

        A slow worker may insert erased text into such a build after it was dropped. So it is
        dropped again once that worker has stopped.
        """
        old = [b for b in builds if b.is_retired or edition_of(b.epoch) != edition_of(epoch)]
        due = [build for build in old if (build.id, build.is_alive) not in self._dropped]
        if due and store.epoch() != epoch:  # those builds may be newer, not older
            raise _Outdated
        store.builds.drop(due)
        self._dropped = {(build.id, build.is_alive) for build in old}

    def _resume(self, store: ClickHouseStore, publisher: Publisher, epoch: str) -> Build:
        """Return the index's build if it is still good, or else a new one."""
        builds, (own, last_batch) = store.builds.all(), publisher.position()
        self._drop_old_builds(store, builds, epoch)
        store.builds.forget_silent([build for build in builds if build.id != own])
        # A lagging replica may lack the report that this process wrote.
        last = next((b for b in (*builds, self._build) if b is not None and b.id == own), None)
        if last is None or last.is_retired:
            pass
        elif last.batch > last_batch:  # the data folder was copied, or put back from a backup
            store.builds.drop([last])
        elif last.rulesets == self._rulesets:
            resumed = replace(last, is_running=True, silent_seconds=0)
            self._report(store, resumed, at_once=not last.is_alive)
            return resumed
        elif last.is_alive:
            raise MemspanError(
                f"A worker with other policies or settings is using {self._storage.folder}, or was "
                "killed in the last minute. Give each worker a --dir of its own."
            )
        days = store.connection.address.days
        new = Build(
            publisher.start_build(),
            epoch,
            store.epoch_ends,
            VERSION,
            self._share,
            days,
            self._rulesets,
        )
        self._report(store, new, at_once=True)
        return new

    def _check(self, view: LocalView, progress: Progress, *, retry: bool) -> dict[int, int]:
        """Check the share's scenes, and return the digest of each local ruleset."""
        checkers = [view.checker(policy) for policy in self._policies]
        rulesets = {c.ruleset: digest for c, digest in zip(checkers, self._rulesets, strict=True)}
        checking.keep_only(view.database, rulesets, self._share)
        for checker in checkers:
            if retry:
                checker.requeue_failures()
            checker.run(checker.waiting(Selection()), progress)
        return rulesets

    def _report(self, store: ClickHouseStore, build: Build, *, at_once: bool = False) -> None:
        if at_once or time.monotonic() > self._reported_at + REPORT_SECONDS:
            if store.epoch() != build.epoch:
                raise _Outdated
            store.builds.report(build)
            self._build, self._reported_at = build, time.monotonic()
