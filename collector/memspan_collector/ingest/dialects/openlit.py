"""Reads openlit's spans of mem0 calls."""

from typing import Any

from memspan import conventions as names
from memspan.conventions import Kind, Role
from memspan_collector.ingest import content
from memspan_collector.ingest.dialects.foreign_span import (
    OUTPUT_MESSAGES,
    UNNAMED_CHANGE,
    UNNAMED_HITS,
    ForeignSpan,
    objects,
)
from memspan_collector.model import Mention

_PROVIDER = "mem0"
_KINDS = {
    "add": Kind.STORE,
    "update": Kind.UPDATE,
    **dict.fromkeys(("search", "get", "get_all"), Kind.RETRIEVE),
    **dict.fromkeys(("delete", "delete_all", "reset"), Kind.FORGET),
}
_SCOPES = ("user", "agent", "run")


def read(span: ForeignSpan) -> bool:
    endpoint = span.get("gen_ai.endpoint")
    if span.get(names.PROVIDER) != _PROVIDER or not isinstance(endpoint, str):
        return False
    method = endpoint.removeprefix("memory ")
    if method not in _KINDS:
        return True  # one of mem0's inner steps
    op = span.set_kind(_KINDS[method])
    op.method, op.store = method, _PROVIDER
    # The ids that mem0 is given name the memories' owner, who need not be the turn's user.
    owner = span.limits.label(span.first(*(f"gen_ai.{scope}.id" for scope in _SCOPES)))
    if op.kind is Kind.RETRIEVE:
        if _search(span):
            op.owner = owner
        return True
    op.owner = owner
    if method == "add" and (messages := span.json(names.MESSAGES) or span.input) is not None:
        op.input = span.limits.text(content.joined_text(messages))
    if id_ := content.identifier(span.first("db.update.id", "db.delete.id")):
        role = Role.WRITTEN if op.kind is Kind.UPDATE else Role.SUBJECT
        op.mentions.append(Mention(id_, role, store=_PROVIDER))
    else:
        span.add_gap(UNNAMED_CHANGE)
    return True


def _search(span: ForeignSpan) -> bool:
    """Add the hits, and return whether they are known. openlit miscounts an empty result."""
    query = span.first("gen_ai.memory.search.query", "db.operation.id")
    span.op.query = span.limits.text(query)
    response = span.json(OUTPUT_MESSAGES)
    response = span.output if response is None else response
    results = objects(response.get("results") if isinstance(response, dict) else response)
    if results is None:
        span.add_gap(UNNAMED_HITS)
        return False
    span.set_hits(
        {**item, "content": item.get("memory"), "score": _score(item)} for item in results
    )
    for hit in span.op.mentions:
        item = results[(hit.rank or 1) - 1]
        if scope := next((scope for scope in _SCOPES if item.get(f"{scope}_id")), None):
            hit.owner = span.limits.label(item[f"{scope}_id"])
            hit.scope = "session" if scope == "run" else scope
    return True


def _score(item: dict[str, Any]) -> object:
    """Return the score that decided the rank: the reranker's, if there was a reranker."""
    return item.get("score") if item.get("rerank_score") is None else item["rerank_score"]
