import os
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.table import Table
from rich.text import Text

from memspan_collector import formatting
from memspan_collector.cli import options, terminal
from memspan_collector.cli.watch import WatchOptions, watch
from memspan_collector.data.baseline import Baseline
from memspan_collector.errors import MemspanError
from memspan_collector.history.settings import Settings
from memspan_collector.presentation import json_shapes, messages
from memspan_collector.queries.queries import Queries, select
from memspan_collector.rules import plugins
from memspan_collector.rules.findings import Finding, Report
from memspan_collector.rules.rule import Severity
from memspan_collector.whatif import json_files

_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.INFO: "bold"}
_EVIDENCE_SHOWN = 6


def _judging(help: str, **more: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Asking a model to judge corrections", **more)


def check(
    location: options.Location,
    watching: WatchOptions,
    policy: options.RecallPolicy = None,
    fail_on: Annotated[
        Literal["error", "warning", "info", "never"],
        typer.Option(help="Exit with 1 on a finding this severe, or worse."),
    ] = "warning",
    require_coverage: Annotated[
        bool,
        typer.Option("--require-coverage", help="Exit with 1 if no turn or no memory was seen."),
    ] = False,
    baseline: Annotated[
        Path | None, typer.Option(help="Report and fail only on problems that this file lacks.")
    ] = None,
    write_baseline: Annotated[
        Path | None, typer.Option(help="Write all problems to this file, and do not fail on them.")
    ] = None,
    session: Annotated[str | None, typer.Option(help="Only this session's turns.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's turns.")] = None,
    since: Annotated[str | None, typer.Option(help=options.TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(help=options.TIME_HELP)] = None,
    limit: Annotated[int, typer.Option(min=0, help="Problems to print; 0 for all.")] = 30,
    rule: Annotated[
        list[str] | None, typer.Option(metavar="MODULE:NAME", help="Also run a rule of your own.")
    ] = None,
    base_url: Annotated[
        str | None, _judging("Send pairs of memories to this OpenAI-compatible endpoint.")
    ] = None,
    model: Annotated[str | None, _judging("The endpoint's model.")] = None,
    max_calls: Annotated[int, _judging("The most calls to make in this run.", min=1)] = 200,
    json: options.Json = False,
) -> None:
    """List what went wrong with memory, worst first."""
    judge = options.judge(base_url, model)
    if baseline and write_baseline:
        raise MemspanError("Give either --baseline or --write-baseline.")
    known = baseline and Baseline.read(baseline)
    if rule:
        sys.path.append(os.getcwd())
    dataset = location.open(map(plugins.load_rule, rule or ()))
    if watching.watch:
        if any((session, user, since, until, baseline, write_baseline, judge, require_coverage)):
            raise MemspanError(
                "--watch checks every turn, so it takes no filter, baseline, judge or "
                "--require-coverage. To hide a finding, suppress it in the settings."
            )
        show = partial(_show_new, dataset.settings, json)
        watch(dataset, policy or dataset.settings.policy, watching, show)
        return
    if watching != WatchOptions():
        raise MemspanError("--metrics-port and --host need --watch.")
    times = options.moment("--since", since), options.moment("--until", until)
    selection = select(session, user, *times)
    if judge and (left := dataset.queries().consult(judge, selection, max_calls)):
        terminal.complain(f"{formatting.count(left, 'pair')} not judged yet; run again to go on.")
    report = (queries := dataset.queries()).check(policy, selection)
    remarks: list[str] = []
    if known:
        report, remarks = _only_new(report, known, queries)
    elif write_baseline and not (require_coverage and report.unseen):
        json_files.write(write_baseline, Baseline.of(report, queries).encode())
        remarks = [
            f"Wrote {formatting.count(len(report.problems), 'problem')} to {write_baseline}."
        ]

    link = partial(messages.turn_link, dataset.settings)
    if json:
        counts = Counter(finding.problem for finding in report.findings)
        extras = ({"count": counts[f.problem], "url": link(f.turn)} for f in report.findings)
        terminal.print_json(
            [
                json_shapes.finding_as_json(f) | e
                for f, e in zip(report.findings, extras, strict=True)
            ]
        )
    else:
        for problem in report.problems[: limit or None]:
            terminal.say(
                describe_finding(problem[0], *_where(problem), ("Open", link(problem[0].turn))), ""
            )
        terminal.say(*_summary(report, limit, "new " * bool(known)), *remarks)
    if report.unseen:
        title, advice = messages.unseen(report.unseen)
        terminal.complain(f"{title} in {dataset.storage.where}. {advice}")
    for caveat in report.limits:
        terminal.complain(caveat)
    if require_coverage and report.unseen:
        raise typer.Exit(1)
    may_fail = fail_on != "never" and not write_baseline
    if may_fail and any(f.severity.at_least(Severity(fail_on)) for f in report.findings):
        raise typer.Exit(1)


def _show_new(settings: Settings, as_json: bool, finding: Finding) -> None:
    url = messages.turn_link(settings, finding.turn)
    if as_json:
        print(dumps(json_shapes.finding_as_json(finding) | {"url": url}), flush=True)
    else:
        terminal.say(describe_finding(finding, *_where([finding]), ("Open", url)), "")


def _only_new(report: Report, known: Baseline, queries: Queries) -> tuple[Report, list[str]]:
    """Return the report without the baseline's problems, and remarks on those."""
    closed = {problem for problem, mark in known.marks(report, queries).items() if mark.is_closed}
    remarks = [f"The baseline hides {formatting.count(len(closed), 'known problem')}."]
    if gone := known.count_gone(report, queries):
        remarks.append(f"{gone:,} of its problems did not occur; --write-baseline drops them.")
    new = [finding for finding in report.findings if finding.problem not in closed]
    return replace(report, findings=new), remarks


def describe_finding(finding: Finding, *more: tuple[str, str | None]) -> Table:
    turn = finding.turn.id if finding.turn else None
    evidence = "\n".join(messages.clue(clue, turn) for clue in finding.evidence[:_EVIDENCE_SHOWN])
    heading = Text.assemble(
        terminal.plain(finding.rule, "bold"), "\n", terminal.plain(finding.message)
    )
    return terminal.fields(
        (Text(finding.severity.upper(), _STYLES[finding.severity]), heading),
        ("Evidence", terminal.plain(evidence, "dim") if evidence else None),
        ("To do", finding.advice),
        *more,
    )


def _where(problem: list[Finding]) -> list[tuple[str, str | None]]:
    turn = problem[0].turn
    turns = len({finding.turn for finding in problem if finding.turn})
    times = (
        formatting.count(turns, "turn")
        if turns == len(problem)
        else formatting.count(len(problem), "time")
    )
    place = "none; it ran in the background"
    if turn is not None:
        asked = "" if turn.input is None else f"  {formatting.quote(turn.input)}"
        place = f"{formatting.short_id(turn.id)}{asked}"
    return [("Turn", place), ("Seen", times if len(problem) > 1 else None)]


def _summary(report: Report, limit: int, adjective: str) -> list[str]:
    problems = report.problems
    counts = Counter(problem[0].severity for problem in problems)
    kinds = ", ".join(
        f"{severity}: {counts[severity]:,}" for severity in Severity if counts[severity]
    )
    counted = formatting.count(len(problems), f"{adjective}problem")
    found = f"{counted} ({kinds})" if problems else f"No {adjective}findings"
    lines = [
        f"{found} in {formatting.count(report.turns, 'turn')}, under the {report.policy} policy."
    ]
    if report.unseen and not problems:
        among = f" in {formatting.count(report.turns, 'turn')}" if report.turns else ""
        lines = [
            f"{messages.unseen(report.unseen)[0]}{among}, so the agent's memory was not checked."
        ]
    if limit and len(problems) > limit:
        lines.append(f"The worst {limit} are shown; --limit 0 shows all.")
    hidden = Counter(suppression for _, suppression in report.suppressed)
    lines += [f"Suppressed {n:,} × {s.rule}: {s.reason}" for s, n in hidden.items()]
    if any(finding.turn for finding in report.findings):
        lines.append("The links work while `memspan ui` is running.")
    return lines
