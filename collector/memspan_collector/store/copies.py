"""Decides which of two copies of a span a store keeps."""

from dataclasses import replace
from typing import NamedTuple

from memspan_collector.model import CUT_RECORDS, CUT_TEXT, Operation

# The bits of a copy's priority, lowest first. Both stores keep it in a column named `merit`.
# A copy from the spool has not been through the exporter's redaction. A sealed copy was erased or
# pruned, and no later copy may replace it.
_NUMBERED, _IN_TURN, FROM_SPOOL, _HAS_CONTENT, SEALED = 1, 2, 4, 8, 16


class Copy(NamedTuple):
    operation: Operation
    priority: int


def priority_of(operation: Operation) -> int:
    # A copy that was cut counts as one without text, so that a whole copy replaces it.
    is_cut = operation.gaps and (CUT_RECORDS in operation.gaps or CUT_TEXT in operation.gaps)
    return (
        _HAS_CONTENT * (operation.has_content and not is_cut)
        | _IN_TURN * (operation.turn is not None)
        | _NUMBERED * (operation.sequence > 0)
    )


def may_improve(stored_priority: int, offered_priority: int) -> bool:
    return stored_priority < SEALED and bool(offered_priority & ~stored_priority)


def merge(stored: Copy, offered: Copy) -> Copy:
    """Return the better copy, with the other's sequence number if the better has none."""
    best, other = (offered, stored) if offered.priority > stored.priority else (stored, offered)
    op = best.operation
    if not op.sequence:
        op = replace(op, process=other.operation.process, sequence=other.operation.sequence)
    return Copy(op, best.priority | _NUMBERED * (op.sequence > 0))
