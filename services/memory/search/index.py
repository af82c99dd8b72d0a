"""Hybrid search over collections of documents. The index is a projection: fill it again at each start."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import islice

from wakeline.services.kit import background
from wakeline.services.memory.search.catalogue import Catalogue, Document, Fields, Hit, Key, Shortlist
from wakeline.services.memory.search.corpus import Vector
from wakeline.services.memory.search.embedder import Embedder
from wakeline.services.memory.search.lane import Lane
from wakeline.services.memory.search.mirror import Mirror
from wakeline.services.memory.search.qdrant import Qdrant
from wakeline.services.memory.search.terms import Terms

__all__ = ["Document", "Hit", "HybridIndex"]

DEPTH = 100
"""How many candidates keywords and meaning each put forward."""
MAX_FETCHED = 400
MAX_SCANNED = 500
"""Qdrant's local mode compares sparse vectors one by one, in Python. Past this many, our own postings answer."""
BATCH = 500


class HybridIndex:
    def __init__(
        self, embedder: Embedder, url: str | None = None, *, api_key: str | None = None, namespace: str = ""
    ) -> None:
        """A `url` selects a Qdrant server, and `namespace` keeps apart the installations that share one."""
        self._embedder = embedder
        self._catalogue, self._lane = Catalogue(), Lane("search")
        self._qdrant = Qdrant(url, api_key, f"{namespace}\n{embedder.model}")
        self._mirror = Mirror(self._qdrant, self._catalogue, self._lane)
        self._unembedded: dict[int, str] = {}
        self._filling: asyncio.Task[None] | None = None

    async def aclose(self) -> None:
        """The embedder stays open: it is the caller's."""
        await background.stop(self._filling)
        await self._mirror.close()
        self._lane.close()

    async def upsert(self, collection: str, documents: Sequence[Document]) -> None:
        """They can be found once this returns. The embedder has a short time to give their vectors."""
        unembedded: dict[int, str] = {}
        for start in range(0, len(documents), BATCH):
            unembedded |= await self._lane(self._catalogue.put, collection, documents[start : start + BATCH])
        try:
            vectors = await self._embedder.embed(list(unembedded.values()))
            found = {row: vector for row, vector in zip(unembedded, vectors, strict=True) if vector is not None}
            await self._set_vectors(found)
            unembedded = {row: text for row, text in unembedded.items() if row not in found}
        finally:
            self._mirror.note((collection, document.id) for document in documents)
            self._unembedded |= unembedded
            if self._unembedded and (self._filling is None or self._filling.done()):
                self._filling = asyncio.create_task(self._fill())

    async def remove(self, collection: str, ids: Sequence[str]) -> None:
        await self._lane(self._catalogue.remove, collection, ids)
        self._mirror.note((collection, each) for each in ids)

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
        filled = [name for name in named if self._catalogue.rows.get(name)]
        if not filled or not query.strip():
            return []
        depth = max(DEPTH, limit)

        async def by_keywords() -> tuple[Shortlist, list[int]]:
            shortlist = await self._lane(self._catalogue.shortlist, filled, query, where or {})
            return shortlist, await self._candidates(filled, shortlist, shortlist.weighted, depth)

        (shortlist, rows), (vector,) = await asyncio.gather(by_keywords(), self._embedder.embed([query], keep=False))
        if vector is not None:
            rows += await self._candidates(filled, shortlist, vector, depth)

        def choose() -> list[Hit]:
            hits = (self._catalogue.hit(shortlist, *each) for each in self._catalogue.rank(shortlist, vector, rows))
            return list(islice((hit for hit in hits if hit.similarity >= min_similarity), limit))

        return await self._lane(choose)

    async def _candidates(
        self, collections: Sequence[str], shortlist: Shortlist, query: Terms | Vector, depth: int
    ) -> list[int]:
        size = sum(len(self._catalogue.rows[name]) for name in collections)
        # Asking for more and dropping the rest is several times faster than a filter in Qdrant's local mode.
        fetched = depth * size // max(1, int(shortlist.allowed.sum()))
        too_slow = isinstance(query, Terms) and self._qdrant.is_local and size > MAX_SCANNED
        if not too_slow and 0 < fetched <= MAX_FETCHED:
            keys = await self._mirror.nearest(collections, query, fetched)
            rows = await self._lane(self._rows, shortlist, keys or [])
            if keys and len(rows) >= min(depth // 2, len(keys)):
                return rows
        return await self._lane(self._catalogue.nearest, shortlist, query, depth)

    def _rows(self, shortlist: Shortlist, keys: Sequence[Key]) -> list[int]:
        """A server may hold points that another process wrote, or that were removed while it was away."""
        rows = (self._catalogue.rows[collection].get(each) for collection, each in keys)
        return [row for row in rows if row is not None and row < len(shortlist.allowed) and shortlist.allowed[row]]

    async def _set_vectors(self, vectors: Mapping[int, Vector]) -> None:
        if vectors:
            changed = await self._lane(self._catalogue.set_vectors, vectors)
            self._mirror.note(changed, len(next(iter(vectors.values()))))

    async def _fill(self) -> None:
        while self._unembedded:
            rows, texts = list(self._unembedded), list(self._unembedded.values())
            self._unembedded = {}
            async for vectors in self._embedder.fill(texts):
                await self._set_vectors({rows[at]: vector for at, vector in vectors.items()})
