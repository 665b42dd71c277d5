"""Turns a decoded span into an operation, by memspan's format or another sender's dialect."""

from memspan._otlp.json_decoder import DecodedSpan, Malformed
from memspan_collector.ingest import native
from memspan_collector.ingest.dialects import (
    genai,
    langfuse,
    model_call,
    openinference,
    openlit,
    openllmetry,
    tool_span,
)
from memspan_collector.ingest.dialects.foreign_span import ForeignSpan
from memspan_collector.ingest.native import RepeatedMessages
from memspan_collector.model import Operation

# Each reader fills in the operation and returns True if the span is in its dialect. openlit is
# first, because its spans borrow GenAI attributes for other things. Langfuse is last, because its
# exports add their own attributes to the spans of every other dialect.
_DIALECTS = (
    openlit.read,
    genai.read,
    model_call.read,
    tool_span.read,
    openllmetry.read,
    openinference.read,
    langfuse.read,
)


def operation(
    span: DecodedSpan | Malformed, repeated: RepeatedMessages | None = None
) -> Operation | Malformed | native.NewerSchema:
    """Return the span's operation, or the reason why the span cannot be read.

    A span in no dialect is kept as context: it may link a search to the agent that made it.
    """
    if isinstance(span, Malformed):
        return span
    try:
        if own := native.read(span, repeated):
            return own
        foreign = ForeignSpan(span)
        any(read(foreign) for read in _DIALECTS)
        return foreign.finish()
    except Malformed as problem:
        return Malformed(f"{problem} (span {span.span_id})")
    except native.NewerSchema as newer:
        return newer
