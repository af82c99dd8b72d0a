"""All that differs between SQLite and PostgreSQL inside a transaction."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any, Protocol

from eventsourcing.persistence import StoredEvent


class Cursor(Protocol):
    """One open transaction. Queries mark their values with `?`."""

    @property
    def seq_column(self) -> str:
        """The recorder's notification id in `stored_events`, which is an event's `seq`."""

    def execute(self, query: str, values: Sequence[object] = ()) -> list[Any]: ...
    def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None: ...

    def stream(self, query: str, values: Sequence[object]) -> Generator[Any]:
        """Rows are fetched only as they are needed."""

    def record(self, first_seq: int, events: Sequence[StoredEvent]) -> None:
        """Hand events to the recorder."""

    def ends_transaction(self, error: Exception) -> bool:
        """Whether a savepoint may be gone after this error."""
