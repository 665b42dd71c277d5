"""Runs a monitor and its senders until it is told to stop."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import threading
import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from opentelemetry.sdk.resources import Resource

from memspan import conventions as names
from memspan._otlp import destination
from memspan._otlp.destination import Destination
from memspan_collector.errors import MemspanError
from memspan_collector.history.settings import Policy
from memspan_collector.index import second_process
from memspan_collector.ingest.receiver.access import is_loopback
from memspan_collector.monitor import metrics, prometheus
from memspan_collector.monitor.finding_spans import FindingSender, SendFailure
from memspan_collector.monitor.monitor import Monitor
from memspan_collector.monitor.otlp_metrics import OtlpMetrics
from memspan_collector.monitor.state import HAS_CAUGHT_UP, State
from memspan_collector.polling import poll
from memspan_collector.queries.dataset import Dataset
from memspan_collector.rules import findings
from memspan_collector.rules.findings import Finding
from memspan_collector.storage import Storage

_STOP_SECONDS = 3

logger = logging.getLogger("memspan.monitor")


class Endpoints(NamedTuple):
    findings: Destination | None
    metrics: Destination | None


def find_endpoints(own_host: str = "", own_ports: Collection[int | None] = ()) -> Endpoints:
    """Read the `OTEL_*` variables. A collector often shares them with the agents that send to it,
    so its own address is passed over."""

    def find(signal: destination.Signal) -> Destination | None:
        try:
            found = None if destination.disabled_by() else destination.find(signal=signal)
        except destination.BadSetting as problem:
            logger.warning("Nothing is sent to the endpoint for %s: %s.", signal, problem)
            return None
        url = urlsplit(found.url if found else "")
        is_here = url.hostname == own_host or is_loopback(url.hostname or "")
        return None if is_here and url.port and url.port in own_ports else found

    return Endpoints(find("traces"), find("metrics"))


class Monitoring:
    """One process may `run` it while another serves its `prometheus_text`."""

    def __init__(self, dataset: Dataset, policy: Policy, command: str, to: Endpoints) -> None:
        self._dataset, self._policy, self._command, self._to = dataset, policy, command, to
        self._rules = findings.active(dataset.rules, policy)
        self._state = State(dataset.storage, command)
        if not self._state.get(HAS_CAUGHT_UP):
            with dataset.storage.open() as store:
                if not store.changes(None).scenes:  # so that the first scrape has the zeros
                    self._state.put(HAS_CAUGHT_UP, True)

    def describe(self) -> list[str]:
        with_text = "with" if destination.content_may_leave() else "without"
        lines = [f"Checking new turns under the {self._policy} policy."]
        if self._to.findings:
            lines.append(f"Findings go to {self._to.findings.name}, {with_text} text.")
        if self._to.metrics:
            lines.append(f"Metrics go to {self._to.metrics.name}.")
        return lines

    def prometheus_text(self) -> bytes:
        return prometheus.monitor_text(self._state, self._rules, self._to.findings is not None)

    @contextlib.contextmanager
    def run(self, on_finding: Callable[[Finding], None] = lambda finding: None) -> Iterator[None]:
        """Check and send on other threads, for as long as the block lasts."""
        dataset, state, to, resource = self._dataset, self._state, self._to, _resource()
        monitor, otlp = Monitor(dataset, self._policy, state), None

        def check() -> bool:
            step = monitor.step()
            if otlp is not None:
                otlp.add(step.samples)
            for finding in step.findings:
                on_finding(finding)
            return step.has_more

        with contextlib.ExitStack() as stack:
            if to.metrics:
                otlp = OtlpMetrics(to.metrics, resource, lambda: state.gauges(bool(to.findings)))
                otlp.add(metrics.zeros(self._rules))
                stack.callback(otlp.close)
            if to.findings:
                sender = FindingSender(dataset, self._policy, state, to.findings, resource)
                stack.enter_context(_repeating(sender.step))
            stack.enter_context(_repeating(check))
            yield

    def run_apart(self, config: Path | None) -> contextlib.AbstractContextManager[None]:
        """Like `run`, but with SQLite in a second process, so that checks delay no request."""
        if not (storage := self._dataset.storage).is_a_file:
            return self.run()
        arguments = (os.getcwd(), config, self._policy, self._command, self._to)
        return second_process.running(_run_in_second_process, storage, *arguments)


def _run_in_second_process(
    storage: Storage, folder: str, config: Path | None, policy: Policy, command: str, to: Endpoints
) -> None:
    # The settings and certificates are found from the user's folder, but modules must not be.
    sys.path[:] = filter(None, sys.path)
    os.chdir(folder)
    dataset = Dataset(storage.folder, storage.name, config)
    second_process.before_exit.enter_context(Monitoring(dataset, policy, command, to).run())


def _resource() -> Resource:
    """Return the environment's resource, with defaults for the service's name and instance."""
    found = Resource.create()
    defaults = Resource({"service.instance.id": str(uuid.uuid4())})
    is_unnamed = str(found.attributes[names.SERVICE]).startswith("unknown_service")
    return defaults.merge(found).merge(Resource({names.SERVICE: "memspan"} if is_unnamed else {}))


@contextlib.contextmanager
def _repeating(step: Callable[[], bool]) -> Iterator[None]:
    """Poll on a thread. Any error is retried, or a broken monitor would show a healthy agent."""

    def report(error: Exception) -> None:
        logger.warning("%s", error, exc_info=not isinstance(error, MemspanError | SendFailure))

    stop = threading.Event()
    thread = threading.Thread(target=poll, args=(step, stop.wait, Exception, report), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_STOP_SECONDS)
