"""Records the HTTP requests that are model calls, for every transport.

A response is never read here: its chunks are seen as the program takes them. No header is
recorded, and of the URL only the model's name.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import unquote

from memspan._core import turn_context
from memspan._core.turn_state import TurnState
from memspan._guard import Guard
from memspan._instrument import body_decoders, client_scope, model_calls, patching, request_body
from memspan._instrument.patching import Function, PatchTarget, Replace
from memspan._instrument.wire_format import Post, Recognised, ReplyReader
from memspan._instrument.wrapper import Args, CallObserver, Kwargs, SetVariable, wrap

SEES = "model calls of any client, by their wire format: sync, async and streamed"
MISSES = "request bodies that are compressed or streamed, and other model APIs"
READING_REQUEST = Guard("read a request to a model")
READING_REPLY = Guard("read a model's reply")

by_response: dict[int, HttpCall] = {}
"""The calls whose body is still to be read, by the `id` of the object that it is read from."""

_sending: ContextVar[HttpCall | None] = ContextVar("memspan_http_call", default=None)
_is_own_request: ContextVar[bool] = ContextVar("memspan_own_request", default=False)


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Leave out memspan's own model calls, such as a judge's, which are no turns of the agent."""
    token = _is_own_request.set(True)
    try:
        yield
    finally:
        _is_own_request.reset(token)


class Transport(NamedTuple):
    """How to read the requests and responses of one HTTP library."""

    recognise: Callable[[Post], Recognised | None]
    """Finds the wire format of a request."""
    read_response: Callable[[HttpCall, Any], None]
    """Passes the library's response object to `HttpCall.on_response` and `HttpCall.watch`."""


def begin(
    transport: Transport, target: PatchTarget, sender: object, host: str, url_path: str, body: Any
) -> HttpCall | None:
    """Return the observer for a POST request, or None unless it is a model call to record."""
    scope = client_scope.current()
    if scope is None and not (patching.every_http_client and target.is_recorded((sender,))):
        return None
    if _is_own_request.get():
        return None
    if not isinstance(body, str | bytes | bytearray):  # reading it would take it from the request
        return None
    raw = body.encode(errors="surrogatepass") if isinstance(body, str) else bytes(body)
    path = unquote(url_path.partition("?")[0])
    if (outer := _sending.get()) is not None and outer.is_sending(host + path, raw):
        return None
    if (parsed := request_body.parse(raw)) is None:
        return None
    if (recognised := transport.recognise(Post(host, path, parsed))) is None:
        return None
    request, reader = recognised
    call = (scope and scope.retried_call(raw)) or model_calls.begin(request)
    if call is None:
        return None
    try:
        return HttpCall(transport, call, reader(call.reply), host + path, raw, scope)
    except BaseException as error:
        call.finish(error)
        raise


