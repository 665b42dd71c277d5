"""The hits and writes of a turn and its session, kept to resolve ids and to check prompts."""

import os
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from memspan._core.record import Record
from memspan._text.match.candidate import Candidate
from memspan._text.serialize import printed

MAX_PER_SESSION = 256
# Characters held for all sessions together; the least recently active go first.
MAX_REMEMBERED = 4_000_000
# What an entry costs beside its text, so that many tiny ones are bounded too.
_ENTRY_COST = 200
_MAX_QUERIES = 16

_Version = tuple[str, str | None]


class UnclearReference(Exception):
    """An argument does not name one memory. The message holds none of the user's text."""


class _Session:
    def __init__(self) -> None:
        self.retrieved: OrderedDict[_Version, Candidate] = OrderedDict()
        self.written: dict[str, Candidate] = {}
        self.spoken: dict[int, None] = {}
        self.size = 0


class _Sessions:
    """Recent sessions of this process, bounded in size."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._recent: OrderedDict[Hashable, _Session] = OrderedDict()
        self._size = 0
        self.lock = threading.RLock()

    def get(self, key: Hashable) -> _Session:
        return self._recent.get(key) or _Session()

    def add_hits(self, key: Hashable, hits: list[Candidate]) -> None:
        with self.lock:
            session = self._active(key)
            known, change = session.retrieved, 0
            for hit in hits:
                if (version := (hit.id, hit.fingerprint)) in known:
                    known.move_to_end(version)  # the older object may have cached its patterns
                else:
                    known[version] = hit
                    change += _cost(hit)
            while len(known) > MAX_PER_SESSION:
                change -= _cost(known.popitem(last=False)[1])
            self._resize(session, change)

    def add(self, key: Hashable, table: str, name: Hashable, item: Candidate | None) -> None:
        with self.lock:
            session = self._active(key)
            entries = getattr(session, table)
            gone = [entries.pop(name)] if name in entries else []
            entries[name] = item
            if len(entries) > MAX_PER_SESSION:
                gone.append(entries.pop(next(iter(entries))))
            self._resize(session, _cost(item) - sum(map(_cost, gone)))

    def _active(self, key: Hashable) -> _Session:
        session = self._recent[key] = self.get(key)
        self._recent.move_to_end(key)
        return session

    def _resize(self, session: _Session, change: int) -> None:
        session.size += change
        self._size += change
        while self._size > MAX_REMEMBERED:
            self._size -= self._recent.popitem(last=False)[1].size

    def reset_lock(self) -> None:
        self.lock = threading.RLock()


def _cost(entry: Candidate | None) -> int:
    return _ENTRY_COST if entry is None else _ENTRY_COST + entry.size


sessions = _Sessions()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=sessions.reset_lock)


class SessionCache:
    """One turn's view. Without a session key, nothing outlives the turn."""

    def __init__(self, session_key: Hashable | None = None) -> None:
        self._session_key = session_key
        self._retrieved: dict[_Version, Candidate] = {}
        self._written: dict[str, Candidate] = {}
        self._loaded: dict[str, None] = {}
        self._ids: set[str] = set()
        self._ids_by_alias: dict[str, set[str]] = {}
        # Each hit is held, so that its address cannot be reused while the turn lives.
        self._ids_by_hit: dict[int, tuple[object, str]] = {}
        self.queries: deque[str] = deque(maxlen=_MAX_QUERIES)

    def join(self, session_key: Hashable) -> None:
        """Share hits and writes with the other turns of a session from now on."""
        if session_key != self._session_key:
            self._session_key = session_key
            self.absorb(self)

    def absorb(self, other: "SessionCache") -> None:
        """Add the hits, writes and loads of operations made before their turn was known."""
        self.note_hits(list(other._retrieved.values()))
        for candidate in list(other._written.values()):
            self.note_write(candidate)
        self._loaded |= other._loaded

    def hit_ids(self) -> tuple[str, ...]:
        return tuple(id_ for id_, _ in self._retrieved)

    def hit_texts(self) -> list[str]:
        return [text for hit in self._retrieved.values() for text in hit.texts]

    def written_texts(self) -> list[str]:
        return [text for written in self._written.values() for text in written.texts]

    def note_names(
        self, ids: Sequence[str], aliases: Sequence[str | None] = (), hits: Sequence[object] = ()
    ) -> None:
        self._ids.update(ids)
        for id_, alias in zip(ids, aliases, strict=False):
            if alias:
                self._ids_by_alias.setdefault(alias, set()).add(id_)
        for id_, hit in zip(ids, hits, strict=False):
            if hit is not None:
                self._ids_by_hit[id(hit)] = (hit, id_)

    def note_hits(self, hits: list[Candidate]) -> None:
        for hit in hits:
            self._retrieved[hit.id, hit.fingerprint] = hit
        if hits and self._session_key is not None:
            sessions.add_hits(self._session_key, hits)

    def note_write(self, candidate: Candidate) -> None:
        self._written[candidate.id] = candidate
        self._remember("written", candidate.id, candidate)

    def note_load(self, id_: str) -> None:
        self._loaded[id_] = None

    def note_spoken(self, text: str) -> None:
        """Remember a question or answer, which later prompts may repeat as chat history."""
        self._remember("spoken", hash(text.strip()), None)

    def was_spoken(self, text: str) -> bool:
        return hash(text.strip()) in sessions.get(self._session_key).spoken

    def resolve(self, reference: Any) -> str:
        """Return the id that an id, an alias, a Record or a provider's hit object refers to."""
        if known := self._ids_by_hit.get(id(reference)):
            return known[1]
        name = _name_of(reference)
        ids = self._ids_by_alias.get(name)
        if ids is None or name in self._ids:
            return name
        if len(ids) > 1:
            raise UnclearReference("an id fits memories in several namespaces; pass the hit itself")
        return next(iter(ids))

    def candidates(self) -> tuple[list[Candidate], list[Candidate], list[Candidate]]:
        """Return the turn's hits and loads, the session's earlier hits, and the other writes."""
        with sessions.lock:
            past = sessions.get(self._session_key)
            earlier, written = dict(past.retrieved), {**past.written, **self._written}
        own = dict(self._retrieved)
        retrieved = {id_ for id_, _ in own}
        latest = {candidate.id: candidate for candidate in earlier.values()} | written
        for id_ in [*retrieved, *self._loaded]:
            # A hit that the turn then rewrote may reach the prompt in either version.
            if candidate := (self._written if id_ in retrieved else latest).get(id_):
                own.setdefault((id_, candidate.fingerprint), candidate)
        sought = own.keys() | earlier.keys()
        return (
            list(own.values()),
            [candidate for version, candidate in earlier.items() if version not in own],
            [c for c in written.values() if (c.id, c.fingerprint) not in sought],
        )

    def _remember(self, table: str, name: Hashable, item: Candidate | None) -> None:
        if self._session_key is not None:
            sessions.add(self._session_key, table, name, item)


def _name_of(reference: Any) -> str:
    if isinstance(reference, Record):
        reference = reference.id
    elif isinstance(reference, Mapping):
        reference = reference.get("id")
    elif not isinstance(reference, str):
        reference = getattr(reference, "id", reference)
    if isinstance(reference, str) and reference:
        return str.__str__(reference)
    if isinstance(reference, int) or hasattr(reference, "hex"):  # a number or a UUID
        return printed(reference)
    raise UnclearReference("a memory was named by something with no id; pass an id or a Record")
