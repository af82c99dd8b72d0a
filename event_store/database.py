"""What the store needs of SQLite or PostgreSQL. Both have the same tables, and `transaction` has the queries."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from wakeline.event_store.record import Record
from wakeline.event_store.sqlite import SqliteLog
from wakeline.event_store.transaction import Transaction


class Database(Protocol):
    """Synchronous, like the library: call it off the event loop. Whatever goes wrong in it is a `Refused`."""

    database_id: str
    is_shared: bool
    """Other processes may commit to it."""

    def transaction(self, *, commit: bool) -> AbstractContextManager[Transaction]:
        """One that commits is the only writer until it ends. Any other sees the log as it was at one moment."""

    def read_log_id(self) -> str:
        """It comes from something that a backup does not hold, so a restore changes it."""

    def records_after(self, seq: int, limit: int) -> list[Record]: ...

    def forget_erased(self) -> None:
        """Remove from the files what a purge has replaced."""

    def close(self) -> None: ...


def open_database(place: Path | str) -> Database:
    """A folder for SQLite, or the URL of a PostgreSQL database."""
    if isinstance(place, Path):
        return SqliteLog(place)
    from wakeline.event_store.postgres import PostgresLog  # Only those who use psycopg pay for its import.

    return PostgresLog(place)
