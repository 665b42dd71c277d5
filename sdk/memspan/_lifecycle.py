"""Starting and stopping the recording."""

import atexit
import os

from memspan import _active, datadir
from memspan._guard import Guard
from memspan.adapters import _registry


def init(
    dir: str | os.PathLike[str] | None = None,
    *,
    service: str | None = None,
    capture_content: bool = True,
    instrument: bool = True,
) -> None:
    """Start recording. Calling it again replaces the settings.

    Args:
        dir: The data folder; by default `$MEMSPAN_DIR`, else `./.memspan`.
        service: The spans' `service.name`; by default `$OTEL_SERVICE_NAME`.
        capture_content: False records ids, ranks, statuses and fingerprints, but no text.
        instrument: False records only the providers that are passed to `wrap`.
    """
    with Guard("start recording"):
        # Imported here so that a program that never records does not load the OpenTelemetry SDK.
        from memspan._recorder import Recorder

        recorder = Recorder(datadir.locate(dir), service, capture_content)
        previous, _active.recorder = _active.recorder, recorder
        if previous is not None:
            previous.close()
        _registry.record_every_instance(instrument)


def flush() -> None:
    """Return once every finished span is in the spool.

    Spans are written as they end, so there is never anything to wait for.
    """


def shutdown() -> None:
    """Stop recording. A normal exit does this by itself."""
    recorder, _active.recorder = _active.recorder, None
    if recorder is not None:
        with Guard("stop recording"):
            recorder.close()


def _after_fork() -> None:
    if _active.recorder is not None:
        with Guard("record in a forked process"):
            _active.recorder.begin_process()


atexit.register(shutdown)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
