"""`check --watch`, which goes on checking until it is stopped."""

import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from memspan_collector.cli import terminal
from memspan_collector.history.settings import Policy
from memspan_collector.polling import POLL_SECONDS
from memspan_collector.queries.dataset import Dataset
from memspan_collector.rules.findings import Finding


def _option(*names: str, **more: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Watching", **more)


@dataclass
class WatchOptions:
    watch: Annotated[
        bool, _option("--watch", help="Print and publish each new finding, until Ctrl-C.")
    ] = False
    metrics_port: Annotated[
        int | None, _option(min=0, max=65535, help="Serve /metrics here; 0 picks a free port.")
    ] = None
    host: Annotated[
        str, _option(help="Any but a loopback address needs a token in $MEMSPAN_TOKEN.")
    ] = "127.0.0.1"


def watch(
    dataset: Dataset, policy: Policy, options: WatchOptions, show: Callable[[Finding], None]
) -> None:
    """Only findings go to standard output, so that it can be piped."""
    from memspan_collector.ingest.receiver import server
    from memspan_collector.ingest.receiver.access import Access
    from memspan_collector.monitor import running

    access, stop = Access.from_environment(), threading.Event()
    access.check_listening_address(options.host)
    monitoring = running.Monitoring(dataset, policy, "watch", running.find_endpoints())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    for line in (f"Watching {dataset.storage.where}. Ctrl-C stops.", *monitoring.describe()):
        terminal.complain(line)

    def show_or_stop(finding: Finding) -> None:
        try:
            show(finding)
        except (
            BrokenPipeError,
            SystemExit,
        ):  # rich exits when the reader, such as `head`, has gone
            signal.raise_signal(signal.SIGTERM)

    with monitoring.run(show_or_stop):
        if (port := options.metrics_port) is not None:
            scrape = monitoring.prometheus_text
            server.serve_metrics(access, scrape, options.host, port, terminal.complain)
            return
        while not stop.wait(POLL_SECONDS):  # on Windows, Ctrl-C does not end a wait
            pass
