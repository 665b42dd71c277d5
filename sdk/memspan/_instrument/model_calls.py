"""Records one call to a model: its request is a prompt of a turn, and its reply the answer."""

from __future__ import annotations

from collections.abc import Callable, Collection

from memspan._core import message_cache, turn_context, turn_spans
from memspan._core.call_log import CallInfo
from memspan._core.inference import recent_turns, sessions, turns
from memspan._core.model_request import Request
from memspan._core.turn_state import TurnState
from memspan._guard import Guard
from memspan._instrument import provider_calls
from memspan._instrument.extractions import ProviderModelCall
from memspan._signals import reraise_signal
from memspan._text.messages import Prompt, ToolCall, ToolResult
from memspan.conventions import Kind

ToolObserver = Callable[[TurnState, ToolCall, ToolResult, Collection[Kind]], None]
"""Called once for each tool call of a turn, when its result is first sent to the model and before
that prompt is matched. The last argument is the kinds of memory operation that adapters or the
program recorded while the tool ran."""

tool_observers: list[ToolObserver] = []

_unfinished: set[ModelCall] = set()


class ModelCall:
    """Fill in `reply` as it arrives, and then call `finish`."""

    def __init__(self, request: Request) -> None:
        prompt = message_cache.read_request(request, request.items)
        self._request = request
        self._call = call = CallInfo.of(request, prompt)
        self.reply = call.reply
        if (turn := turn_context.current()) is None:
            turn, self._ends_turn = turns.turn_of(call, request, prompt)
        else:
            self._ends_turn = False
            turns.join(turn, call, request, prompt)
        self.turn = turn
        try:
            self._record_request(prompt)
        except BaseException as interruption:
            self._end_interrupted(interruption)
            raise
        _unfinished.add(self)

    def _record_request(self, prompt: Prompt) -> None:
        turn, call, request = self.turn, self._call, self._request
        for tool_call, result, kinds in turn.calls.answered_tools(prompt):
            for observe in tool_observers:
                with Guard("read a tool's result"):
                    observe(turn, tool_call, result, kinds)
        self._is_new = turn.calls.add(call)
        if self._is_new and request.items_after_edits is None:
            turn_spans.record_prompt(turn, prompt, call, request.offer)

    @property
    def finished(self) -> bool:
        return self not in _unfinished

    def finish(self, error: BaseException | str | None = None) -> None:
        """Record the reply as it stands. Only the first call has an effect."""
        try:
            try:
                _unfinished.remove(self)
            except KeyError as fault:
                reraise_signal(fault)
                return
            self._record_reply(error)
        except BaseException as interruption:
            self._end_interrupted(interruption)
            raise

    def _end_interrupted(self, interruption: BaseException) -> None:
        if self._ends_turn:
            turns.end_interrupted(self.turn, interruption)

    def _record_reply(self, error: BaseException | str | None) -> None:
        if isinstance(error, GeneratorExit):  # the consumer stopped reading; nothing failed
            error = None
        turn, call, request = self.turn, self._call, self._request
        error = error or self.reply.error
        call.failed = error is not None
        with Guard("record the prompt as the server edited it"):
            if request.items_after_edits is not None and (self._is_new or self.reply.edits):
                items = request.items_after_edits(self.reply)
                edited = message_cache.read_request(request, items)
                turn_spans.record_prompt(turn, edited, call, request.offer)
        with Guard("record a model's reply"):
            turn_spans.record_reply(turn, call, error)
            if turn.calls.answering is call:
                sessions.note_reply(turn, call)
            if self._ends_turn:
                turns.end(turn, call, error)


ObservedCall = ModelCall | ProviderModelCall


def begin(request: Request) -> ObservedCall | None:
    """Start observing a call. One that a memory provider makes belongs to no turn."""
    if (outer := provider_calls.inside.get()) is None:
        return ModelCall(request)
    if not outer.running:
        return None
    outer.model_calls.append(call := ProviderModelCall(request))
    return call


def finish_all() -> None:
    """Record the partial replies of the streams that were not read to the end."""
    for call in list(_unfinished):
        call.finish()
    forget_all()


def forget_all() -> None:
    """Forget all earlier calls. After a fork, the parent process finishes them."""
    _unfinished.clear()
    recent_turns.clear()
    sessions.clear()
    message_cache.clear()
