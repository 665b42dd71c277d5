"""Queries on the findings that the index holds for one ruleset."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import orjson

from memspan_collector.formatting import in_local_zone
from memspan_collector.history.counts import Count
from memspan_collector.history.facts import Evidence
from memspan_collector.history.selection import Selection, Slice, first_of_page
from memspan_collector.history.settings import Policy, Settings
from memspan_collector.index.checking import severity_of
from memspan_collector.index.selection_sql import where
from memspan_collector.index.tables import AMONG, Sql, Tables, ValueList, hashed
from memspan_collector.model import IN_TURN, TurnSummary
from memspan_collector.queries.turns import SUMMARY, TurnQueries, summary
from memspan_collector.rules import findings
from memspan_collector.rules.findings import Finding, Problem, Report, ReportTotals
from memspan_collector.rules.rule import Clue, Rule, Severity

_FOUND = "SELECT key, session_key IS NULL, rank, problem, hidden_by, finding FROM finding_rows"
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
        self, tables: Tables, ruleset: int, rules: Sequence[Rule], settings: Settings
    ) -> None:
        self._tables, self._ruleset = tables, ruleset
        self._rules, self._settings = rules, settings
        self._turns = TurnQueries(tables)
        self._advice = {rule.id: rule.advice for rule in rules}

    def report(self, policy: Policy, selection: Selection) -> Report:
        chosen, values = where(selection)
        query = f"{_FOUND} WHERE ruleset = ? AND {chosen} ORDER BY rank"
        shown, hidden = [], []
        for found, hidden_by in self._read(query, self._ruleset, *values):
            if hidden_by is None:
                shown.append(found)
            else:
                hidden.append((found, self._settings.suppressions[hidden_by]))
        totals = self._turns.totals(selection)
        limits = findings.limits(totals, self._rules)
        return Report(
            policy, totals[Count.TURNS], findings.one_per_failed_rule(shown), hidden, limits
        )

    def totals(self, selection: Selection, without: Collection[str] = ()) -> ReportTotals:
        rows, (chosen, values) = self._tables.rows, _within_except(selection, without)
        problems = rows(
            "SELECT worst, in_turns, count(*) FROM (SELECT substr(min(rank), 1, 2) AS worst,"
            " max(session_key IS NOT NULL) AS in_turns"
            f" FROM finding_rows WHERE {_SHOWN} AND {chosen} GROUP BY problem)"
            " GROUP BY worst, in_turns ORDER BY worst",
            *(self._ruleset, *values),
        )
        hidden = rows(
            "SELECT hidden_by, count(*) FROM finding_rows WHERE ruleset = ? AND hidden_by >= 0"
            f" AND {chosen} GROUP BY hidden_by ORDER BY hidden_by",
            *(self._ruleset, *values),
        )
        by_severity: Counter[Severity] = Counter()
        for worst, _, number in problems:
            by_severity[severity_of(worst)] += number
        failures = ValueList(map(findings.failure_problem, self._rules))
        worst_failures = self._tables.column(
            f"SELECT min(rank) FROM finding_rows WHERE {_SHOWN} AND {chosen}"
            f" AND problem {AMONG} GROUP BY problem",
            *(self._ruleset, *values, failures),
        )
        totals = self._turns.totals(selection)
        return ReportTotals(
            totals[Count.TURNS],
            by_severity,
            sum(number for _, in_turns, number in problems if not in_turns),
            {self._settings.suppressions[place]: number for place, number in hidden},
            findings.limits(totals, self._rules),
            self._with_ranks(failures, worst_failures),
        )

    def count(self, selection: Selection) -> int:
        chosen, values = where(selection)
        query = f"SELECT count(*) FROM finding_rows WHERE {_SHOWN} AND {chosen}"
        return int(self._tables.value(query, self._ruleset, *values))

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
            chosen += " AND instr(memories, ?) > 0"
            values.append(f" {hashed(naming)} ")
        listed, values = f"FROM finding_rows WHERE {_SHOWN} AND {chosen}", [self._ruleset, *values]
        total = self._tables.value(f"SELECT count(DISTINCT problem) {listed}", *values)
        start = first_of_page(total, limit, start)
        page = self._tables.rows(
            "SELECT problem, min(rank) AS worst, max(session_key IS NULL),"
            f" count(DISTINCT CASE WHEN session_key IS NOT NULL THEN n END) {listed}"
            " GROUP BY problem ORDER BY worst LIMIT ? OFFSET ?",
            *(*values, limit, start),
        )
        ids = ValueList(problem for problem, *_ in page)
        first_turns = self._first_turns((listed, values), ids, turns)
        worst = {each.problem: each for each in self._with_ranks(ids, [row[1] for row in page])}
        found = [
            Problem(worst[id_], Slice(first_turns[id_], 0, in_turns), bool(is_outside_turns))
            for id_, _, is_outside_turns, in_turns in page
            if id_ in worst
        ]
        return Slice(found, start, total)

    def _first_turns(
        self, listed: Sql, problems: ValueList, limit: int
    ) -> dict[str, list[TurnSummary]]:
        """Return the turns with each problem's worst findings."""
        by_turn = (
            f"SELECT problem, key, min(rank) AS worst {listed[0]} AND problem {AMONG}"
            " AND session_key IS NOT NULL GROUP BY problem, key"
        )
        query = (
            "SELECT problem, key FROM (SELECT problem, key, row_number()"
            f" OVER (PARTITION BY problem ORDER BY worst) AS place FROM ({by_turn}))"
            " WHERE place <= ? ORDER BY place"
        )
        rows = self._tables.rows(query, *listed[1], problems, limit) if problems else []
        turns = self._summaries(key for _, key in rows)
        found: dict[str, list[TurnSummary]] = defaultdict(list)
        for problem, key in rows:
            found[problem] += [turns[key]] if key in turns else []
        return found

    def last_seen(self) -> dict[str, int]:
        """Return, for each problem, when the latest scene that has it started."""
        query = f"SELECT problem, max(started) FROM finding_rows WHERE {_SHOWN} GROUP BY problem"
        return dict(self._tables.rows(query, self._ruleset))

    def of_scene(self, key: str) -> list[Finding] | None:
        """Return a scene's stored findings, or None if the scene needs to be checked."""
        query = "SELECT n FROM scenes WHERE key = ?"
        n = self._tables.value(query, key) if self._ruleset else None
        return None if n is None or self.unchecked([key]) else self._shown_in([n])

    def unchecked(self, keys: Collection[str]) -> set[str]:
        """Return those of these scenes that need to be checked."""
        query = "SELECT key FROM unchecked_rows WHERE ruleset = ? AND key IN (...)"
        return {key for (key,) in self._tables.among(query, keys, self._ruleset)}

    def suspects(self, selection: Selection, start: int, limit: int) -> Slice[Suspect]:
        chosen, values = where(selection)
        listed = f"FROM suspect_rows WHERE ruleset = ? AND {chosen}"
        total = self._tables.value(f"SELECT count(*) {listed}", self._ruleset, *values)
        start = first_of_page(total, limit, start)
        query = f"SELECT key {listed} ORDER BY rank LIMIT ? OFFSET ?"
        page = self._tables.column(query, self._ruleset, *values, limit, start)
        return Slice(list(self._suspects(page).values()), start, total)

    def suspects_among(self, turns: Collection[str]) -> dict[str, Suspect]:
        """Return the suspect turns among `turns`, by id."""
        return self._suspects([IN_TURN + id_ for id_ in self.ranks(turns)])

    def ranks(self, turns: Collection[str]) -> dict[str, int]:
        """Rank the suspect turns among `turns`, from 0 for the worst."""
        numbers = "SELECT n FROM scenes WHERE key IN (...)"
        query = f"SELECT rank, key FROM suspect_rows WHERE +ruleset = ? AND scene IN ({numbers})"
        ranked = self._tables.among(query, (IN_TURN + id_ for id_ in turns), self._ruleset)
        return {key[1:]: place for place, (_, key) in enumerate(sorted(ranked))}

    def _suspects(self, keys: Sequence[str]) -> dict[str, Suspect]:
        query = f"SELECT {SUMMARY}, error, complaint, n FROM turn_rows WHERE key IN (...)"
        rows = {row[0]: row for row in self._tables.among(query, keys)}
        serious = defaultdict(list)
        for found in self._shown_in([row[-1] for row in rows.values()]):
            if found.is_agent_fault and found.turn:
                serious[found.turn.id].append(found)
        return {
            key[1:]: Suspect(summary(row), row[-3], row[-2], serious[key[1:]])
            for key in keys
            if (row := rows.get(key))
        }

    def _shown_in(self, scenes: Sequence[int]) -> list[Finding]:
        query = f"{_FOUND} WHERE +{_SHOWN} AND scene {AMONG} ORDER BY rank"
        rows = self._read(query, self._ruleset, ValueList(scenes)) if scenes else []
        return [found for found, _ in rows]

    def _with_ranks(self, problems: ValueList, ranks: Sequence[str]) -> list[Finding]:
        query = f"{_FOUND} WHERE {_SHOWN} AND problem {AMONG} AND rank {AMONG} ORDER BY rank"
        rows = self._read(query, self._ruleset, problems, ValueList(ranks)) if ranks else []
        return [found for found, _ in rows]

    def _read(self, query: str, *values: object) -> list[tuple[Finding, int | None]]:
        """Run a query that starts with `_FOUND`. Pair each finding with what hides it, if any."""
        rows = self._tables.rows(query, *values)
        turns = self._summaries(key for key, *_ in rows)
        return [
            (self._finding(turns.get(key), rank, problem, packed), hidden_by)
            for key, is_outside_turns, rank, problem, hidden_by, packed in rows
            # A worker publishes a new turn after its findings.
            if key in turns or is_outside_turns
        ]

    def _summaries(self, keys: Iterable[str]) -> dict[str, TurnSummary]:
        ids = {key[1:] for key in keys if key.startswith(IN_TURN)}
        return {IN_TURN + turn.id: turn for turn in self._turns.turns(ids)}

    def _finding(
        self, turn: TurnSummary | None, rank: str, problem: str, packed: bytes | str
    ) -> Finding:
        rule, memories, message, evidence, times = orjson.loads(packed)
        return Finding(
            rule=rule,
            severity=severity_of(rank),
            turn=turn,
            memories=memories,
            message=in_local_zone(message, times),
            advice=self._advice[rule],
            evidence=[
                Clue(Evidence(how), in_local_zone(text, times), seen_in)
                for how, text, seen_in in evidence
            ],
            problem=problem,
        )


def _within_except(selection: Selection, problems: Collection[str]) -> Sql:
    chosen, values = where(selection)
    if not problems:
        return chosen, values
    return f"{chosen} AND problem NOT {AMONG}", [*values, ValueList(problems)]
