"""Which of two copies of a span a store keeps."""

from dataclasses import replace
from typing import NamedTuple

from memspan_collector.model import Operation

# What makes one copy of a span better than another, least first. A copy from the spool has not
# been through the exporter's redaction. A sealed one was erased or pruned, and must stay so.
_NUMBERED, _IN_TURN, FROM_SPOOL, _HAS_CONTENT, SEALED = 1, 2, 4, 8, 16


class Copy(NamedTuple):
    operation: Operation
    merit: int


def merit_of(operation: Operation) -> int:
    return (
        _HAS_CONTENT * operation.has_content
        | _IN_TURN * (operation.turn is not None)
        | _NUMBERED * (operation.sequence > 0)
    )


def may_improve(stored_merit: int, offered_merit: int) -> bool:
    return stored_merit < SEALED and bool(offered_merit & ~stored_merit)


def merge(stored: Copy, offered: Copy) -> Copy:
    """The better copy, with the other's sequence number if it has none."""
    best, other = (offered, stored) if offered.merit > stored.merit else (stored, offered)
    op = best.operation
    if not op.sequence:
        op = replace(op, process=other.operation.process, sequence=other.operation.sequence)
    return Copy(op, best.merit | _NUMBERED * (op.sequence > 0))
