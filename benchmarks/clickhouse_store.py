"""What a span costs in ClickHouse, on the embedded engine, beside SQLite.

Times are CPU time of the whole process, so they include the engine's threads and its merges.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

from frame import Row
from memspan_collector.storage import Storage
from memspan_collector.store.interface import Store
from workload import Workload

_SIZES = (50_000, 500_000)
_SPANS_PER_INSERT = 2_000
_SCENES_PER_BATCH = 2_000
_ROUNDS = 9


def _seconds(call: Callable[[], object]) -> float:
    started = time.process_time()
    call()
    return time.process_time() - started


def _rest() -> None:
    """Until the engine has finished merging."""
    while _seconds(partial(time.sleep, 3)) > 0.15:
        pass


def _fill(storage: Storage, workload: Workload, spans: int) -> float:
    operations, started, generating = workload.spans(spans), time.process_time(), 0.0
    while True:
        before = time.thread_time()
        batch = list(islice(operations, _SPANS_PER_INSERT))
        generating += time.thread_time() - before
        if not batch:
            _rest()
            return time.process_time() - started - generating
        with storage.open_to_add() as store:
            store.add(batch)


def _reads(store: Store) -> dict[str, float]:
    """In milliseconds. Each round asks for other scenes, from all over the store."""
    scenes: dict[str, int] = {}
    cursor, started = None, time.process_time()
    while (changes := store.changes(cursor)).cursor != cursor:
        scenes |= changes.scenes
        cursor = changes.cursor
    following = time.process_time() - started
    keys = sorted(scenes, key=scenes.__getitem__)
    starts = [(len(keys) - _SCENES_PER_BATCH) * n // _ROUNDS for n in range(_ROUNDS)]

    def reading(count: int) -> float:
        return median(_seconds(partial(store.scenes, keys[at : at + count])) for at in starts)

    return {
        "one scene": 1e3 * reading(1),
        f"{_SCENES_PER_BATCH:,} scenes in a row": 1e3 * reading(_SCENES_PER_BATCH),
        "all changes from the start": 1e3 * following,
        "asking for changes, with none": 1e3
        * median(_seconds(partial(store.changes, cursor)) for _ in starts),
    }


def _measure(url: str) -> tuple[float, float, list[dict[str, float]]]:
    with tempfile.TemporaryDirectory() as folder:
        storage = Storage(folder, url.format(folder))
        workload, stored, writing, reads = Workload(_SIZES[-1]), 0, 0.0, []
        for size in _SIZES:
            writing += _fill(storage, workload, size - stored)
            stored = size
            with storage.open_to_read() as store:
                reads.append(_reads(store))
        storage.close()
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return sum(path.stat().st_size for path in files) / stored, stored / writing, reads


def rows() -> Iterator[Row]:
    sqlite_disk, sqlite_rate, sqlite_reads = _measure("{}/store.db")
    disk, rate, reads = _measure("chdb://{}/engine")
    small, large = (f"{size:,}" for size in _SIZES)
    what = f"ClickHouse: disk at {large} spans"
    yield Row(what, "", f"{disk:.0f} B a span", f"SQLite {sqlite_disk:.0f} B")
    what = f"ClickHouse: storing, {_SPANS_PER_INSERT:,} spans at a time"
    yield Row(what, "", f"{rate:,.0f} spans a CPU-second", f"SQLite {sqlite_rate:,.0f}")
    for name in reads[0]:
        ours, theirs = (
            ", ".join(f"{at[name]:,.{at[name] < 10:d}f}" for at in each) + " ms"
            for each in (reads, sqlite_reads)
        )
        yield Row(f"ClickHouse: {name}, at {small} and {large} spans", "", ours, f"SQLite {theirs}")
