"""Starting and stopping the recording."""

from __future__ import annotations

import atexit
import os
from typing import TYPE_CHECKING

from memspan import _active, _strays, datadir
from memspan._guard import Guard
from memspan.adapters import _exchange, _registry

if TYPE_CHECKING:
    from memspan._recorder import Recorder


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
        instrument: False records only the providers and model clients that are passed to `wrap`.
    """
    with Guard("start recording"):
        # Imported here so that a program that never records does not load the OpenTelemetry SDK.
        from memspan._recorder import Recorder

        recorder = Recorder(datadir.locate(dir), service, capture_content)
        _replace_recorder(recorder)
        if instrument:
            _registry.instrument()
        else:
            _registry.uninstrument()


def flush() -> None:
    """Return once every finished span is in the spool.

    Spans are written as they end, so there is never anything to wait for.
    """


def shutdown() -> None:
    """Stop recording, and put back the methods that `init` replaced. An exit needs no call."""
    with Guard("stop recording"):
        _replace_recorder(None)
        _registry.uninstrument()


def _replace_recorder(recorder: Recorder | None) -> None:
    _exchange.finish_all()
    _strays.clear()
    previous, _active.recorder = _active.recorder, recorder
    if previous is not None:
        previous.close()


def _after_fork() -> None:
    if _active.recorder is not None:
        with Guard("record in a forked process"):
            _active.recorder.begin_process()
            _exchange.forget_all()
            _strays.clear()


atexit.register(shutdown)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
