"""Runs each call of a function, coroutine or generator as a turn."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, cast
from uuid import UUID

from memspan import _context
from memspan._guard import Guard
from memspan._matching.messages import spoken_text

if TYPE_CHECKING:
    from memspan._turn import Turn

Function = TypeVar("Function", bound=Callable[..., Any])

_SESSION_ARGUMENTS = ("session", "session_id", "conversation_id", "thread_id")
_USER_ARGUMENTS = ("user", "user_id")


def is_function(value: object) -> TypeGuard[Callable[..., Any]]:
    return inspect.isroutine(value) or isinstance(value, functools.partial | classmethod)


def decorate(
    function: Function, make_turn: type[Turn], input: object, session: object, user: object
) -> Function:
    """What the decorator was not given is read from each call's arguments."""
    if isinstance(function, staticmethod | classmethod):
        inner = decorate(function.__func__, make_turn, input, session, user)
        return cast(Function, type(function)(inner))
    signature = inspect.signature(function)

    def new_turn(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Turn:
        found: tuple[object, ...] = (None, None, None)
        with Guard("read a turn's arguments"):
            found = _from_arguments(signature, args, kwargs)
        given = (input, session, user)
        return make_turn(*(f if g is None else g for g, f in zip(given, found, strict=True)))

    def call(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as ending:
            stream = ending.enter_context(_Stream(new_turn(args, kwargs)))
            with stream.step():
                result = function(*args, **kwargs)
            if inspect.iscoroutine(result):  # a plain wrapper around an `async def`
                return finish(result, stream, ending.pop_all())
            return stream.keep(result)

    async def finish(coroutine: Any, stream: _Stream, ending: contextlib.ExitStack) -> Any:
        with ending, stream.step():
            return stream.keep(await coroutine)

    async def await_call(*args: Any, **kwargs: Any) -> Any:
        with _Stream(new_turn(args, kwargs)) as stream, stream.step():
            return stream.keep(await function(*args, **kwargs))

    def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        with _Stream(new_turn(args, kwargs)) as stream:
            resume, sent = generator.send, None
            while True:
                try:
                    with stream.step():
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = generator.send, (yield stream.keep(item))
                except BaseException as thrown:
                    resume, sent = generator.throw, thrown

    async def iterate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        with _Stream(new_turn(args, kwargs)) as stream:
            resume, sent = generator.asend, None
            while True:
                try:
                    with stream.step():
                        item = await resume(sent)
                except StopAsyncIteration:
                    return
                try:
                    resume, sent = generator.asend, (yield stream.keep(item))
                except BaseException as thrown:
                    resume, sent = generator.athrow, thrown

    wrapper: Callable[..., Any] = call
    if inspect.iscoroutinefunction(function):
        wrapper = await_call
    elif inspect.isgeneratorfunction(function):
        wrapper = iterate
    elif inspect.isasyncgenfunction(function):
        wrapper = iterate_async
    return cast(Function, functools.wraps(function)(wrapper))


class _Stream:
    """A call's turn, which is current only while the call's own code runs."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._chunks: list[str] = []

    def __enter__(self) -> _Stream:
        self._turn._begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._chunks and self._turn._output is None:
            self._turn.answer("".join(self._chunks))
        self._turn._end(error)

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        activation = _context.activate(self._turn)
        try:
            yield
        finally:
            _context.deactivate(activation)

    def keep(self, item: object) -> object:
        if isinstance(item, str):
            self._chunks.append(item)
        return item


def _from_arguments(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[object, object, object]:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:  # the function itself is about to say so
        return None, None, None
    bound.apply_defaults()
    named = {**bound.arguments, **kwargs}

    def first_id(names: tuple[str, ...]) -> object:
        ids = (named.get(name) for name in names)
        return next((id_ for id_ in ids if isinstance(id_, str | int | UUID)), None)

    # Only the first: a later string is as likely to be a model's name or a token.
    skipped = ("self", "cls", *_SESSION_ARGUMENTS, *_USER_ARGUMENTS)
    first = next((value for name, value in named.items() if name not in skipped), None)
    said = spoken_text(first)
    return (
        said if isinstance(said, str) else None,
        first_id(_SESSION_ARGUMENTS),
        first_id(_USER_ARGUMENTS),
    )
