"""Dense and sparse vectors in Qdrant: in this process's memory, or on a server. Every call blocks."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wakeline.services.memory.search.corpus import Vector, saturated
from wakeline.services.memory.search.terms import Terms

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

SERVER_SECONDS = 3
USUAL_LENGTH = 150
"""Stored BM25 weights cannot follow the collection's mean length, so they assume one."""


@dataclass(frozen=True)
class Point:
    id: str
    terms: Terms
    vector: Vector | None


class Qdrant:
    """It is given vectors and ids, and never a text."""

    def __init__(self, url: str | None, api_key: str | None, prefix: str) -> None:
        self.is_local = url is None
        self._url, self._api_key, self._prefix = url, api_key, prefix
        self._made: set[str] = set()

    @cached_property
    def _client(self) -> "QdrantClient":
        from qdrant_client import QdrantClient  # The import takes over a second.

        if self._url is None:
            return QdrantClient(":memory:")  # On disk it is 40 times slower, and locks other processes out.
        return QdrantClient(url=self._url, api_key=self._api_key, timeout=SERVER_SECONDS, check_compatibility=False)

    def write(self, collection: str, dimensions: int, points: Sequence[Point], removed: Sequence[str]) -> None:
        from qdrant_client import models

        name = self._make(collection, dimensions)
        structs = []
        for point in points:
            weights = saturated(point.terms.counts, float(point.terms.counts.sum()) / USUAL_LENGTH)
            vectors: dict[str, Any] = {
                "keywords": models.SparseVector(indices=point.terms.ids.tolist(), values=weights.tolist())
            }
            if point.vector is not None:
                vectors["meaning"] = point.vector.tolist()
            structs.append(models.PointStruct(id=_point_id(point.id), vector=vectors, payload={"id": point.id}))
        if structs:
            self._client.upsert(name, structs)
        if removed:
            self._client.delete(name, models.PointIdsList(points=[_point_id(each) for each in removed]))

    def nearest(self, collection: str, dimensions: int, query: Terms | Vector, limit: int) -> list[str]:
        from qdrant_client import models

        name = self._name(collection, dimensions)
        if isinstance(query, Terms):
            sparse = models.SparseVector(indices=query.ids.tolist(), values=query.counts.tolist())
            found = self._client.query_points(name, sparse, using="keywords", limit=limit)
        else:
            found = self._client.query_points(name, query.tolist(), using="meaning", limit=limit)
        return [point.payload["id"] for point in found.points if point.payload]

    def forget(self) -> None:
        """After a failure, the server may have lost its collections."""
        self._made.clear()

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def _make(self, collection: str, dimensions: int) -> str:
        from qdrant_client import models

        name = self._name(collection, dimensions)
        if name not in self._made and not self._client.collection_exists(name):
            dense = models.VectorParams(size=dimensions, distance=models.Distance.DOT)
            self._client.create_collection(
                name,
                vectors_config={"meaning": dense} if dimensions else {},
                sparse_vectors_config={"keywords": models.SparseVectorParams()},
            )
        self._made.add(name)
        return name

    def _name(self, collection: str, dimensions: int) -> str:
        return "wakeline-" + hashlib.sha256(f"{self._prefix}\n{dimensions}\n{collection}".encode()).hexdigest()[:24]


def _point_id(document_id: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, document_id))
