"""Which part of a recording a question is about, and what there is to choose from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from memspan.conventions import Kind
from memspan_collector.analysis.scene import Scene
from memspan_collector.model import Operation, TurnSummary

NO_SESSION = ""
"""Names the conversation of the turns that have no session."""

TURN_KINDS = frozenset([Kind.TURN_START, Kind.TURN, Kind.ANSWER, Kind.FEEDBACK, Kind.GAP])


@dataclass(frozen=True, slots=True)
class Selection:
    """None allows anything. Times are nanoseconds since the epoch."""

    session: str | None = None
    user: str | None = None
    provider: str | None = None
    since: int | None = None
    until: int | None = None

    def holds(self, scene: Scene) -> bool:
        started = (scene.turn or scene.last).started
        return (
            self.session in (None, scene.turn and conversation_of(scene.turn))
            and self.user in (None, scene.user)
            and (self.since is None or started >= self.since)
            and (self.until is None or started < self.until)
            and (self.provider is None or self.provider in providers_in(scene))
        )


@dataclass(frozen=True, slots=True)
class Choices:
    """Each list has the most recently active first."""

    sessions: list[str]
    users: list[str]
    providers: list[str]


def conversation_of(turn: TurnSummary) -> str:
    return turn.session or NO_SESSION


def provider_of(op: Operation) -> str | None:
    """The library that an adapter named, or else the store that the app did."""
    stores = (mention.store for mention in op.mentions if mention.store)
    return op.provider or op.store or next(stores, None)


def providers_in(scene: Scene) -> list[str]:
    return _distinct(map(provider_of, scene.operations))


def choices(scenes: list[Scene]) -> Choices:
    newest = scenes[::-1]
    return Choices(
        _distinct(conversation_of(scene.turn) for scene in newest if scene.turn),
        _distinct(scene.user for scene in newest),
        _distinct(provider for scene in newest for provider in providers_in(scene)),
    )


def _distinct(values: Iterable[str | None]) -> list[str]:
    return [value for value in dict.fromkeys(values) if value is not None]
