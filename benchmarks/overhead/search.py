"""What recording one search costs, beside the stock span and other tracers."""

import contextlib
import gzip
import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from frame import Row
from overhead import child, contest
from overhead.contest import Cost

_PEERS = {"openlit": "on mem0", "langfuse": "with `observe`"}
_WAYS = {"verb": "`retrieve`", "mapping": "`wrap` with a mapping", "mem0": "mem0 adapter"}
_LOWER_BOUNDS = {
    "bare": "only masking, fingerprints, JSON and the write",
    "in_turn": "the same in a turn, with a real span and the hits kept for matching",
}
_SEARCHES = (contest.ROUNDS + 1) * contest.TURNS * contest.SEARCHES_PER_TURN


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "_Receiver"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.batches += [len(scope.spans) for scope in resource.scope_spans]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Receiver(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.batches: list[int] = []


def _contest(
    module: str, *arguments: str, senders: int, python: str | Path = sys.executable
) -> tuple[Cost, Cost]:
    """Its cost and the stock span's. A pipeline that dropped spans would look cheap."""
    with _Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}"
        own, stock = json.loads(child.output("-m", module, url, *arguments, python=python))
        receiver.shutdown()
    if (arrived := sum(receiver.batches)) != senders * _SEARCHES:
        raise RuntimeError(f"{module}: {arrived} spans arrived, not {senders * _SEARCHES}")
    return Cost(*own), Cost(*stock)


def rows() -> Iterator[Row]:
    for way, label in _WAYS.items():
        own, stock = _contest("overhead.with_memspan", way, senders=1)
        row = _row(f"10-hit search, {label}: thread; process", own, stock)
        yield row._replace(target="thread at most 1.25", met=own.thread <= 1.25 * stock.thread)
    for way, label in _LOWER_BOUNDS.items():
        yield _row(f"10-hit search, {label}", *_contest("overhead.least_work", way, senders=1))


def _row(what: str, own: Cost, stock: Cost) -> Row:
    ratios = f"{own.thread / stock.thread:.2f}; {own.process / stock.process:.2f}"
    return Row(what, "", ratios, f"stock {stock.thread:.0f}; {stock.process:.0f} µs")


def peer_rows() -> Iterator[Row]:
    for name, how in _PEERS.items():
        pins = child.BENCHMARKS / "overhead" / "peers" / f"{name}.txt"
        version = re.findall(rf"^{name}==(\S+)", pins.read_text(), re.MULTILINE)[0]
        what = f"10-hit search, {name} {version} {how}: thread; process"
        python = _environment(name, pins)
        if python is None:
            yield Row(what, "", "could not be installed")
            continue
        yield _row(what, *_contest(f"overhead.peers.with_{name}", senders=2, python=python))


def _environment(name: str, pins: Path) -> Path | None:
    folder = child.BENCHMARKS.parent / ".venvs" / f"bench-{name}"
    uv, python = [sys.executable, "-m", "uv", "--quiet"], folder / "bin" / "python"
    with contextlib.suppress(subprocess.CalledProcessError):  # uv has said why
        subprocess.run([*uv, "venv", "--allow-existing", "-p", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "sync", "--compile-bytecode", "-p", python, pins], check=True)
        return python
    return None
