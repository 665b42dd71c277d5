"""Decides which memories belong to someone else, so that files and pages can leave them out."""

from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory
from memspan_collector.model import Operation
from memspan_collector.rules import ownership


def is_another_users(
    memory: Memory, user: str | None, inquiry: Inquiry, as_of: Operation | None = None
) -> bool:
    """Return whether a memory's owner, id or writers name a user, and not this one.

    This says yes more readily than `scope-leak`, since leaving a memory out raises no alarm.
    """
    state = memory.at(None if as_of is None else as_of.position)
    writers = list(memory.writers if as_of is None else ownership.writers_by(memory, as_of))
    if state.is_for_everyone or (user is not None and state.owner == user):
        return False
    if state.owner is not None and inquiry.activity.is_user(state.owner):
        return True
    if holder := ownership.user_in_path(memory.id, user, inquiry, writers):
        return holder != user
    return bool(writers) and user not in writers
