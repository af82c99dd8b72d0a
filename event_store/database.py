"""The database: an `eventsourcing` application recorder, and the transactions that the store runs on it.

Events are written with the recorder's `insert_events`, and read in global order from its notification log, where a
notification's id is the event's `seq`. Reads by session or type, or newest first, use the table `event_index`.
The subclasses override protected methods, so `pyproject.toml` holds the library to one minor version.
"""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from eventsourcing.persistence import ApplicationRecorder, Notification, StoredEvent
from pydantic_core import to_json

from wakeline.contracts.integrity import SessionForgotten
from wakeline.contracts.store import MAX_APPEND_BYTES, Lease, ReadEvents
from wakeline.event_store.record import Record
from wakeline.event_store.tables import Blobs, SqlCursor, marks

SECTION_SIZE = 128
"""Notifications that are fetched at a time. A page may be full long before its limit."""


class Database(ApplicationRecorder):
    """Synchronous, like the library: call it off the event loop. Whatever goes wrong in a transaction is a `Refused`.

    `insert_events` takes `cursor`, the open transaction's, so that appends can share a commit, and `first_seq`.
    """

    database_id: str
    is_shared: bool
    """Other processes may commit to it."""

    @abstractmethod
    def transaction(self, *, commit: bool) -> AbstractContextManager["Transaction"]:
        """With `commit`, it is the only writer until it ends. Without, it reads one snapshot of the log.

        While it is open, the recorder's own reads join it when they are called on the same thread.
        """

    @abstractmethod
    def read_log_id(self) -> str:
        """An id for this copy of the log. It comes from something that no backup holds, so a restore changes it."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove from the files what `purge` or `forget` has replaced."""

    @abstractmethod
    def close(self) -> None: ...

    def records_after(self, seq: int, limit: int) -> list[Record]:
        with self.transaction(commit=False):
            return [Record.unpack(each.id, each.state) for each in self.select_notifications(seq + 1, limit)]


def open_database(place: Path | str) -> Database:
    """A folder for SQLite, or the URL of a PostgreSQL database. Only the driver that is used is imported."""
    if isinstance(place, Path):
        from wakeline.event_store.sqlite import SqliteDatabase

        return SqliteDatabase(place)
    from wakeline.event_store.postgres import PostgresDatabase

    return PostgresDatabase(place)


class StoredRow(NamedTuple):
    """An event as the tables have it, whether or not they agree."""

    seq: int
    state: bytes
    filed: tuple[object, int, str]
    """Its stream, stream version and type in `stored_events`."""
    indexed: tuple[str, str, str] | None
    """Its id, session and type in `event_index`."""


