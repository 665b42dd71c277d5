"""What all dialects share in building an operation from another sender's span."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import orjson

from memspan import conventions as names
from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import DecodedSpan
from memspan.conventions import Kind, Role
from memspan_collector.ingest import content
from memspan_collector.ingest.dialects import messages
from memspan_collector.model import Form, Mention, Operation

UNNAMED_HITS = "the sender did not say which memories a search returned"
UNNAMED_CHANGE = "the sender did not say which memories a write or delete touched"

OUTPUT_MESSAGES = "gen_ai.output.messages"
# The attributes by which senders say what a span is.
OPENINFERENCE_KIND = "openinference.span.kind"
TRACELOOP_KIND = "traceloop.span.kind"
VERCEL_OPERATION = "ai.operationId"
LANGFUSE_TYPE = "langfuse.observation.type"

REDACTED = "__REDACTED__"
"""What OpenInference puts in place of a text that it is set to hide."""

_USERS = (
    names.USER,
    "langfuse.user.id",
    "ai.telemetry.metadata.userId",
    "traceloop.association.properties.user_id",
)
_SESSIONS = (
    names.SESSION,
    "session.id",
    "langfuse.session.id",
    "ai.telemetry.metadata.sessionId",
    "traceloop.association.properties.session_id",
)
_MAX_NAME_PARTS = 12
_INDEX = re.compile("[0-9]{1,9}")


class ForeignSpan:
    """A span and the operation being built from it.

    Unless a dialect sets a kind, the operation serves only to link other spans into a turn.
    """

    def __init__(self, span: DecodedSpan) -> None:
        self.decoded = span
        self.get = span.attributes.get
        self.limits = content.TextLimits()
        self.op = Operation(
            span.trace_id,
            span.span_id,
            Kind.TURN,
            span.started,
            span.ended,
            session=content.identifier(self.first(*_SESSIONS)),
            user=content.identifier(self.first(*_USERS)),
            form=Form.FOREIGN,
            parent_span_id=span.parent_span_id,
            service=self.limits.label(span.resource.get(names.SERVICE)),
        )

    def first(self, *attributes: str) -> Any:
        return next((v for v in map(self.get, attributes) if v is not None and v != ""), None)

    def json(self, attribute: str) -> Any:
        return parsed(self.get(attribute))

    def in_span_or_event(self, attribute: str) -> Any:
        holders = (self.decoded.attributes, *(event.attributes for event in self.decoded.events))
        return next((holder[attribute] for holder in holders if attribute in holder), None)

    def tree(self, attribute: str) -> Any:
        """Return a list that was sent as one attribute, which Phoenix may since have flattened."""
        value = self.json(attribute)
        return list(self.items(attribute).values()) or None if value is None else value

    def items(self, prefix: str) -> dict[int, Any]:
        """Return the items of a flattened list, whose attributes are `prefix.INDEX.FIELD…`."""
        root: dict[str, Any] = {}
        start = f"{prefix}."
        for name, value in self.decoded.attributes.items():
            if name.startswith(start):
                *path, last = name[len(start) :].split(".", _MAX_NAME_PARTS)
                holder = root
                for part in path:
                    if not isinstance(holder.get(part), dict):
                        holder[part] = {}
                    holder = holder[part]
                holder[last] = value
        indexes = sorted(filter(_INDEX.fullmatch, root), key=int)
        return {int(index): _with_lists(root[index]) for index in indexes}

    @cached_property
    def input(self) -> Any:
        """The span's input, in the dialects that have one attribute for any kind of span."""
        return self._side("input")

    @cached_property
    def output(self) -> Any:
        return self._side("output")

    def _side(self, side: str) -> Any:
        value = self.first(
            f"{side}.value", f"traceloop.entity.{side}", f"langfuse.observation.{side}"
        )
        return None if value == REDACTED else parsed(value)

    def set_kind(self, kind: Kind) -> Operation:
        self.op.kind = kind
        self.op.name = self.limits.label(self.decoded.name)
        self.op.provider = self.limits.label(self.get(names.PROVIDER))
        return self.op

    def set_run(self, inferred: str | None) -> None:
        """Read the span of an agent's run, which `inferred` names, or of a step of a program."""
        op = self.set_kind(Kind.TURN)
        op.inferred = inferred
        if inferred or op.parent_span_id is None:
            asked = self.json("langfuse.trace.input") or self.tree(names.MESSAGES) or self.input
            said = self.json("langfuse.trace.output") or self.tree(OUTPUT_MESSAGES) or self.output
            op.input = self.limits.text(messages.question(asked))
            op.output = self.limits.text(messages.answer(said))

    def set_search(self, query: object, hits: list[dict[str, Any]] | None) -> None:
        """`hits` is None if the sender does not list them."""
        self.set_kind(Kind.RETRIEVE).query = self.limits.text(query)
        self.set_hits(hits or ())
        self.detect_distances()
        if hits is None:
            self.add_gap(UNNAMED_HITS)

    def mention(self, role: Role, id_: object, text: object, metadata: object = None) -> Mention:
        """Return a mention, whose id is empty if the sender gave none."""
        mention = Mention(content.identifier(id_) or "", role, store=self.op.store)
        return self.limits.describe(mention, text, metadata)

    def set_hits(self, records: Iterable[dict[str, Any]]) -> None:
        """Add hits from objects with `id`, `content`, `score` and `metadata`, in rank order."""
        copies: Counter[str | None] = Counter()
        for rank, record in enumerate(islice(records, content.MAX_RECORDS + 1), 1):
            hit = self.mention(Role.HIT, *map(record.get, ("id", "content", "metadata")))
            hit.rank, hit.score = rank, content.number(record.get("score"))
            if not hit.id and hit.fingerprint:
                # Equal texts are separate records, and each takes a place in the result.
                copies[hit.fingerprint] += 1
                copy = copies[hit.fingerprint]
                hit.id = f"text-{hit.fingerprint}" + (f"-{copy}" if copy > 1 else "")
            if hit.id:
                self.op.mentions.append(hit)
            else:
                self.add_gap(UNNAMED_HITS)

    def detect_distances(self) -> None:
        """Treat scores that rise with rank as distances, which these dialects cannot declare."""
        scores = [hit.score for hit in self.op.mentions if hit.score is not None]
        if all(a <= b for a, b in pairwise(scores)) and len(set(scores)) > 1:
            self.op.lower_is_better = True

    def add_gap(self, message: str) -> None:
        if not self._failed():
            content.add_gap(self.op, message)

    def finish(self) -> Operation:
        op = self.op
        if self._failed():
            op.error = self.limits.label(self.get(names.ERROR_TYPE)) or "_OTHER"
            if op.name is not None:  # no text is kept of a span that no dialect recognised
                op.error_message = self.limits.text(self.decoded.failure or None)
        return self.limits.close(op)

    def _failed(self) -> bool:
        return self.decoded.failure is not None or self.first(names.ERROR_TYPE) is not None


def parsed(value: Any) -> Any:
    """Return the object or list that a text holds as JSON, or else the value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            return json_decoder.loads(value.encode())
    return value


def _with_lists(value: Any, depth: int = 0) -> Any:
    """Turn each object whose keys are all indexes into a list."""
    if not isinstance(value, dict) or depth > _MAX_NAME_PARTS:
        return value
    fields = {name: _with_lists(item, depth + 1) for name, item in value.items()}
    if fields and all(map(_INDEX.fullmatch, fields)):
        return [fields[index] for index in sorted(fields, key=int)]
    return fields


def objects(value: object) -> list[dict[str, Any]] | None:
    is_list = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    return value if is_list and isinstance(value, list) else None
