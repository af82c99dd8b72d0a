"""The tables that the store keeps beside the recorder's `stored_events`, and the queries for blobs."""

import zlib
from collections.abc import Generator, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.store import CHUNK_BYTES, Chunk, chunks_of

FORMAT = 1
BLOB_NAMES = "CREATE TABLE IF NOT EXISTS blob_names (name TEXT PRIMARY KEY, digest TEXT NOT NULL)"
"""A store of 0.1.0 gets this table when it is opened."""
_INSERT_CHUNK = "INSERT INTO blob_chunks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"


def create_statements(*, integer: str, binary: str) -> tuple[str, ...]:
    """The `CREATE` statements, given the database's names for its integer and binary types."""
    return (
        f"""CREATE TABLE IF NOT EXISTS event_index (
        seq {integer} PRIMARY KEY, id TEXT NOT NULL UNIQUE, session_id TEXT NOT NULL, type TEXT NOT NULL)""",
        "CREATE INDEX IF NOT EXISTS by_session ON event_index (session_id, seq)",
        "CREATE INDEX IF NOT EXISTS by_type ON event_index (type, seq)",
        f"CREATE TABLE IF NOT EXISTS leases (name TEXT PRIMARY KEY, epoch {integer} NOT NULL, worker TEXT NOT NULL)",
        f"""CREATE TABLE IF NOT EXISTS blob_chunks (
        digest TEXT, position {integer}, count {integer} NOT NULL, content {binary} NOT NULL,
        PRIMARY KEY (digest, position))""",
        "CREATE TABLE IF NOT EXISTS purged_blobs (digest TEXT PRIMARY KEY, stand_in TEXT NOT NULL)",
        BLOB_NAMES,
    )


def check_format(found: int, place: object) -> None:
    if found > FORMAT:
        raise Refused("storage", f"the store in {place} has format {found}; upgrade Wakeline to open it")


class SqlCursor(Protocol):
    """Hides how SQLite and PostgreSQL differ inside a transaction. Queries mark their values with `?`."""

    @property
    def seq_column(self) -> str:
        """The recorder's notification id in `stored_events`, which is an event's `seq`."""

    def execute(self, query: str, values: Sequence[object] = ()) -> list[Any]: ...
    def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None: ...

    def stream(self, query: str, values: Sequence[object]) -> Generator[Any]:
        """Rows are fetched only as they are needed."""

    def ends_transaction(self, error: Exception) -> bool:
        """Whether a savepoint may be gone after this error."""


def digest_of_compressed(compressed: bytes) -> str:
    """Refuses what is not exactly one zlib stream of one chunk."""
    stream = zlib.decompressobj()
    with suppress(zlib.error):
        content = stream.decompress(compressed, CHUNK_BYTES + 1)
        if stream.eof and not stream.unused_data and len(content) <= CHUNK_BYTES:
            return digest_of(content)
    raise Refused("invalid", f"a compressed blob is damaged, or holds over {CHUNK_BYTES:,} bytes")


