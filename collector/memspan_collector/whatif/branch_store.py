"""Stores named branches, each as a file in the data folder."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memspan._otlp import datadir
from memspan_collector.errors import MemspanError, NotFound, cannot
from memspan_collector.validation import NonEmptyText, convert
from memspan_collector.whatif import json_files
from memspan_collector.whatif.edits import Edit

_FORMAT, _VERSION = "memspan-branch", 1
_NAME = re.compile(r"\w[\w .-]{0,63}")


@dataclass(frozen=True)
class SavedBranch:
    turn: NonEmptyText
    name: NonEmptyText
    edits: Sequence[Edit]
    expect: NonEmptyText | None = None
    """A text that a right answer holds."""
    call: int | None = None
    """The model call that the user chose to change, from 1."""

    def as_json(self) -> dict[str, Any]:
        """Return all fields but the turn."""
        fields: dict[str, Any] = {
            "name": self.name,
            "edits": [edit.as_json() for edit in self.edits],
        }
        optional = {"expect": self.expect, "call": self.call}
        return fields | {name: value for name, value in optional.items() if value}


class BranchStore:
    def __init__(self, folder: Path) -> None:
        self._data_folder = folder
        self._folder = folder / datadir.BRANCHES

    def save(self, branch: SavedBranch) -> None:
        """Save the branch, replacing any branch of the same turn and name."""
        if not _NAME.fullmatch(branch.name):
            raise MemspanError(
                "A branch's name is up to 64 letters, digits, spaces, dots, hyphens and "
                "underscores, and begins with a letter or digit."
            )
        try:
            datadir.prepare(self._data_folder)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            (self._folder / ".gitignore").write_bytes(b"*\n")
        except OSError as error:
            raise cannot(f"write to {self._folder}", error) from error
        fields = {"turn": branch.turn, **branch.as_json()}
        json_files.write(
            self._path(branch.turn, branch.name), json_files.encode(_FORMAT, _VERSION, fields)
        )

    def would_replace(self, branch: SavedBranch) -> bool:
        """Return whether saving the branch would destroy a different one."""
        path = self._path(branch.turn, branch.name)
        try:
            return path.is_file() and read(path) != branch
        except MemspanError:
            return True

    def open(self, turn: str, name: str) -> SavedBranch:
        return read(self._existing(turn, name))

    def delete(self, turn: str, name: str) -> None:
        remove([self._existing(turn, name)])

    def of_turn(self, turn: str) -> tuple[list[SavedBranch], list[str]]:
        """Return the turn's branches sorted by name, and an error for each unreadable file."""
        branches, problems = [], []
        for path in self.files([turn]):
            try:
                branches.append(read(path))
            except MemspanError as error:
                problems.append(str(error))
        return sorted(branches, key=lambda branch: branch.name), problems

    def files(self, turns: Iterable[str] | None = None) -> list[Path]:
        """Return the branch files of the given turns, or of all turns."""
        paths = sorted(path for path in self._folder.glob("*") if path.suffix in (".json", ".tmp"))
        if turns is None or not paths:
            return paths
        wanted = set(map(_digest, turns))
        return [path for path in paths if path.name.partition("-")[0] in wanted]

    def _existing(self, turn: str, name: str) -> Path:
        if not (path := self._path(turn, name)).is_file():
            names = ", ".join(branch.name for branch in self.of_turn(turn)[0]) or "none"
            raise NotFound(
                f"This turn has no branch named {name!r}; it has {names}. To save one, give "
                "changes with the name."
            )
        return path

    def _path(self, turn: str, name: str) -> Path:
        """Hash the turn id for the file name, since another sender's id can be any text."""
        return self._folder / f"{_digest(turn)}-{_digest(name)}.json"


def read(path: Path) -> SavedBranch:
    with json_files.reading(path, _FORMAT, _VERSION) as document:
        return convert(document, SavedBranch)


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise cannot(f"remove {path}", error) from error


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]
