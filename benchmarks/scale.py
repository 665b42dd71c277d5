"""A project of a million spans, beside one of a tenth that size: ingest, disk, check, look-ups."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from unittest import mock

import viewer_pages
from frame import Row
from memspan_collector import Project
from memspan_collector.history.selection import Selection
from memspan_collector.model import IN_TURN
from memspan_collector.queries.memories import MemoryGroup, Order
from workload import Workload
from workload_output import write_spool

SPANS = int(os.environ.get("BENCH_SPANS", "1000000"))
NO_MODEL = {"MEMSPAN_EMBEDDING_MODEL": "off"}
_BATCH, _SAMPLES, NEW_TURNS = 5_000, 200, 100
_MEMSPAN = str(Path(sys.executable).with_name("memspan"))


@dataclass
class _Figures:
    """Times are seconds, and sizes bytes."""

    spans: int = 0
    storing: float = 0
    indexing: tuple[float, int] = (0, 0)
    checking: tuple[float, int] = (0, 0)
    checking_again: float = 0
    checking_nothing: float = 0
    disk: tuple[int, int] = (0, 0)
    raw_turn: float = 0
    turn: tuple[float, float] = (0, 0)
    memory: tuple[float, float] = (0, 0)
    hottest: tuple[float, int] = (0, 0)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        small = _measure(folder, Workload(SPANS // 10))
    with tempfile.TemporaryDirectory() as folder:
        large = _measure(folder, workload := Workload(SPANS))
        with mock.patch.dict(os.environ, NO_MODEL):
            pages = viewer_pages.seconds(folder, "", lambda: write_spool(folder, workload.turns(2)))
        del pages["first overview"]
    yield from _rows(large, small, f"{SPANS:,} spans")
    slowest = max(pages, key=pages.__getitem__)
    yield Row(
        f"The slowest of {len(pages)} viewer pages, just after new data",
        "under 1 s",
        f"{pages[slowest]:.2f} s ({slowest})",
        f"median page {statistics.median(pages.values()):.2f} s",
        pages[slowest] < 1,
    )


def _rows(large: _Figures, small: _Figures, size: str) -> Iterator[Row]:
    def growth(seconds: Callable[[_Figures], float]) -> str:
        return f"{seconds(large) / seconds(small):.1f} times that at a tenth"

    store, index = (each / large.spans for each in large.disk)
    parts = f"store {store:.0f} B, index {index:.0f} B"
    yield Row(
        f"Disk at {size}", "1.2 KB a span", f"{store + index:,.0f} B", parts, store + index <= 1200
    )
    yield Row("Storing them", "about linear", f"{large.storing:.0f} s", growth(lambda f: f.storing))
    yield Row(
        "Indexing them", "about linear", _cost(*large.indexing), growth(lambda f: f.indexing[0])
    )
    (indexing, _), (checking, peak) = large.indexing, large.checking
    yield Row(
        "First `check`, after `collect` or `import`",
        "under 2 min and 1 GB",
        f"{_cost(checking, peak)} in the larger of two processes",
        growth(lambda f: f.checking[0]),
        checking < 120 and 2 * peak < 10**9,
    )
    both = indexing + checking
    yield Row("First `check`, with no index yet", "under 2 min", f"{both:.0f} s", "", both < 120)
    again = large.checking_again
    yield Row(
        f"`check` after {NEW_TURNS} new turns",
        "under 1 s",
        f"{again:.2f} s",
        f"{large.checking_nothing:.2f} s with nothing new; " + growth(lambda f: f.checking_again),
        again < 1,
    )
    raw = f"{large.raw_turn * 1000:.1f} ms for the raw rows; " + growth(lambda f: f.turn[0])
    yield Row(
        "One turn with its findings", "under 50 ms", _ms(*large.turn), raw, large.turn[1] < 0.05
    )
    flat = growth(lambda f: f.memory[0])
    yield Row("One memory", "under 50 ms", _ms(*large.memory), flat, large.memory[1] < 0.05)
    seconds, turns = large.hottest
    listed = f"it lists {turns:,} turns"
    yield Row(
        "The most loaded memory", "under 50 ms", f"{seconds * 1000:.0f} ms", listed, seconds < 0.05
    )


def _cost(seconds: float, peak: int) -> str:
    return f"{seconds:.0f} s, {peak / 10**6:.0f} MB"


def _ms(median: float, high: float) -> str:
    return f"{median * 1000:.1f} ms; 95th percentile {high * 1000:.0f} ms"


def _measure(folder: str, workload: Workload) -> _Figures:
    project, found, spans = Project(folder), _Figures(), workload.spans()
    while batch := list(islice(spans, _BATCH)):
        started = time.perf_counter()
        with project.dataset.storage.open_to_add() as store:
            store.add(batch)
        found.storing += time.perf_counter() - started
        found.spans += len(batch)
    found.indexing = run_command(folder, "turns", "--limit", "1")
    found.checking = run_command(folder, "check", "--fail-on", "never")
    files = [path for path in Path(folder).iterdir() if path.is_file()]
    index = sum(path.stat().st_size for path in files if ".index" in path.name)
    found.disk = sum(path.stat().st_size for path in files) - index, index
    again = []
    for _ in range(3):
        write_spool(folder, workload.turns(NEW_TURNS))
        again.append(run_command(folder, "check", "--fail-on", "never")[0])
    found.checking_again = statistics.median(again)
    found.checking_nothing = run_command(folder, "check", "--fail-on", "never")[0]
    _look_up(project, found)
    return found


def _look_up(project: Project, found: _Figures) -> None:
    chance, reader = random.Random(0), project.dataset.queries()
    turns = [turn.id for turn in chance.sample(project.turns(), _SAMPLES)]
    memories = chance.sample(reader.lookup.memory_ids_starting("", SPANS), _SAMPLES)
    found.raw_turn = _percentiles(partial(reader.view.fetch, [IN_TURN + id_]) for id_ in turns)[0]
    found.turn = _percentiles(partial(_facts_of, project, id_) for id_ in turns)
    found.memory = _percentiles(partial(project.memory, id_) for id_ in memories)
    (hot,) = (
        project.dataset.cached_queries()
        .memories("", Selection(), MemoryGroup.ALL, Order.LOADED, 0, 1)
        .items
    )
    found.hottest = _seconds(partial(project.memory, hot.memory.id)), hot.loaded


def _facts_of(project: Project, turn: str) -> object:
    return project.show(turn).facts


def run_command(folder: str, *words: str) -> tuple[float, int]:
    """Its time from start to exit, and its peak memory."""
    # A child's peak starts at its parent's size, so a small process stands in between.
    measure = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - started, resource.getrusage(-1).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, _MEMSPAN, *words, "--dir", folder]
    seconds, peak = subprocess.check_output(command, text=True).split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _percentiles(calls: Iterable[Callable[[], object]]) -> tuple[float, float]:
    cuts = statistics.quantiles(map(_seconds, calls), n=20)
    return cuts[9], cuts[18]
