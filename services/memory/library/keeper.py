"""Keeps a library up to date with the log, and searches it. One serves a whole process."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wakeline.contracts.base import Event
from wakeline.contracts.integrity import SYSTEM_SESSION, SecretPurged
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.services.memory.library.edition import Edition, Found
from wakeline.services.memory.library.fold import TYPES, Library
from wakeline.services.memory.search.embedder import Embedder, Timeouts
from wakeline.services.memory.search.index import HybridIndex
from wakeline.services.memory.search.keyword_index import Fields
from wakeline.services.memory.search.qdrant import QdrantTarget

SOURCE = "memory"
PATIENCE = Timeouts(answer=2, loading=2)
WAKING_SECONDS = 20


@dataclass(frozen=True)
class SearchSetup:
    cache: Path
    embedder: str
    qdrant_url: str | None = None
    qdrant_key: str | None = None


class Keeper:
    def __init__(self, log: Log, setup: SearchSetup) -> None:
        self.log = log
        self.setup = setup
        self.embedder = Embedder(setup.embedder, setup.cache, PATIENCE)
        self.writing = asyncio.Lock()
        """Held from reading the library to recording what was decided on it."""
        self._reading = asyncio.Lock()
        self._waking: asyncio.Task[object] | None = None
        self._purged_to = 0
        self._edition = self._new_edition()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._edition.close()
        await self.embedder.close()

    async def library(self) -> Library:
        """With everything that was committed before the call."""
        async with self._reading:
            while True:
                edition = self._edition
                page = await self.log.page(ReadEvents(after=edition.position, types=(*TYPES, SecretPurged.WIRE)))
                if not edition.position:
                    self._purged_to = page.head
                if any(each.type == SecretPurged.WIRE and each.seq > self._purged_to for each in page.envelopes):
                    # What was folded before it may hold the secret.
                    self._edition = self._new_edition()
                    await edition.close()
                    continue
                for envelope in page.envelopes:
                    edition.library.hear(envelope)
                    edition.position = envelope.seq
                if not page.more:
                    edition.position = page.head
                    return edition.library

    async def record(self, *events: Event, request_id: str | None = None) -> Library:
        """Store events that belong to no session. A repeat with the same `request_id` stores nothing."""
        await self.log.append(SYSTEM_SESSION, SOURCE, events, first_id=request_id)
        return await self.library()

    async def wake_embedder(self) -> None:
        """A person's first request waits for the model to load, where an agent would go by keywords."""
        self._waking = self._waking or asyncio.create_task(self.embedder.check(WAKING_SECONDS))
        await asyncio.wait([self._waking])

    async def index(self, project: str | None) -> None:
        await self._edition.fill(project)

    async def search(self, project: str | None, query: str, limit: int, where: Fields, least: float = 0) -> list[Found]:
        """Among what `Library.visible` gave when the library was last read."""
        return await self._edition.search(project, query, limit, where, least)

    def _new_edition(self) -> Edition:
        setup = self.setup
        return Edition(HybridIndex(self.embedder, QdrantTarget(setup.qdrant_url, str(setup.cache))))
