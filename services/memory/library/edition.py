"""A library, and the index that follows it. A purge throws both away."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.contracts.remembered import Memory
from wakeline.services.memory.library.fold import Library
from wakeline.services.memory.search.index import HybridIndex
from wakeline.services.memory.search.keyword_index import Document, Fields

GLOBAL = "global"
LEARNT = " learnt"
"""Ends the id of a task's second document."""


@dataclass(frozen=True)
class Found:
    memory: Memory
    similarity: float


class Edition:
    def __init__(self, index: HybridIndex) -> None:
        self.position = 0
        self.library = Library()
        self._index = index
        self._filling = asyncio.Lock()
        self._noted = 0
        self._placed: dict[str, str] = {}
        self._behind: defaultdict[str, dict[str, None]] = defaultdict(dict)

    async def close(self) -> None:
        await self._index.aclose()

    async def search(self, project: str | None, query: str, limit: int, where: Fields, least: float) -> list[Found]:
        """A task takes the better place, and the higher similarity, of its two documents."""
        hits = await self._index.search(await self.fill(project), query, 2 * limit, where=where, min_similarity=least)
        best: dict[str, float] = {}
        for hit in hits:
            memory_id = hit.id.removesuffix(LEARNT)
            best[memory_id] = max(best.get(memory_id, 0), hit.similarity)
        return [Found(self.library.memories[memory_id], similarity) for memory_id, similarity in best.items()][:limit]

    async def fill(self, project: str | None) -> Sequence[str]:
        """Index what a project may see, and nothing else. Gives its collections."""
        async with self._filling:
            self._note_changes()
            collections = list(self._behind) if project is None else [_collection_of(project), GLOBAL]
            for collection in collections:
                if memories := [self.library.memories[memory_id] for memory_id in self._behind[collection]]:
                    gone = [doc.id for each in memories if _place(each) != collection for doc in _documents(each)]
                    documents = [doc for each in memories if _place(each) == collection for doc in _documents(each)]
                    await self._index.remove(collection, gone)
                    await self._index.upsert(collection, documents)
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


def _documents(memory: Memory) -> list[Document]:
    """What a task asked and what it taught are kept apart, or each would make the other less like its own query."""
    fields = {"memory_type": memory.memory_type}
    if (task := memory.task) is None:
        return [Document(memory.memory_id, "\n".join((memory.content, *memory.tags, *memory.files)), fields)]
    fields |= task.model_dump(include={"outcome", "task_type", "agent_id"})
    learnt = "\n".join((task.learnings, *task.details.errors))
    texts = {memory.memory_id: task.description, memory.memory_id + LEARNT: learnt}
    return [Document(key, text.strip(), fields) for key, text in texts.items() if text.strip()]