class Transaction:
    """The store's reads and writes, in the SQL that SQLite and PostgreSQL share."""

    def __init__(self, recorder: ApplicationRecorder, cursor: SqlCursor) -> None:
        self._recorder = recorder
        self.began = datetime.now(UTC)
        self.blobs = Blobs(cursor)
        self.written: list[Record] = []
        self.cursor = cursor
        self._seq = cursor.seq_column

    def attempt(self, write: Callable[["Transaction"], object]) -> object:
        """Gives the write's result or its exception. A write that raises is undone, and the transaction goes on."""
        count = len(self.written)
        self.cursor.execute("SAVEPOINT write")
        try:
            result = write(self)
        except Exception as error:
            if self.cursor.ends_transaction(error):
                raise
            self.cursor.execute("ROLLBACK TO write")
            del self.written[count:]
            result = error
        self.cursor.execute("RELEASE write")
        return result

    def head(self) -> int:
        return self._recorder.max_notification_id() or 0

    def last(self) -> Record | None:
        if self.written:
            return self.written[-1]
        rows = self.cursor.execute(f"SELECT {self._seq}, state FROM stored_events ORDER BY {self._seq} DESC LIMIT 1")
        return Record.unpack(*rows[0]) if rows else None

    def last_in_session(self, session_id: str) -> int:
        """Refuses a session that was forgotten, so that none is read as empty, written to, or imported again."""
        query = "SELECT seq, type FROM event_index WHERE session_id = ? ORDER BY seq DESC LIMIT 1"
        seq, wire = next(iter(self.cursor.execute(query, (session_id,))), (0, ""))
        if wire == SessionForgotten.WIRE:
            (last,) = (record.envelope for record in self.matching(session_id=session_id, after=seq - 1))
            raise SessionForgotten.model_validate(last.data).refusal(session_id, last.time)
        return int(seq)

    def seq_of(self, event_id: str) -> int | None:
        return self._number("SELECT seq FROM event_index WHERE id = ?", event_id)

    def stream_version(self, stream: str) -> int:
        return self._number("SELECT max(originator_version) FROM stored_events WHERE originator_id = ?", stream) or 0

    def lease(self, name: str) -> Lease | None:
        rows = self.cursor.execute("SELECT epoch, worker FROM leases WHERE name = ?", (name,))
        return Lease(name=name, epoch=rows[0][0], worker=rows[0][1]) if rows else None

    def write(self, records: Sequence[Record], leases: Sequence[Lease]) -> None:
        self.insert(records)
        for lease in leases:
            self.cursor.execute(
                "INSERT INTO leases VALUES (?, ?, ?)"
                " ON CONFLICT (name) DO UPDATE SET epoch = excluded.epoch, worker = excluded.worker",
                (lease.name, lease.epoch, lease.worker),
            )
        self.written += records

    def insert(self, records: Sequence[Record]) -> None:
        envelopes = [record.envelope for record in records]
        stored = [
            StoredEvent(envelope.stream, envelope.stream_version, envelope.type, record.pack())
            for envelope, record in zip(envelopes, records, strict=True)
        ]
        index = [(envelope.seq, envelope.id, envelope.session_id, envelope.type) for envelope in envelopes]
        self._recorder.insert_events(stored, cursor=self.cursor, first_seq=envelopes[0].seq)
        self.cursor.execute_many("INSERT INTO event_index VALUES (?, ?, ?, ?)", index)

    def page(self, request: ReadEvents, log_id: str) -> bytes:
        """A `Page`, as JSON. Envelopes are stored as JSON, so they need no parsing on their way out."""
        if request.session_id and not request.types:
            self.last_in_session(request.session_id)
        head = self.head()
        bodies: list[bytes] = []
        size = 0
        with closing(self._select(request, head)) as rows:
            found = _mentioning(request.mentioning, (Record.body_of(*row) for row in rows))
            while (body := next(found, None)) and len(bodies) < request.limit:
                size += len(body)
                if size > MAX_APPEND_BYTES and bodies:
                    break
                bodies.append(body)
        fields = (b",".join(bodies), head, b"true" if body else b"false", log_id.encode())
        return b'{"envelopes":[%b],"head":%d,"more":%b,"log_id":"%b"}' % fields

    def rows(self) -> Iterator[StoredRow]:
        query = "SELECT seq, id, session_id, type FROM event_index WHERE seq BETWEEN ? AND ?"
        for section in self._sections(0):
            index = {row[0]: row[1:] for row in self.cursor.execute(query, (section[0].id, section[-1].id))}
            for each in section:
                filed = (each.originator_id, each.originator_version, each.topic)
                yield StoredRow(each.id, each.state, filed, index.get(each.id))

    def records(self) -> Iterator[Record]:
        return (Record.unpack(each.id, each.state) for section in self._sections(0) for each in section)

    def states(self, **conditions: Any) -> list[tuple[int, bytes]]:
        """The `seq` and state of every event that meets these fields of a `ReadEvents`."""
        head = self.head()
        return list(self._select(ReadEvents.model_construct(**conditions, limit=head), head))

    def matching(self, **conditions: Any) -> Iterator[Record]:
        return (Record.unpack(*each) for each in self.states(**conditions))

    def sessions_with(self, wire: str) -> set[str]:
        return {name for (name,) in self.cursor.execute("SELECT session_id FROM event_index WHERE type = ?", (wire,))}

    def has_event(self, wire: str) -> bool:
        return bool(self.cursor.execute("SELECT 1 FROM event_index WHERE type = ? LIMIT 1", (wire,)))

    def last_indexed(self) -> int:
        return self._number("SELECT max(seq) FROM event_index") or 0

    def overwrite(self, record: Record) -> None:
        seq, wire = record.envelope.seq, record.envelope.type
        query = f"UPDATE stored_events SET state = ?, topic = ? WHERE {self._seq} = ?"
        self.cursor.execute(query, (record.pack(), wire, seq))
        self.cursor.execute("UPDATE event_index SET type = ? WHERE seq = ?", (wire, seq))

    def _sections(
        self, after: int, until: int | None = None, size: int = SECTION_SIZE
    ) -> Iterator[Sequence[Notification]]:
        while section := self._recorder.select_notifications(after, size, until, inclusive_of_start=False):
            yield section
            if len(section) < size:
                return
            after = section[-1].id

    def _select(self, request: ReadEvents, head: int) -> Generator[tuple[int, bytes]]:
        """The `seq` and state of each event that is asked for, and of at least one more if there is one."""
        until = head if request.until is None else request.until
        conditions, values = _conditions(request, self._seq)
        if conditions or request.newest_first:
            order = "DESC" if request.newest_first else "ASC"
            where = " AND ".join(["seq > ?", "seq <= ?", *conditions])
            chosen = f"SELECT seq FROM event_index WHERE {where} ORDER BY seq {order} LIMIT ?"
            query = f"SELECT {self._seq}, state FROM stored_events WHERE {self._seq} IN ({chosen})"
            limit = head if request.mentioning else request.limit + 1
            return self.cursor.stream(f"{query} ORDER BY {self._seq} {order}", [request.after, until, *values, limit])
        sections = self._sections(request.after, until, min(request.limit + 1, SECTION_SIZE))
        return ((each.id, each.state) for section in sections for each in section)

    def _number(self, query: str, *values: str) -> int | None:
        rows = self.cursor.execute(query, values)
        number: int | None = rows[0][0] if rows else None
        return number


