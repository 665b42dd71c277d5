"""`memspan.turn` and `Turn`: one question, the memory work done for it, and the answer."""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, TypeVar, cast, overload
from uuid import UUID

from memspan import conventions as names
from memspan._core import active, turn_context, turn_spans
from memspan._core.turn_state import Activation, TurnState
from memspan._core.verbs import Verbs
from memspan._guard import Guard, warn_once
from memspan._instrument.turn_observer import TurnObserver
from memspan._instrument.wrapper import Args, Kwargs, wrap
from memspan._otlp import destination
from memspan._signals import reraise_signal
from memspan._text.capture import bounded_id
from memspan._text.messages import read_prompt, spoken_text
from memspan.conventions import Kind

Function = TypeVar("Function", bound=Callable[..., Any])

_SESSION_ARGUMENTS = ("session", "session_id", "conversation_id", "thread_id")
_USER_ARGUMENTS = ("user", "user_id")


def _state_attribute(name: str) -> Any:
    return property(
        lambda turn: getattr(turn._state, name),
        lambda turn, value: setattr(turn._state, name, value),
    )


class Turn(Verbs):
    """Made by `memspan.turn()`. Its methods work from any thread, and after it has ended."""

    id: str = _state_attribute("id")
    session: object = _state_attribute("session")
    user: object = _state_attribute("user")

    def __init__(
        self, input: object, session: object, user: object, *, inferred: str | None = None
    ) -> None:
        self._attach(TurnState(input, session, user, inferred))

    def prompt(self, prompt: object) -> None:
        """Record what was sent to the model, a string or chat messages, and find memories in it.

        Calls through a model client that memspan knows are recorded without this.
        """
        if builder := self._span_builder(Kind.PROMPT):
            with builder:
                turn_spans.describe_prompt(self._state, builder, read_prompt(prompt), None)

    def answer(self, answer: object, *, input_tokens: int | None = None) -> None:
        """Record the reply that the user got. Without this, it is the model's last reply.

        Args:
            input_tokens: The size of the last prompt, as the model's server counted it.
        """
        turn_spans.record_answer(self._state, answer, input_tokens)

    def feedback(self, ok: bool, note: str | None = None, *, expected: str | None = None) -> None:
        """Mark the answer as good or bad. `expected` is the fact that it should have used."""
        if builder := self._span_builder(Kind.FEEDBACK):
            with builder:
                builder.set_number(names.FEEDBACK_OK, bool(ok))
                builder.set_text(names.REASON, note)
                builder.set_text(names.INPUT, expected)

    def __enter__(self) -> Turn:
        return self._enter(sys._getframe(1))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        activation = None
        try:
            with Guard("end a turn"):
                activation = turn_context.latest_here(self._state.activations)
                self._state.activations.remove(activation)
                turn_context.deactivate(activation)
            if not self._state.activations:
                turn_spans.end(self._state, error)
        except BaseException as interruption:
            if activation is None and self._state.activations:
                activation = turn_context.latest_here(self._state.activations)
            self._leave_interrupted(activation, error or interruption)
            raise

    async def __aenter__(self) -> Turn:
        return self._enter(sys._getframe(1))

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, _)

    def __call__(self, function: Function) -> Function:
        """As a decorator, make each call a turn. Fields not given are read from its arguments."""
        if isinstance(function, staticmethod | classmethod):
            return cast(Function, type(function)(self(function.__func__)))
        signature, given = inspect.signature(function), (self._state.input, self.session, self.user)

        def begin(args: Args, kwargs: Kwargs) -> TurnObserver:
            found: tuple[object, ...] = (None, None, None)
            with Guard("read a turn's arguments"):
                found = _from_arguments(signature, args, kwargs)
            input, session, user = (
                f if g is None else g for g, f in zip(given, found, strict=True)
            )
            return _DecoratedCall(Turn(input, session, user))

        in_turn = wrap(function, begin, generators=True, only_when_recording=False)
        return cast(Function, functools.wraps(function)(in_turn))

    def __deepcopy__(self, memo: object) -> Turn:
        """Frameworks copy their state, and a turn kept there must stay the same turn."""
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """An unpickled turn records under the same id, but has seen none of the hits."""
        return Turn, (None, self.session, self.user), self.id

    def __setstate__(self, id: str) -> None:
        self.id = id

    def _attach(self, state: TurnState) -> Turn:
        self._state, state.handle = state, weakref.ref(self)
        return self

    def _turn(self) -> TurnState:
        return self._state

    def _enter(self, caller: FrameType) -> Turn:
        activation = None
        try:
            if not self._state.activations:
                turn_spans.begin(self._state)
            with Guard("begin a turn"):
                activation = turn_context.activate(self._state, caller)
                self._state.activations.append(activation)
        except BaseException as interruption:  # Python will not call `__exit__`
            self._leave_interrupted(activation, interruption)
            raise
        return self

    def _leave_interrupted(self, activation: Activation | None, error: BaseException) -> None:
        """Leave a `with` block whose start or end a signal handler's exception has cut short."""
        if activation is not None and activation in self._state.activations:
            self._state.activations.remove(activation)
        turn_context.deactivate_all(self._state)
        if not self._state.activations:
            turn_spans.end_interrupted(self._state, error)


