"""Imports a file of spans into a project's store."""

import io
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from memspan._otlp.json_decoder import Malformed
from memspan_collector import formatting
from memspan_collector.errors import cannot
from memspan_collector.ingest.files import compression, formats, unreadable
from memspan_collector.ingest.files.json_stream import StrayText
from memspan_collector.ingest.files.layouts import console
from memspan_collector.ingest.files.other_signals import Signal
from memspan_collector.ingest.files.unreadable import NotTraces
from memspan_collector.model import Arrival, Bookmark, Operation, Rejection
from memspan_collector.storage import PathLike, Storage

_BATCH = 2_000
_BATCH_BYTES = 8 * 1024 * 1024
_REJECTIONS_LISTED = 20
_MAX_REJECTED_IN_A_ROW = 10_000
_MAX_SKIPPED_IN_A_ROW = 100_000
_WHOLE_FILE = 0


@dataclass
class ImportReport:
    file: str
    format: str | None = None
    """None if the file held no span."""
    added: int = 0
    """Spans of memory or of a prompt that are new to the store."""
    known: int = 0
    pruned: int = 0
    """Memory spans that `prune` had removed, and that stay out."""
    other: int = 0
    """Spans that are not about memory."""
    rejected: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    """The first few rejections. One at line 0 is about the whole file."""
    skipped: int = 0
    """Batches of metrics or logs."""
    unit: str = "line"
    """What a rejection's `line` counts: lines, or the messages of a binary file."""
    not_traces: bool = False
    """Whether the file is of a kind that memspan does not read, such as an image."""

    @property
    def summary(self) -> str:
        if self.added or self.known or self.pruned:
            parts = [f"{formatting.count(self.added, 'span')} added"]
            parts += [f"{self.known:,} already there"] if self.known else []
            parts += [f"{self.pruned:,} left out because they were pruned"] if self.pruned else []
            parts += [f"{self.other:,} not about memory"] if self.other else []
        elif self.other:
            parts = [f"no memory spans among its {formatting.count(self.other, 'span')}"]
        else:
            parts = ["nothing imported" if self.rejected else "no memory spans; it is empty"]
        if not any(rejection.line == _WHOLE_FILE for rejection in self.rejections):
            parts += ["its metrics and logs passed over"] if self.skipped else []
            parts += [f"{self.rejected:,} unreadable"] if self.rejected else []
        return f"{self.file}{f' ({self.format})' if self.format else ''}: {', '.join(parts)}."

    @property
    def problems(self) -> list[str]:
        lines = [
            f"{r.file}{'' if r.line == _WHOLE_FILE else f', {self.unit} {r.line}'}: {r.cause}"
            for r in self.rejections
        ]
        if self.rejected > len(lines):
            lines.append(f"{self.file}: and {self.rejected - len(lines):,} more")
        return lines

    def reject(self, line: int, cause: str) -> None:
        self.rejected += 1
        if len(self.rejections) < _REJECTIONS_LISTED:
            self.rejections.append(Rejection(self.file, line, cause))

    def give_up(self, line: int, cause: str) -> None:
        """List why the reading stopped, however many rejections are listed already."""
        self.rejected = max(self.rejected, len(self.rejections[: _REJECTIONS_LISTED - 1]) + 1)
        last = Rejection(self.file, line, f"{cause}; the rest of the file was not read")
        self.rejections[_REJECTIONS_LISTED - 1 :] = [last]

    def refuse(self, problem: Malformed) -> None:
        """Replace any rejections of single lines with one of the whole file."""
        self.rejected, self.rejections = 1, [Rejection(self.file, _WHOLE_FILE, str(problem))]
        self.not_traces = isinstance(problem, NotTraces)


