"""Keeps memspan's spans and answers questions about them."""

from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.rules.rule import Clue, Severity, Sighting, rule
from memspan_collector.analysis.scene import Scene
from memspan_collector.analysis.usage import Evidence
from memspan_collector.errors import MemspanError
from memspan_collector.judge import Judge
from memspan_collector.project import Project

__all__ = [
    "Clue",
    "Evidence",
    "Inquiry",
    "Judge",
    "MemspanError",
    "Project",
    "Scene",
    "Severity",
    "Sighting",
    "rule",
]
