"""Workers on ClickHouse's embedded engine: their cost, and how fast a new reader gets an answer.

Only one process can have the engine open, so the commands take turns, and each one starts it.
"""

import contextlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

from frame import Row
from memspan_collector.batching import batched
from memspan_collector.history.selection import Selection
from memspan_collector.queries.dataset import Dataset
from memspan_collector.rules import findings
from memspan_collector.storage import Storage
from overhead import child
from scale import NEW_TURNS, NO_MODEL, SPANS
from workload import Workload

_MEMSPAN = str(Path(sys.executable).with_name("memspan"))
_SPANS_PER_INSERT = 5_000
_TURNS_SAMPLED = 100
_BYTES = """
    SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = currentDatabase()
    AND startsWith(table, 'derived_') AND table NOT LIKE '%recent_rows'
"""


class _Run(NamedTuple):
    elapsed: float
    cpu: float
    output: str


class _Figures(NamedTuple):
    """Times are seconds, and sizes are bytes a span."""

    worker: _Run
    local_bytes: float
    derived_bytes: float
    first_answers: dict[str, float]
    pages: dict[str, float]
    catching_up: float
    check_after_new_turns: float


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        small = _measure(Path(folder, "one"), SPANS // 10)
        yield _two_workers(Path(folder), small.worker)
        yield _without_local_state(Path(folder), small.worker)
    with tempfile.TemporaryDirectory() as folder:
        large = _measure(Path(folder), SPANS)
    yield Row(
        f"One worker on {SPANS:,} spans",
        "",
        f"{large.worker.cpu:.0f} CPU-s; {large.worker.elapsed:.0f} s",
        f"{small.worker.cpu:.0f} CPU-s at a tenth",
    )
    sizes = f"{large.derived_bytes:.0f}; {large.local_bytes:.0f}"
    yield Row("Bytes a span: derived tables; the worker's own index", "", sizes)
    for name, seconds in large.first_answers.items():
        tenth = f"{small.first_answers[name]:.2f} s at a tenth"
        yield Row(f"A new reader's first {name}", "3 s", f"{seconds:.2f} s", tenth, seconds <= 3)
    yield Row(
        f"After {NEW_TURNS} new turns: `worker --once`; then `check`",
        "",
        f"{large.catching_up:.2f} s; {large.check_after_new_turns:.2f} s",
    )
    slowest = max(large.pages, key=large.pages.__getitem__)
    yield Row(
        f"The slowest of {len(large.pages)} viewer pages, on the derived tables",
        "1 s",
        f"{large.pages[slowest]:.2f} s ({slowest})",
        f"median page {median(large.pages.values()):.2f} s",
        large.pages[slowest] <= 1,
    )


def _measure(folder: Path, spans: int) -> _Figures:
    url, workload = _url(folder), Workload(spans)
    _store(folder / "writer", url, workload.spans())
    worker = _run(folder / "worker", url, "worker", "--once")
    local = sum(path.stat().st_size for path in (folder / "worker").glob("*.index*"))
    with contextlib.closing(Storage(folder / "writer", url)) as storage:
        derived = storage.connection().rows(_BYTES)[0][0]

    def first(*words: str) -> float:
        return median(_as_new_reader(folder, *words).elapsed for _ in range(3))

    with mock.patch.dict(os.environ, NO_MODEL):
        answers = {"`show`": first("show", workload.last_turn), "`check`": first("check")}
        pages = json.loads(child.output("-m", "viewer_pages", str(folder / "viewer"), url))
    answers["Overview"] = pages.pop("first overview")
    answers["`show`, with `semantic`"] = first("show", workload.last_turn)
    _store(folder / "writer", url, workload.turns(NEW_TURNS))
    catching_up = _run(folder / "worker", url, "worker", "--once").elapsed
    return _Figures(
        worker, local / spans, derived / spans, answers, pages, catching_up, first("check")
    )


def _two_workers(folder: Path, alone: _Run) -> Row:
    url, spans = _url(folder), SPANS // 10
    _store(folder / "writer", url, Workload(spans).spans())
    _store(folder / "sqlite", None, Workload(spans).spans())
    runs = [_run(folder / f"{n}", url, "worker", "--once", "--share", f"{n}/2") for n in (1, 2)]
    shared = _as_new_reader(folder, "check", "--json")
    if shared.output != _run(folder / "sqlite", None, "check", "--json").output:
        raise RuntimeError("The workers' findings differ from SQLite's.")
    shares = [run.cpu / alone.cpu for run in runs]
    return Row(
        f"Two workers on {spans:,} spans, each against one alone; same findings as SQLite",
        "about 0.5",
        "; ".join(f"{share:.2f}" for share in shares),
        f"one alone {alone.cpu:.0f} CPU-s",
        max(shares) <= 0.6,
    )


def _without_local_state(folder: Path, alone: _Run) -> Row:
    """Run the rules on the derived tables, as a worker would that could divide all of its work."""
    dataset = Dataset(folder / "reader", _url(folder))
    with contextlib.closing(dataset.storage):
        queries = dataset.queries()
        keys = queries.turns.newest_keys(Selection(user="user-1"), _TURNS_SAMPLED)
        rules, started = queries.view.active_rules(dataset.settings.policy), time.process_time()
        inquiry = queries.view.inquiry()
        for scene in inquiry.load(keys):
            list(findings.in_scene(scene, inquiry, rules))
        each, turns = (time.process_time() - started) / len(keys), queries.health.turns
    return Row(
        "Checking a turn from the derived tables, with no index of one's own",
        "",
        f"{each * 1e3:.0f} CPU-ms",
        f"all of a worker's work {alone.cpu / turns * 1e3:.1f} CPU-ms a turn",
    )


def _url(folder: Path) -> str:
    return f"chdb://{folder}/engine"


def _store(folder: Path, url: str | None, operations: Iterator[Any]) -> None:
    with contextlib.closing(Storage(folder, url)) as storage:
        for batch in batched(operations, _SPANS_PER_INSERT):
            with storage.open_to_add() as store:
                store.add(batch)


def _as_new_reader(folder: Path, *words: str) -> _Run:
    shutil.rmtree(folder / "reader", ignore_errors=True)
    return _run(folder / "reader", _url(folder), *words)


def _run(data_folder: Path, url: str | None, *words: str) -> _Run:
    command = [_MEMSPAN, *words, "--dir", str(data_folder), *(["--db", url] if url else [])]
    before, started = _cpu_of_children(), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    # `check` exits with 1 for findings. A reader that indexes would time the wrong thing.
    if done.returncode > 1 or "an index of its own" in done.stderr:
        raise RuntimeError(f"memspan {words[0]} failed:\n{done.stderr}")
    return _Run(time.perf_counter() - started, _cpu_of_children() - before, done.stdout)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
