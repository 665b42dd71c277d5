"""The types that `memspan.testing` shares with the collector, which evaluates the assertions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from memspan._core.record import Record
from memspan.conventions import Word

BACKEND_GROUP = "memspan.testing"
"""The entry point that opens a data folder as an `Analysis`; the SDK cannot import it."""

NO_TURN = (
    "No turn was recorded. Put the agent's work in `with memspan.turn(question):`, and check that "
    "OTEL_SDK_DISABLED is not set."
)


@dataclass(frozen=True)
class Case:
    """What `memspan test` gives your function: store the memories, then answer the input."""

    name: str
    input: str
    user: str | None
    session: str | None
    memories: Sequence[Record]
    """Oldest first."""


class Check(Word):
    RETRIEVED = "retrieved"
    LOADED = "loaded"
    NOT_LOADED = "not_loaded"
    NO_FINDINGS = "no_findings"
    ANSWER = "answer"
    TOOL_CALL = "tool_call"


@dataclass(frozen=True)
class Expectation:
    check: Check
    text: str | None = None
    key: str | None = None
    policy: str | None = None
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        given = [value for value in (self.text, self.key) if value is not None]
        is_named = given and all(isinstance(value, str) and value.strip() for value in given)
        if self.check is not Check.NO_FINDINGS and not is_named:
            what = "a text" if self.check in (Check.ANSWER, Check.TOOL_CALL) else "a text or a key"
            raise ValueError(f"The check {self.check} needs {what} that is not empty.")


class CheckResult(NamedTuple):
    passed: bool | None
    """None if the recording cannot tell."""
    message: str


class TurnText(NamedTuple):
    id: str
    input: str | None
    output: str | None


class Analysis(Protocol):
    def turns(self) -> list[TurnText]:
        """Return the recorded turns, oldest first."""

    def judge(self, turn: str, expectation: Expectation) -> CheckResult: ...

    def table(self, turn: str) -> str: ...
