"""Langfuse's observations: retrievers, and the runs around them."""

from memspan_collector.ingest.dialects import messages
from memspan_collector.ingest.dialects.foreign_span import LANGFUSE_TYPE, ForeignSpan


def read(span: ForeignSpan) -> bool:
    kind = span.get(LANGFUSE_TYPE)
    if kind == "retriever":
        span.set_search(messages.question(span.input), messages.documents(span.output))
    elif kind in ("agent", "chain", "span"):
        span.set_run("its agent observation" if kind == "agent" else None)
    else:
        return False
    return True
