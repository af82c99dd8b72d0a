"""Answers the other services' requests for a tree's paths, texts, diffs and splits."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from wakeline.contracts.project_commands import Commands
from wakeline.contracts.split import SplitChange, SplitStored
from wakeline.contracts.trees import (
    BlobIds,
    BlobTexts,
    FileList,
    FileTexts,
    ListBlobs,
    ListFiles,
    ReadBlobs,
    ReadDiff,
    ReadFiles,
)
from wakeline.contracts.workspace import Diff, Mix
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.kit.service import Context
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.git import queries
from wakeline.services.workspace.session_resources import SessionResources
from wakeline.services.workspace.split.trees import make_split

MAX_DIFF_FILES = 1000

Result = TypeVar("Result")


class Reads:
    def __init__(self, context: Context[State], resources: SessionResources) -> None:
        self._context = context
        self._log = context.log
        self._resources = resources
        self._clone = resources.clone
        self._splitting = asyncio.Lock()
        self._splits: dict[tuple[Mix, str], str] = {}

    async def list_files(self, request: ListFiles) -> FileList:
        return await self._read(
            request.tree, lambda _: queries.paths(self._clone.entries(request.tree), request.offset)
        )

    async def read_files(self, request: ReadFiles) -> FileTexts:
        def texts(git: Git) -> FileTexts:
            entries = self._clone.entries(request.tree)
            return queries.texts(git, entries, request.paths, self._log.secrets, request.as_documents)

        return await self._read(request.tree, texts)

    async def list_blobs(self, request: ListBlobs) -> BlobIds:
        return await self._read(
            request.tree, lambda _: queries.blob_ids(self._clone.entries(request.tree), request.offset)
        )

    async def read_blobs(self, request: ReadBlobs) -> BlobTexts:
        base = self._clone.repository.base_tree
        return await self._read(base, lambda git: queries.blob_texts(git, request.blobs, self._log.secrets))

    async def _read(self, tree: str, query: Callable[[Git], Result]) -> Result:
        """Until the clone is made, the base is read in the user's repository, so that no agent waits for that."""
        is_early = tree == self._clone.repository.base_tree and not self._resources.is_ready
        if is_early and await asyncio.to_thread(self._clone.base_in_checkout) is not None:
            with suppress(GitFailed):
                return await asyncio.to_thread(query, self._clone.user)
        await self._resources.restore(tree)
        return await asyncio.to_thread(query, self._clone.git)

    async def read_diff(self, request: ReadDiff | Mix) -> Diff:
        await self._resources.restore(request.before, request.after)
        files = await asyncio.to_thread(queries.diff, self._clone, request.before, request.after, self._log.secrets)
        return Diff(
            files=tuple(file for file, _ in files[:MAX_DIFF_FILES]),
            file_count=len(files),
            patch=await self._log.put_text("".join(patch for _, patch in files)),
        )

    async def split(self, request: SplitChange | Mix) -> SplitStored:
        """Afterwards the clone has each tree that the split names."""
        mix, commands = Mix(before=request.before, after=request.after), self._context.state().session.commands
        if (key := (mix, commands.model_dump_json())) not in self._splits:
            # One at a time, so that tasks which end together leave the threads to those that are still at work.
            async with self._splitting:
                self._splits[key] = self._splits.get(key) or await self._store_split(mix, commands)
        return SplitStored(split=self._splits[key])

    async def _store_split(self, mix: Mix, commands: Commands) -> str:
        diff = await self.read_diff(mix)
        split = await asyncio.to_thread(make_split, self._clone, mix, diff, commands, self._log.secrets)
        return await self._log.put_text(split.model_dump_json())
