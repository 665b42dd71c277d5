"""Turns finished attributes into numbered OpenTelemetry spans on a private tracer provider."""

import os
import random
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Span, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from memspan import _lines, datadir, shed
from memspan import conventions as names
from memspan._guard import logger
from memspan._segments import Cap, Segments
from memspan.export._exporter import Exporter, Options


class OpenSpan(NamedTuple):
    span: trace.Span
    twin: trace.Span | None
    """Its copy on the host's tracer provider."""


class _PrivateIds(IdGenerator):
    """The stock generator draws from `random`, which would shift a host's seeded sequence."""

    def __init__(self) -> None:
        self.reseed()

    def reseed(self) -> None:
        self._random = random.Random()

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1


class Recorder:
    def __init__(
        self,
        folder: Path,
        service: str | None,
        capture_content: bool,
        max_spool_bytes: int,
        export: Options,
    ) -> None:
        self.folder = folder
        self.capture_content = capture_content
        spool = folder / datadir.SPOOL
        self._spool = Segments(spool, Cap(spool, max_spool_bytes, shed.Cause.SPOOL_FULL))
        self._ids = _PrivateIds()
        provider = TracerProvider(
            sampler=ALWAYS_ON,
            resource=Resource.create({names.SERVICE: service} if service else {}),
            id_generator=self._ids,
            shutdown_on_exit=False,
        )
        self._tracer = provider.get_tracer("memspan")
        self._last_end = 0
        self._number_afresh()
        self._exporter = Exporter(folder, export)

    def begin_process(self) -> None:
        """A forked child needs its own file, ids and numbers, and a lock that nobody holds.

        This runs in a fork handler, where other libraries' locks may still be held: building a
        new tracer provider there deadlocks.
        """
        self._ids.reseed()
        self._spool.start_afresh()
        self._number_afresh()
        if self._exporter.delivery is not None:
            self._exporter.delivery.begin_process()

    def _number_afresh(self) -> None:
        self.process = os.urandom(8).hex()
        self._sequence = 0
        # Re-entrant, because a signal handler or finaliser may record in the middle of a write.
        self._lock = threading.RLock()

    def now(self) -> int:
        """Later than every finished span, so that times give the order even if the clock slips."""
        return max(time.time_ns(), self._last_end + 1)

    def start(self, name: str, parent: OpenSpan | None, started: int | None) -> OpenSpan:
        """Open a span under `parent`, or else under the host's current span."""
        started = started or self.now()
        context = None if parent is None else trace.set_span_in_context(parent.span)
        return OpenSpan(
            self._tracer.start_span(name, context, start_time=started),
            self._exporter.start_twin(name, None if parent is None else parent.twin, started),
        )

    def finish(self, opened: OpenSpan, attributes: dict[str, Any]) -> None:
        span, twin = opened
        assert isinstance(span, Span)
        # They are never set on the span, where the host's OTEL_* limits would cut JSON in half.
        attributes[names.SCHEMA] = names.SCHEMA_VERSION
        attributes[names.PROCESS] = self.process
        if names.ERROR_TYPE in attributes:
            span.set_status(trace.StatusCode.ERROR)
        # Outside the lock, like the twin's end: both run the host's code.
        outgoing = self._exporter.outgoing(attributes)
        with self._lock:
            self._sequence += 1
            attributes[names.SEQUENCE] = self._sequence
            self._last_end = ended = self.now()
            span.end(ended)
            self._spool.append(lambda: _lines.encode(span, attributes))
            if outgoing is not None:
                outgoing[names.SEQUENCE] = attributes[names.SEQUENCE]
                self._exporter.queue(span, outgoing)
        if twin is not None and outgoing is not None:
            self._exporter.end_twin(twin, span, outgoing)

    def flush(self, timeout: float) -> bool:
        delivery = self._exporter.delivery
        return delivery is None or delivery.flush(timeout)

    def close(self) -> None:
        delivery = self._exporter.delivery
        if dropped := max(self._spool.dropped, 0 if delivery is None else delivery.dropped):
            # If the disk has recovered, this span's number shows readers the losses before it.
            span = self.start(f"memspan.{names.Kind.GAP}", None, None)
            self.finish(span, {names.KIND: names.Kind.GAP.value})
            logger.warning("memspan dropped %d spans: could not write to %s", dropped, self.folder)
        if delivery is not None:
            delivery.close()
