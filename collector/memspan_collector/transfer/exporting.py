"""Chooses what to export, and writes it to a file."""

import contextlib
import gzip
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from memspan_collector.analysis.inquiry import Inquiry
from memspan_collector.errors import MemspanError, NotFound
from memspan_collector.model import Operation
from memspan_collector.project import Project
from memspan_collector.transfer.background import background, named_in, related


def select(project: Project, session: str | None, *, content: bool) -> list[Operation]:
    """All of history in order, or one conversation with what its replay needs from the rest."""
    with project.storage.open() as store:
        operations = store.operations()
        turns = store.newest_turns(None)
    if session is not None:
        if all(turn.session != session for turn in turns):
            raise NotFound(f"No conversation has the id {session!r}; `memspan turns` shows them.")
        # A finding may name a memory that nothing links to, such as a likely correction.
        named = {id_ for found in project.check(session=session).findings for id_ in found.memories}
        operations = _conversation(Inquiry(operations, turns, project.settings), session, named)
    operations.sort(key=lambda op: op.position)
    return operations if content else [op.without_content() for op in operations]


def _conversation(inquiry: Inquiry, session: str, named: set[str]) -> list[Operation]:
    own = inquiry.select(session, None, None, None)
    needed = related(inquiry.history, named | named_in(own))
    chosen = [op for scene in own for op in scene.operations]
    others = set(inquiry.scenes).difference(own)
    chosen += [op for scene in others for op in background(scene, needed)]
    # The numbers of a process that is exported only in part would show the rest as lost.
    spans = {op.span for op in chosen}
    partial = {op.process for op in inquiry.history.operations if op.span not in spans}
    return [replace(op, process="", sequence=0) if op.process in partial else op for op in chosen]


def write_file(path: Path, lines: Iterable[bytes]) -> None:
    """Private to its user, gzipped if its name ends in .gz, and in place only once it is whole."""
    is_device = path.exists() and not path.is_file()
    draft = path if is_device else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if path.suffix == ".gz":
                with gzip.GzipFile("", "wb", fileobj=file) as packed:
                    packed.writelines(lines)
            else:
                file.writelines(lines)
            if not is_device:
                file.flush()
                os.fsync(file.fileno())
        if not is_device:
            draft.replace(path)
    except OSError as error:
        raise MemspanError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if not is_device:
            with contextlib.suppress(OSError):
                draft.unlink()
