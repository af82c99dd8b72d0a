"""Hybrid search over collections of documents: keywords in this process, and vectors in Qdrant.

The index is a projection, so it is filled again at each start.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from wakeline.contracts.groups import in_groups
from wakeline.services.kit import background
from wakeline.services.memory.search.embedder import Embedder
from wakeline.services.memory.search.keyword_index import Document, Fields, Hit, KeywordIndex, KeywordMatches
from wakeline.services.memory.search.qdrant import Qdrant, QdrantTarget, VectorQuery, point_of
from wakeline.services.memory.search.scoring import Vector
from wakeline.services.memory.search.worker_thread import WorkerThread

CANDIDATES = 100
"""How many documents keywords and vectors each put forward."""
DOCUMENTS_AT_ONCE = 500
MIN_QDRANT_SECONDS = 0.25


class HybridIndex:
    def __init__(self, embedder: Embedder, target: QdrantTarget | None = None) -> None:
        self.qdrant = Qdrant(target or QdrantTarget())
        self._embedder = embedder
        self._keywords, self._in_thread = KeywordIndex(), WorkerThread("search")
        self._points: defaultdict[tuple[str, int], dict[int, int]] = defaultdict(dict)
        """By collection and vector size, the row of each point that was sent to Qdrant."""
        self._unembedded: dict[int, str] = {}
        self._filling: asyncio.Task[None] | None = None

    async def aclose(self) -> None:
        """The embedder stays open: it is the caller's."""
        await background.stop(self._filling)
        await self.qdrant.close()
        self._in_thread.close()

    async def upsert(self, collection: str, documents: Sequence[Document]) -> None:
        """The documents can be found once this returns. The embedder has a short time to give their vectors."""
        rows: list[int] = []
        for group in in_groups(documents, DOCUMENTS_AT_ONCE):
            rows += await self._in_thread(self._keywords.put, collection, group)
        await self._embed(rows)

    async def remove(self, collection: str, ids: Sequence[str]) -> None:
        """The documents' points stay in Qdrant, and searches leave them out."""
        await self._in_thread(self._keywords.remove, collection, ids)

    async def search(
        self,
        collections: str | Sequence[str],
        query: str,
        limit: int = 10,
        *,
        where: Fields | None = None,
        min_similarity: float = 0.0,
    ) -> list[Hit]:
        """The best first. For each field in `where`, a hit has the value given, or one of the values given."""
        named = [collections] if isinstance(collections, str) else dict.fromkeys(collections)
        filled = [name for name in named if self._keywords.rows.get(name)]
        if not filled or not query.strip():
            return []
        depth, deadline = max(CANDIDATES, limit), time.monotonic() + self._embedder.timeouts.answer
        if self.qdrant.retry_if_due():
            self._points.clear()
            await self._embed(list(self._keywords.entries))
        matches, (vector,) = await asyncio.gather(
            self._in_thread(self._keywords.match, filled, query, where or {}, depth),
            self._embedder.embed([query], keep=False),
        )
        cosines = {} if vector is None else await self._cosines(matches, vector, depth, deadline)
        return await self._in_thread(self._keywords.rank, matches, cosines, limit, min_similarity)

    async def _cosines(self, matches: KeywordMatches, vector: Vector, depth: int, deadline: float) -> dict[int, float]:
        """By row, for the nearest documents and for the best by keywords. Empty if Qdrant does not answer in time."""
        allowed, best = set(matches.allowed), set(matches.best)
        rows = {
            name: points
            for name in matches.collections
            if (points := {point: row for point, row in self._points[name, len(vector)].items() if row in allowed})
        }
        queries = [
            VectorQuery(self._in_qdrant(name), list(points), [point for point, row in points.items() if row in best])
            for name, points in rows.items()
        ]
        seconds = max(deadline - time.monotonic(), MIN_QDRANT_SECONDS)
        if not queries or not (found := await self.qdrant.search(queries, vector, depth, seconds)):
            return {}
        pairs = zip(rows.values(), found, strict=True)
        return {points[point]: cosine for points, cosines in pairs for point, cosine in cosines.items()}

    async def _embed(self, rows: Sequence[int]) -> None:
        """Rows that get no vector at once are embedded in the background."""
        texts = {row: entry.document.text for row in rows if (entry := self._keywords.entries.get(row))}
        try:
            vectors = await self._embedder.embed(list(texts.values()))
            found = {row: vector for row, vector in zip(texts, vectors, strict=True) if vector is not None}
            self._store(found)
            texts = {row: text for row, text in texts.items() if row not in found}
        finally:
            self._unembedded |= texts
            if self._unembedded and (self._filling is None or self._filling.done()):
                self._filling = asyncio.create_task(self._fill())

    async def _fill(self) -> None:
        while self._unembedded:
            rows, texts = list(self._unembedded), list(self._unembedded.values())
            self._unembedded = {}
            async for vectors in self._embedder.fill(texts):
                self._store({rows[at]: vector for at, vector in vectors.items()})

    def _store(self, vectors: Mapping[int, Vector]) -> None:
        batches: defaultdict[tuple[str, int], list[tuple[int, Vector]]] = defaultdict(list)
        for row, vector in vectors.items():
            if entry := self._keywords.entries.get(row):
                point = point_of(entry.document.id)
                self._points[entry.collection, len(vector)][point] = row
                batches[entry.collection, len(vector)].append((point, vector))
        for (collection, _), points in batches.items():
            self.qdrant.write(self._in_qdrant(collection), points)

    def _in_qdrant(self, collection: str) -> str:
        return f"{self._embedder.model}\n{collection}"
