"""Stores feedback on a recorded turn, for the command line and the viewer."""

import os
import time

from memspan._text.capture import MAX_VALUE, Capture
from memspan.conventions import Kind
from memspan_collector.errors import MemspanError
from memspan_collector.history.scene import Scene
from memspan_collector.model import Operation
from memspan_collector.storage import Storage

TEXT_LEFT_OUT = (
    "The turn's text was not captured, or was erased, so the feedback's text is not stored either."
)


def add(
    storage: Storage, scene: Scene, ok: bool, note: str | None, expected: str | None
) -> Operation:
    """Store the feedback and return it. If the turn has no text, the feedback gets none."""
    assert scene.turn is not None
    if max(len(note or ""), len(expected or "")) > MAX_VALUE:
        raise MemspanError(f"A note or an expected fact can be at most {MAX_VALUE:,} characters.")
    capture = Capture()

    def masked(text: str | None) -> str | None:
        is_kept = scene.has_text and text and text.strip()
        return capture.text(is_kept, MAX_VALUE) if is_kept else None

    # The last feedback counts, so this one must sort last even if this machine's clock is behind.
    now = max(time.time_ns(), scene.operations[-1].ended + 1)
    op = Operation(os.urandom(16).hex(), os.urandom(8).hex(), Kind.FEEDBACK, now, now)
    op.turn, op.session, op.user = scene.turn.id, scene.turn.session, scene.turn.user
    op.service, op.feedback_ok = scene.last.service, ok
    op.reason, op.input = masked(note), masked(expected)
    op.masked = capture.masked or None
    with storage.open_to_add() as store:
        store.add([op])
    return op
