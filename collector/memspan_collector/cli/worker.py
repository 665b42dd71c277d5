import re
import signal
import sys
import time
from typing import Annotated

import typer

from memspan_collector.cli import options, terminal
from memspan_collector.errors import MemspanError
from memspan_collector.history.settings import Policy
from memspan_collector.index.share import Share
from memspan_collector.index.shared.worker import Worker
from memspan_collector.polling import poll
from memspan_collector.queries.dataset import Dataset

_MAX_SHARES = 1_000


def worker(
    location: options.Location,
    once: Annotated[bool, typer.Option("--once", help="Exit when caught up.")] = False,
    share: Annotated[
        str, typer.Option(help="This worker's part of the users: run 1/2 and 2/2 to halve them.")
    ] = "1/1",
    policy: Annotated[
        list[Policy] | None,
        typer.Option(help="A policy to check; repeat it for more. Default: the settings' policy."),
    ] = None,
) -> None:
    """Derive turns, memories and findings into the store, so that readers only query them."""
    dataset, own = location.open(), _parse_share(share)
    policies = list(dict.fromkeys(policy or [dataset.settings.policy]))
    if dataset.storage.is_a_file and own.of > 1:
        raise MemspanError("--share needs ClickHouse. With SQLite, run one worker, or none.")
    shared = Worker(dataset.storage, dataset.index.config, policies, own)

    def catch_up() -> bool:
        if dataset.storage.is_a_file:
            _check_locally(dataset, policies)
        else:
            shared.catch_up(dataset.progress)
            if not once:
                shared.prepare_tomorrow()
        return False

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    terminal.say(f"Deriving from {dataset.storage.where}." + " Ctrl-C stops." * (not once))
    try:
        catch_up()  # a store that cannot be used at the start is an error, and not an outage
        terminal.say("Caught up.")
        if not once:
            poll(catch_up, time.sleep, MemspanError, _report_outage)
    except KeyboardInterrupt:
        pass
    finally:
        shared.stop()


def _report_outage(error: Exception) -> None:
    terminal.complain(f"{error} The worker keeps trying.")


def _parse_share(text: str) -> Share:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
    if found is None or not 1 <= int(found[1]) <= int(found[2]) <= _MAX_SHARES:
        raise MemspanError(
            f"--share cannot be {text[:40]!r}. Give this worker's number and the number of "
            f"workers, such as 2/3, for up to {_MAX_SHARES:,} workers."
        )
    return Share(int(found[1]), int(found[2]))


def _check_locally(dataset: Dataset, policies: list[Policy]) -> None:
    """With SQLite, the index beside the store is already shared by every reader."""
    queries = dataset.queries()
    for policy in policies:
        queries.findings(policy, dataset.progress)
