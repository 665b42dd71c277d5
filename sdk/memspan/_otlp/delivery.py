"""Writes spans to the outbox, and runs the thread that sends them."""

from __future__ import annotations

import os
import random
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from opentelemetry import context

from memspan._guard import Guard, logger, warn_once
from memspan._otlp import datadir, dropped_spans, outbox
from memspan._otlp.backend_attributes import Adjust
from memspan._otlp.batch_sender import BatchSender, BatchStatus
from memspan._otlp.destination import Destination
from memspan._otlp.sender import Sender, request_settings, sender_for
from memspan._otlp.spool_files import SegmentWriter, SizeCap

POLL_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30
# Seconds to wait at exit: for the first batch to be sent, for each further batch, and in all.
_FIRST_WAIT, _NEXT_WAIT, _LONGEST_WAIT = 0.7, 5, 30
_BUSY_POLL_SECONDS = 0.05


class Delivery:
    def __init__(
        self,
        folder: Path,
        destination: Destination,
        headers: Mapping[str, str] | None,
        max_bytes: int,
        adjust: Adjust,
    ) -> None:
        self._folder = folder
        self._destination = destination
        self._settings = request_settings(headers)
        self._adjust = adjust
        cap = SizeCap(
            folder / datadir.OUTBOX, max_bytes, dropped_spans.Cause.OUTBOX_FULL, outbox.sent_bytes
        )
        queue = outbox.queue_name(
            destination, self._settings.headers, self._settings.client_certificate
        )
        self._files = SegmentWriter(cap.folder / queue, cap, outbox.MAX_IDLE_SECONDS)
        self._cap = cap
        self._pid = os.getppid()
        self.begin_process()
        # Made here, because importing grpc on another thread would race the host's imports.
        self._start(sender_for(destination, self._settings))

    @property
    def dropped(self) -> int:
        return self._files.dropped

    def begin_process(self) -> None:
        """Reset the state of this process, at the start and after a fork.

        A forked child leaves the sending to its parent, unless the parent exits or the child
        flushes. A child often ends in `os._exit`, which could come between sending a batch and
        recording that it was sent.
        """
        self._files.reset()
        self._parent, self._pid = self._pid, os.getpid()
        self._own_files: set[str | None] = set()
        self._thread: threading.Thread | None = None
        self._changed = threading.Condition()
        self._flushes_requested = self._flushes_done = self._batches = 0
        self._refused = self._refused_at_last_flush = 0
        self._retry_at = 0.0
        """The monotonic time before which the endpoint has asked to be left alone."""
        self._is_empty = self._closing = self._stopped = False

    def add(self, line: Callable[[], bytes]) -> None:
        self._files.append(line)
        self._own_files.add(self._files.path)
        if self._thread is None and os.getppid() != self._parent:
            self._start(None)

    def flush(self, timeout: float) -> bool:
        """Return whether the endpoint has every span that was queued since the last flush."""
        is_empty = self._drain(timeout, timeout)
        before, self._refused_at_last_flush = self._refused_at_last_flush, self._refused
        return is_empty and before == self._refused_at_last_flush

    def _drain(self, timeout: float, wait: float) -> bool:
        """Return whether the outbox was emptied. Give up at a failure, or when progress stops."""
        if self._thread is None:
            if not self._own_files:
                return True
            self._start(None)
        deadline = time.monotonic() + timeout
        if self._retry_at > time.monotonic() + wait:
            return False
        with self._changed:
            self._flushes_requested = requested = self._flushes_requested + 1
            self._changed.notify_all()
            while self._flushes_done < requested:
                batches = self._batches
                if not self._changed.wait_for(
                    lambda: self._flushes_done >= requested or self._batches > batches,  # noqa: B023
                    min(wait, deadline - time.monotonic()),
                ):
                    return False
                wait = max(wait, _NEXT_WAIT)
            return self._is_empty

    def close(self) -> None:
        self._closing = True
        try:
            if not self._drain(_LONGEST_WAIT, _FIRST_WAIT):
                logger.warning(
                    "memspan could not send every span to %s; the rest wait in %s for a later run.",
                    self._destination.name,
                    self._folder / datadir.OUTBOX,
                )
        finally:
            with self._changed:
                self._stopped = True
                self._changed.notify_all()

    def _start(self, sender: Sender | None) -> None:
        self._thread = threading.Thread(
            target=self._run, args=(sender,), name="memspan-delivery", daemon=True
        )
        self._thread.start()

    def _run(self, sender: Sender | None) -> None:
        # Without this key, the host's instrumentation of HTTP and gRPC would trace each batch.
        context.attach(context.set_value("suppress_instrumentation", True))
        with Guard("deliver spans"):
            sender = sender or sender_for(self._destination, self._settings)
            queue, name = self._files.folder, self._destination.name
            with Guard("look for spans that wait under other credentials"):
                self._mention_other_queues()
            self._deliver(BatchSender(queue, self._cap, name, sender, self._adjust))
            sender.close()

    def _mention_other_queues(self) -> None:
        queues = self._cap.folder.glob(f"{outbox.endpoint_id(self._destination)}*")
        if any(queue != self._files.folder and outbox.waiting_spans(queue) for queue in queues):
            warn_once(
                f"spans for {self._destination.name} were queued with other credentials, or by "
                "memspan 0.1.0, and are not sent with these. `memspan resend` sends them"
            )

    def _deliver(self, batch_sender: BatchSender) -> None:
        jitter, failures = random.Random(os.urandom(8)), 0
        while not self._stopped:
            requested, statuses = self._flushes_requested, {BatchStatus.FAILED}
            with Guard("send from the outbox"):
                statuses = self._send_all(batch_sender)
            if BatchStatus.FAILED not in statuses:
                failures = 0
            else:
                failures = 1 if BatchStatus.SENT in statuses else failures + 1
            pause = POLL_SECONDS
            if failures:
                backoff = POLL_SECONDS * 2 ** min(failures - 1, 16) * jitter.uniform(0.8, 1.2)
                pause = min(backoff, MAX_BACKOFF_SECONDS)
                self._retry_at = time.monotonic() + batch_sender.last_result.retry_after
                if cause := batch_sender.last_result.cause:
                    warn_once(
                        f"cannot send to {self._destination.name} ({cause:.200}); will try again. "
                        "Check that it is running, and its address and headers"
                    )
            with self._changed:
                self._refused = batch_sender.refused
                if failures or BatchStatus.BUSY not in statuses:
                    self._flushes_done, self._is_empty = requested, not failures
                    self._changed.notify_all()
                elif requested > self._flushes_done:
                    pause = _BUSY_POLL_SECONDS
                self._changed.wait_for(
                    lambda: self._stopped or self._flushes_requested > requested,  # noqa: B023
                    pause,
                )
                # A flush ends memspan's own back-off, but not the wait that the endpoint asked for.
                self._changed.wait_for(lambda: self._stopped, self._retry_at - time.monotonic())

    def _send_all(self, batch_sender: BatchSender) -> set[BatchStatus]:
        statuses = set()
        for status in batch_sender.send_all(self._is_closed):
            statuses.add(status)
            if self._stopped:
                break
            if status in (BatchStatus.SENT, BatchStatus.REFUSED):
                with self._changed:
                    self._batches += 1
                    self._changed.notify_all()
        return statuses

    def _is_closed(self, path: Path) -> bool:
        """Return whether a file will get no more lines, which only its writer can know."""
        name = str(path)
        closed = name in self._own_files and (self._closing or name != self._files.path)
        if closed:
            self._own_files.discard(name)
        return closed
