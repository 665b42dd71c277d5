"""Exports spans to an OTLP endpoint or the host's tracer provider, without text by default."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from opentelemetry import trace

from memspan import conventions as names
from memspan._guard import Guard, warn_once
from memspan._otlp import destination, host_provider, redaction
from memspan._otlp.backend_attributes import for_backends
from memspan._otlp.host_provider import HostProvider
from memspan._otlp.repeated_messages import EncodedMessage, as_attribute
from memspan._otlp.span import Attributes, Span

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.sampling import Sampler

    from memspan._otlp.delivery import Delivery


class ExportOptions(NamedTuple):
    """The arguments of `init` that are about export."""

    endpoint: str | None
    protocol: str | None
    headers: Mapping[str, str] | None
    tracer_provider: host_provider.Choice | None
    content: bool | None
    redact: redaction.Redact | None
    openinference: bool | None
    max_outbox_bytes: int


class Exporter:
    def __init__(self, folder: Path, options: ExportOptions) -> None:
        self._adjust = for_backends(options.content, options.openinference)
        self._redact = options.redact
        self._has_own_endpoint = bool(options.endpoint)
        self._host: HostProvider | None = None
        self._sampler: Sampler | None = None
        self.delivery: Delivery | None = None
        with Guard("start exporting"):
            if (provider := host_provider.chosen(options.tracer_provider)) is not None:
                self._host = HostProvider(provider)
            # A host's provider sends to the environment's endpoint, but a global one may not exist.
            if options.endpoint or provider in (None, "global"):
                self._start_delivery(folder, options)

    def _start_delivery(self, folder: Path, options: ExportOptions) -> None:
        try:
            found = destination.find(options.endpoint, options.protocol)
        except destination.BadSetting as problem:
            warn_once(f"{problem}; spans are recorded, but not exported")
            return
        if found is None:
            return
        # These are slow to import.
        from opentelemetry.sdk.trace import TracerProvider

        from memspan._otlp.delivery import Delivery

        self.delivery = Delivery(
            folder, found, options.headers, options.max_outbox_bytes, self._adjust
        )
        if not destination.wants_unsampled():  # a provider reads `OTEL_TRACES_SAMPLER`
            self._sampler = TracerProvider(shutdown_on_exit=False).sampler

    def start(self, span: Span, parent: Span | None) -> None:
        """Start the span on the host's provider, and decide whether the endpoint gets it."""
        if self._host is not None:
            above = None if parent is None else parent.host_span
            span.host_span = self._host.start(span.name, above, span.started)
            # A parent from before the provider was set is in a trace that the host does not have.
            if span.host_span is not None and (parent is None or above is not None):
                ids = span.host_span.get_span_context()
                span.trace_id, span.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        if parent is not None:
            span.sampled = parent.sampled
        elif span.host_span is not None and not self._has_own_endpoint:
            span.sampled = False  # the host sends it to the same endpoint
        elif self._sampler is not None:
            result = self._sampler.should_sample(None, int(span.trace_id, 16), span.name)
            span.sampled = result.decision.is_sampled()  # type: ignore[no-untyped-call]

    def outgoing(
        self, span: Span, attributes: Attributes, messages: Sequence[EncodedMessage] | None
    ) -> Attributes | None:
        """Return the attributes that may be exported, or None if the span goes nowhere."""
        if span.host_span is None and (self.delivery is None or not span.sampled):
            return None
        if not self._adjust.content:
            return redaction.without_content(attributes)
        if messages is not None:
            attributes = attributes | {names.MESSAGES: as_attribute(messages)}
        if self._redact is None:
            return dict(attributes)
        return redaction.redacted(attributes, self._redact)

    def end_host_span(self, host_span: trace.Span, span: Span, outgoing: Attributes) -> None:
        with Guard("end a span on the host's tracer provider"):
            if host_span.is_recording():
                if f"{host_span.get_span_context().span_id:016x}" != span.span_id:
                    outgoing = outgoing | {names.COPY_OF: span.address}
                host_span.set_attributes(self._adjust(outgoing))
                if names.ERROR_TYPE in outgoing:
                    host_span.set_status(trace.StatusCode.ERROR)
            host_span.end(span.ended)
