"""Whether a memory is someone other than the turn's user's, and how sure that is."""

from urllib.parse import unquote

from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.analysis.memory import Memory
from memspan_collector.analysis.rules.rule import Severity
from memspan_collector.model import Operation


def someone_elses(memory: Memory, op: Operation, inquiry: Inquiry) -> Severity | None:
    state = memory.at(op.position)
    if op.user is None or state.owner in (None, op.user) or state.is_for_everyone:
        return None
    if state.scope == "session" and (
        state.owner == op.session or inquiry.register.has_turn(user=op.user, session=state.owner)
    ):
        return None
    writers = writers_by(memory, op)
    if op.user in writers and state.owner not in writers:
        return None
    if writers or inquiry.register.has_turn(user=state.owner):
        return Severity.ERROR
    # With no writer on record, the owner may only be another name for the same user.
    return Severity.INFO


def in_anothers_namespace(memory: Memory, op: Operation) -> str | None:
    """Some stores have no owners, and put the user's name in a path, as in `users/ann/home`."""
    state, writers = memory.at(op.position), writers_by(memory, op)
    if op.user is None or state.owner is not None or state.is_for_everyone or len(writers) != 1:
        return None
    namespace = [unquote(label) for label in memory.id.split("/")[:-1]]
    return writers[0] if writers[0] in namespace and op.user not in namespace else None


def writers_by(memory: Memory, op: Operation) -> list[str]:
    return [user for user, since in memory.writers.items() if since <= op.position]
