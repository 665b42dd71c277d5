"""Operations made outside any turn, kept a short while for an inferred turn to claim."""

from __future__ import annotations

import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from memspan._core.session_cache import SessionCache
from memspan._core.turn_context import current_task
from memspan._core.turn_state import TurnState
from memspan.conventions import Kind

MAX_AGE_SECONDS = 300
_MAX_PER_TASK = 64
_MAX_IN_PROCESS = 2048
_MAX_COMPARED = 512
_MAX_SAMPLED_TOGETHER = 16
# Shorter words, such as "yes", turn up in texts that have nothing to do with the turn.
MIN_QUOTE = 8

_READS = (Kind.RETRIEVE, Kind.LOAD)
_WRITES = (Kind.STORE, Kind.UPDATE, Kind.SUPERSEDE, Kind.SUMMARIZE)

collecting = False
"""Whether a model client may be observed. If none is, nothing could ever claim an operation."""


@dataclass(eq=False, slots=True)
class PendingOperation:
    kind: Kind
    cache: SessionCache
    text: str | None = None
    """A search's query, or the messages that a write was made from."""
    user: object = None
    session: object = None
    span: str = ""
    started: int = 0
    sampled: bool = True
    made_at: float = field(default_factory=time.monotonic)
    task_buffer: weakref.ref[TaskBuffer] | None = None

    @property
    def is_read(self) -> bool:
        return self.kind in _READS

    def quotes(self, said: object) -> bool:
        """Return whether this operation is a write that contains `said`."""
        if self.kind not in _WRITES or not isinstance(said, str) or not (said := said.strip()):
            return False
        texts = [self.text or "", *self.cache.written_texts()]
        if len(said) < MIN_QUOTE:
            return any(said in text.splitlines() for text in texts)
        return any(said in text for text in texts)


class TaskBuffer:
    """The operations that one task or thread has made since its last model call."""

    def __init__(self, task: Any, inherited: TaskBuffer | None) -> None:
        self._task = None if task is None else weakref.ref(task)
        self._thread = threading.get_ident()
        self.parent = None if inherited is None else weakref.ref(inherited)
        self.operations: deque[PendingOperation] = deque(maxlen=_MAX_PER_TASK)
        self.last_turn: TurnState | None = None if inherited is None else inherited.last_turn

    def belongs_to(self, task: Any) -> bool:
        if self._task is None:
            return task is None and self._thread == threading.get_ident()
        return task is not None and self._task() is task

    @property
    def is_running_task(self) -> bool:
        task = None if self._task is None else self._task()
        return task is not None and not task.done()


_task_buffer: ContextVar[TaskBuffer | None] = ContextVar("memspan_task_buffer", default=None)
# In order of age. Single operations on a dict are safe across threads.
_unclaimed: dict[PendingOperation, None] = {}


def task_buffer() -> TaskBuffer:
    task = current_task()
    found = _task_buffer.get()
    if found is None or not found.belongs_to(task):
        _task_buffer.set(found := TaskBuffer(task, found))
    return found


def turn_quoted_by(operation: PendingOperation) -> TurnState | None:
    """Return the inferred turn that just ended, if this writes its question or answer."""
    turn = task_buffer().last_turn if collecting else None
    if turn is None:
        return None
    # A write for another user that has only the question may begin that user's own turn. A write
    # that has the answer too belongs to this turn, and merely names the wrong user.
    is_other_user = None not in (turn.user, operation.user) and str(turn.user) != str(
        operation.user
    )
    enough = all if is_other_user else any
    return turn if enough(map(operation.quotes, (turn.input, turn.output))) else None


def keep(operation: PendingOperation) -> None:
    if collecting and operation.kind in (*_READS, *_WRITES):
        own = task_buffer()
        operation.task_buffer = weakref.ref(own)
        if len(own.operations) == _MAX_PER_TASK:
            _unclaimed.pop(own.operations[0], None)
        own.operations.append(operation)
        _unclaimed[operation] = None
        if len(_unclaimed) > _MAX_IN_PROCESS:
            for oldest in list(_unclaimed)[: _MAX_IN_PROCESS // 8]:
                _unclaimed.pop(oldest, None)


def own() -> list[PendingOperation]:
    """Return the unclaimed operations of the current task or thread."""
    return [
        operation
        for operation in list(task_buffer().operations)
        if operation in _unclaimed and _is_fresh(operation)
    ]


def sampled_so_far() -> bool | None:
    """Return the sampling decision of the operations that this task's next turn may claim.

    Return None if there are none, or so many that the task seems to make no turns.
    """
    operations = task_buffer().operations
    if 0 < len(operations) < _MAX_SAMPLED_TOGETHER and _is_fresh(operations[0]):
        return operations[0].sampled
    return None


def from_elsewhere() -> list[PendingOperation]:
    """Return other threads' and tasks' searches, unless the task may still call a model itself."""
    here = task_buffer()
    parent = None if here.parent is None else here.parent()

    def is_free(operation: PendingOperation) -> bool:
        maker = None if operation.task_buffer is None else operation.task_buffer()
        return maker is not here and (maker is None or maker is parent or not maker.is_running_task)

    recent = list(_unclaimed)[-_MAX_COMPARED:]
    return [s for s in recent if s.kind is Kind.RETRIEVE and _is_fresh(s) and is_free(s)]


def claim(operations: Iterable[PendingOperation]) -> list[PendingOperation]:
    """Return the operations that no other thread claimed first, and drop this task's others."""
    won = [operation for operation in operations if _unclaimed.pop(operation, False) is None]
    left = task_buffer().operations
    while left:
        _unclaimed.pop(left.pop(), None)
    return won


def clear() -> None:
    _unclaimed.clear()
    _task_buffer.set(None)


def _is_fresh(operation: PendingOperation) -> bool:
    return time.monotonic() - operation.made_at < MAX_AGE_SECONDS
