"""Keeps Qdrant in step with a catalogue, behind the callers' backs, and asks it for a query's candidates."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from wakeline.services.kit import background
from wakeline.services.kit.text import one_line
from wakeline.services.memory.search.catalogue import Catalogue, Key
from wakeline.services.memory.search.corpus import Vector
from wakeline.services.memory.search.lane import Lane
from wakeline.services.memory.search.qdrant import Point, Qdrant
from wakeline.services.memory.search.terms import Terms

BATCH = 64
RETRY_SECONDS = 30

logger = logging.getLogger(__name__)


class Mirror:
    def __init__(self, qdrant: Qdrant, catalogue: Catalogue, catalogue_lane: Lane) -> None:
        self.writing: asyncio.Task[None] | None = None
        self._qdrant, self._lane = qdrant, Lane("qdrant")
        self._catalogue, self._catalogue_lane = catalogue, catalogue_lane
        self._dimensions = 0
        self._behind: defaultdict[str, set[str]] = defaultdict(set)
        self._written: defaultdict[str, set[str]] = defaultdict(set)

    @property
    def is_current(self) -> bool:
        return self.writing is not None and self.writing.done()

    def note(self, changed: Iterable[Key], dimensions: int = 0) -> None:
        if dimensions and dimensions != self._dimensions:  # A collection's vectors have one size, fixed at its making.
            self._dimensions = dimensions
            self._start_over()
        for collection, document_id in changed:
            self._behind[collection].add(document_id)
        if self._behind and (self.writing is None or self.writing.done()):
            self.writing = asyncio.create_task(self._write())

    async def nearest(self, collections: Sequence[str], query: Terms | Vector, limit: int) -> list[Key] | None:
        """None if Qdrant cannot say."""
        if not self.is_current or not (isinstance(query, Terms) or len(query) == self._dimensions):
            return None
        try:
            return [
                (collection, document_id)
                for collection in collections
                for document_id in await self._lane(self._qdrant.nearest, collection, self._dimensions, query, limit)
            ]
        except Exception as error:  # noqa: BLE001 - The client's errors have no common base.
            self._fail(error)
            self.note([])
            return None

    async def close(self) -> None:
        await background.stop(self.writing)
        self._lane.close()
        self._qdrant.close()

    async def _write(self) -> None:
        while self._behind:
            collection, waiting = next(iter(self._behind.items()))
            ids = list(islice(waiting, BATCH))
            waiting.difference_update(ids)
            if not waiting:
                del self._behind[collection]
            self._written[collection].update(ids)
            points, removed = await self._catalogue_lane(self._read, collection, ids)
            try:
                await self._lane(self._qdrant.write, collection, self._dimensions, points, removed)
            except Exception as error:  # noqa: BLE001 - The client's errors have no common base.
                self._fail(error)
                await asyncio.sleep(RETRY_SECONDS)

    def _read(self, collection: str, ids: Sequence[str]) -> tuple[list[Point], list[str]]:
        catalogue, rows = self._catalogue, self._catalogue.rows[collection]
        points = [
            Point(each, catalogue.entries[rows[each]].terms, catalogue.corpus.vector(rows[each]))
            for each in ids
            if each in rows
        ]
        return points, [each for each in ids if each not in rows]

    def _fail(self, error: Exception) -> None:
        cause = one_line(str(error) or type(error).__name__, 300)
        logger.warning("Qdrant failed, so search goes on without it: %s", cause)
        self._qdrant.forget()
        self._start_over()

    def _start_over(self) -> None:
        for collection, ids in self._written.items():
            self._behind[collection] |= ids
