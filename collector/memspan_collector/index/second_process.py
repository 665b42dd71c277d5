"""Runs a function in a second process, which works on the same index as its parent."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator

from memspan_collector.gc_control import collect_less_often
from memspan_collector.storage import Storage

before_exit = contextlib.ExitStack()
"""What the second process's task puts here is closed before that process is cut off."""


@contextlib.contextmanager
def running(task: Callable[..., None], storage: Storage, *arguments: object) -> Iterator[None]:
    """Run `task(storage, *arguments)` in a process that is cut off when the block ends.

    The task must be a module-level function, and the store a SQLite file.
    """
    paths = (os.path.abspath(storage.folder), os.path.abspath(storage.name))
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # the process only saves time, so go on without one
            process = subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as child; child.serve()"],
                # Away from the user's folder, whose modules would come before Python's own.
                cwd=os.path.dirname(__file__),
                stdin=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
            pickle.dump((task, paths, arguments), stack.enter_context(process).stdin)  # type: ignore[arg-type]
        yield


def serve() -> None:
    collect_less_often()
    task, paths, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=task, args=(Storage(*paths), *arguments), daemon=True).start()
    sys.stdin.buffer.read()  # returns when the parent closes the pipe or dies
    try:
        before_exit.close()
    finally:
        os._exit(0)
