"""Tells a memory that a summary replaced from one that was corrected or erased."""

from __future__ import annotations

import re

from memspan_collector.history.changed_values import changed_value
from memspan_collector.history.history import DERIVATIONS, Edge, History
from memspan_collector.history.memory import Change, Event
from memspan_collector.history.status import is_retired, word
from memspan_collector.model import Operation, Relation

_COMPACTION_STATUSES = ("deprecated", "superseded", "forgotten")
_COMPACTING = re.compile(
    r"\b(?:compact|summar|consolidat|condens|merg|roll(?:ed|ing)?[ -]?up)", re.I
)
_ERASING = re.compile(r"\b(?:asked|request|gdpr|privacy|eras|wrong|incorrect|correct)", re.I)
_MAX_STEPS_IN_A_JOB = 10


def is_compaction(event: Event, history: History) -> bool:
    """Return whether a memory was retired only because a summary replaced it."""
    if word(event.after.status) not in _COMPACTION_STATUSES:
        return False
    op, reason = event.operation, event.operation.reason or ""
    history.track_latest(event.memory, op.ended)  # the summary may be written after the removal
    derivations = history.edges_out_of(event.memory, DERIVATIONS)
    summaries = [edge for edge in derivations if _condenses(edge, op, history)]
    if event.change is Change.SUPERSEDED and event.others:
        texts = (history.memory(id_).at(op.position).content for id_ in event.others)
        corrected = any(changed_value(event.before.content, text) for text in texts)
        return not corrected and any(edge.target in event.others for edge in summaries)
    compacting, erasing = bool(_COMPACTING.search(reason)), bool(_ERASING.search(reason))
    if not summaries or compacting != erasing:
        return bool(summaries) and compacting
    return any(_same_job(edge, op, history) for edge in summaries)


def _condenses(edge: Edge, removal: Operation, history: History) -> bool:
    return edge.relation is Relation.SUMMARIZED or len(_sources(edge, removal, history)) > 1


def _same_job(edge: Edge, removal: Operation, history: History) -> bool:
    summary = edge.operation
    if removal.turn is not None:
        return summary.turn == removal.turn
    # Outside turns, a compaction job removes all of the sources. With only one source,
    # that is also what an erasure looks like, unless it follows the summary at once.
    sources = _sources(edge, removal, history)
    steps = abs(summary.sequence - removal.sequence)
    at_once = (
        summary.turn is None and summary.process == removal.process and steps <= _MAX_STEPS_IN_A_JOB
    )
    gone = all(is_retired(history.track_latest(id_, removal.ended).state.status) for id_ in sources)
    return gone and (len(sources) > 1 or at_once)


def _sources(edge: Edge, removal: Operation, history: History) -> set[str]:
    history.track_latest(edge.target, removal.ended)
    return {other.source for other in history.edges_into(edge.target, DERIVATIONS)}
