"""Runs the rules on new and invalidated scenes, and caches the findings."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import orjson

from memspan_collector import formatting
from memspan_collector.gc_control import gc_paused
from memspan_collector.history import corrections
from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.scene import Scene, scenes_of
from memspan_collector.history.selection import Selection
from memspan_collector.index.build import SCENES_PER_BATCH
from memspan_collector.index.database import Database
from memspan_collector.index.history_source import Fetch, IndexHistorySource
from memspan_collector.index.selection_sql import where
from memspan_collector.index.share import Share
from memspan_collector.index.tables import Row, hashed
from memspan_collector.model import Operation
from memspan_collector.progress import Progress, no_progress
from memspan_collector.rules import findings
from memspan_collector.rules.findings import Finding
from memspan_collector.rules.rule import Rule, Severity

SEVERITIES = list(Severity)
_RULESETS_KEPT = 6
_UNCHECKED = "FROM unchecked JOIN scenes ON n = scene WHERE ruleset = ?"


def ruleset_for(database: Database, digest: int, reproducible: bool) -> int:
    """Return a ruleset's id. A new ruleset starts unchecked, and may evict an old ruleset."""
    if ruleset := known_ruleset(database, digest):
        return ruleset
    with database.writing():
        if ruleset := known_ruleset(database, digest):
            return ruleset
        surplus = "SELECT n FROM rulesets ORDER BY reproducible DESC, n DESC LIMIT -1 OFFSET ?"
        old = database.column(surplus, _RULESETS_KEPT)
        _drop_rulesets(database, old)
        database.rows("INSERT INTO rulesets VALUES (NULL, ?, ?)", digest, reproducible)
        ruleset = known_ruleset(database, digest)
        database.rows("INSERT INTO unchecked SELECT ?, n FROM scenes", ruleset)
    return ruleset


def keep_only(database: Database, rulesets: Collection[int], share: Share) -> None:
    """Drop other rulesets, and take other shares' scenes off the queue of unchecked ones."""
    with database.writing():
        known = database.column("SELECT n FROM rulesets")
        _drop_rulesets(database, [n for n in known if n not in rulesets])
        own = f"SELECT 1 FROM scenes WHERE n = scene AND {share.sql}"
        database.rows(f"DELETE FROM unchecked WHERE NOT EXISTS ({own})")


def _drop_rulesets(database: Database, rulesets: list[int]) -> None:
    for table in ("findings", "suspects", "unchecked"):
        database.among(f"DELETE FROM {table} WHERE ruleset IN (...)", rulesets)
    database.among("DELETE FROM rulesets WHERE n IN (...)", rulesets)
    if rulesets:  # a viewer may be showing one of them
        database.new_revision()


def known_ruleset(database: Database, digest: int) -> int:
    """Return the id of the ruleset with this digest, or 0 if there is none."""
    return int(database.value("SELECT n FROM rulesets WHERE digest = ?", digest) or 0)


@dataclass
class _Results:
    scenes: list[int]
    findings: list[Row] = field(default_factory=list)
    suspects: list[Row] = field(default_factory=list)
    dependencies: list[Row] = field(default_factory=list)


