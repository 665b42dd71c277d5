"""What `branch` and `blame` share: naming a model, calling it, and showing its answers."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from rich.text import Text

from memspan_collector.cli import terminal
from memspan_collector.errors import MemspanError
from memspan_collector.formatting import count, shorten
from memspan_collector.model_client import Endpoint
from memspan_collector.whatif.experiment import (
    KEY_VARIABLE,
    MAX_CALLS,
    RETRIES,
    TIMED_OUT,
    TIMEOUT,
    UNAUTHORIZED,
    Experiment,
    Model,
    PromptRun,
    usual_temperature,
)
from memspan_collector.whatif.original_turn import OriginalTurn
from memspan_collector.whatif.user_function import UserFunction

_ANSWER_SHOWN, _ANSWERS_SHOWN = 600, 5
_HINTS = {
    TIMED_OUT: "Try again, or allow longer with --timeout.",
    UNAUTHORIZED: f"Its key goes in ${KEY_VARIABLE}.",
}


def _option(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Asking a model", **more)


@dataclass(frozen=True)
class ModelOptions:
    base_url: Annotated[
        str | None, _option(f"An OpenAI-compatible endpoint. Its key comes from ${KEY_VARIABLE}.")
    ] = None
    model: Annotated[str | None, _option("The endpoint's model.")] = None
    call: Annotated[
        str | None,
        _option("Or your own function, from chat messages to a reply.", metavar="MODULE:FUNCTION"),
    ] = None
    expect: Annotated[
        str | None, _option("Compare answers only by whether they hold this text.")
    ] = None
    at_call: Annotated[
        int | None,
        _option("Which of the turn's calls. Default: the last with a memory.", min=1, metavar="N"),
    ] = None
    repeats: Annotated[int, _option("Calls for each prompt, for a model that samples.", min=1)] = 1
    temperature: Annotated[
        float | None, _option("Default: 0, or with repeats the endpoint's own.", min=0, max=2)
    ] = None
    timeout: Annotated[float, _option("Seconds that one call may take.", min=0.01, max=86_400)] = (
        TIMEOUT
    )
    max_calls: Annotated[int, _option("Refuse to start if it would take more calls.", min=1)] = (
        MAX_CALLS
    )
    dry_run: Annotated[bool, _option("Only say how many calls it would take.", "--dry-run")] = False

    def __post_init__(self) -> None:
        if self.call and (self.base_url or self.model):
            raise MemspanError("Give either --base-url and --model, or --call.")
        if bool(self.base_url) != bool(self.model):
            raise MemspanError("An endpoint needs both --base-url and --model.")

    @property
    def is_given(self) -> bool:
        return bool(self.base_url or self.call or self.dry_run)

    def run(self, experiment: Experiment) -> None:
        calls = count(experiment.calls, "model call")
        if self.dry_run:
            terminal.complain(f"This would take {calls}; none was made.")
            return
        if experiment.calls > self.max_calls:
            raise MemspanError(
                f"This would take {calls}. Allow it with --max-calls {experiment.calls}."
            )
        model = self._model()
        terminal.complain(f"Making {calls} to {model}.")
        with terminal.progress_bar("Asking", experiment.calls) as show_progress:
            experiment.run(model, _HINTS, lambda: show_progress(experiment.calls_made))

    def _model(self) -> Model:
        if self.call:
            return UserFunction(self.call)
        given = self.temperature
        temperature = usual_temperature(self.repeats) if given is None else given
        key = os.environ.get(KEY_VARIABLE)
        return Endpoint(
            self.base_url or "", self.model or "", key, self.timeout, temperature, RETRIES
        )


def answers(experiment: Experiment, run: PromptRun) -> Text:
    counted = Counter(map(str, run.answers)).most_common()
    lines = [
        terminal.plain(
            (f"{times}× " if run.wanted > 1 else "") + (shorten(answer, _ANSWER_SHOWN) or "(empty)")
        )
        for answer, times in counted[:_ANSWERS_SHOWN]
    ]
    if len(counted) > _ANSWERS_SHOWN:
        lines.append(terminal.plain(f"and {len(counted) - _ANSWERS_SHOWN} others", "dim"))
    if remark := experiment.remark(run):
        lines.append(terminal.plain(remark, "dim"))
    return Text("\n").join(lines)


def recorded(original: OriginalTurn) -> str:
    return "(not recorded)" if original.reply is None else str(original.reply)


def warnings(experiment: Experiment) -> list[Text]:
    style = "" if experiment.reproduced else "bold yellow"
    said = [terminal.plain(experiment.reproduction, style)] if experiment.reproduction else []
    return said + [terminal.plain(caveat, "yellow") for caveat in experiment.caveats]


def which_call(original: OriginalTurn) -> list[Text]:
    said = original.which_call
    return [terminal.plain(f"{said} (--at-call N chooses a call.)", "yellow")] if said else []
