"""The `memspan_recording` fixture. pytest loads this in every run, so it imports nothing more."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from memspan.testing import Recording


@pytest.fixture
def memspan_recording() -> Iterator[Recording]:
    """What the agent's memory does during this test, as in `.last.assert_loaded("Oakland")`."""
    from memspan.testing import record

    with record() as recording:
        yield recording
