"""OpenTelemetry's GenAI conventions: memory operations, retrievals and agent runs."""

from itertools import islice
from typing import Any

from memspan import conventions as names
from memspan.conventions import Kind, Role
from memspan_collector.ingest import content
from memspan_collector.ingest.dialects import messages
from memspan_collector.ingest.dialects.foreign_span import (
    UNNAMED_CHANGE,
    UNNAMED_HITS,
    ForeignSpan,
    objects,
)

_MEMORY_KINDS = {
    **{name: kind for kind, name in names.GEN_AI_OPERATIONS.items()},
    names.UPSERT_MEMORY: Kind.STORE,
    "delete_memory_store": Kind.FORGET,
}


def read(span: ForeignSpan) -> bool:
    operation = span.get(names.OPERATION_NAME)
    if isinstance(operation, str) and operation in _MEMORY_KINDS:
        _memory(span, _MEMORY_KINDS[operation])
    elif operation == "retrieval":
        span.op.store = span.limits.label(span.get("gen_ai.data_source.id"))
        documents = messages.documents(span.tree("gen_ai.retrieval.documents"))
        # A sender that writes two dialects may have its hits in the other.
        if documents is None and span.items("retrieval.documents"):
            return False
        span.set_search(span.get("gen_ai.retrieval.query.text"), documents)
    elif operation == "invoke_agent":
        span.set_run("its invoke_agent span")
    else:
        return False
    return True


def _memory(span: ForeignSpan, kind: Kind) -> None:
    op = span.set_kind(kind)
    op.store = span.limits.label(span.get(names.STORE_ID))
    records = objects(span.tree(names.CONTENTS)) or []
    if (only := span.get(names.RECORD_ID)) is not None and len(records) <= 1:
        record = records[0] if records else {}
        records = [{**record, "id": record.get("id", only)}]
    count = content.number(span.get(names.RECORD_COUNT))
    unlisted = not records if count is None else count > len(records)
    if kind is Kind.RETRIEVE:
        op.query = span.limits.text(span.get(names.QUERY))
        span.set_hits(records)
        span.detect_distances()
    else:
        _changes(span, records)
    if unlisted and span.tree(names.CONTENTS) != []:
        span.add_gap(UNNAMED_HITS if kind is Kind.RETRIEVE else UNNAMED_CHANGE)


def _changes(span: ForeignSpan, records: list[dict[str, Any]]) -> None:
    role = Role.SUBJECT if span.op.kind is Kind.FORGET else Role.WRITTEN
    unnamed = []
    for record in islice(records, content.MAX_RECORDS + 1):
        if content.identifier(record.get("id")):
            described = map(record.get, ("id", "content", "metadata"))
            span.op.mentions.append(span.mention(role, *described))
        else:
            # A made-up id would show as a second memory once a search returned the real id.
            unnamed.append(record.get("content"))
    if unnamed:
        span.op.input = span.limits.text(unnamed[0] if len(unnamed) == 1 else unnamed)
        span.add_gap(UNNAMED_CHANGE)
