"""A test's recording, and the assertions on its turns."""

import contextlib
from collections.abc import Iterator, Sequence
from importlib.metadata import entry_points

from memspan._scratch import scratch_recording
from memspan._turn import Turn
from memspan.testing.contract import BACKEND_GROUP, NO_TURN, Analysis, Check, Expectation, TurnText

__tracebackhide__ = True  # pytest then shows the test's own line as the one that failed


class Unknown(AssertionError):
    """The recording cannot tell whether the assertion holds."""


class RecordedTurn:
    """Assertions on one turn. They name a memory by words in its text, by its `key`, or both."""

    def __init__(self, analysis: Analysis, turn: TurnText) -> None:
        self._analysis = analysis
        self.id, self.input, self.output = turn

    def assert_retrieved(self, text: str | None = None, *, key: str | None = None) -> None:
        """Assert that a search returned such a memory."""
        self._assert(Expectation(Check.RETRIEVED, text, key))

    def assert_loaded(self, text: str | None = None, *, key: str | None = None) -> None:
        """Assert that such a memory reached the prompt, whole."""
        self._assert(Expectation(Check.LOADED, text, key))

    def assert_not_loaded(self, text: str | None = None, *, key: str | None = None) -> None:
        """Assert that no such memory reached the prompt, even in part."""
        self._assert(Expectation(Check.NOT_LOADED, text, key))

    def assert_no_findings(self, policy: str | None = None, *, ignore: Sequence[str] = ()) -> None:
        """Assert that no rule has an error or a warning, except the rule ids in `ignore`."""
        rules = [ignore] if isinstance(ignore, str) else ignore
        self._assert(Expectation(Check.NO_FINDINGS, policy=policy, ignore=rules))

    def assert_answer(self, text: str) -> None:
        """Assert that the answer, or a tool call that ends the turn, contains these words."""
        self._assert(Expectation(Check.ANSWER, text))

    def assert_tool_call(self, text: str) -> None:
        """Assert that the model called a tool whose name or arguments contain these words."""
        self._assert(Expectation(Check.TOOL_CALL, text))

    def __str__(self) -> str:
        return self._analysis.table(self.id)

    def _assert(self, expectation: Expectation) -> None:
        passed, message = self._analysis.judge(self.id, expectation)
        if passed is None:
            raise Unknown(f"unknown: {message}\n\n{self}")
        if not passed:
            raise AssertionError(f"{message}\n\n{self}")


class Recording:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    @property
    def turns(self) -> list[RecordedTurn]:
        """The turns recorded so far, oldest first."""
        return [RecordedTurn(self._analysis, turn) for turn in self._analysis.turns()]

    @property
    def last(self) -> RecordedTurn:
        if not (turns := self.turns):
            raise Unknown(f"unknown: {NO_TURN}")
        return turns[-1]

    def turn(self, which: Turn | str) -> RecordedTurn:
        """Return the given turn, or the latest turn whose input is this text."""
        turns = self.turns
        for turn in reversed(turns):
            if turn.id == which.id if isinstance(which, Turn) else turn.input == which:
                return turn
        asked = ", ".join(repr(turn.input) for turn in turns[-5:])
        cause = f"No such turn was recorded. The latest inputs are {asked}." if turns else NO_TURN
        raise Unknown(f"unknown: {cause}")


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Record into a temporary folder, which lasts until the block ends. Nothing is exported."""
    point = next(iter(entry_points(group=BACKEND_GROUP)), None)
    if point is None:
        raise RuntimeError("memspan.testing needs the memspan package to be installed, with pip.")
    with scratch_recording() as folder:
        yield Recording(point.load()(folder))
