"""Keeps the fold of all memories up to date with the log, and searches it. One store serves a whole process."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

from wakeline.contracts.base import Event, Refused, Unavailable
from wakeline.contracts.integrity import ERASING, SYSTEM_SESSION
from wakeline.contracts.memory import Memory
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.services.kit import background
from wakeline.services.memory.knowledge.fold import TYPES, Knowledge
from wakeline.services.memory.knowledge.reading import read_knowledge, shares_a_memory
from wakeline.services.memory.search.embedder import Embedder
from wakeline.services.memory.search.index import HybridIndex
from wakeline.services.memory.search.keyword_index import Document, Fields
from wakeline.services.memory.search.qdrant import QdrantTarget

SOURCE = "memory"
LOADING_SECONDS = 20
GLOBAL = "global"
LEARNINGS_SUFFIX = " learnt"
"""Ends the id of a task's second document."""


class FoundMemory(NamedTuple):
    memory: Memory
    similarity: float
    match: float
    """The highest similarity from here down the ranking, which also weighs rare words and exact quotations."""


class MemoryStore:
    def __init__(
        self, log: Log, cache: Path, embedder: str, qdrant_url: str | None = None, checkpoints: Path | None = None
    ) -> None:
        self.log = log
        self.cache = cache
        self.embedder = Embedder(embedder, cache)
        self.writing = asyncio.Lock()
        """Hold it from reading the knowledge until what was decided from it is recorded."""
        self._qdrant_url = qdrant_url
        self._checkpoints = checkpoints
        self._reading = asyncio.Lock()
        self._loading: asyncio.Task[object] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._indexed = self._empty(purge_seq=0)
        self._only: str | None = None
        """The one project whose events were read. None once all were."""

    async def __aenter__(self) -> Self:
        self._watching = asyncio.create_task(self._watch_purges()) if self._qdrant_url else None
        return self

    async def __aexit__(self, *_: object) -> None:
        await background.stop(self._watching)
        await self._indexed.index.aclose()
        await self.embedder.aclose()

    async def knowledge(self, project: str | None = None) -> Knowledge:
        """The fold, with every event that was committed before the call.

        While a process asks about one project alone, as `run` does, it holds only what that project's agents see.
        """
        async with self._reading:
            if not self._indexed.position:
                await self._read_afresh(project)
            elif self._only not in (None, project):
                await self._read_afresh(None)
            while True:
                indexed = self._indexed
                page = await self.log.page(ReadEvents(after=indexed.position, types=(*TYPES, *ERASING)))
                if any(each.type in ERASING for each in page.envelopes):
                    await self._read_afresh(self._only)
                    continue
                if self._only and any(map(shares_a_memory, page.envelopes)):
                    await self._read_afresh(None)
                    continue
                for envelope in page.envelopes:
                    indexed.knowledge.apply(envelope)
                    indexed.position = envelope.seq
                if not page.more:
                    indexed.position = page.head
                    return indexed.knowledge

    async def _read_afresh(self, project: str | None) -> None:
        purges = await self.log.page(ReadEvents(types=ERASING, newest_first=True, limit=1))
        knowledge = await read_knowledge(self.log, self._checkpoints, project, purges.head)
        before, purge_seq = self._indexed, max((each.seq for each in purges.envelopes), default=0)
        if purge_seq != before.purge_seq:  # What was indexed before it may hold the secret.
            self._indexed = self._empty(purge_seq)
        self._indexed.follow(knowledge, purges.head)
        self._only = project
        if self._indexed is not before:
            await before.index.aclose()
            if self._qdrant_url:
                self._indexed.index.qdrant.start()  # Connecting deletes the collections from before the purge.

    async def record(self, *events: Event, request_id: str | None = None) -> Knowledge:
        """Stores events that belong to no session. A repeat with the same `request_id` stores nothing."""
        await self.log.append(SYSTEM_SESSION, SOURCE, events, first_id=request_id)
        return await self.knowledge(self._only)

    def start_loading(self, project: str | None) -> bool:
        """Starts the embedder and Qdrant side by side, unless the project has no memories or there are no vectors."""
        is_needed = self.embedder.status.state not in ("off", "failed") and any(
            self._indexed.knowledge.visible(project)
        )
        if is_needed:
            self.embedder.start()
            self._indexed.index.qdrant.start()
        return is_needed

    async def prepare_search(self, project: str | None) -> list[str]:
        """Indexes the last `knowledge()` by keywords, and begins on its vectors. Gives the project's collections."""
        self.start_loading(project)
        return await self._indexed.update_index(project)

    async def wait_until_searchable(self, project: str | None) -> None:
        """Waits for the embedder and Qdrant, for a person's request. Agents search by keywords meanwhile."""
        if self.start_loading(project):
            self._loading = self._loading or asyncio.create_task(self.embedder.check(LOADING_SECONDS))
            await asyncio.wait([self._loading])
        await self._indexed.update_index(project)
        await self._indexed.index.qdrant.flush(LOADING_SECONDS)

    async def search(
        self, project: str | None, query: str, limit: int, where: Fields, min_similarity: float = 0
    ) -> list[FoundMemory]:
        """Searches the last `knowledge()`. A task takes the better rank and similarity of its two documents."""
        indexed = self._indexed
        collections = await self.prepare_search(project)
        best: dict[str, float] = {}
        for hit in await indexed.index.search(
            collections, query, 2 * limit, where=where, min_similarity=min_similarity
        ):
            memory_id = hit.id.removesuffix(LEARNINGS_SUFFIX)
            best[memory_id] = max(best.get(memory_id, 0), hit.similarity)
        matches = reversed(list(accumulate(reversed(best.values()), max)))
        memories = indexed.knowledge.memories
        return [FoundMemory(memories[key], best[key], match) for key, match in zip(best, matches, strict=True)][:limit]

    async def _watch_purges(self) -> None:
        """Reads the log at each purge, so that a Qdrant server does not keep a secret's vectors until a search."""
        purged = asyncio.Event()
        async with self.log.signalling(purged, ERASING, SYSTEM_SESSION):
            while await purged.wait():
                purged.clear()
                with suppress(Refused, Unavailable):  # The next read finds the purge.
                    await self.knowledge(self._only)

    def _empty(self, purge_seq: int) -> "IndexedMemories":
        target = QdrantTarget(self._qdrant_url, str(self.cache), purge_seq)
        return IndexedMemories(HybridIndex(self.embedder, target), purge_seq)


