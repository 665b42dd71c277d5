"""Marks the HTTP requests that one call to an official model client makes.

The HTTP layer cannot tell which client object is sending, whether a failed attempt will be
retried, or which exception the program gets in the end. A scope around the client's call can.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

from memspan._instrument.model_calls import ObservedCall
from memspan._instrument.patching import Function, PatchTarget
from memspan._instrument.wrapper import CallObserver, SetVariable, wrap


class FailedAttempt(NamedTuple):
    call: ObservedCall
    body: bytes
    error: BaseException | str


class ClientScope(CallObserver):
    def __init__(self) -> None:
        self.is_open = True
        self.failed: FailedAttempt | None = None
        """The last attempt, while the client may still retry it."""

    def step(self) -> SetVariable:
        return SetVariable(_current, self)

    def on_end(self, error: BaseException | None) -> None:
        self.is_open, failed, self.failed = False, self.failed, None
        if failed is not None:
            failed.call.finish(error or failed.error)

    def clean_up(self, error: BaseException) -> None:
        self.on_end(error)

    def retried_call(self, body: bytes) -> ObservedCall | None:
        """Return the failed call if this body retries it. Any other body ends the failed call."""
        failed, self.failed = self.failed, None
        if failed is None:
            return None
        if failed.body == body:
            return failed.call
        failed.call.finish(failed.error)
        return None


_current: ContextVar[ClientScope | None] = ContextVar("memspan_client_scope", default=None)


def current() -> ClientScope | None:
    scope = _current.get()  # a task that was started inside a scope keeps it after it has closed
    return scope if scope is not None and scope.is_open else None


class ScopeHook:
    """The hook for the client method that contains the retry loop."""

    def replacement(self, original: Function, target: PatchTarget) -> Function:
        return wrap(original, lambda args, _: ClientScope() if target.is_recorded(args) else None)
