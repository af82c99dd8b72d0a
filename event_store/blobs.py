"""Blobs in SQLite, as compressed chunks."""

import zlib
from dataclasses import dataclass

from eventsourcing.sqlite import SQLiteCursor

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.store import Chunk, chunks_of

TABLES = (
    """CREATE TABLE IF NOT EXISTS blob_chunks (
        digest TEXT, position INTEGER, count INTEGER NOT NULL, content BLOB NOT NULL,
        PRIMARY KEY (digest, position))""",
    "CREATE TABLE IF NOT EXISTS purged_blobs (digest TEXT PRIMARY KEY, stand_in TEXT NOT NULL)",
)


@dataclass(frozen=True)
class Blobs:
    cursor: SQLiteCursor

    def put_chunk(self, digest: str, index: int, chunk: Chunk) -> None:
        row = (digest, index, chunk.count, zlib.compress(chunk.content))
        self.cursor.execute("INSERT OR IGNORE INTO blob_chunks VALUES (?, ?, ?, ?)", row)

    def put(self, content: bytes) -> str:
        digest = digest_of(content)
        for index, chunk in enumerate(chunks_of(content)):
            self.put_chunk(digest, index, chunk)
        return digest

    def chunk(self, digest: str, index: int) -> Chunk:
        stand_in = self.stand_in(digest)
        query = "SELECT content, count FROM blob_chunks WHERE digest = ? AND position = ?"
        self.cursor.execute(query, (stand_in or digest, index))
        if (row := self.cursor.fetchone()) is None:
            raise Refused("not_found", f"the store has no blob {digest[:12]}")
        try:
            return Chunk(content=zlib.decompress(row["content"]), count=row["count"], stand_in=stand_in)
        except (zlib.error, TypeError, ValueError) as error:
            raise Refused("damaged", f"blob {digest[:12]} in the store cannot be read") from error

    def get(self, digest: str) -> bytes:
        first = self.chunk(digest, 0)
        content = first.content + b"".join(self.chunk(digest, index).content for index in range(1, first.count))
        if digest_of(content) != (first.stand_in or digest):
            raise Refused("damaged", f"blob {digest[:12]} in the store does not match its digest")
        return content

    def stand_in(self, digest: str) -> str | None:
        """What a purge left in a blob's place, unless the blob has been stored again since."""
        self.cursor.execute(
            "SELECT stand_in FROM purged_blobs WHERE digest = ?1"
            " AND NOT EXISTS (SELECT 1 FROM blob_chunks WHERE digest = ?1)",
            (digest,),
        )
        row = self.cursor.fetchone()
        return str(row["stand_in"]) if row else None

    def digests(self) -> list[str]:
        self.cursor.execute("SELECT DISTINCT digest FROM blob_chunks")
        return [row["digest"] for row in self.cursor.fetchall()]

    def whatever_is_stored(self, digest: str) -> bytes:
        """Also of a blob whose writer was cut off."""
        self.cursor.execute("SELECT content FROM blob_chunks WHERE digest = ? ORDER BY position", (digest,))
        return b"".join(zlib.decompress(row["content"]) for row in self.cursor.fetchall())

    def delete(self, digest: str) -> None:
        self.cursor.execute("DELETE FROM blob_chunks WHERE digest = ?", (digest,))

    def replace(self, digest: str, content: bytes) -> str:
        self.delete(digest)
        stand_in = self.put(content)
        self.cursor.execute("UPDATE purged_blobs SET stand_in = ? WHERE stand_in = ?", (stand_in, digest))
        self.cursor.execute("INSERT OR REPLACE INTO purged_blobs VALUES (?, ?)", (digest, stand_in))
        return stand_in
