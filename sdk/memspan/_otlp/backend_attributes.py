"""Fits a span's attributes to backends such as Phoenix and Langfuse, just before it is sent."""

from typing import Any, NamedTuple

import orjson

from memspan import conventions as names
from memspan._otlp import destination, redaction
from memspan._otlp.span import Attributes
from memspan.conventions import Kind

# OpenTelemetry's default limit, past which an SDK or a collector drops attributes.
MAX_ATTRIBUTES = 128

_KINDS = {Kind.RETRIEVE: "RETRIEVER", Kind.PROMPT: "LLM", Kind.TURN: "AGENT"}
_COPIED = {
    names.INPUT: "input.value",
    names.QUERY: "input.value",
    names.OUTPUT: "output.value",
    names.SESSION: "session.id",
    names.MODEL: "llm.model_name",
}


class Adjust(NamedTuple):
    """Called with a span's attributes, and returns those to send."""

    content: bool
    openinference: bool

    def __call__(self, attributes: Attributes) -> Attributes:
        if not self.content:  # an earlier run may have queued the span with content
            attributes = redaction.without_content(attributes)
        if names.MODEL in attributes or attributes[names.KIND] == Kind.PROMPT:
            # Langfuse would count it as a generation, beside the one from the model's client.
            attributes = {"langfuse.observation.type": "span"} | attributes
        return _with_openinference(attributes) if self.openinference else attributes


def for_backends(content: bool | None, openinference: bool | None = None) -> Adjust:
    """A setting that is None comes from the environment."""
    return Adjust(
        destination.content_may_leave() if content is None else content,
        destination.wants_openinference() if openinference is None else openinference,
    )


def _with_openinference(attributes: Attributes) -> Attributes:
    """Add the attributes by which Phoenix shows a retrieval as documents."""
    kind = attributes[names.KIND]
    added = {"openinference.span.kind": _KINDS.get(kind, "CHAIN")}
    added |= {copy: attributes[name] for name, copy in _COPIED.items() if name in attributes}
    if kind == Kind.RETRIEVE:
        room = MAX_ATTRIBUTES - len(attributes) - len(added)
        contents = orjson.loads(attributes.get(names.CONTENTS, "[]"))
        for index, hit in enumerate(orjson.loads(attributes.get(names.RECORDS, "[]"))):
            fields = _document(hit, contents)
            if (room := room - len(fields)) < 0:
                break
            added |= {f"retrieval.documents.{index}.document.{k}": v for k, v in fields.items()}
    # memspan's attributes come last, because a lower limit evicts the oldest attributes first.
    return added | attributes


def _document(hit: dict[str, Any], contents: list[dict[str, Any]]) -> dict[str, Any]:
    index = hit.get("content_index", len(contents))
    content = contents[index].get("content") if index < len(contents) else None
    if content is not None and not isinstance(content, str):
        content = orjson.dumps(content).decode()
    fields = {"id": hit["id"], "score": hit.get("score"), "content": content}
    return {name: value for name, value in fields.items() if value is not None}
