"""Loads and calls the user's own function. Only the command line can name one, never a file."""

import asyncio
import contextlib
import inspect
import os
import sys
from collections.abc import Awaitable, Mapping
from importlib.metadata import EntryPoint
from typing import Any

from memspan._scratch import scratch_recording
from memspan_collector.errors import MemspanError
from memspan_collector.model_client import NoAnswer, Reply

_TOOL_FIELDS = frozenset(["tools", "tool_choice"])


class UserFunction:
    """`reference` is `module:function`. The module may be in the working folder."""

    def __init__(self, reference: str) -> None:
        self._reference = reference
        module, _, name = reference.partition(":")
        if not name or not all(map(str.isidentifier, f"{module}.{name}".split("."))):
            raise MemspanError(f"Name a function as module:function, not as {reference!r}.")
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
        try:
            # Importing an agent may start its recording, or run it.
            with scratch_recording(), contextlib.redirect_stdout(sys.stderr):
                self._function = EntryPoint(name, f"{module.removesuffix('.py')}:{name}", "").load()
        except (Exception, SystemExit) as error:
            raise MemspanError(
                f"Cannot load {reference}: {error!r}. Check the name, and that the module can "
                "be imported from here."
            ) from error
        if not callable(self._function):
            raise MemspanError(f"{reference} is not a function. Name one as module:function.")

    def __str__(self) -> str:
        return self._reference

    def __call__(self, argument: object, **named: object) -> Any:
        with contextlib.redirect_stdout(sys.stderr):  # standard output may be JSON
            result = self._function(argument, **named)
            return asyncio.run(_awaited(result)) if inspect.isawaitable(result) else result

    @property
    def takes_tools(self) -> bool:
        return "tools" in self._parameters()

    def reply(self, request: Mapping[str, Any]) -> Reply:
        """Call the function as a model: it takes chat messages and returns a text or a message."""
        named = {name: request[name] for name in request.keys() & self._parameters() & _TOOL_FIELDS}
        if self.takes_tools and self._parameters()["tools"].default is inspect.Parameter.empty:
            named.setdefault("tools", [])
        try:
            with scratch_recording():
                reply = self(request["messages"], **named)
        except (Exception, SystemExit) as error:
            raise NoAnswer(f"raised {error!r}") from error
        if isinstance(reply, str):
            return Reply(reply)
        message = reply.model_dump() if hasattr(reply, "model_dump") else reply
        if not (isinstance(message, dict) and message.keys() & {"content", "tool_calls"}):
            raise NoAnswer(f"returned {type(reply).__name__} instead of a text or a chat message")
        return Reply.of(message)

    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        try:
            return inspect.signature(self._function).parameters
        except ValueError:  # some built-in functions have no signature
            return {}


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result
