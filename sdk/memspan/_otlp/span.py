"""A span's identity and times.

The OpenTelemetry SDK's own span is not used for recording: it costs more than all the rest of a
small operation, and the host's `OTEL_*` limits would cut its JSON attributes in half.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry import trace

Attributes = dict[str, Any]

SCOPE = "memspan"
"""The instrumentation scope of memspan's spans."""
# Values of OTLP's enums.
KIND_INTERNAL = 1
STATUS_ERROR = 2


@dataclass(slots=True, eq=False, repr=False)
class Span:
    name: str
    trace_id: str
    span_id: str
    parent_id: str | None
    """The three ids are in hex."""
    started: int
    host_span: trace.Span | None
    """The span's copy on the host's tracer provider."""
    ended: int = 0
    sampled: bool = True
    """Whether the span goes to the OTLP endpoint."""

    @property
    def address(self) -> str:
        """The 48 hex digits by which another span refers to this span."""
        return self.trace_id + self.span_id
