"""Divides the scenes among workers."""

from typing import NamedTuple


class Share(NamedTuple):
    """One of several equal parts of the users, and of the sessions that have no user."""

    number: int = 1
    of: int = 1

    def holds(self, partition_key: int) -> bool:
        return partition_key % self.of == self.number - 1

    @property
    def sql(self) -> str:
        """`holds` as an SQLite condition. SQLite's remainder has the sign of the dividend."""
        return f"(partition_key % {self.of:d} + {self.of:d}) % {self.of:d} = {self.number - 1:d}"
