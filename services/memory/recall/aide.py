"""Memory's answers to one session's agents: their preloads, and the three tools."""

import asyncio

from wakeline.contracts.agent import ToolUse
from wakeline.contracts.memory import Match, MemoriesChecked, MemoryOpened, MemorySaved, MemorySearched
from wakeline.contracts.recall import AskPreload, Preload, ToolResult, UseMemory
from wakeline.contracts.remembered import Memory
from wakeline.contracts.tools import FindMemory, SaveMemory, SearchCode
from wakeline.services.kit.service import Context
from wakeline.services.memory.library import matching
from wakeline.services.memory.library.fold import Library
from wakeline.services.memory.library.keeper import Keeper
from wakeline.services.memory.library.wording import task_type
from wakeline.services.memory.recall import quoting, recollection
from wakeline.services.memory.recall.codebase import Codebase
from wakeline.services.memory.recall.effort import at_best
from wakeline.services.memory.state import State

FOUND_MEMORIES = 5
SHOWN_PATTERNS = 3
PREPARING_SHARE = 0.4
SEARCHING_SHARE = 0.85
"""Of an agent's patience: when to stop waiting for the code index, and when to answer with what there is."""


class Aide:
    def __init__(self, context: Context[State], keeper: Keeper, codebase: Codebase) -> None:
        self._context = context
        self._keeper = keeper
        self._codebase = codebase
        self._repository = context.state().session.start.repository
        self._opening = asyncio.Lock()
        self.project = self._repository.identity

    async def library(self) -> Library:
        """From the first call on, what this session records counts."""
        async with self._opening:
            library = await self._keeper.library()
            if self._context.session_id in library.sessions:
                return library
            opened = MemoryOpened(session=self._context.session_id, project=self.project, root=self._repository.root)
            return await self._keeper.record(opened)

    async def warm_up(self) -> None:
        await asyncio.gather(at_best(self.library()), at_best(self._codebase.index(self._context.state().head)))

    async def preload(self, request: AskPreload) -> Preload:
        began, head = asyncio.get_running_loop().time(), self._context.state().head
        prepared, searched = (began + request.seconds * share for share in (PREPARING_SHARE, SEARCHING_SHARE))

        async def code_map() -> str | None:
            if not request.with_code_map:
                return None
            await at_best(self._codebase.index(head), prepared)
            tokens = int(request.tokens * quoting.MAP_SHARE * 0.8)
            return await self._codebase.map(head, request.about, tokens)

        library = await self.library()
        memories, mapped, patterns = await asyncio.gather(
            self._recall(library, request.about, searched),
            at_best(code_map(), searched),
            asyncio.to_thread(
                matching.fitting, library.patterns_of(self.project), request.about, task_type(request.about)
            ),
        )
        habits = [kept.pattern for kept in patterns if kept.good > kept.bad][:SHOWN_PATTERNS]
        return quoting.preload(memories, library.playbook(self.project), habits, mapped or "", request.tokens)

    async def use(self, request: UseMemory) -> ToolResult:
        state, use = self._context.state(), request.use
        tree = state.trees.get(request.workspace_id, state.head)
        match use.tool:
            case "search_code":
                return ToolResult(output=await self._codebase.search(tree, SearchCode.model_validate(use.input).query))
            case "find_memory":
                return ToolResult(output=await self._find(use, FindMemory.model_validate(use.input).query))
        return ToolResult(output=await self._save(use, SaveMemory.model_validate(use.input), tree))

    async def _recall(self, library: Library, about: str, deadline: float) -> list[Memory]:
        candidates = recollection.candidates(library, self.project, self._context.session_id)
        ranked = None
        if len(candidates) > recollection.MAX_PRELOADED:
            search = self._keeper.search(self.project, about, 2 * recollection.MAX_PRELOADED, {})
            ranked, _ = await asyncio.gather(at_best(search, deadline), at_best(self._check(library), deadline))
        else:
            await at_best(self._check(library), deadline)
        chosen = recollection.choose(candidates, [found.memory.memory_id for found in ranked or ()], about)
        return [library.memories[memory.memory_id] for memory in chosen]

    async def _check(self, library: Library) -> None:
        """Mark the memories whose files are not as they were."""
        if not any(memory.versions for memory in library.visible(self.project)):
            return
        head = self._context.state().head
        blobs = await self._codebase.blobs(head)
        async with self._keeper.writing:
            library = await self.library()
            stale, fresh = recollection.changes(library, self.project, self._context.session_id, blobs)
            if stale or fresh:
                await self._context.record([MemoriesChecked(tree=head, stale=stale, fresh=fresh)])
                await self.library()

    async def _find(self, use: ToolUse, query: str) -> str:
        await self._check(await self.library())
        found = await self._keeper.search(self.project, query, FOUND_MEMORIES, {})
        matches = tuple(Match(memory_id=each.memory.memory_id, similarity=each.similarity) for each in found)
        searched = MemorySearched(agent_id=use.agent_id, task_id=use.task_id, query=query, matches=matches)
        await self._context.record([searched])
        entries = [f"{quoting.entry(each.memory, 4000)} (similarity {each.similarity:.2f})" for each in found]
        return quoting.quoted([("The best matches", entries)]) or "Memory has nothing on that."

    async def _save(self, use: ToolUse, lesson: SaveMemory, tree: str) -> str:
        memory_id = self._context.state().saving[use.agent_id]
        files = tuple(dict.fromkeys(map(self._codebase.from_root, lesson.related_files)))
        versions = await self._codebase.versions(tree, files) if files else {}
        async with self._keeper.writing:
            library = await self.library()
            if not library.knows(memory_id):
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
                await self._context.record([library.merging(saved)])
                library = await self.library()
        return "Memory already had that, and now has your word for it too." if memory_id in library.merged else "Saved."