@dataclass(frozen=True)
class Blobs:
    """Blobs as compressed chunks, their other names, and what purges left in their place."""

    cursor: SqlCursor

    def put_chunk(self, digest: str, index: int, chunk: Chunk) -> None:
        self.cursor.execute(_INSERT_CHUNK, (digest, index, chunk.count, zlib.compress(chunk.content)))

    def put_compressed(self, blobs: Mapping[str, bytes]) -> None:
        """Blobs of one chunk each, by digest."""
        self.cursor.execute_many(_INSERT_CHUNK, [(digest, 0, 1, compressed) for digest, compressed in blobs.items()])

    def put(self, content: bytes) -> str:
        digest = digest_of(content)
        for index, chunk in enumerate(chunks_of(content)):
            self.put_chunk(digest, index, chunk)
        return digest

    def chunk(self, digest: str, index: int) -> Chunk:
        stand_in = self.stand_in(digest)
        query = "SELECT content, count FROM blob_chunks WHERE digest = ? AND position = ?"
        if not (rows := self.cursor.execute(query, (stand_in or digest, index))):
            raise Refused("not_found", f"the store has no blob {digest[:12]}")
        ((content, count),) = rows
        try:
            return Chunk(content=zlib.decompress(content), count=count, stand_in=stand_in)
        except (zlib.error, TypeError, ValueError) as error:
            raise Refused("damaged", f"blob {digest[:12]} in the store cannot be read") from error

    def first_chunks(self, digests: Sequence[str]) -> list[Chunk]:
        """The first chunks of as many of the blobs as fit in `CHUNK_BYTES` together."""
        chunks, room = list[Chunk](), CHUNK_BYTES
        for digest in digests:
            chunk = self.chunk(digest, 0)
            if (room := room - len(chunk.content)) < 0 and chunks:
                break
            chunks.append(chunk)
        return chunks

    def missing(self, digests: Sequence[str]) -> list[str]:
        """A partly written blob counts as missing, and a purged one does not."""
        among = f"digest IN ({marks(digests)})"
        query = (
            f"SELECT digest FROM blob_chunks WHERE {among} GROUP BY digest HAVING count(*) = max(count)"
            f" UNION SELECT digest FROM purged_blobs WHERE {among}"
        )
        known = {digest for (digest,) in self.cursor.execute(query, (*digests, *digests))}
        return [digest for digest in digests if digest not in known]

    def give_names(self, names: Mapping[str, str]) -> None:
        self.cursor.execute_many("INSERT INTO blob_names VALUES (?, ?) ON CONFLICT DO NOTHING", list(names.items()))

    def named(self, names: Sequence[str]) -> dict[str, str]:
        query = f"SELECT name, digest FROM blob_names WHERE name IN ({marks(names)})"
        return dict(self.cursor.execute(query, names))

    def get(self, digest: str) -> bytes:
        first = self.chunk(digest, 0)
        content = first.content + b"".join(self.chunk(digest, index).content for index in range(1, first.count))
        if digest_of(content) != (first.stand_in or digest):
            raise Refused("damaged", f"blob {digest[:12]} in the store does not match its digest")
        return content

    def stand_in(self, digest: str) -> str | None:
        """What a purge left in a blob's place, unless the blob has been stored again since."""
        rows = self.cursor.execute(
            "SELECT stand_in FROM purged_blobs WHERE digest = ?"
            " AND NOT EXISTS (SELECT 1 FROM blob_chunks WHERE digest = ?)",
            (digest, digest),
        )
        return str(rows[0][0]) if rows else None

    def digests(self) -> list[str]:
        return [digest for (digest,) in self.cursor.execute("SELECT DISTINCT digest FROM blob_chunks")]

    def stored_bytes(self, digest: str) -> bytes:
        """A blob's bytes, unchecked, and even if it was only partly written."""
        rows = self.cursor.execute("SELECT content FROM blob_chunks WHERE digest = ? ORDER BY position", (digest,))
        return b"".join(zlib.decompress(content) for (content,) in rows)

    def delete(self, digest: str) -> None:
        self.cursor.execute("DELETE FROM blob_chunks WHERE digest = ?", (digest,))

    def keep_only(self, needed: Set[str]) -> None:
        """Deletes every other blob, with its names, so that it can be stored anew."""
        stand_ins = dict(self.cursor.execute("SELECT digest, stand_in FROM purged_blobs"))
        kept = {*needed, *(stand_ins[digest] for digest in needed & stand_ins.keys())}
        unneeded = {*self.digests(), *stand_ins} - kept
        names = [
            (name,) for name, digest in self.cursor.execute("SELECT name, digest FROM blob_names") if digest in unneeded
        ]
        self.cursor.execute_many("DELETE FROM blob_names WHERE name = ?", names)
        for table in ("blob_chunks", "purged_blobs"):
            self.cursor.execute_many(f"DELETE FROM {table} WHERE digest = ?", [(digest,) for digest in unneeded])

    def replace(self, digest: str, content: bytes) -> str:
        self.delete(digest)
        stand_in = self.put(content)
        self.cursor.execute("UPDATE purged_blobs SET stand_in = ? WHERE stand_in = ?", (stand_in, digest))
        self.cursor.execute(
            "INSERT INTO purged_blobs VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET stand_in = excluded.stand_in",
            (digest, stand_in),
        )
        return stand_in


def marks(values: Sequence[str]) -> str:
    return ", ".join("?" * len(values)) or "NULL"
