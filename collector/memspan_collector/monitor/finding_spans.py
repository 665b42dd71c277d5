"""Sends each finding as a span in its turn's trace.

The GenAI conventions make an evaluation a log event, but Phoenix, Langfuse, Jaeger and Tempo take
spans only, so the event's attributes go on a span. It is built from the index just before it is
sent, so no text waits on disk, and a finding that `erase` or a late span has removed is not sent.
"""

from __future__ import annotations

from opentelemetry.sdk.resources import Resource

from memspan import conventions as names
from memspan._otlp import destination, sender
from memspan._otlp.destination import Destination
from memspan._otlp.json_decoder import DecodedSpan
from memspan._otlp.sender import SendStatus
from memspan._otlp.span import Attributes
from memspan.conventions import Kind
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import TURN_KINDS
from memspan_collector.history.settings import Policy
from memspan_collector.model import Form
from memspan_collector.monitor.monitor import by_id
from memspan_collector.monitor.state import State
from memspan_collector.presentation import messages
from memspan_collector.queries.dataset import Dataset
from memspan_collector.rules.findings import Finding

_BATCH = 256
_MEMORIES_LISTED = 50


class SendFailure(Exception):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class FindingSender:
    def __init__(
        self, dataset: Dataset, policy: Policy, state: State, to: Destination, resource: Resource
    ) -> None:
        self._dataset, self._policy, self._state = dataset, policy, state
        self._name, self._resource = to.name, dict(resource.attributes)
        self._sender = sender.sender_for(to, sender.request_settings(None))
        self._with_text = destination.content_may_leave()
        self._batch = _BATCH

    def step(self) -> bool:
        """Send one batch, and return whether more may be waiting."""
        if not (unsent := self._state.unsent(self._batch)):
            return False
        spans, unchecked = self._spans(unsent)
        self._state.move_back(unchecked)
        result = self._sender.send(spans) if spans else None
        if result is not None and result.status is not SendStatus.ACCEPTED:
            if result.status in (SendStatus.REFUSED, SendStatus.SERVER_ERROR):
                self._state.move_back(unsent)  # one finding may be at fault
                self._batch = 1
            message = f"Cannot send findings to {self._name} ({result.cause:.200}); will try again."
            raise SendFailure(message, result.retry_after)
        self._state.mark_sent(unsent.keys() - unchecked)
        self._batch = min(2 * self._batch, _BATCH)
        if result is not None and result.rejected:
            raise SendFailure(f"{self._name} rejected findings for good ({result.cause:.200}).", 0)
        return len(unchecked) < len(unsent)

    def _spans(self, unsent: dict[int, str]) -> tuple[list[DecodedSpan], list[int]]:
        """Return the findings that still stand, and the ids of those being checked again."""
        queries, spans, unchecked = self._dataset.local_queries(), [], set()
        found = queries.stored_findings(self._policy)
        for scene in queries.view.inquiry().load(sorted(set(unsent.values()))):
            if (findings := found.of_scene(scene.key)) is None:
                unchecked.add(scene.key)
            current = by_id(scene, findings or ())
            spans += [self._span(id_, f, scene) for id_, f in current.items() if id_ in unsent]
        return spans, [id_ for id_, key in unsent.items() if key in unchecked]

    def _span(self, id_: int, finding: Finding, scene: Scene) -> DecodedSpan:
        (trace_id, parent_id), ended = _parent(scene), scene.last.ended
        return DecodedSpan(
            trace_id,
            f"{id_ % 2**64 or 1:016x}",  # a backend that gets it twice can tell
            parent_id,
            f"memspan.finding {finding.rule}",
            ended,  # not now, which would stretch the trace
            ended,
            self._attributes(finding),
            self._resource,
        )

    def _attributes(self, finding: Finding) -> Attributes:
        turn, url = finding.turn, messages.turn_link(self._dataset.settings, finding.turn)
        message = finding.message if self._with_text else None
        attributes = {
            "gen_ai.evaluation.name": finding.rule,
            "gen_ai.evaluation.score.label": finding.severity.value,
            "gen_ai.evaluation.explanation": message,
            "memspan.finding.advice": finding.advice,
            "memspan.finding.memories": list(finding.memories[:_MEMORIES_LISTED]),
            "memspan.finding.problem": finding.problem,
            "memspan.finding.url": url,
            names.TURN_ID: turn and turn.id,
            names.SESSION: turn and turn.session,
            names.USER: turn and turn.user,
            # Phoenix and Langfuse show a span by these two.
            "openinference.span.kind": "EVALUATOR",
            "output.value": "\n\n".join(
                filter(None, [f"{finding.severity}: {finding.rule}", message, finding.advice, url])
            ),
        }
        return {name: value for name, value in attributes.items() if value is not None}


def _parent(scene: Scene) -> tuple[str, str]:
    """Return the trace id and span id of the turn's own span, or else of its first operation."""
    # The start and end of another sender's turn are made up by memspan, so no backend has them.
    ends = (op for op in reversed(scene.of_kind(Kind.TURN)) if op.form is not Form.ASSEMBLED)
    work = (op for op in scene.operations if op.kind not in TURN_KINDS)
    parent = next(ends, None) or next(work, scene.last)
    return parent.trace_id, parent.span_id
