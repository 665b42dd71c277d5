"""The settings by which a project tunes the rules and the viewer's links."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from memspan.conventions import Word
from memspan_collector import embedding_model
from memspan_collector.history.status import Standing

HOUR = 3_600_000_000_000


class Policy(Word):
    """How strictly loads are judged."""

    STRICT = "strict"
    BALANCED = "balanced"
    FORENSIC = "forensic"


@dataclass(frozen=True)
class Thresholds:
    echo_size: int = 3
    tied_hits: int = 3
    independent_roots: int = 2
    uses: int = 3
    stable_hours: float = 24
    max_tension: float = 0.25
    working_hours: float = 1
    min_relevance: float = 0.3
    clock_skew_seconds: float = 30


@dataclass(frozen=True)
class Suppression:
    """Hides a rule's findings. The other fields narrow it, and may hold `*` and `?`."""

    rule: str
    reason: str
    memory: str | None = None
    user: str | None = None
    session: str | None = None


@dataclass(frozen=True)
class Settings:
    policy: Policy = Policy.BALANCED
    viewer_url: str = "http://127.0.0.1:8501"
    thresholds: Thresholds = Thresholds()
    status_words: Mapping[str, Standing] = field(default_factory=dict)
    suppressions: tuple[Suppression, ...] = ()
    embedding_model: str = embedding_model.DEFAULT
