"""Runs the rules, and ranks and groups what they find."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from memspan_collector import prose
from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.rules.rule import Clue, Rule, Severity, Sighting
from memspan_collector.analysis.scene import Scene
from memspan_collector.analysis.settings import Policy, Suppression
from memspan_collector.analysis.usage import Evidence
from memspan_collector.errors import MemspanError
from memspan_collector.model import TurnSummary

_WORST_FIRST = list(Severity)


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    turn: TurnSummary | None
    """None for work done outside any turn."""
    memories: Sequence[str]
    message: str
    advice: str
    evidence: Sequence[Clue]
    problem: str
    """The same for every finding of one problem."""


@dataclass(frozen=True)
class Report:
    policy: Policy
    turns: int
    """How many were checked."""
    findings: list[Finding]
    """Worst first."""
    suppressed: list[tuple[Finding, Suppression]] = field(repr=False)
    limits: list[str]
    """What could not be checked."""

    @property
    def problems(self) -> list[list[Finding]]:
        """The findings, with those of one problem together."""
        grouped: dict[str, list[Finding]] = {}
        for finding in self.findings:
            grouped.setdefault(finding.problem, []).append(finding)
        return list(grouped.values())


def check(
    inquiry: Inquiry, scenes: Sequence[Scene], rules: Sequence[Rule], policy: Policy
) -> Report:
    """Worst first: by severity, then turns with bad feedback, then by rule, then the newest."""
    active = [rule for rule in rules if policy in rule.policies]
    ranked = []
    # Oldest first, so that what is worked out for a memory serves its descendants.
    for number, scene in enumerate(scenes):
        for order, rule in enumerate(active):
            for finding in _run(rule, scene, inquiry):
                rank = (_WORST_FIRST.index(finding.severity), not scene.judged_bad, order, -number)
                ranked.append((rank, finding))
    findings, suppressed = [], []
    for _, finding in sorted(ranked, key=lambda pair: pair[0]):
        hiding = next((s for s in inquiry.settings.suppressions if _hides(s, finding)), None)
        if hiding is None:
            findings.append(finding)
        else:
            suppressed.append((finding, hiding))
    turns = sum(scene.turn is not None for scene in scenes)
    return Report(policy, turns, findings, suppressed, _limits(inquiry, scenes, active))


def _run(rule: Rule, scene: Scene, inquiry: Inquiry) -> list[Finding]:
    try:
        return [_finding(rule, sighting, scene) for sighting in rule.check(scene, inquiry)]
    except Exception as error:
        where = f"turn {scene.turn.id}" if scene.turn else "an operation outside any turn"
        raise MemspanError(f"The rule {rule.id} failed on {where}: {error!r}") from error


def _finding(rule: Rule, sighting: Sighting, scene: Scene) -> Finding:
    severity = sighting.severity or rule.severity
    rests_on_inference = any(clue.how is Evidence.INFERRED for clue in sighting.evidence)
    if rests_on_inference and severity is Severity.ERROR:
        severity = Severity.WARNING
    subject = sighting.problem or next(iter(sighting.memories), "")
    return Finding(
        rule=rule.id,
        severity=severity,
        turn=scene.turn,
        memories=list(sighting.memories),
        message=sighting.message,
        advice=rule.advice,
        evidence=list(sighting.evidence),
        problem=hashlib.sha256(f"{rule.id} {subject}".encode()).hexdigest()[:12],
    )


def _hides(suppression: Suppression, finding: Finding) -> bool:
    def fits(pattern: str | None, values: Iterable[str | None]) -> bool:
        return pattern is None or any(
            value is not None and (value == pattern or fnmatchcase(value, pattern))
            for value in values
        )

    turn = finding.turn
    return (
        suppression.rule == finding.rule
        and fits(suppression.memory, finding.memories)
        and fits(suppression.user, [turn.user] if turn else [])
        and fits(suppression.session, [turn.session] if turn else [])
    )


def _limits(inquiry: Inquiry, scenes: Sequence[Scene], rules: Sequence[Rule]) -> list[str]:
    limits = []
    if inquiry.textless_memories:
        partly = "; ".join(f"{rule.id} {rule.without_text}" for rule in rules if rule.without_text)
        memories = prose.count(inquiry.textless_memories, "memory", "memories")
        limits.append(f"The text of {memories} was not captured. For those, {partly}.")
    turns = [scene for scene in scenes if scene.turn is not None]
    if blind := sum(any(fact.use.loaded is None for fact in scene.facts) for scene in turns):
        limits.append(
            f"In {prose.count(blind, 'turn')} it is not known whether some hit was loaded, so "
            "rules about loads could not judge it. Call turn.prompt() or load()."
        )
    if nobody := sum(scene.user is None and bool(scene.facts) for scene in turns):
        limits.append(
            f"The rules about scope could not run on {prose.count(nobody, 'turn')} with no user. "
            "Pass user= to memspan.turn()."
        )
    return limits
