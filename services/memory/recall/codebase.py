"""A session's trees as memory sees them: which files they hold, and the code in those."""

import asyncio
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from wakeline.services.kit.paths import Sides
from wakeline.services.kit.service import Context
from wakeline.services.kit.trees import Tree
from wakeline.services.memory.code.index import CodeIndex
from wakeline.services.memory.recall.effort import at_best
from wakeline.services.memory.state import State

KEPT_TREES = 8
INDEXING_SECONDS = 20


class Codebase:
    def __init__(self, context: Context[State], code: CodeIndex) -> None:
        self._context = context
        self._code = code
        self._repository = context.state().session.start.repository
        self._listings: dict[str, dict[str, str]] = {}

    @property
    def _sides(self) -> Sides:
        return self._context.state().session.sides

    async def index(self, tree: str) -> bool:
        sources = await self._sources(tree)
        await self._code.update(sources, partial(self._read, Tree(self._context, tree), sources))
        return True

    async def search(self, tree: str, query: str) -> str:
        is_whole = await at_best(self.index(tree), asyncio.get_running_loop().time() + INDEXING_SECONDS)
        found = await self._code.search(await self._sources(tree), query, sides=self._sides)
        return found if is_whole else f"{found}\n\nSome files are not indexed yet. Grep reads them all."

    async def map(self, tree: str, about: str, tokens: int) -> str:
        return await self._code.map(await self._sources(tree), about, tokens=tokens, sides=self._sides)

    async def blobs(self, tree: str) -> dict[str, str]:
        blobs = self._listings.pop(tree, None) or await Tree(self._context, tree).blobs()
        self._listings = dict([*self._listings.items(), (tree, blobs)][-KEPT_TREES:])
        return blobs

    async def versions(self, tree: str, paths: Iterable[str]) -> dict[str, str]:
        blobs = await self.blobs(tree)
        return {path: blobs[path] for path in paths if path in blobs}

    def from_root(self, path: str) -> str:
        root = self._repository.root
        return posixpath.normpath(posixpath.join(root, self._repository.folder, path)).removeprefix(f"{root}/")

    async def _read(self, tree: Tree, sources: Mapping[str, str], paths: Sequence[str]) -> dict[str, str | None]:
        texts = await tree.blob_texts(sources[path] for path in paths)
        return {path: texts.get(sources[path]) for path in paths}

    async def _sources(self, tree: str) -> dict[str, str]:
        """As an agent names them, from its working folder."""
        prefix, blobs = posixpath.join(self._repository.folder, ""), await self.blobs(tree)
        return {path.removeprefix(prefix): blob for path, blob in blobs.items() if path.startswith(prefix)}
