"""The process's recorder, or None while recording is off."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memspan._recorder import Recorder

recorder: Recorder | None = None
