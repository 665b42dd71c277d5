import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import RenderableType
from rich.text import Text

from memspan_collector import formatting
from memspan_collector.cli import models, options, terminal
from memspan_collector.errors import MemspanError
from memspan_collector.history.settings import Policy
from memspan_collector.presentation import messages, whatif_json
from memspan_collector.whatif import json_files, repairs
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.branch_store import BranchStore, SavedBranch
from memspan_collector.whatif.context import MemorySnapshot
from memspan_collector.whatif.edits import Action, Edit, in_words
from memspan_collector.whatif.experiment import Experiment
from memspan_collector.whatif.original_turn import OriginalTurn
from memspan_collector.whatif.regression import case_file

Many = list[str] | None
_TEXT_SHOWN = 300
_ROWS_SHOWN = 15
_DIFF_STYLES = {"-": "red", "+": "green", " ": "dim"}


def _change(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Changes")


def branch(
    location: options.Location,
    model_options: models.ModelOptions,
    turn: options.Turn,
    repair: Annotated[int | None, _change("Start from this suggested repair.", "N")] = None,
    drop: Annotated[Many, _change("Leave a memory out.", "ID")] = None,
    swap: Annotated[Many, _change("Load its successor, or NEW, instead.", "ID[=NEW]")] = None,
    add: Annotated[Many, _change("Load a memory that was stored.", "ID")] = None,
    edit: Annotated[Many, _change("Give a memory another text.", "ID=TEXT")] = None,
    status: Annotated[Many, _change("Give a memory another status.", "ID=STATUS")] = None,
    policy: Annotated[Policy | None, _change("Leave out what this policy objects to.")] = None,
    name: Annotated[
        str | None, typer.Option(help="Save the branch as this; with no changes, open it.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the named branch.")] = False,
    save_test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it as a test, for `memspan test`.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Try a turn with other memories. With no changes, list its repairs and saved branches."""
    if save_test and os.path.exists(save_test):
        raise MemspanError(f"{save_test} exists already. Remove it, or name another file.")
    dataset = location.open()
    load = partial(OriginalTurn.load, dataset.queries(), turn)
    original, saved_branches = load(call=model_options.at_call), BranchStore(dataset.folder)
    turn = original.turn.id

    given = {Action.SWAP: swap, Action.ADD: add, Action.EDIT: edit, Action.STATUS: status}
    edits = [] if repair is None else _repair(original, repair)
    edits += [_edit(action, text, original) for action in given for text in given[action] or ()]
    edits += [Edit(Action.DROP, id_) for id_ in drop or ()]
    edits += [Edit(Action.POLICY, value=str(policy))] if policy else []
    if delete:
        if name is None or edits:
            raise MemspanError("--delete takes --name, and no changes.")
        saved_branches.delete(turn, name)
        terminal.complain(f"Deleted the branch {name}.")
        return
    if not (edits or name is not None or save_test or model_options.is_given):
        _print_choices(original, saved_branches, json=json)
        return
    expect = model_options.expect
    if not edits and name is not None:
        saved = saved_branches.open(turn, name)
        if saved.call and not model_options.at_call:
            original = load(call=saved.call)
        tried, expect = Branch(original, saved.edits), saved.expect if expect is None else expect
    else:
        tried = Branch(original, edits)
        if name is not None:
            kept = SavedBranch(
                turn, name, tried.edits, (expect or "").strip() or None, original.chosen_call
            )
            _save(kept, saved_branches)
    if save_test:
        case = case_file.case_from(tried, name or case_file.name_of(save_test), expect)
        json_files.write(save_test, case_file.encode(case))
        terminal.complain(f"Wrote {save_test}. It holds users' text: read it before you share it.")
        for warning in case_file.warnings(tried):
            terminal.complain(warning)
    experiment = None
    if model_options.is_given:
        experiment = Experiment(
            original, [tried] if tried.edits else [], model_options.repeats, expect
        )
        model_options.run(experiment)
    if json:
        terminal.print_json(whatif_json.branch_as_json(tried, name, experiment))
    else:
        _print_branch(tried, name, experiment)
    if experiment and experiment.failure:
        raise MemspanError(experiment.failure)


def _save(branch: SavedBranch, saved_branches: BranchStore) -> None:
    """Ask a person before replacing a branch. A script is not asked, and may save repeatedly."""
    replaces = saved_branches.would_replace(branch)
    if replaces and sys.stdin.isatty():
        question = f"This turn has another branch named {branch.name}. Replace it?"
        if not typer.confirm(question, err=True):
            raise MemspanError("Nothing was saved. Choose another --name.")
    saved_branches.save(branch)
    terminal.complain(f"Saved the branch {branch.name}{', in place of another' * replaces}.")


def _repair(original: OriginalTurn, number: int) -> list[Edit]:
    suggested = repairs.suggested(original.replay())
    if not 1 <= number <= len(suggested):
        raise MemspanError(
            f"There is no repair {number}: this turn's findings suggest "
            f"{len(suggested) or 'none'}. `memspan branch TURN` lists them."
        )
    return list(suggested[number - 1].edits)


def _edit(action: Action, text: str, original: OriginalTurn) -> Edit:
    """Parse ID=VALUE. An id may hold an equals sign too, so try the turn's own ids first."""
    if action is Action.ADD:
        return Edit(action, text)
    ids = (fact.id for fact in original.scene.facts if f"{text}=".startswith(f"{fact.id}="))
    id_ = max(ids, key=len, default=text.partition("=")[0])
    value = text[len(id_) + 1 :]
    if not value and action is not Action.SWAP:
        form = "ID=TEXT" if action is Action.EDIT else "ID=STATUS"
        raise MemspanError(f"--{action} takes {form}, not {text!r}.")
    return Edit(action, id_, value or None)


def _print_choices(original: OriginalTurn, saved_branches: BranchStore, *, json: bool) -> None:
    suggested = repairs.suggested(original.replay())
    saved, problems = saved_branches.of_turn(original.turn.id)
    for problem in problems:
        terminal.complain(problem)
    if json:
        terminal.print_json(whatif_json.choices_as_json(original.turn.id, suggested, saved))
        return

    def changes(edits: Sequence[Edit]) -> Text:
        return terminal.plain(in_words(edits, original.named))

    turn = original.turn
    terminal.say(
        terminal.fields(("Turn", turn.id), ("Question", turn.input), ("Answer", turn.output)), ""
    )
    table = terminal.table("Try", "Changes", "For")
    table.columns[0].no_wrap = True
    for number, repair in enumerate(suggested, 1):
        rule = terminal.plain(repair.finding.rule)
        table.add_row(f"--repair {number}", changes(repair.edits), rule)
    for branch in saved:
        table.add_row(terminal.plain(f"--name {branch.name!r}"), changes(branch.edits), "(saved)")
    terminal.say(table if table.rows else "No finding suggests a repair, and no branch is saved.")
    terminal.say("", "Or make your own with --drop, --swap, --add, --edit, --status and --policy.")


def _print_branch(branch: Branch, name: str | None, experiment: Experiment | None) -> None:
    turn = branch.original.turn
    terminal.say(
        terminal.fields(
            ("Turn", turn.id),
            ("Question", turn.input),
            ("Branch", name),
            ("Changes", "\n".join(branch.changes) or "none"),
        ),
        "",
        *_context(branch),
        *_prompt(branch),
        *_findings(branch),
    )
    others = [
        note for note in branch.obstacles + branch.notes if note != branch.original.which_call
    ]
    if notes := [
        *models.which_call(branch.original),
        *(terminal.plain(n, "yellow") for n in others),
    ]:
        terminal.say("", *notes)
    if experiment is not None and experiment.calls_made:
        terminal.say("", *_answers(experiment))


def _context(branch: Branch) -> Iterator[RenderableType]:
    rows = branch.rows
    if len(rows) > _ROWS_SHOWN:
        rows = [row for row in rows if row.change or row.after.loaded]
    table = terminal.table("Memory", "Loaded then", "On the branch")
    for row in rows:
        style = "bold" if row.change else ""
        text = terminal.plain(
            formatting.shorten(formatting.text(row.after.content), _TEXT_SHOWN), style
        )
        after = _loaded(row.after) + (f" ({row.change})" if row.change else "")
        table.add_row(
            Text("\n").join([text, terminal.plain(row.id, "dim")]),
            _loaded(row.before),
            terminal.plain(after, style),
        )
    yield table if branch.rows else "The turn retrieved and loaded nothing."
    if more := len(branch.rows) - len(rows):
        yield f"{formatting.count(more, 'other hit')} unchanged; --json lists all."
    yield ""


def _loaded(side: MemorySnapshot) -> str:
    return "in part" if side.loaded and side.partial else messages.yes_no(side.loaded)


def _prompt(branch: Branch) -> Iterator[RenderableType]:
    if branch.prompt is None:
        return
    diff = branch.diff()
    yield terminal.plain("Prompt" if diff else "The prompt is unchanged.", "bold")
    for line in diff[1:]:
        if line.startswith("@"):
            yield terminal.plain("  …", "dim")
        else:
            words = formatting.shorten(line[1:], _TEXT_SHOWN) if line[0] == " " else line[1:]
            yield terminal.plain(f"{line[0]} │ {words}", _DIFF_STYLES[line[0]])
    yield ""


def _findings(branch: Branch) -> Iterator[RenderableType]:
    groups = (("gone", "green", branch.gone), ("new", "red", branch.new))
    lines = [
        (terminal.plain(label, style), f"{found.rule}: {found.message}")
        for label, style, findings in (*groups, ("remains", "yellow", branch.remaining))
        for found in findings
    ]
    title = "Findings" if lines else "No findings, then or on the branch,"
    yield terminal.plain(f"{title} under the {branch.policy} policy", "bold")
    if lines:
        yield terminal.fields(*lines)


def _answers(experiment: Experiment) -> Iterator[RenderableType]:
    yield terminal.plain("Answers (re-runs are simulated)", "bold")
    yield terminal.fields(
        ("Recorded", models.recorded(experiment.original)),
        ("Unchanged", models.answers(experiment, experiment.control)),
        *(("Branch", models.answers(experiment, run)) for run in experiment.runs),
    )
    yield ""
    yield from models.warnings(experiment)
    yield from (terminal.plain(experiment.outcome(run), "bold") for run in experiment.runs)
