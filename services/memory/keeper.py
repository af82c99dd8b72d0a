"""Keeps a library up to date with the log, and an index up to date with the library. One serves a whole process."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from wakeline.contracts.base import Event
from wakeline.contracts.integrity import SYSTEM_SESSION, SecretPurged
from wakeline.contracts.memory import Memory
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.services.memory.library import TYPES, Library
from wakeline.services.memory.search.catalogue import Fields
from wakeline.services.memory.search.embedder import Embedder, Patience
from wakeline.services.memory.search.index import Document, HybridIndex

SOURCE = "memory"
GLOBAL = "global"
PATIENCE = Patience(answer=2, loading=2)
WAKING_SECONDS = 20


@dataclass(frozen=True)
class SearchSetup:
    cache: Path
    embedder: str
    qdrant_url: str | None = None
    qdrant_key: str | None = None


@dataclass(frozen=True)
class Found:
    memory: Memory
    similarity: float


class Keeper:
    def __init__(self, log: Log, setup: SearchSetup) -> None:
        self.log = log
        self.setup = setup
        self.writing = asyncio.Lock()
        """Held from reading the library to recording what was decided on it."""
        self._reading = asyncio.Lock()
        self._last_purge = 0
        self._edition = _Edition(setup)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._edition.close()

    @property
    def embedder(self) -> Embedder:
        return self._edition.embedder

    async def library(self) -> Library:
        """With everything that was committed before the call."""
        async with self._reading:
            while True:
                edition = self._edition
                page = await self.log.page(ReadEvents(after=edition.position, types=(*TYPES, SecretPurged.WIRE)))
                if any(each.type == SecretPurged.WIRE and each.seq > self._last_purge for each in page.envelopes):
                    # What was folded before it may hold the secret.
                    self._last_purge, self._edition = page.head, _Edition(self.setup)
                    await edition.close()
                    continue
                for envelope in page.envelopes:
                    edition.library.hear(envelope)
                    edition.position = envelope.seq
                if not page.more:
                    edition.position = page.head
                    return edition.library

    async def record(self, *events: Event) -> Library:
        """Store events that belong to no session."""
        await self.log.append(SYSTEM_SESSION, SOURCE, events)
        return await self.library()

    async def wake_embedder(self) -> None:
        """A person's first request waits for the model to load, where an agent would go by keywords."""
        edition = self._edition
        edition.waking = edition.waking or asyncio.create_task(edition.embedder.check(WAKING_SECONDS))
        await asyncio.wait([edition.waking])

    async def index(self, project: str | None) -> None:
        await self._edition.fill(project)

    async def search(self, project: str | None, query: str, limit: int, where: Fields, least: float = 0) -> list[Found]:
        """Among what `Library.visible` gave when the library was last read."""
        edition = self._edition
        collections = await edition.fill(project)
        hits = await edition.index.search(collections, query, limit, where=where, min_similarity=least)
        return [Found(edition.library.memories[hit.id], hit.similarity) for hit in hits]


class _Edition:
    """All that is held in this process's memory. A purge throws it away."""

    def __init__(self, setup: SearchSetup) -> None:
        self.position = 0
        self.library = Library()
        self.embedder = Embedder(setup.embedder, setup.cache, PATIENCE)
        self.index = HybridIndex(self.embedder, setup.qdrant_url, api_key=setup.qdrant_key, namespace=str(setup.cache))
        self.waking: asyncio.Task[object] | None = None
        self._filling = asyncio.Lock()
        self._noted = 0
        self._placed: dict[str, str] = {}
        self._behind: defaultdict[str, dict[str, None]] = defaultdict(dict)

    async def close(self) -> None:
        await self.index.close()
        await self.embedder.close()

    async def fill(self, project: str | None) -> Sequence[str]:
        """Index what a project may see, and nothing else. Gives its collections."""
        async with self._filling:
            self._note_changes()
            collections = list(self._behind) if project is None else [_collection_of(project), GLOBAL]
            for collection in collections:
                if memories := [self.library.memories[memory_id] for memory_id in self._behind[collection]]:
                    gone = [each.memory_id for each in memories if _place(each) != collection]
                    documents = [_document(each) for each in memories if _place(each) == collection]
                    await self.index.remove(collection, gone)
                    await self.index.upsert(collection, documents)
                    self._behind[collection].clear()
            return collections

    def _note_changes(self) -> None:
        for memory_id in self.library.touched[self._noted :]:
            place = _place(self.library.memories[memory_id])
            for collection in filter(None, (self._placed.get(memory_id), place)):
                self._behind[collection][memory_id] = None
            self._placed[memory_id] = place
        self._noted = len(self.library.touched)


def _collection_of(project: str) -> str:
    return f"project {project}"


def _place(memory: Memory) -> str:
    return "" if memory.retired else GLOBAL if memory.is_global else _collection_of(memory.project)


def _document(memory: Memory) -> Document:
    fields = {"memory_type": memory.memory_type}
    if (task := memory.task) is None:
        return Document(memory.memory_id, "\n".join((memory.content, *memory.tags, *memory.files)), fields)
    text = "\n".join((task.description, task.learnings, *task.details.errors)).strip()
    return Document(memory.memory_id, text, fields | task.model_dump(include={"outcome", "task_type", "agent_id"}))
