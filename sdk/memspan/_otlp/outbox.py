"""The files of spans that wait for an endpoint, and how far each has been sent.

Any process may send from any file, one process at a time, so spans outlive their writer. Beside
each file, a `.sent` file holds the offset of its first unsent byte. A queue is the folder of
the files for one endpoint and one set of credentials.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from memspan._otlp.destination import Destination
from memspan._otlp.spool_files import segments

if sys.platform != "win32":
    import fcntl

MAX_IDLE_SECONDS = 30
"""A writer never appends to a file that was idle this long. After twice as long, any process
may therefore remove the file."""

_OFFSET_DIGITS = 20
_HASH_ROUNDS = 20_000
_thread_locks: dict[tuple[int, Path], object] = {}


def endpoint_id(destination: Destination) -> str:
    """Return how the names of this endpoint's queues begin."""
    return hashlib.sha256(destination.name.encode()).hexdigest()[:16]


def queue_name(
    destination: Destination, headers: Mapping[str, str], client_certificate: str | None
) -> str:
    """Name a queue by its credentials too, since a backend may pick the project by them."""
    url, endpoint = urlsplit(destination.url), endpoint_id(destination)
    credentials = (
        sorted(headers.items()),
        url.username,
        url.password,
        url.query,
        client_certificate,
    )
    if not any(credentials):
        return endpoint
    # The hash is salted and slow, so that the name is of little help in guessing a password.
    digest = hashlib.pbkdf2_hmac(
        "sha256", ascii(credentials).encode(), endpoint.encode(), _HASH_ROUNDS
    )
    return f"{endpoint}-{digest[:6].hex()}"


def sent_bytes(path: Path) -> int:
    try:
        return int(_offset_path(path).read_bytes())
    except (FileNotFoundError, ValueError):
        return 0


def waiting_spans(folder: Path) -> int:
    total = 0
    for path, _ in segments(folder):
        with contextlib.suppress(FileNotFoundError):
            total += path.read_bytes().count(b"\n", sent_bytes(path))
    return total


class Cursor:
    """The unsent part of one file, locked against other processes."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor
        # Opening and closing the offset file again would release its lock, so use this descriptor.
        digits = os.read(descriptor, _OFFSET_DIGITS)
        self._offset = int(digits) if digits.isdigit() else 0

    def next_lines(self, max_lines: int, max_bytes: int) -> list[bytes]:
        """Return the next whole lines. A single line may be larger than `max_bytes`."""
        lines: list[bytes] = []
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._offset)
            while len(lines) < max_lines and (line := file.readline()).endswith(b"\n"):
                if (max_bytes := max_bytes - len(line)) < 0 and lines:
                    break
                lines.append(line)
        return lines

    def advance(self, lines: list[bytes]) -> None:
        self._offset += sum(map(len, lines))
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        os.write(self._descriptor, b"%0*d" % (_OFFSET_DIGITS, self._offset))

    def remove_if_done(self, closed: bool) -> None:
        """Remove a fully sent file, if it is idle or its writer has `closed` it."""
        with contextlib.suppress(FileNotFoundError):
            idle = time.time() - self.path.stat().st_mtime > 2 * MAX_IDLE_SECONDS
            if (closed or idle) and not self.next_lines(1, 0):
                self.path.unlink()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[Cursor | None]:
    """Lock an outbox file and yield its cursor, or None if another sender holds the lock.

    On a system without file locks, a span may be sent twice.
    """
    # File locks do not tell one process's threads apart, and `init` may have been called twice.
    token, key = object(), (os.getpid(), path)
    if _thread_locks.setdefault(key, token) is not token:
        yield None
        return
    with contextlib.ExitStack() as stack:
        stack.callback(_thread_locks.pop, key)
        descriptor = os.open(_offset_path(path), os.O_RDWR | os.O_CREAT, 0o600)
        stack.callback(os.close, descriptor)
        yield Cursor(path, descriptor) if _lock(descriptor) else None


def remove_orphan_offsets(folder: Path) -> None:
    for path in folder.glob("*.sent"):
        if not path.with_suffix(".jsonl").exists():
            path.unlink(missing_ok=True)


def _lock(descriptor: int) -> bool:
    if sys.platform != "win32":
        try:
            # Unlike `flock`, a `lockf` lock is not inherited by a forked child.
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        except OSError:  # the file system has no locks
            pass
    return True


def _offset_path(path: Path) -> Path:
    return path.with_suffix(".sent")
