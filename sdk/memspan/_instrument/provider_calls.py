"""Observes calls to a memory provider, and has its adapter translate each into spans."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from memspan import conventions as names
from memspan._core import active, turn_context
from memspan._core.record import Record
from memspan._core.span_builder import Error, SpanBuilder
from memspan._guard import Guard
from memspan._instrument import extractions
from memspan._instrument.embedders import embedder_of
from memspan._instrument.patching import Binder, Function, PatchTarget
from memspan._instrument.wrapper import Args, CallObserver, Kwargs, SetVariable, after, wrap
from memspan._signals import reraise_signal
from memspan._text.messages import read_prompt
from memspan._text.serialize import Snapshot
from memspan.conventions import Kind, Role

if TYPE_CHECKING:
    from memspan._core.recorder import Recorder

# Tasks and pool jobs that a call starts inherit this, and keep it after the call has returned.
inside: ContextVar[Call | None] = ContextVar("memspan_call", default=None)

_EMBEDDING_KINDS = (Kind.RETRIEVE, Kind.STORE, Kind.UPDATE)


class Unexpected(Exception):
    """A result does not have the expected shape. The message must hold none of the user's text."""


class Call(CallObserver):
    """One call to a provider. When the call is over, its adapter translates it into spans."""

    def __init__(
        self, recorder: Recorder, method: Method, binder: Binder, arguments: dict[str, Any]
    ) -> None:
        self._recorder = recorder
        self._binder = binder
        self._target = binder.target
        self._turn = turn_context.current()
        self._started = recorder.now()
        self._outer = outer = inside.get()
        self._is_inner = outer is not None and not outer.method.is_fallback
        self._has_inner = False
        if outer is not None:
            outer._has_inner = True
        self.method: Method = method
        self.running = True
        self.instance: Any = None
        self.arguments = arguments
        self.result: Any = None
        self.error: Error = None
        self.notes: list[Any] = []
        """Whatever the adapter picked up before the call, or inside the provider while it ran."""
        self.user: object = None
        self.session: object = None
        """The user and session that the call names. An inferred turn adopts them."""
        self.model_calls: list[extractions.ProviderModelCall] = []
        self._builders: list[SpanBuilder] = []

    @property
    def name(self) -> str:
        """The name of the method that was called."""
        return self._target.name

    @property
    def defaults(self) -> dict[str, Any]:
        """The parameters' default values. `arguments` holds only what was passed."""
        return self._binder.defaults

    def span_builder(self, kind: Kind, *, succeeded: bool = False) -> SpanBuilder:
        """`succeeded` is for the part of a failed call that is known to have taken effect."""
        error = None if succeeded else self.error
        builder = SpanBuilder(self._recorder, self._turn, kind, error, started=self._started)
        builder.set(names.PROVIDER, self._target.provider)
        builder.set(names.METHOD, self._target.name)
        builder.set_user_and_session(self.user, self.session)
        if kind in _EMBEDDING_KINDS:
            builder.set(names.EMBEDDER, embedder_of(self.instance))
        if self.model_calls:
            self._builders.append(builder)
        if self._is_inner and kind is Kind.RETRIEVE:
            builder.discard()  # a provider's own look-up, which was never meant for a prompt
        return builder

    def step(self) -> SetVariable:
        return SetVariable(inside, self)

    def on_value(self, value: Any) -> None:
        self.result = value

    def on_end(self, error: BaseException | None) -> None:
        if isinstance(error, GeneratorExit):  # an abandoned coroutine, whose effect is unknown
            return
        self.running, self.error = False, error
        try:
            is_covered = self.method.is_fallback and self._has_inner
            if self.method.translate is not None and not is_covered:
                self.method.translate(self)
                if self.model_calls and error is None:
                    self._record_lost_facts()
        except Exception as fault:
            reraise_signal(fault)
            self._record_gap(fault)
        # Background work may hold the call for long, and a traceback would make a cycle.
        self.error = self.result = None
        self.arguments, self.forwarded = {}, None
        self.model_calls, self._builders = [], []

    def _record_lost_facts(self) -> None:
        """Record a failed write after an add that returned normally, if its extraction failed."""
        if not (writes := [builder for builder in self._builders if builder.is_settled_write]):
            return
        given = writes[0].input or self._longest_argument()
        written = sum(builder.count_written() for builder in writes)
        texts = (text for builder in writes for text in builder.written_texts())
        if (loss := extractions.find_loss(self.model_calls, given, written, texts)) is None:
            return
        self.error, owner = loss.error, writes[0].owner
        with self.span_builder(Kind.STORE) as builder:
            builder.set(names.OWNER, owner)
            builder.set_text(names.INPUT, given)
            for fact in loss.facts:
                id_ = f"unstored/{Snapshot([owner, fact], 0).fingerprint()}"
                builder.describe(Role.WRITTEN, Record(id_, fact))

    def _longest_argument(self) -> str:
        """Return what was added, for a mapping that does not name its input."""
        values = (value for value in self.arguments.values() if isinstance(value, str | list))
        return max((read_prompt(value).conversation for value in values), key=len, default="")

    def clean_up(self, error: BaseException) -> None:
        self.running = False
        if inside.get() is self:
            inside.set(self._outer)

    def _record_gap(self, fault: Exception) -> None:
        where = f"{self._target.provider}'s {self._target.name}"
        with Guard(f"record {where}"):
            cause = f": {fault}" if isinstance(fault, Unexpected) else ""
            with self.span_builder(Kind.GAP) as builder:
                builder.gap(f"a call to {where} was not understood{cause}")
            if not cause:
                raise fault