class HttpCall(CallObserver):
    """One attempt at a model call. It observes the sending, and then the reading of the body."""

    def __init__(
        self,
        transport: Transport,
        call: model_calls.ObservedCall,
        reader: ReplyReader,
        address: str,
        body: bytes,
        scope: client_scope.ClientScope | None,
    ) -> None:
        self._transport = transport
        self._call = call
        self._reader = reader
        self._address = address
        self._body = body
        self._scope = scope
        self._content_type = ""
        self._decoder: body_decoders.BodyDecoder | None = None
        self._in_flight = True
        self._is_over = self._has_events = False
        self._unwatch: Callable[[], object] | None = None
        self.is_reading = False
        """True inside a method that reads the body, which may call other such methods."""

    def step(self) -> contextlib.AbstractContextManager[None]:
        turn = self._call.turn if isinstance(self._call, model_calls.ModelCall) else None
        if turn is None or turn.span is None or turn.span.host_span is None:
            return SetVariable(_sending, self)
        return self._step_in_turn(turn)

    @contextlib.contextmanager
    def _step_in_turn(self, turn: TurnState) -> Iterator[None]:
        """Send with the turn's span current, so that the request joins an inferred turn's trace."""
        with SetVariable(_sending, self), turn_context.activated(turn):
            yield

    def on_value(self, value: Any) -> None:
        with READING_REPLY:
            self._transport.read_response(self, value)

    def on_end(self, error: BaseException | None) -> None:
        self._in_flight = False
        if error is not None:
            self.fail(error)

    def clean_up(self, error: BaseException) -> None:
        self.on_end(error)
        if self._scope is None or self._scope.failed is None:  # else the client may retry the call
            self._call.finish(_without_details(error))

    def is_sending(self, address: str, body: bytes) -> bool:
        """Return whether a nested request is this same request, seen in a lower transport."""
        return self._in_flight and (address == self._address or body == self._body)

    def on_response(self, status: int, content_type: str, body: bytes | None = None) -> bool:
        """Return whether the body is still to be read. Pass `body` if the transport has it."""
        self._content_type = content_type
        if status >= 300:
            self._finish(f"HTTP {status}")
        elif body is not None:
            self.on_chunk(body)
            self.on_body_end()
        return not self._is_over

    def watch(self, source: object, response: object) -> None:
        """Expect the body to be read from `source`, for as long as `response` lives."""
        by_response[key := id(source)] = self
        finalizer = weakref.finalize(response, self.on_close)
        self._unwatch = lambda: (by_response.pop(key, None), finalizer.detach())

    def on_chunk(self, data: bytes) -> None:
        if self._is_over or not data:
            return
        with READING_REPLY:
            self._decoder = self._decoder or body_decoders.decoder_for(self._content_type, data)
            self._read(self._decoder.feed(data))
        if self._reader.is_over:
            self._finish()

    def on_body_end(self) -> None:
        """Finish the call, because the server has sent the whole body."""
        self._flush()
        # Bytes that gave no event may be compressed ones, which the program chose to read raw.
        is_cut = self._decoder is None or (self._decoder.is_stream and self._has_events)
        if is_cut and not (self._call.reply.done or self._call.reply.unfinished):
            self._finish(self._call.reply.error or "The reply ended before its last event")
        self._finish()

    def on_close(self) -> None:
        """Finish the call, because the program will read no more of the body."""
        if not self.is_reading:
            self._flush()
            self._finish()

    def fail(self, error: BaseException) -> None:
        self._flush()
        reply = self._call.reply
        self._finish(None if reply.done or reply.error else _without_details(error))

    def iterate(self, chunks: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
        with contextlib.closing(chunks):
            while True:
                with self.reading():
                    chunk = next(chunks, None)
                if chunk is None:
                    return self.on_body_end()
                self.on_chunk(chunk)
                yield chunk

    async def iterate_async(
        self, chunks: AsyncGenerator[bytes, None]
    ) -> AsyncGenerator[bytes, None]:
        # The event loop must not learn of `chunks`. At shutdown it would close both generators at
        # once, and log an error because this one is closing that one already.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda generator: None)
        try:
            step = chunks.__anext__()
        finally:
            sys.set_asyncgen_hooks(*hooks)
        async with contextlib.aclosing(chunks):
            while True:
                with self.reading():
                    try:
                        chunk = await step
                    except StopAsyncIteration:
                        break
                self.on_chunk(chunk)
                yield chunk
                step = chunks.__anext__()
        self.on_body_end()

    def reading(self) -> HttpCall:
        """Return a context for a read of the body. An error inside it fails the call."""
        return self

    def __enter__(self) -> None:
        self.is_reading = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.is_reading = False
        if error is not None:
            self.fail(error)

    def _read(self, events: Iterable[Any]) -> None:
        for event in events:
            if event is body_decoders.END_OF_STREAM:
                self._call.reply.done = True
            elif isinstance(event, dict):
                self._has_events = True
                with READING_REPLY:
                    self._reader.read(event)

    def _flush(self) -> None:
        if self._decoder is not None and not self._is_over:
            with READING_REPLY:
                self._read(self._decoder.flush())

    def _finish(self, error: BaseException | str | None = None) -> None:
        if self._is_over:
            return
        self._is_over = True
        if self._unwatch is not None:
            self._unwatch()
        if error is not None and self._scope is not None and self._scope.is_open:
            self._scope.failed = client_scope.FailedAttempt(self._call, self._body, error)
            return
        with READING_REPLY:
            self._reader.close()
        self._call.finish(error)


def _without_details(error: BaseException) -> BaseException:
    """An HTTP library's message may quote the URL or a header, and so a key. Keep only the type."""
    if not isinstance(error, Exception):
        return error
    return _exception_named(type(error).__name__)("the HTTP request failed")


@functools.cache
def _exception_named(name: str) -> type[Exception]:
    return type(name, (Exception,), {})


def _iterating(original: Function, target: PatchTarget) -> Function:
    def iterate(*args: Any, **kwargs: Any) -> Any:
        chunks = original(*args, **kwargs)
        if (call := by_response.get(id(args[0]))) is None or call.is_reading:
            return chunks
        if isinstance(chunks, AsyncGenerator):
            return call.iterate_async(chunks)
        return call.iterate(chunks) if isinstance(chunks, Generator) else chunks

    return iterate


def _before_close(args: Args, kwargs: Kwargs) -> None:
    if (call := by_response.get(id(args[0]))) is not None:
        call.on_close()


ITERATE = Replace(_iterating)
"""The hook for a response method that yields the body's chunks."""
CLOSE = Replace(lambda original, _: wrap(original, _before_close, only_when_recording=False))
"""The hook for a response's `close` or `aclose`."""
