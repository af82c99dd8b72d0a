"""Blobs, as compressed chunks."""

import zlib
from dataclasses import dataclass

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.store import Chunk, chunks_of
from wakeline.event_store.cursor import Cursor


@dataclass(frozen=True)
class Blobs:
    cursor: Cursor

    def put_chunk(self, digest: str, index: int, chunk: Chunk) -> None:
        row = (digest, index, chunk.count, zlib.compress(chunk.content))
        self.cursor.execute("INSERT INTO blob_chunks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", row)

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

    def whatever_is_stored(self, digest: str) -> bytes:
        """Also of a blob whose writer was cut off."""
        rows = self.cursor.execute("SELECT content FROM blob_chunks WHERE digest = ? ORDER BY position", (digest,))
        return b"".join(zlib.decompress(content) for (content,) in rows)

    def delete(self, digest: str) -> None:
        self.cursor.execute("DELETE FROM blob_chunks WHERE digest = ?", (digest,))

    def replace(self, digest: str, content: bytes) -> str:
        self.delete(digest)
        stand_in = self.put(content)
        self.cursor.execute("UPDATE purged_blobs SET stand_in = ? WHERE stand_in = ?", (stand_in, digest))
        self.cursor.execute(
            "INSERT INTO purged_blobs VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET stand_in = excluded.stand_in",
            (digest, stand_in),
        )
        return stand_in
