import contextlib
from typing import Annotated

import typer

from memspan_collector.cli import options, terminal
from memspan_collector.formatting import count
from memspan_collector.index import index, second_process
from memspan_collector.store.clickhouse.address import MAX_DAYS


def collect(
    location: options.Location,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For OTLP over HTTP; 0 picks a free one.")
    ] = 4318,
    grpc_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Also take gRPC, usually on 4317.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs a token in $MEMSPAN_TOKEN.")
    ] = "127.0.0.1",
    keep_days: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=MAX_DAYS,
            help="Have ClickHouse delete older spans, from now on; 0 keeps all.",
        ),
    ] = None,
    check: Annotated[
        bool | None,
        typer.Option(
            "--check/--no-check",
            help="Check new turns, and publish metrics and findings. Default: only on SQLite.",
        ),
    ] = None,
) -> None:
    """Receive spans over OTLP, from memspan or any other sender."""
    from memspan_collector.ingest.receiver import server
    from memspan_collector.ingest.receiver.access import Access
    from memspan_collector.ingest.receiver.intake import Intake
    from memspan_collector.monitor import metrics, prometheus, running

    storage = (dataset := location.open()).storage
    intake, access = Intake(storage), Access.from_environment()
    access.check_listening_address(host)
    if keep_days is not None:
        storage.keep(keep_days)
    # A store that cannot be used is reported now, and not to the first sender.
    with storage.open_to_add(), storage.open():
        terminal.say(f"Collecting into {storage.name}. Ctrl-C stops.")
    # By default, collectors for ClickHouse keep no local state, so that any number can run.
    monitoring = None
    if storage.is_a_file if check is None else check:
        to = running.find_endpoints(host, (port, grpc_port))
        monitoring = running.Monitoring(dataset, dataset.settings.policy, "collect", to)
        terminal.say(*monitoring.describe())

    def scrape() -> bytes:
        own = {metrics.RECEIVED_SPANS: intake.stored, metrics.REJECTED_SPANS: intake.rejected}
        text = prometheus.text(metrics.Sample(*item) for item in own.items())
        return text + (monitoring.prometheus_text() if monitoring else b"")

    with contextlib.ExitStack() as stack:
        if monitoring is not None:
            stack.enter_context(monitoring.run_apart(location.config))
        elif storage.is_a_file:
            stack.enter_context(second_process.running(index.keep_up_to_date, storage))
        server.serve(intake, access, scrape, host, port, grpc_port, terminal.say)
    terminal.say(f"Stopped: {count(intake.stored, 'span')} taken, {intake.rejected:,} rejected.")
