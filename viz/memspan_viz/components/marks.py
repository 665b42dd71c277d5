"""Marks a problem as accepted or fixed. The marks are a baseline file in the data folder."""

import streamlit as st

from memspan_collector.data import baseline
from memspan_collector.data.baseline import Baseline, Mark
from memspan_collector.errors import MemspanError
from memspan_collector.formatting import count
from memspan_collector.history.selection import Selection
from memspan_collector.history.settings import Policy
from memspan_collector.queries.queries import Queries
from memspan_collector.rules.findings import Problem, Report, ReportTotals
from memspan_viz import address
from memspan_viz.components import palette, parts
from memspan_viz.components.markup import Content, link, note, pair, put
from memspan_viz.context import Context

_LOOKS = {
    Mark.ACCEPTED: (palette.Look(palette.GREY, "✓"), "Accepted", "It stays off the list."),
    Mark.FIXED: (palette.Look(palette.GREEN, "✓"), "Fixed", "It comes back if it happens again."),
    Mark.RECURRED: (
        palette.Look(palette.RED, "↻"),
        "Came back",
        "It was marked as fixed, and has happened since.",
    ),
}
_CLOSING = {"Accept": Mark.ACCEPTED, "Mark as fixed": Mark.FIXED}


class Marks:
    def __init__(self, context: Context) -> None:
        self._context, self._folder = context, context.dataset.folder
        self._by_problem: dict[str, Mark] = {}
        self._error: str | None = None
        try:
            if (known := baseline.read_marks(self._folder)).problems:
                self._by_problem = _marks(known, context.queries, context.policy)
        except MemspanError as error:
            self._error = f"Marks are not shown. {error}"
        self.closed = {problem for problem, mark in self._by_problem.items() if mark.is_closed}
        self.hidden = set() if address.get("marked") else self.closed
        """The problems to leave off the list."""

    def row(self, problem: str) -> Content:
        """Return the row of a finding's card that gives its mark."""
        if (mark := self._by_problem.get(problem)) not in _LOOKS:
            return None
        look, name, meaning = _LOOKS[mark]
        return pair("Marked", parts.badge(look, name), f" {meaning}")

    def count_closed(self, selection: Selection, still_open: ReportTotals) -> int:
        """Count the accepted and fixed problems in the selected turns."""
        if not self.closed:
            return 0
        everything = self._context.findings.totals(selection)
        return sum(everything.problems.values()) - sum(still_open.problems.values())

    def show_problems(self, problems: list[Problem], closed: int) -> None:
        """Show each problem with its buttons, under a note on the `closed` ones."""
        error = st.session_state.pop("mark-error", None) or self._error
        put(error and note(error, tone="bad"), _closed_note(closed))
        parts.prefetch(problems, self._context.queries)
        for problem in problems:
            id_ = problem.worst.problem
            with st.container(key=f"problem-{id_}", gap=None):
                put(parts.problem(problem, self._context.queries, self.row(id_)))
                with st.container(horizontal=True, width="content", key=f"marks-{id_}"):
                    choices = {"Reopen": Mark.OPEN} if id_ in self.closed else _CLOSING
                    for label, mark in choices.items():
                        st.button(label, f"{mark}-{id_}", on_click=self._set, args=(id_, mark))

    def _set(self, problem: str, mark: Mark) -> None:
        # The page's own queries may be out of date, and a fix holds as of all that is recorded.
        try:
            queries = self._context.dataset.cached_queries()
            report = _report(queries, self._context.policy)
            baseline.set_mark(self._folder, report, queries, problem, mark)
        except MemspanError as error:
            st.session_state["mark-error"] = str(error)


def _closed_note(closed: int) -> Content:
    if not closed:
        return None
    is_shown = address.get("marked") is not None
    toggle = address.here(marked=None if is_shown else 1, start=None)
    return note(
        f"{count(closed, 'problem')} marked as accepted or fixed. ",
        link(toggle, "Hide marked problems" if is_shown else "Show marked problems"),
    )


def _report(queries: Queries, policy: Policy) -> Report:
    return queries.findings(policy).report(policy, Selection())


def _marks(known: Baseline, queries: Queries, policy: Policy) -> dict[str, Mark]:
    """Matching reads every finding, so its result is kept until the marks or the data change."""
    key = known, queries, policy
    kept: tuple[object, dict[str, Mark]] | None = st.session_state.get("marks")
    if kept is None or kept[0] != key:
        kept = st.session_state["marks"] = key, known.marks(_report(queries, policy), queries)
    return kept[1]
