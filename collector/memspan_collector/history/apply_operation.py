"""How one operation changes one memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from memspan.conventions import Kind, Role
from memspan_collector.history.memory import Change, Event, Memory, State, Version
from memspan_collector.history.origins import inference
from memspan_collector.history.status import DEPRECATED, FORGOTTEN, Status, is_retired, word
from memspan_collector.model import Mention, Operation

_DESCRIPTION = (
    *("store", "owner", "scope", "tier", "origin", "source", "key"),
    *("importance", "metadata", "expires_at"),
)
_description_of = attrgetter(*_DESCRIPTION)
_shown_by = attrgetter(*_DESCRIPTION, "fingerprint", "status", "never_expires")
_CHECKED, _HIT = Role.CHECKED, Role.HIT  # an enum is slow to look up
_WRITES = {Kind.UPDATE: Change.UPDATED, Kind.SUMMARIZE: Change.SUMMARIZED}
_CHANGES_NOTHING = (Kind.RETRIEVE, Kind.LOAD, Kind.PROMPT)


def apply(
    memory: Memory, mention: Mention, op: Operation, classify: Callable[[str], Status]
) -> bool:
    """Apply one mention to the memory, and return whether the memory changed."""
    if is_no_op(mention, memory):
        return False
    state, events = memory.state, len(memory.events)
    filled = _fill_in_text(memory, mention)
    spelling = op.status if op.kind is Kind.TRANSITION else mention.status
    _apply(memory, mention, op, None if spelling is None else classify(spelling))
    changed = memory.state is not state or len(memory.events) > events
    if (
        mention.role is _HIT
        and not changed
        and not op.failed
        and not _overlaps_a_change(memory, op)
    ):
        memory.last_repeat = (state, _shown_by(mention))
    return filled or changed


def is_no_op(mention: Mention, memory: Memory) -> bool:
    """Recognise most no-op mentions quickly: prompt checks, and hits equal to the previous hit."""
    state, last = memory.state, memory.last_repeat
    if mention.content is not None and state.version is not None and state.version.content is None:
        return False
    if mention.role is _HIT:
        return last is not None and last[0] is state and last[1] == _shown_by(mention)
    return mention.role is _CHECKED


def _apply(memory: Memory, mention: Mention, op: Operation, status: Status | None) -> None:
    if op.failed:
        if op.kind not in _CHANGES_NOTHING and mention.role in (Role.WRITTEN, Role.SUBJECT):
            _add_event(memory, Change.FAILED, op, memory.state)
    elif mention.role is Role.WRITTEN:
        _write(memory, mention, op, status)
    elif mention.role in (Role.HIT, Role.PREVIOUS):
        _observe(memory, mention, op, status)
    elif mention.role is Role.SUCCESSOR:
        memory.advance(op.position, _reinstated(memory.state))
    elif mention.role is Role.SUBJECT:
        _act_on(memory, mention, op, status)


def _fill_in_text(memory: Memory, mention: Mention) -> bool:
    """Add the text to a version that had only a fingerprint; return whether it was added."""
    version = memory.state.version
    if version is None or version.content is not None or mention.content is None:
        return False
    if fits := version.fingerprint == mention.fingerprint:
        version.content = mention.content
        memory.texts_filled_in += 1
    return fits


def _add_event(
    memory: Memory,
    change: Change,
    op: Operation,
    state: State,
    others: Iterable[Mention] = (),
    version: Version | None = None,
) -> None:
    ids = tuple(other.id for other in others)
    memory.events.append(Event(memory.id, change, op, memory.state, state, ids, version))
    memory.advance(op.position, state)


def _described(state: State, mention: Mention) -> State:
    """Copy the mention's fields into the state. A field that the mention lacks keeps its value."""
    pairs = zip(_DESCRIPTION, _description_of(mention), _description_of(state), strict=True)
    changes: dict[str, Any] = {
        name: new for name, new, old in pairs if new is not None and new != old
    }
    if mention.never_expires:
        changes["expires_at"] = None
    if mention.origin is not None:
        if inference.from_label(mention.origin):
            changes.pop("origin", None)  # `_with_inferred_origin` decides
        elif state.inference is not None:
            changes["inference"] = None
    return state._replace(**changes) if changes else state


def _with_inferred_origin(state: State, mention: Mention, *, is_new_text: bool) -> State:
    """An inferred origin holds for one text. If the text is written again, the user's word wins."""
    if state.origin is not None:
        return state
    found = inference.from_label(mention.origin)
    replaces = is_new_text or (found and (state.inference is None or found.origin == "user"))
    return state._replace(inference=found) if replaces and found != state.inference else state


def _with_status(state: State, status: Status) -> State:
    successor = state.superseded_by if is_retired(status) else None
    return state._replace(status=status, reported_status=status, superseded_by=successor)


def _new_version(memory: Memory, mention: Mention, op: Operation) -> Version:
    version = Version(
        number=len(memory.versions) + 1,
        content=mention.content,
        fingerprint=mention.fingerprint or "",
        trimmed=bool(mention.trimmed),
        operation=op,
        written=mention.role is Role.WRITTEN,
    )
    memory.versions.append(version)
    return version


