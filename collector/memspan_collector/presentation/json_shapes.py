"""Turns, findings and memories as `--json` prints them. The keys are public."""

import time
from dataclasses import asdict
from typing import Any

from memspan.conventions import IN_PROMPT, Kind
from memspan_collector import formatting
from memspan_collector.history.chat_history import ChatHistory
from memspan_collector.history.facts import Fact
from memspan_collector.history.history import History, merge_outcome
from memspan_collector.history.memory import Event
from memspan_collector.history.scene import Scene
from memspan_collector.history.text_search import Fit, TurnMatch
from memspan_collector.model import TurnSummary
from memspan_collector.presentation import messages
from memspan_collector.queries.complaints import Complaint
from memspan_collector.queries.highlights import calls_holding
from memspan_collector.queries.memories import Tally
from memspan_collector.queries.story import Story
from memspan_collector.rules.findings import Finding, Replay

MEMORY_FIELDS = ("store", "owner", "scope", "tier", "origin", "source", "key", "importance")
_ROOT_FIELDS = ("id", "memories", "source", "origin", "inferred_origin", "trust")


def turn_as_json(turn: TurnSummary) -> dict[str, Any]:
    return {
        "id": turn.id,
        "session": turn.session,
        "user": turn.user,
        "input": turn.input,
        "output": turn.output,
        "started_at": formatting.iso_time(turn.started),
        "inferred": turn.inferred is not None,
        "user_inferred": turn.user_inferred,
        "session_inferred": turn.session_inferred,
    }


def match_as_json(match: TurnMatch) -> dict[str, Any]:
    how = {"where": match.where, "memory": match.fact and match.fact.id}
    return {**turn_as_json(match.turn), "match": {**how, "quoted": match.fit >= Fit.CUT_MID_WORD}}


def tally_as_json(tally: Tally) -> dict[str, Any]:
    state, old = tally.memory.state, tally.old_version
    return {
        "id": tally.memory.id,
        "content": state.content,
        "status": state.status_at(time.time_ns()),
        "owner": state.owner,
        "retrieved": tally.retrieved,
        "loaded": tally.loaded,
        "load_unknown": tally.undecided,
        "old_version": old and {"version": old.number, "content": old.content},
    }


def finding_as_json(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "turn": finding.turn and finding.turn.id,
        "memories": finding.memories,
        "message": finding.message,
        "advice": finding.advice,
        "evidence": [clue._asdict() for clue in finding.evidence],
        "problem": finding.problem,
    }


def event_as_json(event: Event, history: History) -> dict[str, Any]:
    op, version = event.operation, event.version or event.after.version
    return {
        "memory": event.memory,
        "change": event.change,
        "outcome": merge_outcome(event, history),
        "at": formatting.iso_time(op.ended),
        "turn": op.turn,
        "content": version and version.content,
        "version": version and version.number,
        "status": event.after.status,
        "related": event.others,
        "reason": op.reason,
        "inferred": op.inferred is not None,
        "approved_by": op.approved_by,
        "error": op.failure,
        "message": messages.event(event, history),
    }


def story_as_json(story: Story) -> dict[str, Any]:
    state = story.state
    return {
        "id": story.id,
        "content": state.content,
        "status": story.status,
        "earned": story.earned.status,
        "earned_reason": story.earned.reason,
        "gates": [asdict(gate) for gate in story.earned.gates],
        "trust": story.trust,
        "pending": state.pending,
        **{name: getattr(state, name) for name in (*MEMORY_FIELDS, "metadata")},
        "inferred_origin": state.inferred_origin,
        "origin_basis": state.inference and state.inference.basis,
        "expires_at": None if state.expires_at is None else formatting.iso_time(state.expires_at),
        "roots": [{name: getattr(root, name) for name in _ROOT_FIELDS} for root in story.roots],
        "derived_from": [edge.source for edge in story.parents],
        "inferred_from": [edge.source for edge in story.parents if edge.inferred],
        "descendants": story.descendants,
        "superseded_by": state.superseded_by,
        "versions": [
            {
                "version": version.number,
                "content": version.content,
                "trimmed": version.trimmed,
                "at": formatting.iso_time(version.operation.ended),
                "turn": version.operation.turn,
            }
            for version in story.versions
        ],
        "history": [event_as_json(event, story.history) for event in story.events],
        "loaded_in": story.loaded_in,
        "reached": story.reached,
    }


def feedback_as_json(scene: Scene, complaint: Complaint | None) -> dict[str, Any]:
    op, why = scene.feedback, None
    expected = {} if scene.expected is None else {"expected": scene.expected}
    if complaint is not None:
        asked = {"expected": complaint.expected, "from_note": complaint.from_note}
        why = asdict(complaint.diagnosis) | asked
    return {"feedback": op and {"ok": op.feedback_ok, "note": op.reason, **expected}, "why": why}


def replay_as_json(
    replay: Replay, history: ChatHistory, complaint: Complaint | None = None, *, with_prompts: bool
) -> dict[str, Any]:
    return {
        **turn_as_json(replay.turn),
        "error": replay.error,
        **feedback_as_json(replay, complaint),
        "findings": list(map(finding_as_json, replay.findings)),
        "memories": [_fact_as_json(fact, replay) for fact in replay.facts],
        "searches": [
            {
                "query": op.query,
                "owner": op.owner,
                "store": op.store,
                "lower_is_better": bool(op.lower_is_better),
                "error": op.failure,
                "reason": op.reason,
                "inferred": op.inferred is not None,
                "hits": [hit.id for hit in op.mentions],
            }
            for op in replay.of_kind(Kind.RETRIEVE)
        ],
        "changes": [event_as_json(event, replay.history) for event in replay.changes],
        "prompts": [
            op.messages and [m._asdict() for m in op.messages] if with_prompts else None
            for op in replay.of_kind(Kind.PROMPT)
        ],
        "calls": [
            {"model": op.model, "side_call": replay.side_calls.get(op.call)}
            for op in replay.of_kind(Kind.PROMPT)
        ],
        "history": [
            {"turn": message.turn.id, "role": message.role, "fate": fate}
            for message, fate in history.fates.items()
        ],
        "summaries": [
            {
                "text": summary.text,
                "turn": summary.made_in and summary.made_in.id,
                "sources": list(dict.fromkeys(source.turn.id for source in summary.sources)),
            }
            for summary in (history.summary.lineage() if history.summary else ())
        ],
        "notes": messages.idle_writes(replay) + messages.turn_notes(replay),
    }


def _fact_as_json(fact: Fact, replay: Replay) -> dict[str, Any]:
    hit = fact.hit
    found = fact.presence in IN_PROMPT
    return {
        "id": fact.id,
        "content": fact.content,
        "version": fact.version and fact.version.number,
        "trimmed": bool(fact.version and fact.version.trimmed),
        "rank": hit and hit.rank,
        "score": hit and hit.score,
        "retrieved": fact.retrieved,
        "selected": fact.selected,
        "drop_reason": fact.drop_reason,
        "loaded": fact.loaded,
        "load_evidence": fact.load_evidence,
        "load_reported": bool(fact.loads),
        "historical": fact.historical,
        "in_prompt": fact.presence,
        "in_prompts": [number - 1 for number in calls_holding(fact, replay)],
        "message": fact.check[1].message if found and fact.check else None,
        "status": fact.status,
        "status_now": fact.status_now,
        "newer": fact.newer,
    }
