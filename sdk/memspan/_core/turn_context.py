"""Which turn the running code belongs to.

A context variable answers that for functions and asyncio tasks. Generators have no context of
their own: one that is suspended inside `with turn(...)` would leak its turn to its consumer, and
lose it when resumed from another thread. So a turn opened in a generator is tied to that
generator's frame, and is found by walking the stack.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any

from memspan._core import current_span
from memspan._core.turn_state import Activation, TurnState
from memspan._guard import Guard
from memspan._signals import reraise_signal

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_SETTING_SPAN = Guard("set the current span")

_entered: ContextVar[tuple[Activation, ...]] = ContextVar("memspan_turns", default=())
_in_generators: dict[int, list[Activation]] = {}


def activate(turn: TurnState, caller: FrameType | None = None) -> Activation:
    """Make `turn` current. `caller` is the frame that holds its `with` statement."""
    activation = Activation(turn, _current())
    generator = _owning_generator(caller)
    if generator is not None:
        activation.frame_id = id(generator)
        activation.consumer = _task_or_thread_id()
    _entered.set((*(a for a in _entered.get() if a.open), activation))
    with _SETTING_SPAN:
        current_span.enter(activation)
    if generator is not None:  # last, so that `deactivate_all` finds whatever has been listed
        _in_generators.setdefault(id(generator), []).append(activation)
    return activation


def deactivate(activation: Activation) -> None:
    """Undo `activate`. Calling this again finishes a call that was interrupted."""
    activation.open = False
    activation.closed_elsewhere = activation not in _entered.get()
    if activation.frame_id is not None:
        in_frame = _in_generators.get(activation.frame_id, [])
        if activation in in_frame:
            in_frame.remove(activation)
        if not in_frame:
            _in_generators.pop(activation.frame_id, None)
    with _SETTING_SPAN:
        current_span.leave(activation)
    # Not `reset(token)`: a generator may be closed in another context than it started in.
    _entered.set(tuple(a for a in _entered.get() if a is not activation))


def deactivate_all(turn: TurnState) -> None:
    """Undo this context's activations of `turn`, except those of its running `with` blocks."""
    for activation in _entered.get():
        if activation.turn is turn and activation not in turn.activations:
            deactivate(activation)


@contextlib.contextmanager
def activated(turn: TurnState | None, caller: FrameType | None = None) -> Iterator[None]:
    """Make `turn` current for a `with` block. None leaves the current turn as it is."""
    activation = None if turn is None else activate(turn, caller)
    try:
        yield
    finally:
        if activation is not None:
            deactivate(activation)


def latest_here(activations: list[Activation]) -> Activation:
    """Return this context's activation, since threads and tasks leave a turn in any order."""
    return next((a for a in reversed(_entered.get()) if a in activations), activations[-1])


def current() -> TurnState | None:
    activation = _current()
    return None if activation is None else activation.turn


def _current() -> Activation | None:
    entered = _entered.get()
    if not _in_generators and (not entered or entered[-1].frame_id is None):
        return entered[-1] if entered else None
    # A closed activation still counts: a task stays in its turn after the turn has ended.
    plain = next((a for a in reversed(entered) if a.frame_id is None), None)
    generator = _generator_on_stack()
    if generator is None:
        # This code may run in a task or thread that a generator with a turn has started.
        here = _task_or_thread_id()
        parents = [
            a for a in entered if a.frame_id and not a.closed_elsewhere and a.consumer != here
        ]
        parents = [a for a in parents if not any(_inside(other, a) for other in parents)]
        if len(parents) > 1:
            return plain if plain is not None and entered[-1] is plain else None
        generator = parents[0] if parents else None
        if plain is not None and generator is not None and not _inside(generator, plain):
            return plain
    if generator is None or (plain is not None and _inside(plain, generator)):
        return plain
    return generator


def _inside(inner: Activation, outer: Activation) -> bool:
    ancestor = inner.outer
    while ancestor is not None and ancestor is not outer:
        ancestor = ancestor.outer
    return ancestor is outer


def _generator_on_stack() -> Activation | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_flags & _GENERATOR and (found := _in_generators.get(id(frame))):
            return found[-1]
        frame = frame.f_back
    return None


def _owning_generator(frame: FrameType | None) -> FrameType | None:
    """Return the generator that holds the `with`, skipping `contextmanager` and `ExitStack`."""
    while frame is not None:
        is_generator = frame.f_code.co_flags & _GENERATOR
        if not (_in_contextlib(frame) or (is_generator and _in_contextlib(frame.f_back))):
            return frame if is_generator else None
        frame = frame.f_back
    return None


def _in_contextlib(frame: FrameType | None) -> bool:
    return frame is not None and frame.f_globals.get("__name__") == "contextlib"


def current_task() -> Any:
    """Return the running asyncio task or None, without the slow import of asyncio."""
    asyncio = sys.modules.get("asyncio")
    try:
        loop = asyncio._get_running_loop() if asyncio else None
        return asyncio.current_task(loop) if asyncio and loop else None
    except AttributeError as error:  # another thread is importing asyncio
        reraise_signal(error)
        return None


def _task_or_thread_id() -> int:
    task = current_task()
    return threading.get_ident() if task is None else id(task)
