"""Queries on the findings that the index holds for one ruleset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import orjson

from memspan_collector.history.counts import Count
from memspan_collector.history.facts import Evidence
from memspan_collector.history.selection import Selection, Slice, first_of_page
from memspan_collector.history.settings import Policy, Settings
from memspan_collector.index.checking import SEVERITIES
from memspan_collector.index.database import Database, Row, hashed
from memspan_collector.index.selection_sql import where
from memspan_collector.model import IN_TURN, TurnSummary
from memspan_collector.queries.turns import SUMMARY, TURNS, TurnQueries, summary
from memspan_collector.rules import findings
from memspan_collector.rules.findings import Finding, Problem, Report, ReportTotals
from memspan_collector.rules.rule import Clue, Rule, Severity

_FOUND = f"""
    SELECT {SUMMARY}, session_key, rank, problem, hidden_by, finding
    FROM findings CROSS JOIN scenes ON n = findings.scene LEFT JOIN turns ON turns.scene = n
"""
_SHOWN = "ruleset = ? AND hidden_by IS NULL"


@dataclass(frozen=True, slots=True)
class Suspect:
    """A turn that has an error or a warning, got bad feedback, or failed."""

    turn: TurnSummary
    error: str | None
    complaint: str | None
    """The note that came with bad feedback."""
    findings: list[Finding]
    """The turn's errors and warnings, worst first."""

    @property
    def severity(self) -> Severity | None:
        return self.findings[0].severity if self.findings else None