def import_file(
    storage: Storage,
    path: PathLike,
    *,
    name: str | None = None,
    progress: Callable[[int], object] = int,
) -> ImportReport:
    """Import what can be read of a file, whatever its format. Importing it again changes nothing.

    Args:
        name: What the report calls the file, if not its path.
        progress: Called after each batch with the number of bytes read.

    Raises:
        MemspanError: The file cannot be opened, or the store cannot be written.
    """
    report = ImportReport(name or os.fspath(path))
    arrivals: Counter[Arrival] = Counter()
    with storage.open():
        pass  # opening reads the spool, so that the spool's spans count as already there
    for batch in _batches(path, report, progress):
        with storage.open_to_add() as store:
            arrivals += store.add(batch)
    report.added, report.known = arrivals[Arrival.NEW], arrivals[Arrival.KNOWN]
    report.pruned = arrivals[Arrival.PRUNED]
    _save_rejections(storage, report)
    return report


def _save_rejections(storage: Storage, report: ImportReport) -> None:
    """Note in the store what the file lacked, in place of what a file of that name lacked before.

    The causes are left out, since they can quote the file, and `erase` does not read them.
    """
    name = f"imported file {os.path.basename(report.file)}"
    lines = [] if report.not_traces else [max(each.line, 1) for each in report.rejections]
    cause = "cut off or damaged; import the whole file under the same name"
    with storage.open_to_add() as store:
        if lines or name in store.bookmarks():
            rejections = [Rejection(name, line, cause) for line in lines]
            store.add_from_file(
                [], rejections, Bookmark(name), Bookmark(name, line=sys.maxsize - 1)
            )


def _batches(
    path: PathLike, report: ImportReport, progress: Callable[[int], object]
) -> Iterator[list[Operation]]:
    batch: list[Operation] = []
    committed = 0
    try:
        with open(path, "rb") as file:
            seekable = file.seekable()
            for op in _operations(file, report):
                batch.append(op)
                report.other += op.is_context
                read = file.tell() if seekable else 0
                if len(batch) >= _BATCH or read - committed >= _BATCH_BYTES:
                    yield batch
                    batch, committed = [], read
                    progress(read)
    except OSError as error:
        raise cannot(f"read {report.file}", error) from error
    if batch:
        yield batch


def _operations(file: io.BufferedReader, report: ImportReport) -> Iterator[Operation]:
    """Yield the file's operations, and note in the report whatever else the file holds."""
    line = rejected_in_a_row = skipped_in_a_row = 0
    signals: set[str] = set()
    only_printed = True
    try:
        with compression.unpacked(file) as unpacked:
            items, report.unit, named = formats.read(unpacked)
            for line, format_, found in items:
                if report.format is None and format_ == console.NAME and only_printed:
                    report.rejected, report.rejections = 0, []
                report.format = report.format or format_
                # The console exporter shares its output with whatever else the program prints.
                is_printed = isinstance(found, StrayText | NotTraces)
                only_printed &= is_printed or isinstance(found, Signal)
                if isinstance(found, Operation):
                    rejected_in_a_row = skipped_in_a_row = 0
                    yield found
                elif isinstance(found, Signal):
                    signals.add(found)
                    report.skipped += 1
                    if (skipped_in_a_row := skipped_in_a_row + 1) >= _MAX_SKIPPED_IN_A_ROW:
                        cause = f"{skipped_in_a_row:,} batches in a row are metrics or logs"
                        report.give_up(line, cause)
                        return
                elif is_printed and report.format == console.NAME:
                    if (skipped_in_a_row := skipped_in_a_row + 1) >= _MAX_SKIPPED_IN_A_ROW:
                        report.give_up(line, f"{skipped_in_a_row:,} values in a row are not spans")
                        return
                else:
                    if isinstance(found, NotTraces) and not report.rejected:
                        named = named or found
                    report.reject(line, str(found))
                    if (rejected_in_a_row := rejected_in_a_row + 1) >= _MAX_REJECTED_IN_A_ROW:
                        report.give_up(
                            line, f"{rejected_in_a_row:,} values in a row are unreadable"
                        )
                        break
    except Malformed as problem:
        report.refuse(problem)
    except compression.Damaged as damage:
        report.reject(line + 1, str(damage))
    else:
        if report.format is None and signals and not report.rejected:
            report.refuse(unreadable.without_traces(signals))
        elif report.format is None and named:
            report.refuse(named)
