"""One call to a model: its request is a prompt of the turn, and its reply the answer."""

from __future__ import annotations

from typing import Any, NamedTuple

from memspan import _context, _inference
from memspan._guard import Guard
from memspan._matching.messages import Prompt
from memspan._turn import ModelCall, Turn
from memspan.adapters import _calls


class Request(NamedTuple):
    system: Any
    history: Any
    model: object = None
    user: object = None
    partly_on_server: bool = False
    """It continues a conversation, a template or a cache that only the provider holds."""


class Piece(NamedTuple):
    """A reply, or one event of a streamed one."""

    text: str = ""
    calls_tool: bool = False
    is_last: bool = False


_unfinished: set[Exchange] = set()


class Exchange:
    def __init__(self, turn: Turn, call: ModelCall, ends_turn: bool) -> None:
        self._turn = turn
        self._call = call
        self._ends_turn = ends_turn
        self._calls_tool = False
        self._texts: list[str] = []
        turn._reply_so_far = self._texts
        _unfinished.add(self)

    @property
    def finished(self) -> bool:
        return self not in _unfinished

    def hear(self, piece: Piece) -> None:
        if piece.text:
            self._texts.append(piece.text)
        self._calls_tool |= piece.calls_tool
        if piece.is_last:
            self.finish()

    def finish(self, error: BaseException | None = None) -> None:
        try:
            _unfinished.remove(self)
        except KeyError:
            return
        if isinstance(error, GeneratorExit):  # the consumer stopped reading; nothing failed
            error = None
        with Guard("record a model's reply"):
            self._turn._replied(self._call, "".join(self._texts), error)
            if self._ends_turn:
                _inference.end(self._turn, error, awaits_more=self._calls_tool or bool(error))


def begin(provider: str, request: Request) -> Exchange | None:
    """None for a call that a memory provider makes for its own work."""
    if _calls.inside.get() is not None:
        return None
    history = request.history if isinstance(request.history, list | tuple) else [request.history]
    system = [("system", request.system)] if request.system else []
    prompt = Prompt([*system, *(item for item in history if item is not None)])
    prompt.partly_on_server = request.partly_on_server
    call = ModelCall(provider, request.model)
    turn = _context.current()
    if turn is None:
        return Exchange(_inference.begin(prompt, call, request.user), call, ends_turn=True)
    _inference.record_prompt(turn, prompt, call)
    return Exchange(turn, call, ends_turn=False)


def finish_all() -> None:
    """Keep what has arrived of the streams that nobody read to the end."""
    for exchange in list(_unfinished):
        exchange.finish()


def forget_all() -> None:
    """After a fork, they are the parent's to finish."""
    _unfinished.clear()
