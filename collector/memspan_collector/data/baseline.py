"""Baselines, which list known problems, and the viewer's marks, which are kept as a baseline."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from memspan._otlp import datadir
from memspan.conventions import Word
from memspan_collector.errors import cannot
from memspan_collector.queries.queries import Queries
from memspan_collector.queries.signatures import Signature, SignatureIndex, signatures
from memspan_collector.rules.findings import Report
from memspan_collector.validation import convert
from memspan_collector.whatif import json_files

MARKS_FILE = "marks.json"
_FORMAT, _VERSION = "memspan-baseline", 1
# One shared key is enough for a match, and a problem in thousands of turns may have thousands.
_KEYS_KEPT = 50
_MARKING = threading.Lock()


class Mark(Word):
    OPEN = "open"
    ACCEPTED = "accepted"
    FIXED = "fixed"
    RECURRED = "recurred"
    """Marked as fixed, and seen again since."""

    @property
    def is_closed(self) -> bool:
        return self in (Mark.ACCEPTED, Mark.FIXED)


@dataclass(frozen=True)
class Entry(Signature):
    fixed_at: int | None = None
    """When the problem was marked as fixed, in Unix nanoseconds. None if it is accepted."""


@dataclass(frozen=True)
class Baseline:
    problems: list[Entry]

    @staticmethod
    def of(report: Report, queries: Queries) -> Baseline:
        return Baseline(list(map(_entry, _signatures(report, queries).values())))

    @staticmethod
    def read(path: Path) -> Baseline:
        with json_files.reading(path, _FORMAT, _VERSION) as document:
            return convert(document, Baseline)

    def encode(self) -> bytes:
        """Equal problems give equal bytes, so that a committed baseline changes only with them."""
        distinct = {(e.rule, *e.keys, e.severity): e for e in self.problems}
        entries = [
            {name: value for name, value in asdict(entry).items() if value is not None}
            for _, entry in sorted(distinct.items())
        ]
        return json_files.encode(_FORMAT, _VERSION, {"problems": entries})

    def marks(self, report: Report, queries: Queries) -> dict[str, Mark]:
        """Return the mark of each of the report's problems, by `Finding.problem`."""
        has_fixed = any(entry.fixed_at is not None for entry in self.problems)
        last_seen = queries.findings(report.policy).last_seen() if has_fixed else {}
        index, marks = SignatureIndex(self.problems), {}
        for problem, signature in _signatures(report, queries).items():
            if not isinstance(entry := index.covering(signature), Entry):
                marks[problem] = Mark.OPEN
            elif entry.fixed_at is None:
                marks[problem] = Mark.ACCEPTED
            else:
                has_recurred = last_seen.get(problem, 0) > entry.fixed_at
                marks[problem] = Mark.RECURRED if has_recurred else Mark.FIXED
        return marks

    def without(self, others: Iterable[Signature]) -> Baseline:
        index = SignatureIndex(others)
        return Baseline([entry for entry in self.problems if not any(index.matches(entry))])

    def count_gone(self, report: Report, queries: Queries) -> int:
        """Count the entries that match none of the report's problems."""
        return len(self.without(_signatures(report, queries).values()).problems)


def read_marks(folder: Path) -> Baseline:
    path = folder / MARKS_FILE
    return Baseline.read(path) if path.exists() else Baseline([])


def set_mark(folder: Path, report: Report, queries: Queries, problem: str, mark: Mark) -> None:
    """Mark one of the report's problems as accepted or fixed, or make it open again."""
    own = replace(report, findings=[f for f in report.findings if f.problem == problem])
    found = _signatures(own, queries).values()
    fixed_at = None
    if mark is Mark.FIXED:
        # The agent's clock may be ahead of this one.
        fixed_at = max(time.time_ns(), queries.findings(report.policy).last_seen().get(problem, 0))
    try:
        datadir.prepare(folder)
    except OSError as error:
        raise cannot(f"write to {folder}", error) from error
    with _MARKING:
        entries = read_marks(folder).without(found).problems
        entries += [_entry(signature, fixed_at) for signature in found if mark.is_closed]
        json_files.write(folder / MARKS_FILE, Baseline(entries).encode())


def _signatures(report: Report, queries: Queries) -> dict[str, Signature]:
    return signatures(report, queries.view.inquiry().history)


def _entry(signature: Signature, fixed_at: int | None = None) -> Entry:
    return Entry(signature.rule, signature.severity, signature.keys[:_KEYS_KEPT], fixed_at)
