"""A turn: one question, the memory work done for it, and the answer."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from memspan import _active, _context, _decorator
from memspan import conventions as names
from memspan._draft import Draft
from memspan._guard import Guard
from memspan._matching.matcher import MAX_PROMPT, match
from memspan._matching.messages import Prompt, spoken_text
from memspan._seen import Seen
from memspan._verbs import Verbs
from memspan.conventions import Kind, Role

if TYPE_CHECKING:
    from opentelemetry.trace import Span

Function = TypeVar("Function", bound=Callable[..., Any])


class Turn(Verbs):
    """Made by `memspan.turn()`. Its methods work from any thread, and after it has ended."""

    def __init__(self, input: object, session: object, user: object) -> None:
        self.id = os.urandom(8).hex()
        self.session = session
        self.user = user
        self._input = input
        self._output: object = None
        self._seen = Seen()
        self._activations: list[_context.Activation] = []
        self._span: Span | None = None
        self._began_in: str | None = None
        self._host_span: Span | None = None
        self._spans_sent: list[None] = []  # a list, because appending is safe across threads

    def prompt(self, prompt: object) -> None:
        """Record what was sent to the model, a string or chat messages, and find memories in it."""
        if draft := self._draft(Kind.PROMPT):
            with draft:
                self._check_prompt(draft, Prompt(prompt))

    def answer(self, answer: object) -> None:
        """Record the reply that the user got."""
        if draft := self._draft(Kind.ANSWER):
            with draft:
                self._output = spoken_text(answer)
                draft.set_text(names.OUTPUT, self._output)

    def feedback(self, ok: bool, note: str | None = None) -> None:
        """Mark the answer as good or bad."""
        if draft := self._draft(Kind.FEEDBACK):
            with draft:
                draft.set_number(names.FEEDBACK_OK, bool(ok))
                draft.set_text(names.REASON, note)

    def __enter__(self) -> Turn:
        return self._enter(sys._getframe(1))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        with Guard("end a turn"):
            _context.deactivate(self._activations.pop())
        if not self._activations:
            self._end(error)

    async def __aenter__(self) -> Turn:
        return self._enter(sys._getframe(1))

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, _)

    def __call__(self, function: Function) -> Function:
        """As a decorator: each call of `function` is a new turn."""
        return _decorator.decorate(function, Turn, self._input, self.session, self.user)

    def __deepcopy__(self, memo: object) -> Turn:
        """Frameworks copy their state, and a turn kept there must stay the same turn."""
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """In another process it records under the same id, but has seen none of the hits."""
        return Turn, (None, self.session, self.user), {"id": self.id}

    def _turn(self) -> Turn:
        return self

    def _enter(self, caller: FrameType) -> Turn:
        if not self._activations:
            self._begin()
        with Guard("begin a turn"):
            self._activations.append(_context.activate(self, caller))
        return self

    def _begin(self) -> None:
        # A span of its own, so that a turn that never ends still has its question on record.
        if draft := self._draft(Kind.TURN_START):
            with draft:
                if self.session is not None:
                    self._seen = Seen((str(self.session), str(self.user)))
                self._host_span = _host_span()
                self._span = draft._recorder.start(f"memspan.{Kind.TURN}", None, None)
                self._began_in = draft._recorder.process
                self._input = spoken_text(self._input)
                draft.set_text(names.INPUT, self._input)

    def _end(self, error: BaseException | None) -> None:
        recorder = _active.recorder
        if recorder is None:
            return
        if isinstance(error, GeneratorExit):  # the consumer stopped reading; nothing failed
            error = None
        # After a fork, the span that was opened is the parent process's to end.
        span = self._span if self._began_in == recorder.process else None
        self._began_in = None
        with Draft(recorder, self, Kind.TURN, error, span=span) as draft:
            draft.set_number(names.TURN_SPANS, len(self._spans_sent))
            for name, said in ((names.INPUT, self._input), (names.OUTPUT, self._output)):
                draft.set_text(name, said)
                if isinstance(said, str):
                    self._seen.note_spoken(said)

    def _parent_span(self) -> Span | None:
        """The turn's span, unless the host has opened one of its own inside the turn.

        The turn's span is never made current: the host's spans would get a parent that its
        backend does not have.
        """
        host = _host_span()
        return self._span if host is self._host_span or not host.is_recording() else None

    def _check_prompt(self, draft: Draft, prompt: Prompt) -> None:
        question = self._input if isinstance(self._input, str) else None
        sought = self._seen.candidates()
        for found in match(prompt, *sought, question=question, was_spoken=self._seen.was_spoken):
            draft.mention(
                Role.CHECKED,
                found.candidate.id,
                fingerprint=found.candidate.fingerprint,
                presence=found.presence,
                message=found.message,
            )
        if not prompt.complete:
            draft.gap("part of the prompt could not be read; pass a string or a list of messages")
        if prompt.size > MAX_PROMPT:
            draft.gap(f"the prompt is over {MAX_PROMPT:,} characters, and was not searched")
        draft.set_messages(prompt.messages)


def _host_span() -> Span:
    from opentelemetry import trace  # loaded by `init`, not by `import memspan`

    return trace.get_current_span()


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
    if _decorator.is_function(input):
        return Turn(None, session, user)(input)
    return Turn(input, session, user)


def current_turn() -> Turn | None:
    """The turn that the running code is in, as inside a decorated function."""
    with Guard("find the current turn"):
        return _context.current()
    return None
