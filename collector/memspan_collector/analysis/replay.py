"""A turn, with what the rules found in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from memspan_collector.analysis.findings import Finding, check
from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.rules.rule import Rule
from memspan_collector.analysis.scene import Scene
from memspan_collector.analysis.settings import Policy
from memspan_collector.model import TurnSummary


@dataclass(eq=False)
class Replay(Scene):
    turn: TurnSummary
    findings: list[Finding]


def replay(inquiry: Inquiry, turn: str, rules: Sequence[Rule], policy: Policy) -> Replay:
    scene = inquiry.turns[turn]
    assert scene.turn is not None
    findings = check(inquiry, [scene], rules, policy).findings
    return Replay(scene.turn, scene.operations, scene.events, scene.history, findings)
