"""Finds the reset of a whole store that should have removed a memory."""

from __future__ import annotations

from itertools import islice

from memspan_collector import formatting
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory
from memspan_collector.model import Operation

_RESETS_READ = 10


def reset_since_written(memory: Memory, read: Operation, inquiry: Inquiry) -> Operation | None:
    """Return the latest reset of the memory's store between the memory's last write and a read."""
    state = memory.at(read.position)
    if state.version is None or not inquiry.activity.was_reset(state.version.operation.provider):
        return None
    write = memory.last_write(read.position)
    written = max(state.written_at or state.version.operation.ended, write.ended if write else 0)
    provider = state.version.operation.provider
    for reset in islice(inquiry.activity.resets(provider, written, read.started), _RESETS_READ):
        covers = reset.store in (None, state.store) or memory.id.startswith(f"{reset.store}/")
        if covers and written < reset.started:
            return reset
    return None


def described(reset: Operation) -> str:
    call = f"{reset.method}()" if reset.method else "a reset"
    return f"{call} emptied the store, at {formatting.local_time(reset.ended)}"