def running_call() -> Call | None:
    """Return the provider call that the running code is inside, unless that call has returned."""
    call = inside.get()
    return call if call is not None and call.running else None


@dataclass(frozen=True)
class Method:
    """How one method of a provider is recorded. Model calls inside it belong to no turn."""

    translate: Callable[[Call], None] | None = None
    """Records a finished call. If None, the hook only hides the calls made inside the method."""
    _: KW_ONLY
    before: Callable[[Call], None] | None = None
    """Looks at the provider's state ahead of the call, and leaves what it saw in `notes`."""
    needs: Collection[str] = ()
    """Parameters that `translate` reads. An override that has renamed them is left alone, so
    that the call is recorded when it reaches the method that it overrides."""
    ignore: Callable[[Any], bool] | None = None
    """Given the instance, whether a call is the provider's own background work."""
    iterable: str | None = None
    """An argument that may be an iterator, and that `translate` needs to read."""
    shows_writes: bool = False
    """Writes made inside the call are recorded. Otherwise only the outermost call counts, since
    providers call their own public methods, and each other's."""
    is_fallback: bool = False
    """For an interface in front of other providers. A call that reaches a recorded provider is
    recorded as that provider's, which knows the real ids and owners, and is not translated."""

    def replacement(self, original: Function, target: PatchTarget) -> Function | None:
        if not all(name in target.signature.parameters for name in self.needs):
            return None
        binder, guard = Binder(target), Guard(f"observe {target.provider}'s {target.name}")

        def begin(args: Args, kwargs: Kwargs) -> Call | None:
            with guard:
                return self._begin(binder, args, kwargs)
            return None

        return wrap(original, begin)

    def _begin(self, binder: Binder, args: Args, kwargs: Kwargs) -> Call | None:
        recorder, target = active.recorder, binder.target
        if recorder is None or not target.is_recorded(args):
            return None
        instance = args[0] if target.takes_instance and args else target.holder
        outer = inside.get()
        hidden = outer is not None and not (outer.method.shows_writes or outer.method.is_fallback)
        if hidden or (self.ignore is not None and self.ignore(instance)):
            return None
        arguments = binder.arguments(args, kwargs)
        if arguments is None:
            return None
        call = Call(recorder, self, binder, arguments)
        call.instance = instance
        if self.before is not None:
            with Guard(f"look at {target.provider} before {target.name}"):
                self.before(call)
        if self.iterable and isinstance(items := arguments.get(self.iterable), Iterator):
            bound = target.signature.bind(*args, **kwargs)
            taken: list[Any] = []
            arguments[self.iterable] = taken
            bound.arguments[self.iterable] = _tap(items, taken)
            call.forwarded = (bound.args, bound.kwargs)
        return call


@dataclass(frozen=True)
class Listener:
    """Watches a provider's inner method, for the facts that its public one leaves out."""

    on_result: Callable[[Call, dict[str, Any], Any], None]
    """Given the running call, and the inner method's arguments and result, once it succeeds."""

    def replacement(self, original: Function, target: PatchTarget) -> Function:
        def listen(args: Args, kwargs: Kwargs, result: Any) -> None:
            if (call := running_call()) is not None:
                self.on_result(call, target.arguments(args, kwargs) or {}, result)

        return after(original, listen, f"listen to {target.provider}'s {target.name}")


def _tap(items: Iterator[Any], taken: list[Any]) -> Iterator[Any]:
    for item in items:
        taken.append(item)
        yield item
