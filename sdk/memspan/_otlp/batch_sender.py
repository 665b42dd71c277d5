"""Sends one queue of the outbox in batches, and isolates a span that the endpoint refuses.

A refusal may be the span's fault, or the endpoint may refuse everything. So a span is dropped only
if the endpoint has accepted other spans since it first refused this one. Otherwise the span moves
to the back of the queue, where it is kept and holds nothing up.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from pathlib import Path

from memspan._guard import warn_once
from memspan._otlp import dropped_spans, json_decoder, outbox
from memspan._otlp.backend_attributes import Adjust
from memspan._otlp.json_decoder import DecodedSpan
from memspan._otlp.sender import Sender, SendResult, SendStatus
from memspan._otlp.spool_files import SegmentWriter, SizeCap, segments

MAX_BATCH_SPANS = 512
MAX_BATCH_BYTES = 1024 * 1024
_SPLIT_INTO = 4
_MAX_SERVER_ERRORS_PER_SPAN = 3
# More refusals than this, with no batch accepted between them, are the endpoint's fault.
_MAX_DROPS_IN_A_ROW = 8


class BatchStatus(enum.Enum):
    SENT = enum.auto()
    REFUSED = enum.auto()
    """The batch was split, or its one span was dropped or moved back. Sending goes on."""
    BUSY = enum.auto()
    """Another process is sending from a file."""
    FAILED = enum.auto()


class BatchSender:
    def __init__(
        self, queue: Path, cap: SizeCap, endpoint_name: str, sender: Sender, adjust: Adjust
    ) -> None:
        self.last_result = SendResult(SendStatus.ACCEPTED)
        self.sent = self.refused = 0
        """How many spans the endpoint has taken, and how many were dropped."""
        self._queue = queue
        self._data_folder = cap.folder.parent
        self._endpoint_name = endpoint_name
        self._sender = sender
        self._adjust = adjust
        self._back_of_queue = SegmentWriter(queue, cap, outbox.MAX_IDLE_SECONDS)
        self._batch_size = MAX_BATCH_SPANS
        self._sent_at_refusal: dict[int, int] = {}
        """By the hash of a refused line, what `sent` was at its first refusal."""
        self._refusals_in_a_row = self._server_errors = 0

    def send_all(self, is_closed: Callable[[Path], bool]) -> Iterator[BatchStatus]:
        """Send each file, and yield after each batch. Stop at the first failure."""
        done: set[Path] = set()
        while files := self._files_except(done):
            for path in files:
                with outbox.locked(path) as cursor:
                    if cursor is None:
                        yield BatchStatus.BUSY
                        continue
                    while lines := cursor.next_lines(self._batch_size, MAX_BATCH_BYTES):
                        status = self._send(cursor, lines)
                        yield status
                        if status is BatchStatus.FAILED:
                            return
                    cursor.remove_if_done(is_closed(path))
            done.update(files)
        outbox.remove_orphan_offsets(self._queue)

    def _files_except(self, done: set[Path]) -> list[Path]:
        files = [path for path, _ in segments(self._queue) if path not in done]
        if self._refusals_in_a_row % 2:  # a backend may refuse a whole file for its age
            files.reverse()
        return sorted(files, key=lambda path: str(path) == self._back_of_queue.path)

    def _send(self, cursor: outbox.Cursor, lines: list[bytes]) -> BatchStatus:
        spans, unreadable = [], 0
        for line in filter(bytes.strip, lines):
            try:
                spans.append(self._decode(line))
            except (ValueError, LookupError, TypeError):  # a line that a full disk cut off
                unreadable += 1
        self.last_result = result = (
            self._sender.send(spans) if spans else SendResult(SendStatus.ACCEPTED)
        )
        if result.status in (SendStatus.UNAVAILABLE, SendStatus.INVALID_SETTINGS):
            return BatchStatus.FAILED
        if result.status is not SendStatus.ACCEPTED:
            return self._on_refusal(cursor, lines)
        if spans:
            self._batch_size = min(2 * self._batch_size, MAX_BATCH_SPANS)
            self._refusals_in_a_row = self._server_errors = 0
        rejected = min(result.rejected, len(spans))
        self.sent += len(spans) - rejected
        self._remove(cursor, lines, rejected, unreadable)
        return BatchStatus.SENT

    def _on_refusal(self, cursor: outbox.Cursor, lines: list[bytes]) -> BatchStatus:
        result = self.last_result
        must_wait = result.status is SendStatus.SERVER_ERROR or result.retry_after > 0
        for line in lines:
            self._sent_at_refusal.setdefault(hash(line), self.sent)
        if len(lines) > 1:
            self._batch_size = max(len(lines) // _SPLIT_INTO, 1)
            return BatchStatus.FAILED if must_wait else BatchStatus.REFUSED
        self._batch_size = 1
        self._refusals_in_a_row += 1
        others_passed = self.sent > self._sent_at_refusal[hash(lines[0])]
        if not others_passed or self._refusals_in_a_row > _MAX_DROPS_IN_A_ROW:
            self._move_back(cursor)
            must_wait |= self._refusals_in_a_row > 1
            return BatchStatus.FAILED if must_wait else BatchStatus.REFUSED
        if result.status is SendStatus.SERVER_ERROR and not self._span_causes_error():
            return BatchStatus.FAILED
        self._server_errors = 0
        self._remove(cursor, lines, 1, 0)
        return BatchStatus.FAILED if result.retry_after else BatchStatus.REFUSED

    def _move_back(self, cursor: outbox.Cursor) -> None:
        # Read the line again, since `erase` may have changed it during the request.
        if lines := cursor.next_lines(1, 0):
            failed_writes = self._back_of_queue.dropped
            self._back_of_queue.append(lambda: lines[0])
            if self._back_of_queue.dropped == failed_writes:
                cursor.advance(lines)

    def _remove(
        self, cursor: outbox.Cursor, lines: list[bytes], refused: int, unreadable: int
    ) -> None:
        if refused:
            warn_once(
                f"{self._endpoint_name} refused spans ({self.last_result.cause:.200}); see its "
                "log. The spool still has them, and `memspan export --endpoint` sends them again"
            )
        if lost := refused + unreadable:
            self.refused += lost
            dropped = dropped_spans.Dropped(dropped_spans.Cause.REFUSED, lost, cursor.path.name)
            dropped_spans.record(self._data_folder, dropped)
        cursor.advance(lines)
        for line in lines if self._sent_at_refusal else ():
            self._sent_at_refusal.pop(hash(line), None)

    def _decode(self, line: bytes) -> DecodedSpan:
        (span,) = json_decoder.own_spans(line)
        span.attributes = self._adjust(span.attributes)
        return span

    def _span_causes_error(self) -> bool:
        """Return whether the endpoint keeps failing on a single span, yet takes an empty batch."""
        self._server_errors += 1
        enough = self._server_errors >= _MAX_SERVER_ERRORS_PER_SPAN
        return enough and self._sender.send([]).status is SendStatus.ACCEPTED
