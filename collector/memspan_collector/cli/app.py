"""The `memspan` program. Each command is a function in a module of its name."""

import os
import sys
from collections.abc import Callable
from typing import Any

import typer

from memspan_collector.cli import (
    blame,
    branch,
    check,
    collect,
    context,
    demo,
    diff,
    doctor,
    erase,
    evaluate,
    export,
    feedback,
    importing,
    memories,
    memory,
    options,
    prune,
    report,
    resend,
    run,
    show,
    terminal,
    test,
    turns,
    ui,
    why,
    worker,
)
from memspan_collector.errors import MemspanError
from memspan_collector.gc_control import collect_less_often

app = typer.Typer(
    help="Replay what an agent's memory did: what was retrieved, and what reached the prompt.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(options.expand_groups(options.before_the_command))


def _add(command: Callable[..., None], name: str | None = None, **settings: Any) -> None:
    app.command(name, context_settings=settings)(options.expand_groups(command))


_add(demo.demo)
# Everything after the program's name is the program's own, also without `--`.
_add(run.run, allow_interspersed_args=False)
_add(ui.ui)
_add(check.check)
_add(why.why)
_add(evaluate.evaluate, "eval")
_add(turns.turns)
_add(show.show)
_add(context.context)
_add(memories.memories)
_add(memory.memory)
_add(feedback.feedback)
_add(report.report)
_add(diff.diff)
_add(branch.branch)
_add(blame.blame)
_add(test.run_tests, "test")
_add(doctor.doctor)
_add(collect.collect)
_add(worker.worker)
_add(importing.import_files, "import")
_add(export.export)
_add(resend.resend)
_add(prune.prune)
_add(erase.erase)


def main() -> None:
    collect_less_often()
    try:
        app(prog_name="memspan")
    except MemspanError as error:
        terminal.complain(str(error))
        sys.exit(2)
    except BrokenPipeError:  # as in `memspan turns | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
