"""Answers the other services' requests for a tree's paths, texts, diffs and splits."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache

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
from wakeline.services.kit.git import printable
from wakeline.services.kit.service import Context
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.git import queries
from wakeline.services.workspace.git.clone import Entry
from wakeline.services.workspace.session_resources import SessionResources
from wakeline.services.workspace.split.trees import make_split

MAX_DIFF_FILES = 1000


class Reads:
    def __init__(self, context: Context[State], resources: SessionResources) -> None:
        self._context = context
        self._log = context.log
        self._resources = resources
        self._clone = resources.clone
        self._base_entries = lru_cache(maxsize=1)(self._clone.entries)
        self._splits: dict[tuple[Mix, str], str] = {}

    async def list_files(self, request: ListFiles) -> FileList:
        await self._resources.restore(request.tree)
        paths = await self._entries(request.tree)
        return FileList(paths=await self._log.put_text("".join(f"{printable(path)}\0" for path in paths)))

    async def read_files(self, request: ReadFiles) -> FileTexts:
        await self._resources.restore(request.tree)
        entries = await self._entries(request.tree)
        return await asyncio.to_thread(
            queries.texts, self._clone, entries, request.paths, self._log.secrets, request.as_documents
        )

    async def _entries(self, tree: str) -> Mapping[str, Entry]:
        """The base's are kept, since guidance is read from it while an agent waits."""
        is_base = tree == self._context.state().session.base
        return await asyncio.to_thread(self._base_entries if is_base else self._clone.entries, tree)

    async def list_blobs(self, request: ListBlobs) -> BlobIds:
        await self._resources.restore(request.tree)
        return await asyncio.to_thread(queries.blob_ids, self._clone, request.tree, request.offset)

    async def read_blobs(self, request: ReadBlobs) -> BlobTexts:
        await self._resources.restore()
        return await asyncio.to_thread(queries.blob_texts, self._clone, request.blobs, self._log.secrets)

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
            diff = await self.read_diff(mix)
            split = await asyncio.to_thread(make_split, self._clone, mix, diff, commands, self._log.secrets)
            self._splits[key] = await self._log.put_text(split.model_dump_json())
        return SplitStored(split=self._splits[key])