class IndexedMemories:
    """The fold up to `position`, and the search index that follows it. A purge replaces both."""

    def __init__(self, index: HybridIndex, purge_seq: int) -> None:
        self.index = index
        self.purge_seq = purge_seq
        self.position = 0
        self.knowledge = Knowledge()
        self._updating = asyncio.Lock()
        self._changes_seen = 0
        self._collections: dict[str, str] = {}
        """By memory, the collection that it was last in."""
        self._outdated: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """By collection, the memories that have changed since it was indexed."""

    def follow(self, knowledge: Knowledge, position: int) -> None:
        """Takes a fold that has all that the last one had. A document whose text is unchanged is not indexed again."""
        self.knowledge, self.position, self._changes_seen = knowledge, position, 0

    async def update_index(self, project: str | None) -> list[str]:
        """Indexes what a project may see, and nothing else. Returns its collections."""
        async with self._updating:
            self._note_changes()
            collections = list(self._outdated) if project is None else [f"project {project}", GLOBAL]
            for name in collections:
                if memories := [self.knowledge.memories[memory_id] for memory_id in self._outdated[name]]:
                    gone = [doc.id for each in memories if _collection(each) != name for doc in _documents(each)]
                    documents = [doc for each in memories if _collection(each) == name for doc in _documents(each)]
                    await self.index.remove(name, gone)
                    await self.index.upsert(name, documents)
                    self._outdated[name].clear()
            return collections

    def _note_changes(self) -> None:
        for memory_id in self.knowledge.changed[self._changes_seen :]:
            collection = _collection(self.knowledge.memories[memory_id])
            for name in filter(None, (self._collections.get(memory_id), collection)):
                self._outdated[name][memory_id] = None
            self._collections[memory_id] = collection
        self._changes_seen = len(self.knowledge.changed)


def _collection(memory: Memory) -> str:
    return "" if memory.retired else GLOBAL if memory.is_global else f"project {memory.project}"


def _documents(memory: Memory) -> list[Document]:
    """A task's description and its learnings are two documents, or each would dilute a match with the other."""
    fields = {"memory_id": memory.memory_id, "memory_type": memory.memory_type}
    if (task := memory.task) is None:
        return [Document(memory.memory_id, "\n".join((memory.content, *memory.tags, *memory.files)), fields)]
    fields |= task.model_dump(include={"outcome", "task_type", "agent_id"})
    learnt = "\n".join((task.learnings, *task.details.errors))
    texts = {memory.memory_id: task.description, memory.memory_id + LEARNINGS_SUFFIX: learnt}
    return [Document(key, text.strip(), fields) for key, text in texts.items() if text.strip()]
