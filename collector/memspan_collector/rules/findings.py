"""Runs the rules on a scene, and defines findings and reports."""

from __future__ import annotations

import hashlib
import traceback
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from memspan_collector.errors import MemspanError
from memspan_collector.formatting import count, shorten
from memspan_collector.history.counts import Count
from memspan_collector.history.facts import Evidence
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene
from memspan_collector.history.selection import Slice
from memspan_collector.history.settings import Policy, Settings, Suppression
from memspan_collector.model import TurnSummary
from memspan_collector.rules.coverage import Unseen
from memspan_collector.rules.rule import Clue, Rule, Severity, Sighting, rule

_WORST_FIRST = list(Severity)
_MAX_ERROR_LENGTH = 300


@rule(
    "rule-failed",
    Severity.ERROR,
    "Fix or remove the rule if it is yours; otherwise report a bug in memspan. "
    "`memspan check` tries the rule again.",
)
def rule_failed(scene: Scene, inquiry: Inquiry) -> Iterable[Sighting]:
    """Has no check of its own: `in_scene` reports under this rule when another rule raises."""
    return ()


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
    """A hash that all findings of one problem share."""

    @property
    def is_rule_failure(self) -> bool:
        return self.rule == rule_failed.id

    @property
    def is_about_first_memory(self) -> bool:
        """Whether all findings of the rule that begin with the same memory are one problem."""
        return bool(self.memories) and self.problem == _problem(self.rule, self.memories[0])

    @property
    def is_agent_fault(self) -> bool:
        """Whether this is an error or warning about the agent, which makes its turn suspect."""
        return self.severity is not Severity.INFO and not self.is_rule_failure


@dataclass(frozen=True)
class Problem:
    """The findings that share a `Finding.problem`."""

    worst: Finding
    turns: Slice[TurnSummary]
    in_background: bool


@dataclass(frozen=True)
class ReportTotals:
    """A report's totals, without its findings."""

    turns: int
    problems: dict[Severity, int]
    only_in_background: int
    """How many of the problems show in no turn."""
    hidden: dict[Suppression, int]
    limits: list[str]
    rule_failures: list[Finding]
    """One finding for each rule that raised."""


@dataclass(frozen=True)
class Report:
    policy: Policy
    turns: int
    """How many turns were checked."""
    findings: list[Finding]
    """Worst first: by severity, then turns with bad feedback, then by rule, then the newest."""
    suppressed: list[tuple[Finding, Suppression]] = field(repr=False)
    limits: list[str]
    """What could not be checked."""
    unseen: Unseen | None = None
    """Set if no turn or no memory was seen, in which case an empty report proves nothing."""

    @property
    def problems(self) -> list[list[Finding]]:
        """The findings, with those of one problem together."""
        grouped: dict[str, list[Finding]] = {}
        for finding in self.findings:
            grouped.setdefault(finding.problem, []).append(finding)
        return list(grouped.values())


def active(rules: Iterable[Rule], policy: Policy) -> list[Rule]:
    return [rule for rule in rules if policy in rule.policies]


def in_scene(scene: Scene, inquiry: Inquiry, rules: Sequence[Rule]) -> list[Finding]:
    """Run the rules on a scene. Return all findings, suppressed or not, by severity and rule."""
    inquiry.history.dependencies.scene_ended = scene.ended
    found, failures = [], []
    for each in rules:
        try:
            for sighting in each.check(scene, inquiry):
                found.append(_finding(each, sighting, scene))
        except MemspanError:
            raise  # the store or the index cannot be read, which is not the rule's fault
        except (Exception, SystemExit) as error:
            failures.append(_failure(each, error, scene))
    return sorted(failures + found, key=lambda finding: _WORST_FIRST.index(finding.severity))


def hidden_by(finding: Finding, settings: Settings) -> Suppression | None:
    return next((s for s in settings.suppressions if _hides(s, finding)), None)


def one_per_failed_rule(found: Sequence[Finding]) -> list[Finding]:
    """Keep only the first failure of each rule, which may have raised in every turn."""
    first = {f.problem: f for f in reversed(found) if f.is_rule_failure}
    return [f for f in found if not f.is_rule_failure or f is first[f.problem]]


def failure_problem(failed: Rule) -> str:
    """Return the `Finding.problem` of a rule's failures, whatever the error and the turn."""
    return _problem(rule_failed.id, failed.id)


def _problem(rule: str, subject: str) -> str:
    return hashlib.sha256(f"{rule} {subject}".encode()).hexdigest()[:12]


def _failure(failed: Rule, error: BaseException, scene: Scene) -> Finding:
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    sighting = Sighting(
        f"The rule {failed.id} raised {shorten(repr(error), _MAX_ERROR_LENGTH)}, so its findings "
        "may be missing. The other rules ran.",
        evidence=[Clue(Evidence.OBSERVED, f"raised at {frame.f_code.co_filename}:{line}")],
        problem=failed.id,
    )
    return _finding(rule_failed, sighting, scene)


def _finding(rule: Rule, sighting: Sighting, scene: Scene) -> Finding:
    # A user's rule may give plain strings in place of the enums.
    severity = Severity(sighting.severity or rule.severity)
    evidence = [Clue(Evidence(how), text, turn) for how, text, turn in sighting.evidence]
    rests_on_inference = any(clue.how is Evidence.INFERRED for clue in evidence)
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
        evidence=evidence,
        problem=_problem(rule.id, subject),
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


def limits(totals: Counter[str], rules: Sequence[Rule]) -> list[str]:
    """What could not be checked."""
    said = []
    if textless := totals[Count.VERSIONED] - totals[Count.WITH_TEXT]:
        partly = "; ".join(f"{rule.id} {rule.without_text}" for rule in rules if rule.without_text)
        memories = count(textless, "memory", "memories")
        said.append(f"The text of {memories} was not captured. For those, {partly}.")
    if blind := totals[Count.UNDECIDED]:
        said.append(
            f"In {count(blind, 'turn')} it is not known whether some hit was loaded, so "
            "rules about loads could not judge it. Use a model client that memspan knows, or call "
            "turn.prompt() or load()."
        )
    if nobody := totals[Count.NOBODYS]:
        said.append(
            f"The rules about scope could not run on {count(nobody, 'turn')} with no user. "
            "Pass user= to memspan.turn()."
        )
    return said


@dataclass(eq=False)
class Replay(Scene):
    turn: TurnSummary
    findings: list[Finding]

    @cached_property
    def at_fault(self) -> list[str]:
        """The ids of the loaded memories that the turn's errors and warnings name."""
        serious = [found for found in self.findings if found.is_agent_fault]
        loaded = {fact.id for fact in self.loaded}
        return list(dict.fromkeys(id_ for f in serious for id_ in f.memories if id_ in loaded))

    @staticmethod
    def showing(scene: Scene, findings: list[Finding]) -> Replay:
        assert scene.turn is not None
        return Replay(scene.turn, scene.operations, scene.events, scene.history, findings)


def replay(scene: Scene, inquiry: Inquiry, rules: Sequence[Rule], policy: Policy) -> Replay:
    found = in_scene(scene, inquiry, active(rules, policy))
    return Replay.showing(scene, [f for f in found if not hidden_by(f, inquiry.settings)])
