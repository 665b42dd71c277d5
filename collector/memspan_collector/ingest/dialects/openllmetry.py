"""OpenLLMetry: searches of vector databases, whose hits are span events, and LangChain's runs."""

from typing import Any

from memspan import conventions as names
from memspan._instrument.wire_format import nested
from memspan.conventions import Kind
from memspan.integrations.memory.tools import results
from memspan_collector.ingest.dialects import messages
from memspan_collector.ingest.dialects.foreign_span import (
    LANGFUSE_TYPE,
    TRACELOOP_KIND,
    UNNAMED_HITS,
    ForeignSpan,
)

_HIT_EVENTS = ("db.query.result", "db.search.result")
# Their instrumentations add an event for every hit, so a search without one found nothing.
_SEARCHES = ("chroma.query", "pinecone.query", "milvus.search")


def read(span: ForeignSpan) -> bool:
    events = [event for event in span.decoded.events if event.name in _HIT_EVENTS]
    if events or span.decoded.name in _SEARCHES:
        op = span.set_kind(Kind.RETRIEVE)
        op.provider = span.limits.label(span.first("db.system", "db.system.name"))
        span.set_hits(_hit(*event) for event in events)
        span.detect_distances()
        if op.provider == "chroma":
            op.lower_is_better = True
        # Langfuse does not keep a span's events.
        if span.decoded.dropped_events or (span.get(LANGFUSE_TYPE) and not events):
            span.add_gap(UNNAMED_HITS)
    elif span.get(names.OPERATION_NAME) == "vector_db_retrieve":
        span.set_search(nested(span.input, "query"), messages.documents(span.output))
    elif span.get(TRACELOOP_KIND) in ("workflow", "agent"):
        span.set_run("its agent span" if span.get(TRACELOOP_KIND) == "agent" else None)
    else:
        return False
    return True


def _hit(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    fields = {key.removeprefix(f"{name}."): value for key, value in attributes.items()}
    # Pinecone and Milvus keep the text among a record's fields, which are sent as a Python repr.
    metadata = results.decode(fields.get("metadata", fields.get("entity")))
    (described,) = messages.documents([metadata if isinstance(metadata, dict) else {}]) or [{}]
    return {
        "id": fields.get("id"),
        "content": fields.get("document", described["content"]),
        "score": fields.get("score", fields.get("distance")),
        "metadata": metadata,
    }
