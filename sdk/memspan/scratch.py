"""Sends spans to a folder of their own for a while, so that a trial run leaves no history."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from memspan import _active, _lifecycle, _seen
from memspan.adapters import _patching, _registry


@contextlib.contextmanager
def scratch_recording() -> Iterator[Path]:
    """Record into a temporary folder and export nothing, whatever `init` is called with."""
    from opentelemetry.trace import NoOpTracerProvider

    was_diverted, was_instrumented = _active.diverted, _patching.every_instance
    usual_folder = os.environ.get("MEMSPAN_DIR")
    with tempfile.TemporaryDirectory(prefix="memspan-", ignore_cleanup_errors=True) as folder:
        # Set aside and not closed, so that it can go on afterwards.
        usual, _active.recorder, _active.diverted = _active.recorder, None, False
        try:
            os.environ["MEMSPAN_DIR"] = folder  # for the processes that the host starts
            _seen.conversations.clear()  # or an earlier run's hits would be sought in prompts
            # With a provider of its own, the environment's OTLP endpoint is not used.
            _lifecycle.init(folder, tracer_provider=NoOpTracerProvider())
            _active.diverted = True
            yield Path(folder)
        finally:
            _active.diverted = was_diverted
            _lifecycle._replace_recorder(usual)
            _seen.conversations.clear()
            if not was_instrumented:
                _registry.uninstrument()
            if usual_folder is None:
                os.environ.pop("MEMSPAN_DIR", None)
            else:
                os.environ["MEMSPAN_DIR"] = usual_folder