@overload
def turn(input: Function) -> Function: ...  # type: ignore[overload-overlap]
@overload
def turn(input: object = None, *, session: object = None, user: object = None) -> Turn: ...
def turn(input: object = None, *, session: object = None, user: object = None) -> object:
    """Declare a turn, for `with`, for `async with`, or as a decorator.

    Args:
        input: What the user said.
        session: The conversation's id.
        user: Who is talking.
    """
    if inspect.isroutine(input) or isinstance(input, functools.partial | classmethod):
        return Turn(None, session, user)(cast(Any, input))
    return Turn(input, session, user)


def current_turn() -> Turn | None:
    """Return the turn that the running code is in, as inside a decorated function."""
    with Guard("find the current turn"):
        if (state := turn_context.current()) is not None:
            # An inferred turn has no handle until the program asks for one.
            return (state.handle and state.handle()) or Turn.__new__(Turn)._attach(state)
    return None


def feedback(
    turn_id: str, ok: bool, note: str | None = None, *, expected: str | None = None
) -> None:
    """Mark a turn's answer as good or bad, from any process that records, at any later time.

    Args:
        turn_id: The whole `turn.id`.
        note: What was wrong, or any other remark.
        expected: The fact that the agent should have used. A bad turn then shows why it did not.
    """
    with Guard("record feedback"):
        id_ = turn_id.id if isinstance(turn_id, Turn) else turn_id
        if not isinstance(id_, str | int | UUID) or not str(id_).strip():
            warn_once("feedback() needs a turn's id; this feedback is not recorded")
        elif active.recorder is None and not destination.disabled_by():
            warn_once("feedback() records nothing unless memspan.init() has been called")
        else:
            turn = current_turn()
            if turn is None or turn.id != id_:
                turn = Turn(None, None, None)
                turn.id = bounded_id(str(id_).strip())
            turn.feedback(ok, note, expected=expected)


class _DecoratedCall(TurnObserver):
    """The answer is the string that the function returns, or the strings that it yields."""

    def __init__(self, handle: Turn) -> None:
        self._handle = handle  # held so that `current_turn()` returns one object throughout
        super().__init__(handle._state)

    def on_value(self, value: Any) -> None:
        if isinstance(value, str):
            self.answer_parts.append(value)


def _from_arguments(
    signature: inspect.Signature, args: Args, kwargs: Kwargs
) -> tuple[object, object, object]:
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as fault:  # the call itself is about to raise this
        reraise_signal(fault)
        return None, None, None
    bound.apply_defaults()
    named = {**bound.arguments, **kwargs}

    def first_id(names: tuple[str, ...]) -> object:
        ids = (named.get(name) for name in names)
        return next((id_ for id_ in ids if isinstance(id_, str | int | UUID)), None)

    # Only the first argument counts: a later string may be a model's name or a token.
    skipped = ("self", "cls", *_SESSION_ARGUMENTS, *_USER_ARGUMENTS)
    first = next((value for name, value in named.items() if name not in skipped), None)
    said = spoken_text(first)
    return (
        said if isinstance(said, str) else None,
        first_id(_SESSION_ARGUMENTS),
        first_id(_USER_ARGUMENTS),
    )
