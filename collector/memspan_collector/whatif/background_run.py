"""Makes an experiment's model calls in a thread, so that a page stays usable and can cancel."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from memspan_collector.model_client import Endpoint
from memspan_collector.whatif.experiment import Experiment

_DOUBLE_CLICK_SECONDS = 1


@dataclass
class BackgroundRun:
    experiment: Experiment
    endpoint: Endpoint
    started: float = field(default_factory=time.monotonic)
    done: threading.Event = field(default_factory=threading.Event)

    def cancel(self) -> None:
        self.endpoint.cancel.set()
        self.done.wait()


class BackgroundRunner:
    """Runs one experiment at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: BackgroundRun | None = None

    @property
    def running(self) -> BackgroundRun | None:
        return None if self._last is None or self._last.done.is_set() else self._last

    def start(self, experiment: Experiment, endpoint: Endpoint, hints: Mapping[str, str]) -> None:
        """Resume the experiment, or repeat it if it is complete. Do nothing while one runs."""
        run = BackgroundRun(experiment, endpoint)

        def work() -> None:
            try:
                experiment.run(endpoint, hints)
            finally:
                run.done.set()

        with self._lock:
            if self.running is not None:
                return
            if experiment.calls_made == experiment.calls:
                if self._last and run.started - self._last.started < _DOUBLE_CLICK_SECONDS:
                    return
                experiment.clear()
            self._last = run
            threading.Thread(target=work, name="memspan-rerun", daemon=True).start()
