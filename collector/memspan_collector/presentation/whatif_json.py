"""Branches, blame and test results as `--json` prints them. The keys are public."""

from collections.abc import Sequence
from typing import Any

from memspan_collector.presentation.json_shapes import finding_as_json
from memspan_collector.whatif.blame import Blame
from memspan_collector.whatif.branch import Branch
from memspan_collector.whatif.branch_store import SavedBranch
from memspan_collector.whatif.edits import Edit
from memspan_collector.whatif.experiment import Experiment, PromptRun
from memspan_collector.whatif.regression.runner import CaseResult
from memspan_collector.whatif.repairs import Repair


def choices_as_json(turn: str, repairs: list[Repair], saved: list[SavedBranch]) -> dict[str, Any]:
    return {
        "turn": turn,
        "repairs": [
            {"finding": finding_as_json(r.finding), "edits": _edits_as_json(r.edits)}
            for r in repairs
        ],
        "branches": [branch.as_json() for branch in saved],
    }


def branch_as_json(
    branch: Branch, name: str | None, experiment: Experiment | None
) -> dict[str, Any]:
    findings = {"gone": branch.gone, "new": branch.new, "remaining": branch.remaining}
    return {
        "turn": branch.original.turn.id,
        "name": name,
        "edits": _edits_as_json(branch.edits),
        "policy": branch.policy,
        "memories": [
            {
                "id": row.id,
                "content": row.after.content,
                "status": row.after.status,
                "loaded": row.after.loaded,
                "was_loaded": row.before.loaded,
                "change": row.change,
            }
            for row in branch.rows
        ],
        "prompt": branch.prompt and [message._asdict() for message in branch.prompt],
        "diff": branch.diff(),
        "findings": {label: list(map(finding_as_json, each)) for label, each in findings.items()},
        "notes": branch.obstacles + branch.notes,
        "rerun": experiment
        and {
            **_experiment_as_json(experiment),
            "unchanged": _run_as_json(experiment, experiment.control),
            "branch": next((_run_as_json(experiment, run) for run in experiment.runs), None),
        },
    }


def blame_as_json(result: Blame) -> dict[str, Any]:
    experiment = result.experiment
    runs = [((), experiment.control), *(removal[:2] for removal in result.removals)]
    return {
        "turn": result.original.turn.id,
        "decisive": result.decisive,
        "runs": [{"without": ids, **_run_as_json(experiment, run)} for ids, run in runs],
        "untested": result.untested,
        "verdict": result.verdict,
        "notes": list(filter(None, [result.original.which_call])),
        **_experiment_as_json(experiment),
    }


def result_as_json(result: CaseResult) -> dict[str, Any]:
    return {
        "file": str(result.path),
        "name": result.name,
        "outcome": result.outcome,
        "checks": [verdict._asdict() for verdict in result.verdicts],
        "problem": result.problem,
    }


def _experiment_as_json(experiment: Experiment) -> dict[str, Any]:
    return {
        "simulated": True,
        "call": experiment.original.call,
        "recorded": None if (reply := experiment.original.reply) is None else str(reply),
        "reproduced": experiment.reproduced,
        "expect": experiment.expect,
        "calls": experiment.calls,
        "calls_made": experiment.calls_made,
        "caveats": experiment.caveats,
        "error": experiment.failure,
    }


def _run_as_json(experiment: Experiment, run: PromptRun) -> dict[str, Any]:
    return {
        "answers": list(map(str, run.answers)),
        "tool_calls": [[call._asdict() for call in answer.tool_calls] for answer in run.answers],
        "expected": experiment.holding(run) if experiment.expect else None,
        "changed": None if run is experiment.control else experiment.changed(run),
    }


def _edits_as_json(edits: Sequence[Edit]) -> list[dict[str, str]]:
    return [edit.as_json() for edit in edits]
