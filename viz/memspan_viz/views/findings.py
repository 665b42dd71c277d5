"""The Findings page: every finding, grouped by problem."""

import streamlit as st

from memspan_collector.formatting import count, listing
from memspan_collector.history.settings import Policy
from memspan_collector.presentation import glossary
from memspan_collector.rules.findings import Report, ReportTotals
from memspan_viz import address
from memspan_viz.components import controls, filters, parts, setup_help, spreadsheet
from memspan_viz.components.marks import Marks
from memspan_viz.components.markup import Content, Html, aside, fold, heading, note, put, tag
from memspan_viz.context import Context

_PROBLEMS_SHOWN, _TURNS_SHOWN = 15, 5
_POLICIES = {
    Policy.STRICT: "Also objects to loading what is disputed, unconfirmed, old or a weak match.",
    Policy.BALANCED: "Reports what is very likely a fault.",
    Policy.FORENSIC: "For audits: loading a retired memory is allowed.",
}


def show(context: Context) -> None:
    title, queries = st.empty(), context.queries
    with st.container(horizontal=True, vertical_alignment="center"):
        put(tag("b", "Policy"), width="content")
        names = {policy: policy.capitalize() for policy in Policy}
        controls.choose("policy", "Policy", names, queries.settings.policy, buttons=True)
        put(aside(_POLICIES[context.policy]))
        download = st.container(width="content")
    policy, selection, start = context.policy, filters.show(queries), address.number("start") or 0
    marks, findings = Marks(context), context.findings
    report = findings.totals(selection, without=marks.closed)
    closed = marks.count_closed(selection, report)
    problems = findings.problems(
        selection, start, _PROBLEMS_SHOWN, _TURNS_SHOWN, without=marks.hidden
    )
    missing = queries.unseen(selection)
    with title:
        if missing and not (problems.total or closed):
            put(setup_help.unseen_title(missing, report.turns, "findings"))
        else:
            put(
                _verdict(report, "open " * bool(closed)),
                missing and setup_help.unseen_warning(missing),
            )
    if problems.total:
        with download:
            spreadsheet.button("findings", lambda: _csv(context.findings.report(policy, selection)))
    marks.show_problems(problems.items, closed)
    pager = parts.pager(problems, _PROBLEMS_SHOWN, "Problems")
    put(tag("div.stack", pager, _limits(report), _suppressed(report)))


def _verdict(report: ReportTotals, adjective: str) -> Html:
    turns, problems = count(report.turns, "turn"), sum(report.problems.values())
    if not problems:
        advice = "To trace a fact that went missing, open the turn and say what you expected."
        return heading(f"No {adjective}problems found in {turns}", advice, level=1)
    sizes = listing([count(n, str(level)) for level, n in report.problems.items()])
    advice = f"{sizes}, the worst first. A problem that shows in many turns is listed once."
    return heading(f"{count(problems, adjective + 'problem')} in {turns}", advice, level=1)


def _limits(report: ReportTotals) -> Content:
    if not report.limits:
        return None
    more = parts.health_link()
    return note(tag("b", "Not everything could be checked. "), " ".join(report.limits), " ", more)


def _suppressed(report: ReportTotals) -> Content:
    lines = [
        tag("div", f"{number:,} × ", tag("b", glossary.rule(by.rule)), ": ", by.reason)
        for by, number in report.hidden.items()
    ]
    summary = f"{count(sum(report.hidden.values()), 'finding')} hidden by your settings"
    return fold(summary, lines) if lines else None


def _csv(report: Report) -> spreadsheet.Rows:
    yield "severity", "rule", "problem", "turn", "question", "message", "advice", "memories"
    for found in report.findings:
        turn = (found.turn.id, found.turn.input) if found.turn else (None, None)
        said = (found.message, found.advice, " ".join(found.memories))
        yield found.severity, found.rule, found.problem, *turn, *said
