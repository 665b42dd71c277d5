"""Makes a turn of an agent framework's run, where the program has declared none."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from memspan._core import turn_context
from memspan._core.inference import side_calls
from memspan._core.turn_state import TurnState
from memspan._guard import Guard
from memspan._instrument import provider_calls
from memspan._instrument.patching import Function, PatchTarget
from memspan._instrument.turn_observer import TurnObserver
from memspan._instrument.wrapper import Args, Follow, Kwargs, OpenCall, wrap
from memspan._lru import LruCache

# The fields of a run's input that may hold the question.
QUESTION_FIELDS = ("question", "input", "query", "user_input", "message")

# Turns whose run stopped for a tool's approval or result, by framework, tool call id, session
# and user. Some models number their tool calls, so an id alone is not enough.
_paused: LruCache[TurnState] = LruCache(256)


class RunInput(NamedTuple):
    """What a run's arguments say about its turn. The first prompt supplies a missing question."""

    question: object = None
    session: object = None
    user: object = None
    instructions: object = None
    """The agent's system text, if known. It reveals a run that is only a guardrail or a title."""
    resumes: Sequence[object] = ()
    """The ids of the tool calls that an earlier run stopped for, if this run resumes that run."""


@dataclass(frozen=True)
class Run:
    """The hook for a framework's function, coroutine or generator that answers one question."""

    what: str
    """What the turn is inferred from, as in "a LangGraph invocation"."""
    read_input: Callable[[dict[str, Any]], RunInput]
    """Given the arguments by name, `self` among them."""
    answer: Callable[[Any], str | None] = lambda result: None
    """Given the result, or each item yielded. The last text counts, else the model's last reply."""
    applies: Callable[[dict[str, Any]], bool] = lambda given: True
    """Given the arguments, whether the call is the whole of a run."""
    pending: Callable[[Any], Iterable[object]] = lambda result: ()
    """Given the result, or each item yielded, the ids of the tool calls that the run stops for."""
    follow: Follow | None = None
    """For a method that returns before its work is done, as with a stream or `until_task_ends`."""
    is_context_manager: bool = False
    """The method returns an async context manager. The turn lasts as long as the block, and the
    answer is read from the block's value when the block ends."""

    def replacement(self, original: Function, target: PatchTarget) -> Function:
        def begin(args: Args, kwargs: Kwargs) -> TurnObserver | None:
            turn = self._turn_for(target, args, kwargs)
            return None if turn is None else _RunObserver(self, turn)

        @contextlib.asynccontextmanager
        async def enter(manager: Any, args: Args, kwargs: Kwargs) -> AsyncIterator[Any]:
            if (observer := begin(args, kwargs)) is None:
                async with manager as value:
                    yield value
                return
            with OpenCall(observer), observer.step(sys._getframe()):
                async with manager as value:
                    yield value
                observer.on_value(value)

        if self.is_context_manager:
            return lambda *args, **kwargs: enter(original(*args, **kwargs), args, kwargs)
        return wrap(original, begin, generators=True, follow=self.follow)

    def _turn_for(self, target: PatchTarget, args: Args, kwargs: Kwargs) -> TurnState | None:
        """Return the turn that this call begins or resumes, or None if it needs no turn."""
        if not target.is_recorded(args) or provider_calls.inside.get() is not None:
            return None
        run_input = RunInput()
        with Guard(f"read the arguments of {self.what}"):
            outer = turn_context.current()
            # A task that an earlier run started still lists that run's turn.
            if outer is not None and (outer.is_open or outer.inferred is None):
                return None
            given = target.arguments(args, kwargs) or {}
            if not self.applies(given):
                return None
            run_input = self.read_input(given)
            if (paused := self._paused_turn(run_input)) is not None:
                return paused
            if side_calls.is_side_run(run_input.question, run_input.instructions):
                return None  # its model calls then join the turn that they are about
            if guarded := side_calls.reuse_guardrail_turn(*run_input[:3], self.what):
                return guarded
        return TurnState(*run_input[:3], inferred=self.what)

    def _paused_turn(self, run_input: RunInput) -> TurnState | None:
        for id_ in run_input.resumes:
            turn = _paused.get((self.what, id_, str(run_input.session), str(run_input.user)))
            if turn is None or turn.is_open or turn.answer_declared:
                continue
            if run_input.question in (None, turn.input):
                return turn
        return None


def until_task_ends(task_of: Callable[[Any], Any]) -> Follow:
    """Follow a method that starts an asyncio task. `task_of` finds the task in the result.

    The turn lasts as long as the task, and the answer is then read from the result.
    """

    def follow(result: Any, call: OpenCall) -> None:
        def end(task: Any) -> None:
            call.on_value(result)
            # `task.exception()` would silence asyncio's log of an error that nobody read.
            call.end(getattr(task, "_exception", None))

        task_of(result).add_done_callback(end)

    return follow


class _RunObserver(TurnObserver):
    def __init__(self, run: Run, turn: TurnState) -> None:
        self._run = run
        self._session_and_user = (str(turn.session), str(turn.user))
        super().__init__(turn)

    def on_value(self, value: Any) -> None:
        with Guard(f"read the result of {self._run.what}"):
            if text := self._run.answer(value):
                self.answer_parts = [text]
            for id_ in self._run.pending(value):
                _paused.put((self._run.what, id_, *self._session_and_user), self.turn)