def _conditions(request: ReadEvents, seq_column: str) -> tuple[list[str], list[str]]:
    """What a request asks of the rows of `event_index`, and the values for the marks in that."""
    wanted: dict[str, Sequence[str]] = {}
    if request.session_id is not None:
        wanted["session_id = ?"] = [request.session_id]
    if request.session_ids and request.stream:
        streams = [f"{name}/{request.stream}" for name in request.session_ids]
        wanted[f"seq IN (SELECT {seq_column} FROM stored_events WHERE originator_id IN ({marks(streams)}))"] = streams
    elif request.session_ids:
        wanted[f"session_id IN ({marks(request.session_ids)})"] = request.session_ids
    if request.event_id is not None:
        wanted["id = ?"] = [request.event_id]
    if request.session_prefix:
        wanted[f"substr(session_id, 1, {len(request.session_prefix)}) = ?"] = [request.session_prefix]
    if request.session_lacks:
        wanted["session_id NOT IN (SELECT session_id FROM event_index WHERE type = ?)"] = [request.session_lacks]
    if request.types:
        # An expression has no index. A type's index would lead through its events in every other session.
        column = "type || ''" if request.session_id is not None or request.session_ids else "type"
        wanted[f"{column} IN ({marks(request.types)})"] = request.types
    return list(wanted), [value for values in wanted.values() for value in values]


def _mentioning(texts: Sequence[str], bodies: Iterator[bytes]) -> Iterator[bytes]:
    spelt = [to_json(text)[1:-1] for text in texts]
    return (body for body in bodies if any(text in body for text in spelt)) if texts else bodies
