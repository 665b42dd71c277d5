"""Langfuse's observations, as its UI downloads a trace and as its API returns them.

Langfuse moves a span's input and output out of its attributes, whatever the sender called them, and
keeps the other attributes as metadata. An observation is read as the span that Langfuse's own SDK
would send, with those attributes added.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from memspan import conventions as names
from memspan._instrument.wire_format import dicts
from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import DecodedSpan, Malformed
from memspan.conventions import Kind
from memspan_collector.ingest.dialects.foreign_span import LANGFUSE_TYPE, parsed
from memspan_collector.ingest.files.layouts import saved_span
from memspan_collector.ingest.files.unreadable import NotTraces

NAME = "Langfuse"


def recognises(document: dict[str, Any]) -> bool:
    return any("traceId" in each and "startTime" in each for each in _observations(document))


def spans(document: dict[str, Any]) -> Iterator[DecodedSpan | Malformed]:
    observations = _observations(document)
    if not any("input" in each or _group(each, "attributes") for each in observations):
        raise NotTraces(
            "a Langfuse trace without its observations' inputs and outputs",
            "Fetch the whole trace from Langfuse's /api/public/traces/ID, and import that.",
        )
    trace = saved_span.mapping(
        document.get("trace", document if "observations" in document else {})
    )
    # Langfuse's older SDKs put the question and the answer on the trace, which has no span.
    tops = [each for each in observations if not each.get("parentObservationId")]
    is_own = any(names.SCHEMA in _group(each, "attributes") for each in observations)
    if len(tops) > 1 and "timestamp" in trace and not is_own:
        observations = _under_one_root(trace, observations)
    return saved_span.each(observations, partial(_span, trace))


def _observations(document: dict[str, Any]) -> list[dict[str, Any]]:
    trace = saved_span.mapping(document.get("trace"))
    lists = (document.get("observations"), trace.get("observations"), document.get("data"))
    return next(filter(None, map(dicts, lists)), [document])


def _under_one_root(
    trace: dict[str, Any], observations: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    id_ = f"trace {trace.get('id')}"
    ends = (saved_span.text(each.get("endTime") or each.get("startTime")) for each in observations)
    root = {"id": id_, "traceId": trace.get("id"), "type": "SPAN", "name": trace.get("name")}
    return [
        root | {"startTime": trace["timestamp"], "endTime": max(ends)},
        *(
            each | {"parentObservationId": each.get("parentObservationId") or id_}
            for each in observations
        ),
    ]


def _span(trace: dict[str, Any], observation: dict[str, Any]) -> DecodedSpan:
    parent = observation.get("parentObservationId")
    attributes = _group(observation, "attributes")
    given = _unquoted(observation.get("input"))
    if names.SCHEMA not in attributes:
        added = {
            LANGFUSE_TYPE: saved_span.text(observation.get("type")).lower(),
            "langfuse.observation.input": given,
            "langfuse.observation.output": _unquoted(observation.get("output")),
            "langfuse.observation.model.name": observation.get("model"),
            "langfuse.user.id": observation.get("userId") or trace.get("userId"),
            "langfuse.session.id": observation.get("sessionId") or trace.get("sessionId"),
            "langfuse.trace.input": None if parent else _unquoted(trace.get("input")),
            "langfuse.trace.output": None if parent else _unquoted(trace.get("output")),
        }
        attributes = {
            name: value for name, value in added.items() if value is not None
        } | attributes
    elif attributes.get(names.KIND) == Kind.PROMPT and given is not None:
        attributes.setdefault(names.MESSAGES, given)
    failed = observation.get("level") == "ERROR"
    return DecodedSpan(
        _id(observation.get("traceId"), "traceId", 32),
        _id(observation.get("id"), "id", 16),
        _id(parent, "parentObservationId", 16) if parent else None,
        saved_span.text(observation.get("name")),
        saved_span.time(observation.get("startTime"), "startTime"),
        saved_span.time(observation.get("endTime") or observation.get("startTime"), "endTime"),
        attributes,
        _group(observation, "resourceAttributes"),
        saved_span.text(observation.get("statusMessage")) if failed else None,
    )


def _group(observation: dict[str, Any], name: str) -> dict[str, Any]:
    """Return a group of the metadata, which may be an object, JSON, or flattened."""
    metadata = saved_span.mapping(parsed(observation.get("metadata")))
    prefix = f"{name}."
    flattened = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
    return saved_span.mapping(parsed(metadata.get(name))) | flattened


def _unquoted(value: object) -> object:
    """The UI's download writes a text as JSON, inside the JSON."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(orjson.JSONDecodeError):
            return json_decoder.loads(value.encode())
    return value


def _id(value: object, name: str, digits: int) -> str:
    """Langfuse takes any text as an id, so one that is not OpenTelemetry's is hashed."""
    if not isinstance(value, str) or not value:
        raise Malformed(f"an observation has no {name}")
    with suppress(Malformed):
        return json_decoder.checked_id(value, name, digits)
    return hashlib.sha256(value.encode()).hexdigest()[:digits]
