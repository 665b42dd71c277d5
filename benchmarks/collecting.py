"""How many spans a second `memspan collect` makes queryable, and Phoenix on the same workload."""

import contextlib
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import requests

import workload_output
from frame import Row
from memspan_collector import Project
from workload import Workload

_SPANS, _PHOENIX_SPANS, _WARM_UP = 100_000, 2_000, 100
_SENDERS = 4
_PATIENCE = 900
_ROOT = Path(__file__).resolve().parent.parent
_PHOENIX = _ROOT / "tests" / "providers" / "phoenix"
_PROTOBUF = {"Content-Type": "application/x-protobuf"}


class _Load(NamedTuple):
    bodies: list[bytes]
    spans: int
    last_turn: str


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        committed, queryable = _memspan(folder)
    with tempfile.TemporaryDirectory() as folder:
        phoenix = _phoenix(folder)
    yield Row("Collector, until committed", "", f"{committed:,.0f} spans/s")
    yield Row(
        "Collector, until queryable",
        "100 times Phoenix",
        f"{queryable:,.0f} spans/s, {queryable / phoenix:.0f} times Phoenix",
        f"Phoenix {phoenix:,.0f} spans/s",
        queryable >= 100 * phoenix,
    )


def _memspan(folder: str) -> tuple[float, float]:
    """Spans a second until the last is acknowledged, and until the last turn can be shown."""
    warm_up, load = _loads(_SPANS)
    command: list[str | Path] = [
        Path(sys.executable).with_name("memspan"),
        "collect",
        "--dir",
        folder,
        "--port",
        "0",
    ]
    with _running(command, subprocess.PIPE) as collector:
        assert collector.stdout is not None
        url = next(found[0] for line in collector.stdout if (found := re.search(r"http:\S+", line)))
        _send(url, warm_up)
        Project(folder).show(warm_up.last_turn)
        started = time.perf_counter()
        _send(url, load)
        committed = time.perf_counter() - started
        Project(folder).show(load.last_turn)
        queryable = time.perf_counter() - started
    if (stored := Project(folder).dataset.queries().health.spans) != warm_up.spans + load.spans:
        raise RuntimeError(f"The collector kept {stored:,} spans of {warm_up.spans + load.spans:,}")
    return load.spans / committed, load.spans / queryable


def _phoenix(folder: str) -> float:
    """Spans a second until all are in its database. It acknowledges them long before."""
    warm_up, load = _loads(_PHOENIX_SPANS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"

    def holds(spans: int) -> bool:
        # Paging through its API would take time from its ingest.
        with contextlib.closing(sqlite3.connect(Path(folder, "phoenix.db"))) as database:
            return bool(database.execute("SELECT count(*) >= ? FROM spans", [spans]).fetchone()[0])

    command: list[str | Path] = [_phoenix_python(), _PHOENIX / "serve.py", folder, str(port)]
    with _running(command, subprocess.DEVNULL) as server:
        _until(server, partial(_answers, f"{address}/healthz"))
        _send(f"{address}/v1/traces", warm_up)
        _until(server, partial(holds, warm_up.spans))
        started = time.perf_counter()
        _send(f"{address}/v1/traces", load)
        _until(server, partial(holds, warm_up.spans + load.spans))
        return load.spans / (time.perf_counter() - started)


def _loads(spans: int) -> list[_Load]:
    """A few spans to warm up with, and those that are timed. All are encoded beforehand."""
    workload, loads = Workload(_SPANS), []
    for size in (_WARM_UP, spans):
        before = workload.made
        bodies = list(workload_output.requests(workload.spans(size)))
        loads.append(_Load(bodies, workload.made - before, workload.last_turn))
    return loads


def _send(url: str, load: _Load) -> None:
    def send(bodies: list[bytes]) -> None:
        with requests.Session() as session:
            for body in bodies:
                post = partial(session.post, url, body, headers=_PROTOBUF, timeout=_PATIENCE)
                while (response := post()).status_code == requests.codes.unavailable:
                    time.sleep(1)
                response.raise_for_status()

    with ThreadPoolExecutor(_SENDERS) as senders:
        list(senders.map(send, [load.bodies[n::_SENDERS] for n in range(_SENDERS)]))


def _phoenix_python() -> Path:
    """The environment that `make test-providers` uses too."""
    python = _ROOT / ".venvs" / "phoenix" / "bin" / "python"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    create = ["venv", "--allow-existing", "--python", sys.executable, str(python.parents[1])]
    install = ["pip", "install", "--python", str(python), "--compile-bytecode"]
    for step in (create, [*install, "-r", str(_PHOENIX / "requirements.txt")]):
        subprocess.run([*uv, *step], check=True)
    return python


@contextlib.contextmanager
def _running(command: Sequence[str | Path], output: int) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def _answers(url: str) -> bool:
    try:
        return requests.get(url, timeout=_PATIENCE).ok
    except requests.ConnectionError:
        return False


def _until(server: subprocess.Popen[str], is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not is_done():
        if server.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"Phoenix has stopped or stalled. To see why, run {server.args!r}")
        time.sleep(0.1)
