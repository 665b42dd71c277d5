"""A project's recorded data, and the questions that the CLI and the viewer ask of it."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal

from memspan import datadir
from memspan.conventions import Kind
from memspan_collector.analysis.history import History
from memspan_collector.analysis.lineage import Lineage, lineage
from memspan_collector.analysis.replay import Replay, replay
from memspan_collector.analysis.story import Story, story
from memspan_collector.analysis.usage import uses
from memspan_collector.errors import MemspanError, NotFound
from memspan_collector.ingest import spool
from memspan_collector.model import Conversation, Health, Operation, Position, TurnSummary
from memspan_collector.store.sqlite import SqliteStore

_CHOICES_LISTED = 5


@contextlib.contextmanager
def open_project(
    dir: str | os.PathLike[str] | None = None, db: str | None = None
) -> Iterator[Project]:
    """Open the data folder's store, or the one that `db` names, and take in new spool data."""
    folder = datadir.locate(dir)
    if folder.exists() and not folder.is_dir():
        raise MemspanError(f"{folder} is a file. Name the data folder that the agent records into.")
    path = _database_path(db) if db else folder / datadir.DATABASE
    # Looking at a project with no data must not leave files behind.
    has_data = os.path.exists(path) or os.path.exists(folder / datadir.SPOOL)
    try:
        store = SqliteStore(path if has_data else None)
    except (OSError, sqlite3.Error) as error:
        raise _unusable(path, error) from error
    try:
        project = Project(folder, store)
        project.refresh()
        yield project
    except sqlite3.DatabaseError as error:
        raise _unusable(path, error) from error
    finally:
        store.close()


def _database_path(url: str) -> Path:
    if "://" in url and not url.startswith("sqlite:///"):
        raise MemspanError(
            f"--db takes a file or sqlite:///FILE; {url.partition('://')[0]}:// is not supported."
        )
    return Path(url.removeprefix("sqlite:///")).expanduser()


def _unusable(path: Path, error: Exception) -> MemspanError:
    return MemspanError(
        f"Cannot use the store {path}: {getattr(error, 'strerror', None) or error}. Pass --db with "
        "a new file in a writable folder to build a store from the spool."
    )


class Project:
    def __init__(self, folder: Path, store: SqliteStore) -> None:
        self.folder = folder
        self._store = store

    def refresh(self) -> None:
        for batch in spool.new_batches(self.folder / datadir.SPOOL, self._store.bookmarks()):
            self._store.add_from_file(batch.operations, batch.rejections, batch.start, batch.end)

    def health(self) -> Health:
        return self._store.health()

    def conversations(self) -> list[Conversation]:
        return self._store.conversations()

    def turns(self, limit: int | None = None) -> list[TurnSummary]:
        """The newest turns, oldest first."""
        return self._store.newest_turns(limit)

    def turns_in(self, session: str | None) -> list[TurnSummary]:
        return self._store.turns_in(session)

    def turn(self, prefix: str) -> TurnSummary:
        return self._store.turns_named([self._resolve("turn", prefix)])[0]

    def replay(self, prefix: str) -> Replay:
        turn = self.turn(prefix)
        operations = self._store.operations_in([turn.id])
        history = self._history({mention.id for op in operations for mention in op.mentions})
        return replay(turn, operations, history, time.time_ns())

    def story(self, prefix: str, as_of_turn: str | None = None) -> Story:
        id_ = self._resolve("memory", prefix)
        at, moment = self._end_of(as_of_turn)
        history = self._history(
            self._relatives([id_], "source") | self._store.linked([id_], "target")
        )
        return story(id_, history, self._loaded_in(id_, at), at, moment)

    def lineage(self, ids: Collection[str], as_of_turn: str | None, limit: int) -> Lineage:
        at, moment = self._end_of(as_of_turn)
        family = self._relatives(ids, "source") | self._relatives(ids, "target")
        return lineage(ids, self._history(family), at, moment, limit)

    def _history(self, ids: Collection[str]) -> History:
        return History(self._store.operations_about(ids))

    def _relatives(self, ids: Collection[str], side: Literal["source", "target"]) -> set[str]:
        found, newest = set(ids), set(ids)
        while newest:
            newest = self._store.linked(newest, side) - found
            found |= newest
        return found

    def _end_of(self, turn: str | None) -> tuple[Position | None, int]:
        if turn is None:
            return None, time.time_ns()
        operations = self._store.operations_in([self._resolve("turn", turn)])
        # Feedback may come days later, and is not when the turn happened.
        last = next((op for op in reversed(operations) if op.kind is not Kind.FEEDBACK), None)
        last = last or operations[-1]
        return last.position, last.ended

    def _loaded_in(self, id_: str, at: Position | None) -> list[TurnSummary]:
        candidates = {
            op.turn
            for op in self._store.operations_about([id_])
            if op.turn and op.kind in (Kind.LOAD, Kind.PROMPT) and (at is None or op.position <= at)
        }
        by_turn: dict[str | None, list[Operation]] = {}
        for op in self._store.operations_in(candidates):
            by_turn.setdefault(op.turn, []).append(op)
        return self._store.turns_named(
            [t for t in candidates if any(u.id == id_ and u.loaded for u in uses(by_turn[t]))]
        )

    def _resolve(self, what: Literal["turn", "memory"], prefix: str) -> str:
        prefix = prefix.encode("utf-8", "replace").decode()
        ids = self._store.ids_starting(what, prefix, _CHOICES_LISTED + 1) if prefix else []
        if len(ids) == 1 or ids[:1] == [prefix]:
            return ids[0]
        if not ids:
            where = "`memspan turns` lists turns" if what == "turn" else "`memspan show` lists ids"
            raise NotFound(
                f"No {what} in {self.folder} has an id starting with {prefix!r}; {where}."
            )
        listed = ", ".join(ids[:_CHOICES_LISTED]) + (", …" if len(ids) > _CHOICES_LISTED else "")
        raise NotFound(f"{prefix!r} fits more than one {what}: {listed}. Give more of the id.")
