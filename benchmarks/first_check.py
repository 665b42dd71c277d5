"""The CPU time of indexing and a first check, beside 0.1.0's, and beside a check with no index.

As a program, it takes a way and a spool, and prints the seconds as JSON. 0.1.0 runs it too.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import first_release
from frame import Row
from memspan_collector import Project
from overhead import child

_SPANS = 100_000


def rows() -> Iterator[Row]:
    from workload import Workload  # 0.1.0 cannot import these
    from workload_output import write_spool

    with tempfile.TemporaryDirectory() as folder:
        write_spool(folder, Workload(_SPANS).spans())
        old, now, in_memory = (
            json.loads(child.output("-m", "first_check", way, folder, first=path))
            for way, path in (("index", first_release.python_path()), ("index", ""), ("memory", ""))
        )
    yield Row(
        f"Indexing and a first `check` of {_SPANS:,} spans",
        "a third of 0.1.0",
        "{:.2f} ({:.0f} + {:.0f} CPU-s)".format(sum(now) / sum(old), *now),
        "0.1.0 {:.0f} + {:.0f} CPU-s".format(*old),
        3 * sum(now) <= sum(old),
    )
    yield Row(
        "The same with no index: each span decoded once, and all held in memory",
        "",
        "{:.2f} ({:.0f} + {:.0f} CPU-s)".format(sum(in_memory) / sum(old), *in_memory),
    )


def _cpu() -> float:
    return sum(os.times()[:4])  # a long check starts a second process


def _with_index(project: Any) -> list[float]:
    started = _cpu()
    project.turns(1)
    indexed = _cpu()
    project.check()
    return [indexed - started, _cpu() - indexed]


def _in_memory(project: Any) -> list[float]:
    from memspan_collector.gc_control import gc_paused
    from memspan_collector.history.inquiry import Inquiry
    from memspan_collector.rules import findings

    dataset, started = project.dataset, _cpu()
    with gc_paused(), dataset.storage.open() as store:
        inquiry = Inquiry.of(store.spans(), dataset.settings)
        rules, read = findings.active(dataset.rules, dataset.settings.policy), _cpu()
        for scene in inquiry.scenes.values():
            list(findings.in_scene(scene, inquiry, rules))
        return [read - started, _cpu() - read]


if __name__ == "__main__":
    project: Any = Project(shutil.copytree(sys.argv[2], "data"))
    with (project.dataset.storage if hasattr(project, "dataset") else project._storage).open():
        pass  # reads the spool into the store, which is not timed
    print(json.dumps((_with_index if sys.argv[1] == "index" else _in_memory)(project)))
