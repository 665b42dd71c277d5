"""Numbers finished operations, and writes each as a span."""

import hashlib
import os
import platform
import random
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource

from memspan import conventions as names
from memspan._blocking import blocking_allowed
from memspan._guard import logger
from memspan._otlp import datadir, dropped_spans
from memspan._otlp.exporter import Exporter, ExportOptions
from memspan._otlp.json_encoder import Encoder
from memspan._otlp.repeated_messages import EncodedMessage, Numbering
from memspan._otlp.span import Attributes, Span
from memspan._otlp.spool_files import SegmentWriter, SizeCap

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def clock_id() -> str:
    """Return an id that the processes of one machine share, and that reveals nothing about it."""
    with blocking_allowed():
        try:
            # The boot id is random, and containers share it just as they share the kernel's clock.
            machine = _BOOT_ID.read_bytes()
        except OSError:
            # The root folder's creation time keeps the host name from being found by guessing.
            root = os.stat(os.sep)
            machine = repr((platform.node(), getattr(root, "st_birthtime", root.st_ctime))).encode()
    return hashlib.blake2b(machine, digest_size=4).hexdigest()


class Recorder:
    def __init__(
        self,
        folder: Path,
        service: str | None,
        capture_content: bool,
        max_spool_bytes: int,
        export: ExportOptions,
    ) -> None:
        self.folder = folder
        self.capture_content = capture_content
        spool = folder / datadir.SPOOL
        self._spool = SegmentWriter(
            spool, SizeCap(spool, max_spool_bytes, dropped_spans.Cause.SPOOL_FULL)
        )
        resource = Resource.create({names.SERVICE: service} if service else {})
        self._encode = Encoder(resource.attributes).encode
        self._clock = clock_id()
        self._last_end = 0
        self._reset_numbering()
        self._exporter = Exporter(folder, export)
        self.samples = self._exporter.delivery is not None
        """Whether `Span.sampled` has any effect."""

    def begin_process(self) -> None:
        """Give a forked child its own file, ids and sequence numbers, and an unheld lock.

        This runs in a fork handler, where other libraries' locks may still be held.
        """
        self._spool.reset()
        self._reset_numbering()
        if self._exporter.delivery is not None:
            self._exporter.delivery.begin_process()

    def _reset_numbering(self) -> None:
        self.process = os.urandom(8).hex()
        self._sequence = 0
        self._numbering = Numbering()
        # Drawing from the `random` module would shift a host's seeded sequence.
        self._random_bytes = random.Random().randbytes
        # Re-entrant, because a signal handler or finaliser may record in the middle of a write.
        self._lock = threading.RLock()

    def now(self) -> int:
        """Return a time after every finished span, so that order survives a clock change."""
        return max(time.time_ns(), self._last_end + 1)

    @staticmethod
    def current_host_span() -> trace.Span:
        return trace.get_current_span()

    def start(self, name: str, parent: Span | None, started: int | None) -> Span:
        """Open a span under `parent`, or else under the host's current span."""
        started = started or self.now()
        parent_id: str | None = None
        if parent is not None:
            trace_id, parent_id = parent.trace_id, parent.span_id
        elif (host := self.current_host_span().get_span_context()).is_valid:
            trace_id, parent_id = f"{host.trace_id:032x}", f"{host.span_id:016x}"
        else:
            trace_id = self._random_bytes(16).hex()
        span = Span(name, trace_id, self._random_bytes(8).hex(), parent_id, started, None)
        self._exporter.start(span, parent)
        return span

    def finish(
        self, span: Span, attributes: Attributes, messages: Sequence[EncodedMessage] | None = None
    ) -> None:
        attributes[names.SCHEMA] = names.SCHEMA_VERSION
        attributes[names.PROCESS] = self.process
        attributes[names.CLOCK] = self._clock
        # `outgoing` and `end_host_span` run the program's own code, so they stay outside the lock.
        outgoing = self._exporter.outgoing(span, attributes, messages)
        delivery = self._exporter.delivery if span.sampled else None
        with self._lock:
            self._sequence += 1
            attributes[names.SEQUENCE] = self._sequence
            self._last_end = span.ended = self.now()
            self._spool.append(lambda: self._spool_line(span, attributes, messages))
            if outgoing is not None:
                outgoing[names.SEQUENCE] = attributes[names.SEQUENCE]
                if delivery is not None:
                    delivery.add(lambda: self._encode(span, outgoing))
        if span.host_span is not None and outgoing is not None:
            self._exporter.end_host_span(span.host_span, span, outgoing)

    def _spool_line(
        self, span: Span, attributes: Attributes, messages: Sequence[EncodedMessage] | None
    ) -> bytes:
        if messages is None:
            return self._encode(span, attributes)
        of_messages, rewritten = self._numbering.attributes(messages, self._spool.file)
        self._spool.rewritten += rewritten
        return self._encode(span, attributes | of_messages)

    def flush(self, timeout: float) -> bool:
        delivery = self._exporter.delivery
        return delivery is None or delivery.flush(timeout)

    def close(self) -> None:
        delivery = self._exporter.delivery
        if dropped := max(self._spool.dropped, 0 if delivery is None else delivery.dropped):
            # If the disk has recovered, this span's number shows readers the losses before it.
            span = self.start(f"memspan.{names.Kind.GAP}", None, None)
            self.finish(span, {names.KIND: names.Kind.GAP.value})
            logger.warning(
                "memspan dropped %d spans: could not write to %s. Check its permissions and "
                "free space, or set MEMSPAN_DIR to another folder.",
                dropped,
                self.folder,
            )
        if delivery is not None:
            delivery.close()