class FindingQueries:
    def __init__(
        self, database: Database, ruleset: int, rules: Sequence[Rule], settings: Settings
    ) -> None:
        self._database, self._ruleset = database, ruleset
        self._rules, self._settings = rules, settings
        self._advice = {rule.id: rule.advice for rule in rules}

    def report(self, policy: Policy, selection: Selection) -> Report:
        chosen, values = _within(selection)
        query = f"{_FOUND} WHERE ruleset = ? AND {chosen} ORDER BY rank"
        shown, hidden = [], []
        for row in self._database.rows(query, self._ruleset, *values):
            if (hidden_by := row[-2]) is None:
                shown.append(self._finding(row))
            else:
                hidden.append((self._finding(row), self._settings.suppressions[hidden_by]))
        totals = TurnQueries(self._database).totals(selection)
        limits = findings.limits(totals, self._rules)
        return Report(
            policy, totals[Count.TURNS], findings.one_per_failed_rule(shown), hidden, limits
        )

    def totals(self, selection: Selection, without: Collection[str] = ()) -> ReportTotals:
        rows, (chosen, values) = self._database.rows, _within_except(selection, without)
        problems = rows(
            "SELECT worst, in_turns, count(*) FROM (SELECT substr(min(rank), 1, 1) AS worst,"
            " max((SELECT session_key FROM scenes WHERE n = scene) IS NOT NULL) AS in_turns"
            f" FROM findings WHERE {_SHOWN} AND {chosen} GROUP BY problem) GROUP BY 1, 2",
            *(self._ruleset, *values),
        )
        hidden = rows(
            "SELECT hidden_by, count(*) FROM findings"
            f" WHERE ruleset = ? AND hidden_by >= 0 AND {chosen} GROUP BY hidden_by",
            *(self._ruleset, *values),
        )
        by_severity: Counter[Severity] = Counter()
        for worst, _, number in problems:
            by_severity[SEVERITIES[worst[0]]] += number
        totals = TurnQueries(self._database).totals(selection)
        return ReportTotals(
            totals[Count.TURNS],
            by_severity,
            sum(number for _, in_turns, number in problems if not in_turns),
            {self._settings.suppressions[place]: number for place, number in hidden},
            findings.limits(totals, self._rules),
            self._rule_failures(chosen, values),
        )

    def count(self, selection: Selection) -> int:
        chosen, values = _within(selection)
        query = f"SELECT count(*) FROM findings WHERE {_SHOWN} AND {chosen}"
        return int(self._database.value(query, self._ruleset, *values))

    def _rule_failures(self, chosen: str, values: list[object]) -> list[Finding]:
        query = f"{_FOUND} WHERE {_SHOWN} AND {chosen} AND problem = ? ORDER BY rank LIMIT 1"
        return [
            self._finding(row)
            for problem in map(findings.failure_problem, self._rules)
            for row in self._database.rows(query, self._ruleset, *values, problem)
        ]

    def problems(
        self,
        selection: Selection,
        start: int,
        limit: int,
        turns: int,
        naming: str | None = None,
        without: Collection[str] = (),
    ) -> Slice[Problem]:
        """Return a page of problems, worst first, each with at most `turns` of its turns.

        With `naming`, only problems that involve the memory with that id are listed.
        `without` names problems to leave out.
        """
        chosen, values = _within_except(selection, without)
        if naming is not None:
            chosen, values = f"{chosen} AND instr(memories, ?)", [*values, f" {hashed(naming)} "]
        chosen, values = f"{_SHOWN} AND {chosen}", [self._ruleset, *values]
        count = f"SELECT count(DISTINCT problem) FROM findings WHERE {chosen}"
        total = self._database.value(count, *values)
        start = first_of_page(total, limit, start)
        page = self._database.column(
            f"SELECT problem FROM findings WHERE {chosen}"
            " GROUP BY problem ORDER BY min(rank) LIMIT ? OFFSET ?",
            *(*values, limit, start),
        )
        chosen += " AND problem = ?"
        return Slice([self._problem(chosen, [*values, id_], turns) for id_ in page], start, total)

    def _problem(self, chosen: str, values: list[object], limit: int) -> Problem:
        rows = self._database.rows
        (worst,) = rows(f"{_FOUND} WHERE {chosen} ORDER BY rank LIMIT 1", *values)
        scenes = f"(SELECT scene AS n, min(rank) AS worst FROM findings WHERE {chosen} GROUP BY 1)"
        ((everywhere, in_turns),) = rows(
            f"SELECT count(*), count(session_key) FROM {scenes} JOIN scenes USING (n)", *values
        )
        first = rows(
            f"SELECT {SUMMARY} FROM {scenes} CROSS JOIN scenes USING (n)"
            " JOIN turns ON turns.scene = n ORDER BY worst LIMIT ?",
            *(*values, limit),
        )
        shown = Slice(list(map(summary, first)), 0, in_turns)
        return Problem(self._finding(worst), shown, everywhere > in_turns)

    def last_seen(self) -> dict[str, int]:
        """Return, for each problem, when the latest scene that has it started."""
        query = (
            f"SELECT problem, max(started) FROM findings JOIN scenes ON n = scene WHERE {_SHOWN}"
        )
        return dict(self._database.rows(f"{query} GROUP BY problem", self._ruleset))

    def of_scene(self, key: str) -> list[Finding] | None:
        """Return a scene's stored findings, or None if the scene needs to be checked."""
        query = (
            "SELECT n FROM scenes WHERE key = ?"
            " AND NOT EXISTS (SELECT 1 FROM unchecked WHERE ruleset = ? AND scene = n)"
        )
        n = self._database.value(query, key, self._ruleset) if self._ruleset else None
        return None if n is None else self._shown_in(n)

    def unchecked(self, keys: Collection[str]) -> set[str]:
        """Return those of these scenes that need to be checked."""
        query = "SELECT key FROM scenes CROSS JOIN unchecked ON scene = n WHERE ruleset = ?"
        rows = self._database.among(f"{query} AND key IN (...)", keys, self._ruleset)
        return {key for (key,) in rows}

    def scenes_since(self, cursor: str | None) -> tuple[list[str], str]:
        """Return the keys of the scenes whose findings were stored after a cursor, and the next."""
        numbering = f"{self._database.build_id()} {self._ruleset}"
        earlier, _, last = (cursor or "").rpartition(" ")
        after = int(last) if earlier == numbering else 0
        newest = self._database.value("SELECT max(serial) FROM findings") or after
        query = f"SELECT DISTINCT key FROM findings CROSS JOIN scenes ON n = scene WHERE +{_SHOWN}"
        keys = self._database.column(f"{query} AND serial > ?", self._ruleset, after)
        return keys, f"{numbering} {newest}"

    def suspects(self, selection: Selection, start: int, limit: int) -> Slice[Suspect]:
        chosen, values = _within(selection, "suspects")
        listed = f"FROM suspects WHERE ruleset = ? AND {chosen}"
        total = self._database.value(f"SELECT count(*) {listed}", self._ruleset, *values)
        start = first_of_page(total, limit, start)
        query = f"SELECT scene {listed} ORDER BY rank LIMIT ? OFFSET ?"
        page = self._database.column(query, self._ruleset, *values, limit, start)
        return Slice(list(map(self._suspect, page)), start, total)

    def suspect(self, turn: str) -> Suspect | None:
        query = "SELECT n FROM scenes JOIN suspects ON scene = n WHERE ruleset = ? AND key = ?"
        n = self._database.value(query, self._ruleset, IN_TURN + turn)
        return None if n is None else self._suspect(n)

    def ranks(self, turns: Collection[str]) -> dict[str, int]:
        """Rank the suspect turns among `turns`, from 0 for the worst."""
        query = (
            "SELECT rank, key FROM scenes CROSS JOIN suspects ON scene = n"
            " WHERE ruleset = ? AND key IN (...)"
        )
        ranked = self._database.among(query, (IN_TURN + id_ for id_ in turns), self._ruleset)
        return {key[1:]: place for place, (_, key) in enumerate(sorted(ranked))}

    def _suspect(self, n: int) -> Suspect:
        query = f"SELECT {SUMMARY}, error, complaint FROM {TURNS} WHERE n = ?"
        (row,) = self._database.rows(query, n)
        serious = [found for found in self._shown_in(n) if found.is_agent_fault]
        return Suspect(summary(row), row[-2], row[-1], serious)

    def _shown_in(self, scene: int) -> list[Finding]:
        query = f"{_FOUND} WHERE +{_SHOWN} AND findings.scene = ? ORDER BY rank"
        return list(map(self._finding, self._database.rows(query, self._ruleset, scene)))

    def _finding(self, row: Row) -> Finding:
        session_key, rank, problem, _, packed = row[-5:]
        rule, memories, message, evidence = orjson.loads(packed)
        return Finding(
            rule=rule,
            severity=SEVERITIES[rank[0]],
            turn=None if session_key is None else summary(row),
            memories=memories,
            message=message,
            advice=self._advice[rule],
            evidence=[Clue(Evidence(how), text, turn) for how, text, turn in evidence],
            problem=problem,
        )


def _within(selection: Selection, table: str = "findings") -> tuple[str, list[object]]:
    """Return an SQL condition that keeps the table's rows in selected scenes, and its values."""
    if selection == Selection():
        return "1", []
    chosen, values = where(selection)
    return f"EXISTS (SELECT 1 FROM scenes WHERE n = {table}.scene AND {chosen})", values


def _within_except(selection: Selection, problems: Collection[str]) -> tuple[str, list[object]]:
    chosen, values = _within(selection)
    if not problems:
        return chosen, values
    listed = orjson.dumps(list(problems)).decode()
    return f"{chosen} AND problem NOT IN (SELECT value FROM json_each(?))", [*values, listed]
