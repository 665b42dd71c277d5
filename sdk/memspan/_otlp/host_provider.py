"""Starts spans on the host's tracer provider."""

from __future__ import annotations

import os
from typing import Literal

from opentelemetry import trace

from memspan._guard import Guard, warn_once
from memspan._otlp.span import SCOPE

Choice = trace.TracerProvider | Literal["global"]
_VARIABLE = "MEMSPAN_TRACER_PROVIDER"


def chosen(given: Choice | None) -> Choice | None:
    """Return the provider that `init`'s argument or else the environment names."""
    if given is not None and not isinstance(given, str):
        return given
    name = (given or os.environ.get(_VARIABLE, "")).strip()
    if name.lower() == "global":
        return "global"
    if name:
        warn_once(f"the only tracer provider that has a name is 'global', not {name!r}")
    return None


class HostProvider:
    def __init__(self, choice: Choice) -> None:
        self._tracer = None if isinstance(choice, str) else _tracer_of(choice)

    def start(self, name: str, parent: trace.Span | None, started: int) -> trace.Span | None:
        """Start a span under `parent` or the current span. Return None if no span was made."""
        with Guard("start a span on the host's tracer provider"):
            if self._tracer is None:  # `memspan run` starts before the host sets its provider
                provider = trace.get_tracer_provider()
                if isinstance(provider, trace.ProxyTracerProvider):
                    return None
                self._tracer = _tracer_of(provider)
            context = None if parent is None else trace.set_span_in_context(parent)
            span = self._tracer.start_span(name, context, start_time=started)
            ids, above = span.get_span_context(), trace.get_current_span(context).get_span_context()
            # A provider that does nothing hands back the parent, or a span with no ids.
            return span if ids.is_valid and ids.span_id != above.span_id else None
        return None


def _tracer_of(provider: trace.TracerProvider) -> trace.Tracer:
    """Return memspan's own tracer, whose ids do not come from the `random` module.

    In a program that seeds `random`, OpenTelemetry's default ids are the same in every run, and
    the store would take a second run's spans for repeats of the first run's.
    """
    from opentelemetry.sdk.trace import RandomIdGenerator, Tracer  # type: ignore[attr-defined]

    class SystemRandomIds(RandomIdGenerator):
        def generate_span_id(self) -> int:
            return int.from_bytes(os.urandom(8), "big") or 1

        def generate_trace_id(self) -> int:
            return int.from_bytes(os.urandom(16), "big") or 1

    tracer = provider.get_tracer(SCOPE)
    if isinstance(tracer, Tracer) and type(tracer.id_generator) is RandomIdGenerator:
        tracer.id_generator = SystemRandomIds()
    return tracer
