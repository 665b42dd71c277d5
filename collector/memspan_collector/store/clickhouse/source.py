"""What one process keeps of a ClickHouse store from one question to the next."""

import hashlib
import os
import socket
import threading
from pathlib import Path

from memspan_collector.model import Pruned
from memspan_collector.store.clickhouse import schema
from memspan_collector.store.clickhouse.address import Address
from memspan_collector.store.clickhouse.connection import Connection

_PATIENCE = 600.0  # deleting rows rewrites whole parts
# A caller's patience is for waiting its turn, and the insert itself takes a while too.
_INSERT_SECONDS = 4.0


class Source:
    """Threads may share one. It connects when first asked, and tries again after a failure."""

    def __init__(self, address: Address, spool: Path) -> None:
        self.address = address
        here = os.fsencode(f"{socket.gethostname()} {os.path.realpath(spool)}")
        self.spool = hashlib.sha256(here).hexdigest()[:16]
        """Names this machine's spool among all that are read into the store."""
        self.pruned: tuple[str, list[Pruned]] = ("", [])
        """What `prune` had removed by some edition. Every insert is checked against it."""
        self._connections: dict[float, Connection] = {}
        self._lock = threading.Lock()

    def connection(self, patience: float | None) -> Connection:
        seconds = _PATIENCE if patience is None else patience + _INSERT_SECONDS
        with self._lock:
            if seconds not in self._connections:
                connection = Connection(self.address, seconds)
                try:
                    schema.prepare(connection)
                except BaseException:
                    connection.close()
                    raise
                self._connections[seconds] = connection
            return self._connections[seconds]

    def close(self) -> None:
        with self._lock:
            while self._connections:
                self._connections.popitem()[1].close()
