"""Answers a session's agents: the preload in a first message, and `search_code`, `find_memory` and `save_memory`."""

import asyncio
import logging
import posixpath
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from wakeline.contracts.agent import ToolUse
from wakeline.contracts.base import Refused
from wakeline.contracts.memory import Match, MemoriesChecked, Memory, MemoryOpened, MemorySaved, MemorySearched
from wakeline.contracts.memory_requests import AskPreload, Preload, ToolResult, UseMemory
from wakeline.contracts.tools.crew import FindMemory, SaveMemory, SearchCode
from wakeline.contracts.trees import ListBlobs, ReadBlobs
from wakeline.services.kit import background
from wakeline.services.kit.paths import PathClassifier, is_large
from wakeline.services.kit.service import Context
from wakeline.services.memory.code.index import CodeIndex
from wakeline.services.memory.knowledge import regexes
from wakeline.services.memory.knowledge.fold import Knowledge
from wakeline.services.memory.knowledge.store import MemoryStore
from wakeline.services.memory.knowledge.text_rules import task_type
from wakeline.services.memory.recall import quoting, selection
from wakeline.services.memory.state import State

FOUND_MEMORIES = 5
SHOWN_PATTERNS = 3
INDEXING_SHARE = 0.4
SEARCHING_SHARE = 0.85
"""Shares of `preload_seconds`: when to stop waiting for the code index, and when to answer with what there is."""
logger = logging.getLogger(__name__)
Result = TypeVar("Result")
KEPT_TREES = 8
INDEXING_SECONDS = 20
HEAD_START_SECONDS = 2
"""For the clone and the first sandbox, which the first request waits for, before the whole tree is indexed."""
FILES_FOR_A_MAP, FILES_FOR_A_SEARCH = 12, 100
"""How many files are indexed for one, while most of the tree is not."""


class Codebase:
    """A session's trees: the files in each, and the index of their code."""

    def __init__(self, context: Context[State], code: CodeIndex) -> None:
        self._context = context
        self._code = code
        self._repository = context.state().session.start.repository
        self._listings: dict[str, dict[str, str]] = {}
        self._listing = asyncio.Lock()
        self._indexing: asyncio.Task[None] | None = None

    @property
    def _sides(self) -> PathClassifier:
        return PathClassifier.of(self._context.state().session)

    async def warm_up(self, tree: str, goal: str) -> None:
        """A large tree takes minutes and gigabytes to index, so that waits until an agent searches it."""
        await self.index_for(tree, goal)
        if not is_large(await self.blobs(tree)):
            await best_effort(self._until_a_model_is_asked(), asyncio.get_running_loop().time() + HEAD_START_SECONDS)
            await self._index(tree)

    async def _until_a_model_is_asked(self) -> None:
        while not ((session := self._context.state().session).open_steps or session.spend.model_calls):
            await self._context.next_event()

    async def index_for(self, tree: str, query: str, most: int = FILES_FOR_A_MAP) -> None:
        sources = await self._sources(tree)
        await self._code.update_for(query, sources, partial(self._read, sources), most)

    async def _index(self, tree: str) -> None:
        sources = await self._sources(tree)
        await self._code.update(sources, partial(self._read, sources))

    async def search(self, tree: str, query: str) -> str:
        deadline, sources = asyncio.get_running_loop().time() + INDEXING_SECONDS, await self._sources(tree)
        if is_large(sources):
            await best_effort(self.index_for(tree, query, FILES_FOR_A_SEARCH), deadline)
            if self._indexing is None or self._indexing.done():
                self._indexing = asyncio.create_task(best_effort(self._index(tree)))
        else:
            await best_effort(self._index(tree), deadline)
        is_complete = await self._code.is_complete(sources)
        found = await self._code.search(sources, query, sides=self._sides)
        return found if is_complete else f"{found}\n\nSome files are not indexed yet. Grep reads them all."

    async def aclose(self) -> None:
        await background.stop(self._indexing)

    async def map(self, tree: str, about: str, tokens: int) -> str:
        return await self._code.map(await self._sources(tree), about, tokens=tokens, sides=self._sides)

    async def blobs(self, tree: str) -> dict[str, str]:
        async with self._listing:
            blobs = self._listings.pop(tree, None) or await self._list(tree)
            self._listings = dict([*self._listings.items(), (tree, blobs)][-KEPT_TREES:])
        return blobs

    async def versions(self, tree: str, paths: Iterable[str]) -> dict[str, str]:
        blobs = await self.blobs(tree)
        return {path: blobs[path] for path in paths if path in blobs}

    def from_root(self, path: str) -> str:
        root = self._repository.root
        return posixpath.normpath(posixpath.join(root, self._repository.folder, path)).removeprefix(f"{root}/")

    async def _list(self, tree: str) -> dict[str, str]:
        """The id of each file's content, by its path from the repository's root."""
        found: dict[str, str] = {}
        offset: int | None = 0
        while offset is not None:
            page = await self._context.ask(ListBlobs(session_id=self._context.session_id, tree=tree, offset=offset))
            found, offset = found | page.ids, page.next_offset
        return found

    async def _read(self, sources: Mapping[str, str], paths: Sequence[str]) -> dict[str, str | None]:
        """None for a file that is not text, or is huge."""
        texts: dict[str, str] = {}
        rest = tuple(dict.fromkeys(sources[path] for path in paths))
        while rest:
            page = await self._context.ask(ReadBlobs(session_id=self._context.session_id, blobs=rest))
            texts, rest = texts | page.texts, page.rest
        return {path: texts.get(sources[path]) for path in paths}

    async def _sources(self, tree: str) -> dict[str, str]:
        """Blob ids by path, relative to the agents' working folder."""
        prefix, blobs = posixpath.join(self._repository.folder, ""), await self.blobs(tree)
        if not prefix:
            return blobs
        return {path.removeprefix(prefix): blob for path, blob in blobs.items() if path.startswith(prefix)}


