"""Sends the unchanged prompt and some branches' prompts to a model, and compares the answers."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, Protocol

from memspan._text.normalize import contains, normalize
from memspan_collector import formatting
from memspan_collector.errors import MemspanError
from memspan_collector.model import ERASED, ToolCall
from memspan_collector.model_client import NoAnswer, Reply
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.chat_request import ChatRequest
from memspan_collector.whatif.original_turn import OriginalTurn

KEY_VARIABLE = "MEMSPAN_MODEL_API_KEY"
MAX_CALLS = 100
RETRIES = 2
TIMEOUT = 60
TIMED_OUT, UNAUTHORIZED = "timed out", "answered HTTP 401"

# A fall in the most common answer's share of more than _CHANGED means that the answer changed.
# A fall of at most _UNCHANGED means that it did not, and anything between is unknown.
_CHANGED, _UNCHANGED = 0.5, 0.25
_HINTS = {
    "could not be reached": "Check the URL, and that its server is running.",
    "did not answer with": "Check that the URL is an OpenAI-compatible one.",
    "answered HTTP 404": "Check the model's name, and that the URL ends as /v1 does.",
    "answered HTTP 429": "That is its rate limit or quota: wait, or make fewer calls.",
}


class Model(Protocol):
    """A model to re-run prompts on. `str(model)` is its name in messages."""

    @property
    def takes_tools(self) -> bool: ...

    def reply(self, request: Mapping[str, Any]) -> Reply: ...


@dataclass
class PromptRun:
    """One prompt, and the answers that the model has given to it so far."""

    request: ChatRequest
    wanted: int
    answers: list[Reply] = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        return len(self.answers) == self.wanted


class Experiment:
    """Plans the model calls, which `run` then makes.

    With `expect`, two answers count as the same if both contain that text or neither does.
    """

    def __init__(
        self,
        original: OriginalTurn,
        branches: Sequence[Branch],
        repeats: int = 1,
        expect: str | None = None,
        min_controls: int = 1,
    ) -> None:
        unchanged = Branch(original, [])
        if obstacles := [words for b in (unchanged, *branches) for words in b.obstacles]:
            raise MemspanError(f"Cannot re-run this. {obstacles[0]}")
        if expect is not None and not expect.strip():
            raise MemspanError("The expected text is empty. Give some words, or leave it out.")
        self.original, self.expect = original, expect
        self.control = PromptRun(_request(unchanged), max(repeats, min_controls))
        self.runs = [PromptRun(_request(branch), repeats) for branch in branches]
        self.failure: str | None = None
        self._with_tools = True

    @property
    def calls(self) -> int:
        return sum(run.wanted for run in (self.control, *self.runs))

    @property
    def calls_made(self) -> int:
        return sum(len(run.answers) for run in (self.control, *self.runs))

    def run(
        self, model: Model, hints: Mapping[str, str], on_answer: Callable[[], object] = lambda: None
    ) -> None:
        """Make the remaining calls. A failure stops the run; calling again resumes it.

        `hints` has the caller's own advice for `TIMED_OUT` and `UNAUTHORIZED`.
        """
        self.failure, self._with_tools = None, model.takes_tools
        try:
            for run in (self.control, *self.runs):
                while not run.is_done:
                    reply = model.reply(run.request.body(with_tools=model.takes_tools))
                    said = reply.text.rpartition("</think>")[2].strip()
                    run.answers.append(reply._replace(text=said))
                    on_answer()
        except NoAnswer as error:
            known = {**_HINTS, **hints}.items()
            hint = next((f" {h}" for start, h in known if str(error).startswith(start)), "")
            self._stop(f"{model} {error}.{hint}")
        except CancelledError:
            self._stop("Cancelled.")
        except KeyboardInterrupt:
            self._stop("Interrupted.")

    def clear(self) -> None:
        for run in (self.control, *self.runs):
            run.answers.clear()

    def holding(self, run: PromptRun) -> int:
        """Count the run's answers that contain the expected text."""
        return sum(contains(str(answer), self.expect or "") for answer in run.answers)

    def remark(self, run: PromptRun) -> str | None:
        if not run.answers:
            return "not asked"
        if self.expect is None:
            return None
        expected, held = formatting.quote(self.expect), self.holding(run)
        if len(run.answers) == 1:
            return f"{'holds' if held else 'lacks'} {expected}"
        return f"{held} of {len(run.answers)} hold {expected}"

    @property
    def is_steady(self) -> bool:
        """Whether most answers to the unchanged prompt agree, without which no change shows."""
        return self.control.is_done and self._usual_answer[1] > _CHANGED

    def changed(self, run: PromptRun) -> bool | None:
        """Return whether the run's answers differ from the control's, or None if unclear."""
        if not (self.is_steady and run.is_done):
            return None
        usual, share = self._usual_answer
        fall = (
            share - sum(self._answer_class(answer) == usual for answer in run.answers) / run.wanted
        )
        return True if fall > _CHANGED else False if fall <= _UNCHANGED else None

    def outcome(self, run: PromptRun) -> str:
        changed = self.changed(run)
        if changed is None:
            return "Whether the branch changes the answer is unknown."
        if self.expect is None:
            return f"The branch {'changes' if changed else 'does not change'} the answer."
        expected, was_held = formatting.quote(self.expect), bool(self._usual_answer[0])
        if changed:
            return (
                f"The branch changes the answer: it {'loses' if was_held else 'gains'} {expected}."
            )
        return f"On the branch, the answer still {'holds' if was_held else 'lacks'} {expected}."

    @property
    def reproduced(self) -> bool | None:
        """Whether the unchanged prompt got the recorded answer, at least once."""
        recorded = self.original.reply
        if recorded is None or not self.control.answers:
            return None
        return any(_reproduces(answer, recorded) for answer in self.control.answers)

    @property
    def reproduction(self) -> str | None:
        recorded, answers = self.original.reply, self.control.answers
        if not answers:
            return None
        if recorded is None:
            return "No answer was recorded, so there is none to reproduce."
        if self.reproduced:
            same = sum(_reproduces(answer, recorded) for answer in answers)
            times = f" in {same} of {len(answers)} calls" if same < len(answers) else ""
            return f"The unchanged prompt reproduced the recorded answer{times}."
        said = "The unchanged prompt did not reproduce the recorded answer"
        if self.expect and contains(str(recorded), self.expect) and self._usual_answer[0]:
            return f"{said} word for word, though both hold {formatting.quote(self.expect)}."
        return f"{said}, so these results may not hold for the agent that was recorded."

    @property
    def caveats(self) -> list[str]:
        """Notes on how the re-run differs from the recorded call, and on what limits the result."""
        assert self.original.layout is not None
        prompt, messages = self.original.layout.prompt, self.original.layout.messages
        found = [f"Missing from the prompt: {gap}." for gap in prompt.gaps or ()]
        if prompt.trimmed:
            cut = formatting.count(prompt.trimmed, "message")
            found.append(f"The prompt was trimmed when recorded: the end of {cut} is missing.")
        if prompt.masked:
            secrets = formatting.count(prompt.masked, "secret-like string")
            found.append(f"The prompt was masked when recorded: it lacks {secrets}.")
        if any(ERASED in message.text for message in messages):
            found.append("Part of the prompt has been erased.")
        found += self.control.request.caveats(with_tools=self._with_tools)
        if self.control.is_done and not self.is_steady:
            advice = "more repeats" if self.expect else "a text that a right answer would hold"
            found.append(
                f"The unchanged prompt's answers vary, so no change can be told. Give {advice}."
            )
        is_prose = any(not answer.tool_calls for answer in self.control.answers)
        if self.expect is None and is_prose and any(map(self.changed, self.runs)):
            found.append("With no expected text, a mere rewording counts as a changed answer.")
        return found

    @property
    def _usual_answer(self) -> tuple[Hashable, float]:
        kind, times = Counter(map(self._answer_class, self.control.answers)).most_common(1)[0]
        return kind, times / len(self.control.answers)

    def _answer_class(self, answer: Reply) -> Hashable:
        return contains(str(answer), self.expect) if self.expect else _comparable(answer)

    def _stop(self, cause: str) -> None:
        kept = "; their answers are kept" if self.calls_made else ""
        self.failure = f"{cause} {self.calls_made:,} of {self.calls:,} calls were answered{kept}."


def usual_temperature(repeats: int) -> float | None:
    """Return 0 for a single call, to make it repeatable, or None for the model's default."""
    return 0 if repeats == 1 else None


def _comparable(answer: Reply) -> Hashable:
    """Beside a tool call, a text only announces it. Parallel calls have no order."""
    if answer.tool_calls:
        return tuple(sorted((name, _words(arguments)) for name, arguments in answer.tool_calls))
    return _words(answer.text)


def _reproduces(answer: Reply, recorded: Reply) -> bool:
    """The arguments of a tool that only takes the answer are recorded as the answer's text."""
    if len(answer.tool_calls) == 1 and not recorded.tool_calls:
        recorded = Reply("", (ToolCall.of(answer.tool_calls[0].name, recorded.text),))
    return _comparable(answer) == _comparable(recorded)


def _words(text: str) -> str:
    return normalize(text, strict_numbers=True) or text.strip()


def _request(branch: Branch) -> ChatRequest:
    return ChatRequest(branch.prompt or [], branch.original.offer)
