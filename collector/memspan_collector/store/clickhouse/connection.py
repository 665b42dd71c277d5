"""Connects to a ClickHouse server or the embedded engine, and explains their errors."""

import contextlib
import importlib.util
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from memspan_collector.errors import MemspanError
from memspan_collector.store.clickhouse.address import PASSWORD_VARIABLE, Address

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client


_CONNECT_SECONDS = 5
_SETTINGS = {
    # An insert returns once its rows are on disk, whatever the user's profile says.
    "async_insert": 0,
    "distributed_foreground_insert": 1,
    "insert_quorum": "auto",
    # A read sees every shard, and keeps to one replica of each for as long as that replica is up.
    "skip_unavailable_shards": 0,
    "load_balancing": "in_order",
    "prefer_localhost_replica": 0,
    "fallback_to_stale_replicas_for_distributed_queries": 0,
    # This setting makes a replica of ClickHouse Cloud catch up before it answers a query.
    "select_sequential_consistency": 1,
}
# With this setting on, a server scans a whole fine index though a coarse index rules most out.
_LAZY_INDEXES = "use_skip_indexes_on_data_read"
_ADVICE = {
    "AUTHENTICATION_FAILED": f"Check the user in --db, and the password in {PASSWORD_VARIABLE}.",
    "REQUIRED_PASSWORD": f"Set {PASSWORD_VARIABLE}.",
    "ACCESS_DENIED": "docs/deploy.md lists the grants that memspan needs.",
    "READONLY": "memspan changes settings, so give its user grants in place of readonly=1.",
    "NOT_ENOUGH_SPACE": "Free some of the server's disk.",
    "TOO_MANY_PARTS": "The server merges more slowly than it is written to. Send larger batches.",
    "CERTIFICATE_VERIFY_FAILED": "If a private authority signed its certificate, add ?ca=FILE.",
    "WRONG_VERSION_NUMBER": "That port does not speak TLS; use clickhouse://.",
    "is for clickhouse-client": "Name its HTTP port, usually 8123, or 8443 with TLS.",
}

# The driver logs each failure that it also raises.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())


class Connection:
    """Threads may share a connection. Values reach SQL only as bound parameters."""

    def __init__(self, address: Address, timeout: float) -> None:
        """`timeout` is how many seconds a server may stay silent."""
        if importlib.util.find_spec("clickhouse_connect") is None:
            raise MemspanError(
                'ClickHouse needs the clickhouse extra: run `pip install ".[clickhouse]"` in '
                "memspan's clone."
            )
        if address.folder is not None and importlib.util.find_spec("chdb") is None:
            raise MemspanError("chdb:// needs the embedded engine: run `pip install chdb`.")
        self.address = address
        self.cluster: str | None = None
        """The cluster that the tables are spread over, if any. `schema.prepare` sets it."""
        with self._explain_errors():
            self._client = _client(address, timeout)
            if _LAZY_INDEXES in self._client.server_settings:
                self._client.set_client_setting(_LAZY_INDEXES, 0)

    def close(self) -> None:
        self._client.close()

    def use_database(self) -> None:
        self._client.database = self.address.database

    def rows(self, query: str, **parameters: object) -> Sequence[Any]:
        with self._explain_errors():
            return self._client.query(query, parameters).result_rows

    def run(self, statement: str, **parameters: object) -> None:
        with self._explain_errors():
            # `command` would put long parameters in the URL, where a proxy may refuse them.
            self._client.raw_query(statement, parameters)

    def insert(self, table: str, columns: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> None:
        """Insert rows. `columns` gives each column's type, which saves asking the server."""
        if rows:
            with self._explain_errors():
                self._client.insert(
                    table, rows, list(columns), column_type_names=list(columns.values())
                )

    def alter(self, table: str, change: str, *, wait: bool = True, **parameters: object) -> None:
        """Run ALTER TABLE on every shard and replica."""
        target = f"{table}_local ON CLUSTER `{self.cluster}`" if self.cluster else table
        settings = f"mutations_sync = {2 * wait}"
        if self.cluster and wait:
            # By default a server gives up waiting for the other hosts after 180 s.
            settings += ", distributed_ddl_task_timeout = -1"
        self.run(f"ALTER TABLE {target} {change} SETTINGS {settings}", **parameters)

    @contextlib.contextmanager
    def _explain_errors(self) -> Iterator[None]:
        from clickhouse_connect.driver.exceptions import ClickHouseError
        from urllib3.exceptions import HTTPError

        try:
            yield
        except (ClickHouseError, HTTPError, OSError) as error:
            raise MemspanError(f"Cannot use the store {self.address}: {_cause(error)}") from error


def _client(address: Address, timeout: float) -> "Client":
    import clickhouse_connect

    if address.folder is not None:
        address.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return clickhouse_connect.get_client(interface="chdb", path=str(address.folder))
    return clickhouse_connect.get_client(
        interface="https" if address.secure else "http",
        host=address.host,
        port=address.port,
        username=address.user,
        password=os.environ.get(PASSWORD_VARIABLE, ""),
        ca_cert=address.ca,
        settings=dict(_SETTINGS),
        connect_timeout=min(timeout, _CONNECT_SECONDS),
        send_receive_timeout=timeout,
        query_retries=0,
        autogenerate_session_id=False,  # a session runs one query at a time
    )


def _cause(error: BaseException) -> str:
    text = str(error)
    if "Cannot lock file" in text:
        return (
            "another process has it open, and the embedded engine allows only one. Stop that "
            "process, or use a ClickHouse server."
        )
    if "Unable to open the chdb engine" in text and "already" in text:
        return (
            "this process has another chdb:// folder open, and the engine allows only one. Use "
            "a process for each."
        )
    advice = next((f" {advice}" for sign, advice in _ADVICE.items() if sign in text), "")
    if said := re.search(r"DB::\w*Exception: (.+)", text):
        text = re.sub(r" \((version|for url) .*", "", said[1])
    elif not isinstance(error, OSError):
        text = _network_fault(error) or text.partition("\n")[0]
    return f"{text.strip().rstrip('.')[:400]}.{advice}"


def _network_fault(error: BaseException | None) -> str | None:
    """Return the operating system's message, which the HTTP library wraps in its own errors."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return None if error is None else error.strerror or str(error)