def _differs(state: State, mention: Mention) -> bool:
    known = None if state.version is None else state.version.fingerprint
    return mention.fingerprint is not None and mention.fingerprint != known


def _reinstated(state: State) -> State:
    if word(state.status) not in (DEPRECATED, FORGOTTEN):
        return state
    return state._replace(status=None, reported_status=None, superseded_by=None)


def _write(memory: Memory, mention: Mention, op: Operation, status: Status | None) -> None:
    state = memory.state
    rewritten = _differs(state, mention)
    asserted_anew = op.kind is Kind.SUPERSEDE or (rewritten and op.kind is not Kind.UPDATE)
    if word(state.status) == FORGOTTEN:
        state = _reinstated(state)._replace(expires_at=None)
    elif asserted_anew:
        state = _reinstated(state)
    state = _described(state, mention)._replace(pending=bool(op.pending))
    state = _with_inferred_origin(state, mention, is_new_text=rewritten)
    # A masked write always makes a version, since two secrets look equal once masked.
    if rewritten or (mention.masked and mention.fingerprint):
        state = state._replace(version=_new_version(memory, mention, op))
    # An update that keeps the text does not count as asserting the fact again.
    if rewritten or (mention.fingerprint is not None and op.kind is not Kind.UPDATE):
        state = state._replace(written_at=op.ended)
    if status is not None:
        state = _with_status(state, status)
    if op.user is not None:
        memory.writers.setdefault(op.user, op.position)
    overwrote = (
        rewritten and memory.state.version is not None and word(memory.state.status) != FORGOTTEN
    )
    change = _WRITES.get(op.kind, Change.UPDATED if overwrote else Change.STORED)
    version = state.version if mention.fingerprint else None
    _add_event(memory, change, op, state, op.having(Role.SOURCE), version)


def _observe(memory: Memory, mention: Mention, op: Operation, status: Status | None) -> None:
    """Update the memory from a hit or a previous value, in which the provider shows its state."""
    known = memory.state
    if _overlaps_a_change(memory, op):
        return  # a read during a write may show the old state or the new
    version = memory.version_with(mention.fingerprint) if _differs(known, mention) else None
    if version and known.version and known.version.written and mention.role is Role.HIT:
        # The provider's index or cache is stale, so ignore the hit's other fields too.
        _add_event(memory, Change.OLD_VERSION_RETURNED, op, known, version=version)
        return
    state, change = _described(known, mention), None
    if state.pending:
        state = state._replace(pending=False)
    if _differs(known, mention):
        version = _new_version(memory, mention, op)
        state = state._replace(version=version, written_at=mention.written_at)
        state = _with_inferred_origin(state, mention, is_new_text=True)
        if known.version is not None:
            change = Change.CHANGED_OUT_OF_SIGHT
            if word(known.status) == FORGOTTEN:
                state = _reinstated(state)  # new text: it was stored again
    # Apply only a changed status: the provider may be unaware of a recorded `supersede`.
    if status is not None and status.word != word(known.reported_status):
        if word(state.status) != FORGOTTEN:
            state = _with_status(state, status)
        if word(state.status) != word(known.status):
            change = change or Change.CHANGED_OUT_OF_SIGHT
    if _last_change(memory) is None:
        change = Change.FIRST_SEEN
    if change is None:
        memory.advance(op.position, state)
    else:
        _add_event(memory, change, op, state, version=version)


def _last_change(memory: Memory) -> Operation | None:
    return next(
        (e.operation for e in reversed(memory.events) if e.change is not Change.FAILED), None
    )


def _overlaps_a_change(memory: Memory, op: Operation) -> bool:
    last = _last_change(memory)
    return last is not None and last.ended > op.started and last is not op


def _act_on(memory: Memory, mention: Mention, op: Operation, status: Status | None) -> None:
    if mention.fingerprint is not None:
        _observe(memory, mention, op, None)
    state = _described(memory.state, mention)
    if op.kind is Kind.SUPERSEDE:
        successors = op.having(Role.WRITTEN, Role.SUCCESSOR)
        if all(successor.id != memory.id for successor in successors):  # else just a new version
            by = successors[0].id if successors else None
            status = FORGOTTEN if word(state.status) == FORGOTTEN else DEPRECATED
            state = state._replace(status=status, superseded_by=by)
            _add_event(memory, Change.SUPERSEDED, op, state, successors)
    elif op.kind is Kind.TRANSITION and status is not None:
        state = _with_status(state, status)
        _add_event(memory, Change.TRANSITION, op, state, op.having(Role.EVIDENCE))
    elif op.kind is Kind.LINK and op.relation is not None:
        _add_event(memory, Change.LINKED, op, state, op.having(Role.TARGET))
    elif op.kind is Kind.FORGET:
        _add_event(memory, Change.FORGOTTEN, op, state._replace(status=FORGOTTEN))
