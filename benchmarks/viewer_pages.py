"""Times the viewer's pages under Streamlit's test runner, with no browser.

As a program, it takes a data folder and a store, and prints each page's seconds as JSON.
"""

import gc
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import streamlit as st
from streamlit.testing.v1 import AppTest

import memspan_viz
from memspan_collector.gc_control import collect_less_often
from memspan_collector.history.selection import Selection
from memspan_collector.queries.dataset import Dataset
from memspan_collector.queries.memories import MemoryGroup, Order
from memspan_viz.settings import DB_VARIABLE, DIR_VARIABLE


def seconds(folder: str, db: str, before_each: Callable[[], object]) -> dict[str, float]:
    """Return the median of the server's time for three loads of each page."""
    os.environ.update({DIR_VARIABLE: folder, DB_VARIABLE: db})
    usual = gc.get_threshold()
    collect_less_often()  # as the viewer's server does
    found = {"first overview": _load({})}
    for name, query in _pages(Dataset(folder, db or None)).items():
        times = []
        for _ in range(3):
            before_each()
            times.append(_load(query))
        found[name] = statistics.median(times)
    del os.environ[DIR_VARIABLE], os.environ[DB_VARIABLE]
    st.cache_resource.clear()
    gc.set_threshold(*usual)
    return found


def _pages(dataset: Dataset) -> dict[str, dict[str, str]]:
    queries = dataset.queries()
    (turn,) = queries.turns.newest_turns(Selection(), 1)
    (busiest,) = queries.turns.newest_turns(Selection(user="user-0"), 1)
    (hot,) = queries.memories("", Selection(), MemoryGroup.ALL, Order.LOADED, 0, 1).items
    return {
        "overview": {},
        "overview of one user": {"user": "user-0"},
        "search": {"q": turn.output or ""},
        "replay": {"turn": turn.id},
        "replay for the busiest user": {"turn": busiest.id},
        "why": {"turn": busiest.id, "expect": "Lives in Lisbon"},
        "memories": {"page": "memories"},
        "a shared memory": {"memory": hot.memory.id},
        "timeline": {"page": "timeline", "session": busiest.session or ""},
        "findings": {"page": "findings"},
        "health": {"page": "health"},
    }


def _load(query: dict[str, str]) -> float:
    app = AppTest.from_file(Path(memspan_viz.__file__).with_name("app.py"), default_timeout=600)
    app.query_params.update(query)
    started = time.perf_counter()
    app.run()
    if app.exception:
        raise RuntimeError(f"The page {query} failed: {app.exception[0].message}")
    return time.perf_counter() - started


if __name__ == "__main__":
    # Clearing the cache makes each load a new reader's, as it is after workers publish.
    print(json.dumps(seconds(sys.argv[1], sys.argv[2], st.cache_resource.clear)))
