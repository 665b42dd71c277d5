"""The turns that deserve a look, worst first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from memspan_collector.analysis.findings import Finding, Report
from memspan_collector.analysis.rules.rule import Severity
from memspan_collector.analysis.scene import Scene
from memspan_collector.model import TurnSummary


@dataclass(frozen=True, slots=True)
class Suspect:
    turn: TurnSummary
    scene: Scene
    findings: list[Finding]
    """Its errors and warnings, worst first. With none, it was marked bad or it failed."""

    @property
    def severity(self) -> Severity | None:
        return self.findings[0].severity if self.findings else None


def suspects(report: Report, turns: Mapping[str, Scene]) -> dict[str, Suspect]:
    """By turn: those with findings in the report's order, then the unexplained, newest first."""
    found: dict[str, Suspect] = {}
    for finding in report.findings:
        if (turn := finding.turn) and finding.severity.at_least(Severity.WARNING):
            found.setdefault(turn.id, Suspect(turn, turns[turn.id], [])).findings.append(finding)
    for scene in reversed(list(turns.values())):
        if scene.turn and (scene.judged_bad or scene.error):
            found.setdefault(scene.turn.id, Suspect(scene.turn, scene, []))
    return found