class Checker:
    def __init__(
        self,
        database: Database,
        fetch: Fetch,
        inquire: Callable[[], Inquiry],
        rules: Sequence[Rule],
        ruleset: int,
        confirm: Callable[[], None],
    ) -> None:
        """`confirm` must raise if another process has dropped `ruleset` from the index."""
        self._database, self._fetch, self._inquire = database, fetch, inquire
        self._rules, self.ruleset, self._confirm = rules, ruleset, confirm
        self._order = {rule.id: place for place, rule in enumerate(rules)}
        self._last: tuple[tuple[int, int], Inquiry] | None = None

    def waiting(self, selection: Selection) -> list[int]:
        """Return the selected scenes that are unchecked, grouped by partition."""
        chosen, values = where(selection)
        query = f"SELECT n {_UNCHECKED} AND {chosen} ORDER BY partition_key, ended"
        return self._database.column(query, self.ruleset, *values)

    def requeue_failures(self) -> None:
        """Queue the scenes on which a rule raised, since the cause may have been temporary."""
        problems = map(findings.failure_problem, self._rules)
        query = "SELECT ruleset, scene FROM findings WHERE ruleset = ? AND problem IN (...)"
        if failed := self._database.among(query, problems, self.ruleset):
            with self._database.writing():
                self._database.many("INSERT OR IGNORE INTO unchecked VALUES (?, ?)", failed)

    def found_since(self, cursor: str | None) -> tuple[list[str], str]:
        """Return the keys of the scenes whose findings were stored after a cursor, and the next."""
        numbering = f"{self._database.reset_id()} {self.ruleset}"
        earlier, _, last = (cursor or "").rpartition(" ")
        after = int(last) if earlier == numbering else 0
        newest = self._database.value("SELECT max(serial) FROM findings") or after
        query = (
            "SELECT DISTINCT key FROM finding_rows"
            " WHERE +ruleset = ? AND hidden_by IS NULL AND serial > ?"
        )
        return self._database.column(query, self.ruleset, after), f"{numbering} {newest}"

    def run_one_batch(self) -> bool:
        """Check one batch of the waiting scenes, and return whether any are left."""
        waiting = self.waiting(Selection())
        self.run(waiting[:SCENES_PER_BATCH], no_progress)
        return len(waiting) > SCENES_PER_BATCH

    def run(self, waiting: list[int], progress: Progress) -> None:
        """Check these scenes, skipping any that another process has checked meanwhile."""
        database = self._database
        for done in range(0, len(waiting), SCENES_PER_BATCH):
            progress("Checking", done, len(waiting))
            batch = waiting[done : done + SCENES_PER_BATCH]
            # Check outside the lock, so that other processes can go on. A process that indexes
            # new scenes meanwhile cannot see this batch's dependencies, so then check again.
            results = self._check(batch, revision := database.revision())
            with database.writing():
                self._confirm()
                if (now := database.revision()) != revision:
                    results = self._check(batch, now)
                self._save(results)
        if waiting:
            progress("Checking", len(waiting), len(waiting))
        self._confirm()

    @gc_paused()
    def _check(self, batch: list[int], revision: int) -> _Results:
        query = f"SELECT key, n, partition_key {_UNCHECKED} AND scene IN (...)"
        rows = {row[0]: row for row in self._database.among(query, batch, self.ruleset)}
        results = _Results([n for _, n, _ in rows.values()])
        by_partition: dict[int, list[Operation]] = defaultdict(list)
        for op in self._fetch(rows):
            by_partition[rows[op.scene][2]].append(op)
        for partition in sorted(by_partition):
            # One inquiry per partition, so that its reads are that partition's dependencies.
            if self._last is None or self._last[0] != (partition, revision):
                self._last = (partition, revision), self._inquire()
            inquiry = self._last[1]
            operations = inquiry.history.adopt(by_partition.pop(partition))
            for key, scene in scenes_of(operations, inquiry.history).items():
                self._check_scene(rows[key][1], scene, inquiry, results)
            results.dependencies += _dependencies(inquiry, partition)
        return results

    def _check_scene(self, n: int, scene: Scene, inquiry: Inquiry, results: _Results) -> None:
        serious = []
        with formatting.local_times_written() as times:
            in_scene = list(findings.in_scene(scene, inquiry, self._rules))
        for place, found in enumerate(in_scene):
            rank = _rank(SEVERITIES.index(found.severity), self._order[found.rule], scene, place)
            hiding = findings.hidden_by(found, inquiry.settings)
            hidden_by = None if hiding is None else inquiry.settings.suppressions.index(hiding)
            named = " ".join(["", *(str(hashed(id_)) for id_ in found.memories), ""])
            packed = _packed(found, times)
            results.findings.append(
                (self.ruleset, n, rank, found.problem, hidden_by, named, packed)
            )
            if hiding is None and found.is_agent_fault:
                serious.append(rank)
        if scene.turn and (serious or scene.judged_bad or scene.error):
            unexplained = _rank(len(SEVERITIES), 0, scene, 0)
            results.suspects.append((n, self.ruleset, min(serious, default=unexplained)))

    def _save(self, results: _Results) -> None:
        database = self._database
        # `+ruleset` stops SQLite from using the index by ruleset, which would scan all its rows.
        for rows in ("findings WHERE +", "suspects WHERE +", "unchecked WHERE "):
            drop = f"DELETE FROM {rows}ruleset = ? AND scene IN (...)"
            database.among(drop, results.scenes, self.ruleset)
        columns = "ruleset, scene, rank, problem, hidden_by, memories, finding"
        database.many(
            f"INSERT INTO findings ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", results.findings
        )
        database.many("INSERT INTO suspects VALUES (?, ?, ?)", results.suspects)
        database.many(
            "INSERT OR IGNORE INTO dependencies VALUES (?, ?, ?, ?, ?)", results.dependencies
        )


def _rank(severity: int, rule: int, scene: Scene, place: int) -> str:
    """Sort by severity, then bad feedback first, then by rule, then newest first."""
    first = scene.operations[0]
    order = (severity, not scene.judged_bad, rule, FOREVER - first.ended, FOREVER - first.sequence)
    return struct.pack(">BBHQQqI", *order, hashed(scene.key), place).hex()


def severity_of(rank: str) -> Severity:
    return SEVERITIES[int(rank[:2], 16)]


def _packed(found: Finding, times: dict[str, int]) -> bytes:
    evidence = [tuple(clue) for clue in found.evidence]
    return orjson.dumps([found.rule, found.memories, found.message, evidence, times], str)


def _dependencies(inquiry: Inquiry, partition: int) -> list[Row]:
    history = inquiry.history
    assert isinstance(history.source, IndexHistorySource)
    owners = {hashed(corrections.owner_key(memory)) for memory in history.memories.values()}
    owners |= history.source.owners_consulted
    lookahead = history.dependencies.lookahead
    return [
        *((owner_key, partition, 0, FOREVER, lookahead) for owner_key in owners),
        *((hashed(name), partition, *rest) for name, *rest in history.dependencies.take()),
    ]
