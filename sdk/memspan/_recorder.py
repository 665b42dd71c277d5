"""Turns finished attributes into numbered OpenTelemetry spans on a private tracer provider."""

import os
import random
import threading
import time
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from memspan import conventions as names
from memspan._guard import logger
from memspan._spool import Spool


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
    def __init__(self, folder: Path, service: str | None, capture_content: bool) -> None:
        self.folder = folder
        self.capture_content = capture_content
        self._spool = Spool(folder)
        self._ids = _PrivateIds()
        provider = TracerProvider(
            sampler=ALWAYS_ON,
            resource=Resource.create({names.SERVICE: service} if service else {}),
            id_generator=self._ids,
            # The host's OTEL_* limits would cut our JSON in half. Values are already bounded.
            span_limits=SpanLimits(
                max_span_attributes=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET
            ),
            shutdown_on_exit=False,
        )
        provider.add_span_processor(self._spool)
        self._tracer = provider.get_tracer("memspan")
        self._last_end = 0
        self.begin_process()

    def begin_process(self) -> None:
        """A forked child needs its own file, ids and numbers, and a lock that nobody holds.

        This runs in a fork handler, where other libraries' locks may still be held: building a
        new tracer provider there deadlocks.
        """
        self._ids.reseed()
        self._spool.start_afresh()
        self.process = os.urandom(8).hex()
        self._sequence = 0
        # Re-entrant, because a signal handler or finaliser may record in the middle of a write.
        self._lock = threading.RLock()

    def now(self) -> int:
        """Later than every finished span, so that times give the order even if the clock slips."""
        return max(time.time_ns(), self._last_end + 1)

    def start(self, name: str, parent: trace.Span | None, started: int | None) -> trace.Span:
        """Open a span under `parent`, or else under the host's current span."""
        context = None if parent is None else trace.set_span_in_context(parent)
        return self._tracer.start_span(name, context, start_time=started or self.now())

    def finish(self, span: trace.Span, attributes: dict[str, Any]) -> None:
        attributes[names.SCHEMA] = names.SCHEMA_VERSION
        attributes[names.PROCESS] = self.process
        if names.ERROR_TYPE in attributes:
            span.set_status(trace.StatusCode.ERROR)
        with self._lock:
            self._sequence += 1
            attributes[names.SEQUENCE] = self._sequence
            self._last_end = ended = self.now()
            span.set_attributes(attributes)
            span.end(ended)

    def close(self) -> None:
        dropped = self._spool.dropped
        if dropped:
            # If the disk has recovered, this span's number shows readers the losses before it.
            span = self.start(f"memspan.{names.Kind.GAP}", None, None)
            self.finish(span, {names.KIND: names.Kind.GAP.value})
            logger.warning("memspan dropped %d spans: could not write to %s", dropped, self.folder)
