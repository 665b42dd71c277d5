"""Carries the turn, and the provider call, into the jobs of a thread pool.

Without this, a provider that writes from a pool would lose the turn, and its own model calls
there would pass for the agent's.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from memspan import _active, _context
from memspan._guard import Guard
from memspan._turn import Turn
from memspan.adapters import _calls, _patching
from memspan.adapters._patching import Function, Site

patches = _patching.Patches("pools")


def carry(job: Callable[..., Any]) -> Callable[..., Any]:
    """`job`, made to run in the present turn and provider call, whichever thread runs it."""
    turn, call = _context.current(), _calls.inside.get()
    if turn is None and call is None:
        return job

    def carried(*args: Any, **kwargs: Any) -> Any:
        with _within(turn, call):
            return job(*args, **kwargs)

    return carried


@contextlib.contextmanager
def _within(turn: Turn | None, call: _calls.Call | None) -> Iterator[None]:
    activation = None if turn is None else _context.activate(turn)
    token = _calls.inside.set(call)
    try:
        yield
    finally:
        _calls.inside.reset(token)
        if activation is not None:
            _context.deactivate(activation)


class _Submit:
    def replacement(self, original: Function, site: Site) -> Function:
        def submit(pool: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
            # An interpreter pool inherits this method, but pickles its jobs.
            pickles = type(pool).__name__ == "InterpreterPoolExecutor"
            if _active.recorder is not None and _patching.every_instance and not pickles:
                with Guard("carry the turn into a thread pool"):
                    job = carry(job)
            return original(pool, job, *args, **kwargs)

        return submit


def install() -> None:
    from concurrent.futures import ThreadPoolExecutor

    patches.hook(ThreadPoolExecutor, "submit", _Submit())
