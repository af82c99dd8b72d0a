"""Memories' vectors in Qdrant: in qdrant-client's local mode, or on a server. It is never given a text.

The client runs in a helper process, because its import takes a second and its local mode holds the GIL.
"""

import asyncio
import hashlib
import logging
import os
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, cast

import numpy as np

from wakeline.contracts.cuts import error_line
from wakeline.contracts.groups import in_groups
from wakeline.event_store.helper_process import Arguments, HelperFailed, HelperProcess, Result
from wakeline.services.memory.search.scoring import Vector

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

SERVER_SECONDS = 3
RETRY_SECONDS = 30
POINTS_AT_ONCE = 256

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QdrantTarget:
    url: str | None = None
    """None selects local mode."""
    namespace: str = ""
    """Keeps apart the homes that share a server."""
    purge_seq: int = 0
    """The log's last purge. Collections from before it are deleted."""

    @property
    def prefix(self) -> str:
        return f"wakeline-{_hash(self.namespace)}-"

    def name_of(self, collection: str, dimensions: int) -> str:
        return f"{self.prefix}{self.purge_seq}-{dimensions}-{_hash(collection)}"


@dataclass(frozen=True)
class VectorQuery:
    collection: str
    allowed: Collection[int]
    """The points that may be returned. Others are filtered out, retired, or were written by another process."""
    required: Collection[int]
    """Those of them that need a score however far they are."""


class Qdrant:
    """Calls run in order, so a search sees every earlier write. None raises: a failure only sets `failed_at`."""

    def __init__(self, target: QdrantTarget) -> None:
        self.failed_at: float | None = None
        """While it is set, nothing is sent, and every vector counts as lost."""
        self._target = target
        self._process = HelperProcess("Qdrant", os.environ)
        self._calls: set[asyncio.Task[object]] = set()
        self._late_search: asyncio.Task[object] | None = None

    def start(self) -> None:
        """Begins the import, for a caller who knows that it will be needed."""
        if not self._process.is_running:
            self._send(_connect, self._target)

    def write(self, collection: str, points: Sequence[tuple[int, Vector]]) -> None:
        for group in in_groups(points, POINTS_AT_ONCE):
            self._send(_upsert, self._target, collection, dict(group))

    async def search(
        self, queries: Sequence[VectorQuery], vector: Vector, limit: int, seconds: float
    ) -> list[dict[int, float]] | None:
        """For each query, cosines by point. None if Qdrant fails, is late, or has yet to answer a late search."""
        if self._late_search and not self._late_search.done():
            return None
        searching = self._send(_search, self._target, queries, vector, limit)
        await asyncio.wait([searching], timeout=seconds)
        if not searching.done():
            self._late_search = searching
        return searching.result() if searching.done() and not searching.cancelled() else None

    async def flush(self, seconds: float) -> None:
        if self._calls:
            await asyncio.wait(self._calls, timeout=seconds)

    def retry_if_due(self) -> bool:
        """Whether it is time to try again after a failure. If so, the caller must write every vector again."""
        is_due = self.failed_at is not None and not self._calls and time.monotonic() >= self.failed_at + RETRY_SECONDS
        if is_due:
            self.failed_at = None
        return is_due

    async def close(self) -> None:
        self.failed_at = float("inf")
        await self._process.stop()
        await asyncio.gather(*self._calls)

    def _send(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> asyncio.Task[Result | None]:
        async def call() -> Result | None:
            try:
                return await self._process.call(function, *arguments) if self.failed_at is None else None
            except HelperFailed as error:
                if self.failed_at is None:
                    self.failed_at = time.monotonic()
                    logger.warning("Qdrant failed, so search goes by keywords: %s", error_line(error, 300))
                await self._process.stop()  # Or each queued call would wait for a dead server in turn.
                return None

        task = asyncio.create_task(call())
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        return task


def point_of(document_id: str) -> int:
    return int(_hash(document_id), 16)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:15]


# The rest runs in the helper process.


def _connect(target: QdrantTarget) -> None:
    _client(target)


@cache
def _client(target: QdrantTarget) -> "QdrantClient":
    sys.modules["fastembed"] = None  # type: ignore[assignment]  # It is optional, and a third of the import's time.
    from qdrant_client import QdrantClient

    if target.url is None:
        return QdrantClient(":memory:")  # On disk it is 40 times slower, and locks other processes out.
    key = os.getenv("QDRANT_API_KEY")
    client = QdrantClient(url=target.url, api_key=key, timeout=SERVER_SECONDS, check_compatibility=False)
    for each in client.get_collections().collections if target.purge_seq else ():
        if each.name.startswith(target.prefix) and int(each.name.split("-")[2]) < target.purge_seq:
            client.delete_collection(each.name)
    return client


def _upsert(target: QdrantTarget, collection: str, points: Mapping[int, Vector]) -> None:
    client, vectors = _client(target), [vector.tolist() for vector in points.values()]
    from qdrant_client import models

    name = target.name_of(collection, len(vectors[0]))
    if not client.collection_exists(name):
        client.create_collection(name, models.VectorParams(size=len(vectors[0]), distance=models.Distance.DOT))
    client.upsert(name, models.Batch(ids=list(points), vectors=vectors))


def _search(target: QdrantTarget, queries: Sequence[VectorQuery], vector: Vector, limit: int) -> list[dict[int, float]]:
    client = _client(target)
    return [_cosines(client, target.name_of(each.collection, len(vector)), each, vector, limit) for each in queries]


def _cosines(client: "QdrantClient", name: str, query: VectorQuery, vector: Vector, limit: int) -> dict[int, float]:
    """In local mode, to fetch more points and drop the rest is several times faster than a filter."""
    allowed, size = set(query.allowed), client.count(name).count
    if size < len(allowed):
        raise LookupError("it has lost some of its vectors")
    fetched = 2 * limit * size // len(allowed)
    while True:
        points = client.query_points(name, vector.tolist(), limit=fetched, with_payload=False).points
        nearest = [(cast(int, point.id), point.score) for point in points if point.id in allowed]
        if len(nearest) >= min(limit, len(allowed)) or fetched >= size:
            break
        fetched *= 8
    cosines = dict(nearest[:limit])
    if others := [point for point in query.required if point not in cosines]:
        records = client.retrieve(name, others, with_payload=False, with_vectors=True)
        cosines |= {cast(int, each.id): float(np.array(each.vector, np.float32) @ vector) for each in records}
    return cosines
