"""Chooses what to export, and writes it to a file."""

import gzip
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from memspan_collector import atomic_write
from memspan_collector.batching import batched
from memspan_collector.data.related_history import named_in, neighbours, state_changes
from memspan_collector.errors import MemspanError, NotFound
from memspan_collector.history.history import by_position
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.selection import Selection
from memspan_collector.index.build import SCENES_PER_BATCH
from memspan_collector.model import Operation
from memspan_collector.queries.dataset import Dataset
from memspan_collector.queries.other_users import is_another_users
from memspan_collector.queries.queries import Queries
from memspan_collector.rules.findings import Finding
from memspan_collector.store.ranges import PrunedNumbers


def select(
    dataset: Dataset,
    session: str | None = None,
    user: str | None = None,
    turn: str | None = None,
    *,
    content: bool,
) -> Iterator[Operation]:
    """Return all operations in order, or some turns' with the history that they rest on."""
    if sum(option is not None for option in (session, user, turn)) > 1:
        raise MemspanError("Give only one of --session, --user and --turn.")
    queries = dataset.queries()
    if turn is not None:
        replay = queries.replay(turn)
        operations = _part(queries, [replay.key], _named_by(replay.findings), replay.user)
    elif user is not None:
        operations = _user(queries, user.encode("utf-8", "replace").decode())
    elif session is not None:
        operations = _session(queries, session.encode("utf-8", "replace").decode())
    else:
        operations = _everything(queries)
    with dataset.storage.open_to_read() as store:
        pruned = PrunedNumbers(store.pruned())
    operations = (_renumbered(op, pruned) for op in operations)
    return operations if content else (op.without_content() for op in operations)


def _renumbered(op: Operation, pruned: PrunedNumbers) -> Operation:
    """Close up the sequence numbers over pruned spans, so that a reader sees no loss."""
    skipped = pruned.up_to(op.process, op.sequence)
    return replace(op, sequence=op.sequence - skipped) if skipped else op


def _everything(queries: Queries) -> Iterator[Operation]:
    for keys in batched(queries.bulk.scene_keys(), SCENES_PER_BATCH):
        yield from sorted(queries.view.fetch(keys), key=by_position)


def _session(queries: Queries, session: str) -> Iterator[Operation]:
    if not (session and queries.turns.length(session)):
        raise NotFound(f"No session has the id {session!r}; `memspan turns` shows them.")
    keys = queries.turns.newest_keys(selection := Selection(session), None)
    return _part(queries, keys, _named_by(queries.check(selection=selection).findings), None)


def _user(queries: Queries, user: str) -> Iterator[Operation]:
    keys = queries.turns.newest_keys(selection := Selection(user=user), None)
    owned = queries.bulk.memories_of(user)
    if not (keys or owned):
        raise NotFound(f"No user has the id {user!r}; `memspan turns` shows them.")
    named = _named_by(queries.check(selection=selection).findings)
    return _part(queries, keys, owned | named, user)


def _named_by(findings: Iterable[Finding]) -> set[str]:
    """A finding may name a memory that nothing links to, such as a likely correction."""
    return {id_ for found in findings for id_ in found.memories}


def _part(
    queries: Queries, keys: list[str], memories: set[str], user: str | None
) -> Iterator[Operation]:
    """Yield the scenes' operations, and those that changed their memories or `memories`.

    With a `user`, the operations from other scenes lose the text of other users.
    """
    inquiry = queries.view.inquiry()
    own = inquiry.load(keys)
    needed = unread = named_in(own) | memories
    while unread := set(neighbours(inquiry.history, unread)) - needed:
        needed |= unread
    changing = {op.scene for memory in inquiry.history.fetch(needed) for op in memory.operations}
    others = inquiry.load(changing.difference(scene.key for scene in own))
    chosen = [op for scene in own for op in scene.operations]
    until = max((scene.started for scene in own), default=0)
    changes = (state_changes(scene, needed, inquiry.confirmations, until) for scene in others)
    added = (op for operations in changes for op in operations)
    chosen += added if user is None else (_only_text_of(user, op, inquiry) for op in added)
    # The numbers of a process that is exported only in part would show the rest as lost.
    exported = Counter(op.process for op in chosen)
    whole = {p for p, count in exported.items() if count >= queries.bulk.spans_of_process(p)}
    for op in sorted(chosen, key=by_position):
        yield op if op.process in whole else replace(op, process="", sequence=0)


def _only_text_of(user: str, op: Operation, inquiry: Inquiry) -> Operation:
    mentions = [
        m.without_content() if is_another_users(inquiry.history.memory(m.id), user, inquiry) else m
        for m in op.mentions
    ]
    is_own = op.user in (None, user) and mentions == op.mentions
    return op if is_own else replace(op.without_content(), mentions=mentions)


def write_file(path: Path, lines: Iterable[bytes]) -> None:
    """Write a private file atomically, gzipped if its name ends in .gz."""
    with atomic_write.replacing(path, 0o600) as file:
        if path.suffix == ".gz":
            with gzip.GzipFile("", "wb", fileobj=file) as packed:
                packed.writelines(lines)
        else:
            file.writelines(lines)