class SessionMemory:
    def __init__(self, context: Context[State], store: MemoryStore, codebase: Codebase) -> None:
        self._context = context
        self._store = store
        self._codebase = codebase
        self._repository = context.state().session.start.repository
        self._opening = asyncio.Lock()
        self.project = self._repository.identity

    async def knowledge(self) -> Knowledge:
        """The first call records MEMORY_OPENED, without which the fold ignores this session's events."""
        async with self._opening:
            knowledge = await self._store.knowledge(self.project)
            if self._context.session_id in knowledge.sessions:
                return knowledge
            opened = MemoryOpened(session=self._context.session_id, project=self.project, root=self._repository.root)
            return await self._store.record(opened)

    async def warm_up(self) -> None:
        session = self._context.state().session
        indexing = self._codebase.warm_up(session.head, session.start.goal)
        await asyncio.gather(best_effort(self._start_loading()), best_effort(indexing))

    async def _start_loading(self) -> None:
        """A preload searches only if there are more memories than it shows."""
        if self._context.state().session.settings.memory is None:
            return
        candidates = selection.candidates(await self.knowledge(), self.project, self._context.session_id)
        if len(candidates) > selection.MAX_PRELOADED:
            await self._store.prepare_search(self.project)

    async def preload(self, request: AskPreload) -> Preload:
        began, head = asyncio.get_running_loop().time(), self._context.state().session.head
        indexed_by, answer_by = (began + request.seconds * share for share in (INDEXING_SHARE, SEARCHING_SHARE))

        async def code_map() -> str | None:
            if not request.with_code_map:
                return None
            await best_effort(self._codebase.index_for(head, request.about), indexed_by)
            tokens = int(request.tokens * quoting.MAP_SHARE * 0.8)
            return await self._codebase.map(head, request.about, tokens)

        knowledge = await self.knowledge()
        memories, mapped, patterns = await asyncio.gather(
            self._memories_for(knowledge, request.about, answer_by),
            best_effort(code_map(), answer_by),
            asyncio.to_thread(
                regexes.matching_patterns, knowledge.patterns_of(self.project), request.about, task_type(request.about)
            ),
        )
        advised = [tracked.pattern for tracked in patterns if tracked.good > tracked.bad][:SHOWN_PATTERNS]
        bullets, warnings = knowledge.playbook(self.project), self._context.state().warnings
        return quoting.preload(memories, bullets, advised, mapped or "", request.tokens, warnings)

    async def use(self, request: UseMemory) -> ToolResult:
        session, use = self._context.state().session, request.use
        tree = workspace.tree if (workspace := session.workspaces.get(request.workspace_id)) else session.head
        match use.tool:
            case "search_code":
                return ToolResult(output=await self._codebase.search(tree, SearchCode.model_validate(use.input).query))
            case "find_memory":
                return ToolResult(output=await self._find(use, FindMemory.model_validate(use.input).query))
            case "save_memory":
                return ToolResult(output=await self._save(use, SaveMemory.model_validate(use.input), tree))
        raise Refused("invalid", f"it has no handler for {use.tool}")

    async def _memories_for(self, knowledge: Knowledge, about: str, deadline: float) -> list[Memory]:
        candidates = selection.candidates(knowledge, self.project, self._context.session_id)
        ranked = None
        if len(candidates) > selection.MAX_PRELOADED:
            search = self._store.search(self.project, about, 2 * selection.MAX_PRELOADED, {})
            ranked, _ = await asyncio.gather(
                best_effort(search, deadline), best_effort(self._mark_stale(knowledge), deadline)
            )
        else:
            await best_effort(self._mark_stale(knowledge), deadline)
        chosen = selection.choose(candidates, [found.memory.memory_id for found in ranked or ()], about)
        return [knowledge.memories[memory.memory_id] for memory in chosen]

    async def _mark_stale(self, knowledge: Knowledge) -> None:
        """Records which memories' files have changed, and which are as they were again."""
        if not any(memory.versions for memory in knowledge.visible(self.project)):
            return
        head = self._context.state().session.head
        blobs = await self._codebase.blobs(head)
        async with self._store.writing:
            knowledge = await self.knowledge()
            stale, fresh = selection.staleness_changes(knowledge, self.project, self._context.session_id, blobs)
            if stale or fresh:
                await self._context.record([MemoriesChecked(tree=head, stale=stale, fresh=fresh)])
                await self.knowledge()

    async def _find(self, use: ToolUse, query: str) -> str:
        await self._mark_stale(await self.knowledge())
        found = await self._store.search(self.project, query, FOUND_MEMORIES, {})
        matches = tuple(Match(memory_id=each.memory.memory_id, similarity=each.similarity) for each in found)
        searched = MemorySearched(agent_id=use.agent_id, task_id=use.task_id, query=query, matches=matches)
        await self._context.record([searched])
        entries = [f"{quoting.entry(each.memory, 4000)} (match {each.match:.2f})" for each in found]
        return quoting.quoted([("The best matches", entries)]) or "Memory has nothing on that."

    async def _save(self, use: ToolUse, lesson: SaveMemory, tree: str) -> str:
        memory_id = self._context.state().lesson_ids[use.agent_id]
        files = tuple(dict.fromkeys(map(self._codebase.from_root, lesson.related_files)))
        versions = await self._codebase.versions(tree, files) if files else {}
        async with self._store.writing:
            knowledge = await self.knowledge()
            if not knowledge.knows(memory_id):
                saved = MemorySaved(
                    memory_id=memory_id,
                    project=self.project,
                    memory_type=lesson.memory_type,
                    content=lesson.content.strip(),
                    tags=lesson.tags,
                    files=files,
                    versions=versions,
                    task_id=use.task_id,
                    by=use.agent_id,
                )
                await self._context.record([knowledge.deduplicated(saved)])
                knowledge = await self.knowledge()
        return (
            "Memory already had that, and now has your word for it too." if memory_id in knowledge.merged else "Saved."
        )


async def best_effort(work: Awaitable[Result], deadline: float | None = None) -> Result | None:
    """None if it fails or is late. An agent is better off with part of an answer than with none."""
    try:
        async with asyncio.timeout_at(deadline):
            return await work
    except TimeoutError:
        return None
    except Exception:
        logger.exception("memory left out part of an answer")
        return None
