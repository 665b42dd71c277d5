"""Observes calls to a provider's methods.

Methods are replaced on the class, so an instance keeps its identity and its type, and one with
`__slots__` works too. A replaced method only passes the call on unless its instance is recorded.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from memspan import _active, _context
from memspan import conventions as names
from memspan._draft import Draft
from memspan._guard import Guard
from memspan.conventions import Kind

if TYPE_CHECKING:
    from memspan._recorder import Recorder

every_instance = False
wrapped: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

_MARK = "__memspan_observed__"
_in_call: ContextVar[Call | None] = ContextVar("memspan_call", default=None)


class Call:
    """One call to a provider. When it is over, its adapter translates it into drafts."""

    def __init__(self, recorder: Recorder, method: Method, instance: Any) -> None:
        self._recorder = recorder
        self._method = method
        self._turn = _context.current()
        self._started = recorder.now()
        self._running = True
        self.instance = instance
        self.arguments: dict[str, Any] = {}
        self.result: Any = None
        self.error: BaseException | None = None
        self.notes: list[Any] = []
        """Whatever the adapter picked up inside the provider while the call ran."""

    def draft(self, kind: Kind, *, succeeded: bool = False) -> Draft:
        """`succeeded` is for the part of a failed call that is known to have taken effect."""
        error = None if succeeded else self.error
        draft = Draft(self._recorder, self._turn, kind, error, started=self._started)
        draft.set(names.PROVIDER, self._method.provider)
        draft.set(names.METHOD, self._method.name)
        return draft

    def __enter__(self) -> Call:
        self._token = _in_call.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._running = False
        with Guard(f"record {self._method.provider}'s {self._method.name}"):
            # An abandoned coroutine is closed by the collector, in some other context.
            if not isinstance(error, GeneratorExit):
                _in_call.reset(self._token)
                self.error = error
                self._translate()
        self.error = None  # or the traceback's frames would live on in a cycle

    def _translate(self) -> None:
        try:
            self._method.translate(self)
        except Exception:
            with self.draft(Kind.GAP) as draft:
                draft.gap(
                    f"a call to {self._method.provider}'s {self._method.name} was not understood"
                )
            raise


def running_call() -> Call | None:
    """The provider call that the running code is inside."""
    call = _in_call.get()
    return call if call is not None and call._running else None


class Method:
    """How one method of a provider is recorded.

    Args:
        translate: Records a finished call.
        needs: Parameters that `translate` reads. An override that has renamed them is left alone,
            so that the call is recorded when it reaches the method that it overrides.
        ignore: Given the instance, whether a call is the provider's own background work.
        iterable: An argument that may be an iterator, and that `translate` needs to read.
    """

    def __init__(
        self,
        provider: str,
        name: str,
        translate: Callable[[Call], None],
        *,
        needs: Collection[str] = (),
        ignore: Callable[[Any], bool] | None = None,
        iterable: str | None = None,
    ) -> None:
        self.provider = provider
        self.name = name
        self.translate = translate
        self._needs = needs
        self._ignore = ignore
        self._iterable = iterable

    def observe(self, cls: type) -> None:
        """Replace the method, if `cls` itself defines it."""
        original = unobserved(cls, self.name)
        if original is None:
            return
        signature = inspect.signature(original)
        if not all(name in signature.parameters for name in self._needs):
            return

        def observed(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            call, args, kwargs = self._begin(signature, instance, args, kwargs)
            if call is None:
                return original(instance, *args, **kwargs)
            with call:
                call.result = original(instance, *args, **kwargs)
                return call.result

        async def observed_async(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            call, args, kwargs = self._begin(signature, instance, args, kwargs)
            if call is None:
                return await original(instance, *args, **kwargs)
            with call:
                call.result = await original(instance, *args, **kwargs)
                return call.result

        is_async = inspect.iscoroutinefunction(original)
        replace(cls, self.name, observed_async if is_async else observed)

    def _begin(
        self, signature: inspect.Signature, instance: Any, args: Any, kwargs: Any
    ) -> tuple[Call | None, Any, Any]:
        recorder = _active.recorder
        if recorder is None or not (every_instance or id(instance) in wrapped):
            return None, args, kwargs
        with Guard(f"observe {self.provider}'s {self.name}"):
            # Providers call their own public methods, and each other's: only the outermost counts.
            if running_call() or (self._ignore and self._ignore(instance)):
                return None, args, kwargs
            try:
                bound = signature.bind(instance, *args, **kwargs)
            except TypeError:  # the provider is about to raise the same
                return None, args, kwargs
            call = Call(recorder, self, instance)
            call.arguments = {**bound.kwargs, **bound.arguments}
            if self._iterable and isinstance(items := call.arguments.get(self._iterable), Iterator):
                taken: list[Any] = []
                call.arguments[self._iterable] = taken
                bound.arguments[self._iterable] = _tap(items, taken)
                return call, bound.args[1:], bound.kwargs
            return call, args, kwargs
        return None, args, kwargs


def unobserved(cls: type, name: str) -> Callable[..., Any] | None:
    """The class's own plain method of that name, unless it has been replaced already."""
    method = vars(cls).get(name)
    usable = inspect.isfunction(method) and not getattr(method, "__isabstractmethod__", False)
    return method if usable and not hasattr(method, _MARK) else None


def replace(cls: type, name: str, replacement: Callable[..., Any]) -> None:
    functools.update_wrapper(replacement, vars(cls)[name])
    setattr(replacement, _MARK, True)
    setattr(cls, name, replacement)


def _tap(items: Iterator[Any], taken: list[Any]) -> Iterator[Any]:
    for item in items:
        taken.append(item)
        yield item
