"""Runs the benchmarks, and prints one Markdown table: python benchmarks/run.py [NAME...]."""

import argparse
import os
import platform
import re
from pathlib import Path

import clickhouse_store
import collecting
import first_check
import removal
import scale
import why
import workers
from frame import Benchmark
from overhead import (
    footprint,
    leaving,
    matching,
    other_traffic,
    search,
    startup,
    switched_off,
    turn,
)

BENCHMARKS: dict[str, Benchmark] = {
    "search": search.rows,
    "peers": search.peer_rows,
    "turn": turn.rows,
    "off": switched_off.rows,
    "http": other_traffic.rows,
    "matching": matching.rows,
    "startup": startup.rows,
    "footprint": footprint.rows,
    "exit": leaving.rows,
    "collector": collecting.rows,
    "first-check": first_check.rows,
    "scale": scale.rows,
    "removal": removal.rows,
    "why": why.rows,
    "clickhouse": clickhouse_store.rows,
    "workers": workers.rows,
}


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (model := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        processor = model[1]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{processor}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}; load average {os.getloadavg()[0]:.1f} at the start"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    # The user's settings could change a figure, or send generated spans to a real backend.
    for setting in [name for name in os.environ if name.startswith(("OTEL_", "MEMSPAN_"))]:
        del os.environ[setting]
    os.environ["NO_PROXY"] = "127.0.0.1"
    print(f"{hardware()}\n")
    print("| What | Target | Measured | Compared with | |\n| --- | --- | --- | --- | --- |")
    for name in names:
        for row in BENCHMARKS[name]():
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
