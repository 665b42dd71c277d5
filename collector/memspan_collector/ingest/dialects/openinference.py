"""OpenInference: retriever spans, and the agent runs around them."""

from memspan._instrument.wire_format import nested
from memspan_collector.ingest.dialects import messages
from memspan_collector.ingest.dialects.foreign_span import (
    OPENINFERENCE_KIND,
    REDACTED,
    UNNAMED_HITS,
    ForeignSpan,
    parsed,
)


def read(span: ForeignSpan) -> bool:
    kind = span.get(OPENINFERENCE_KIND)
    if kind == "RETRIEVER":
        _retriever(span)
    elif kind in ("AGENT", "CHAIN"):
        span.set_run("its AGENT span" if kind == "AGENT" else None)
    else:
        return False
    return True


def _retriever(span: ForeignSpan) -> None:
    documents = {
        index: fields if isinstance(fields := nested(item, "document"), dict) else {}
        for index, item in span.items("retrieval.documents").items()
    }
    for fields in documents.values():
        fields["metadata"] = parsed(fields.get("metadata"))
        if fields.get("content") == REDACTED:
            del fields["content"]
    # The list is flattened, so only the output can tell an empty list from one that was left out.
    is_empty = messages.documents(span.output) == []
    query = messages.question(span.input) or span.input
    span.set_search(query, list(documents.values()) if documents or is_empty else None)
    if span.decoded.dropped_attributes:
        span.add_gap(UNNAMED_HITS)
    if len(documents) == len(span.op.mentions):
        for index, hit in zip(documents, span.op.mentions, strict=True):
            hit.rank = index + 1  # an attribute limit drops the first documents
