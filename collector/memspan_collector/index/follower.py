"""Keeps an index up to date beside a collector, so that the first question need not wait for it.

It is a process of its own, which takes no time from the receiver.
"""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

from memspan_collector.analysis.settings import Settings
from memspan_collector.errors import MemspanError
from memspan_collector.index.index import Index, Rulebook
from memspan_collector.progress import unseen
from memspan_collector.storage import Storage

_REST_SECONDS = 0.5


@contextlib.contextmanager
def following(storage: Storage) -> Iterator[None]:
    places = (os.path.abspath(storage.folder), os.path.abspath(storage.name))
    # Away from the user's folder, whose modules would come before the standard library's.
    with subprocess.Popen(
        [sys.executable, "-m", __spec__.name, *places],
        cwd=os.path.dirname(__file__),
        stdin=subprocess.PIPE,
        start_new_session=True,
    ):
        yield


def _follow(storage: Storage) -> None:
    index = Index(storage, Rulebook((), Settings(), "", lasting=False))
    while True:
        with contextlib.suppress(MemspanError):  # whoever asks the next question is told
            index.catch_up(unseen)
        time.sleep(_REST_SECONDS)


if __name__ == "__main__":
    threading.Thread(target=_follow, args=(Storage(*sys.argv[1:]),), daemon=True).start()
    sys.stdin.read()  # which ends with the collector, however that ends
    os._exit(0)
