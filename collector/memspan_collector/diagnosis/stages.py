"""The answer to "why didn't it remember this?"."""

from __future__ import annotations

from dataclasses import dataclass, field

from memspan.conventions import Word


class Stage(Word):
    """How far a fact got. If several memories hold the fact, the latest stage is reported."""

    NEVER_STORED = "never_stored"
    DROPPED_FROM_HISTORY = "dropped_from_history"
    STORED_LATER = "stored_later"
    WRITE_FAILED = "write_failed"
    OTHER_SCOPE = "other_scope"
    RETIRED = "retired"
    NOT_RETRIEVED = "not_retrieved"
    NOT_SELECTED = "not_selected"
    NOT_LOADED = "not_loaded"
    UNKNOWN = "unknown"
    TRUNCATED = "truncated"
    LOADED = "loaded"


@dataclass(frozen=True)
class Diagnosis:
    stage: Stage
    message: str
    memories: list[str] = field(default_factory=list)
    """The memory that holds the fact; for `loaded`, followed by its competitors."""
    competitors: list[str] = field(default_factory=list)
    """For `loaded`, the other loaded memories. Otherwise, the loaded ones that say otherwise."""
    guess: bool = False
    """Whether the text that was followed is only the closest, and may not state the fact."""
