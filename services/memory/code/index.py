"""Search over the trees of one repository. A file is read and parsed once for each blob id."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from wakeline.contracts.groups import in_groups
from wakeline.event_store.helper_process import HelperFailed, HelperProcess
from wakeline.services.kit import background
from wakeline.services.kit.grammars import grammar_for
from wakeline.services.kit.paths import DEFAULT_CLASSIFIER, PathClassifier
from wakeline.services.memory.code import ranking
from wakeline.services.memory.code.chunks import (
    FORMAT,
    MAX_CHARACTERS,
    is_wanted,
    packed_chunks_of,
)
from wakeline.services.memory.code.likely_paths import likely_paths
from wakeline.services.memory.code.ranking import BlobIds, CodeMatch, File, Ranking, is_source
from wakeline.services.memory.code.unpacking import CodeChunk, chunks_of, unpack
from wakeline.services.memory.search.disk_cache import DiskCache
from wakeline.services.memory.search.embedder import CHARACTERS, Embedder
from wakeline.services.memory.search.worker_thread import WorkerThread

Read = Callable[[Sequence[str]], Awaitable[Mapping[str, str | None]]]
"""Gives a tree's texts by path. It may leave out a file that is binary or huge."""

FILES_AT_ONCE = 100
CHUNKS_AT_ONCE = 512
MAP_MATCHES = 40
MAX_PARSERS = 4
FILES_PER_PARSER = 20
FILE_SECONDS = 10.0


class CodeIndex:
    def __init__(self, embedder: Embedder, cache: Path, *, embedding_delay: float = 0) -> None:
        """Embedding begins `embedding_delay` seconds after the first update, so as not to slow a session's start."""
        self._embedder = embedder
        self._embedding_delay = embedding_delay
        self._disk_cache = DiskCache(cache / f"chunks-{FORMAT}.sqlite")
        self._ranking, self._in_thread = Ranking(), WorkerThread("code")
        self._parsers = Parsers()
        self._updating = asyncio.Lock()
        self._unembedded: dict[int, CodeMatch] = {}
        self._filling: asyncio.Task[None] | None = None

    async def aclose(self) -> None:
        """The embedder stays open: it is the caller's."""
        await background.stop(self._filling)
        await self._parsers.stop()
        self._in_thread.close()

    async def update(self, tree: BlobIds, read: Read) -> None:
        """Makes a tree searchable by keyword and symbol. If it is cancelled or `read` fails, its progress is kept."""
        async with self._updating:
            new = await self._in_thread(self._unknown, tree)
            for files in in_groups(new, FILES_AT_ONCE):
                await self._index(files, read)
            await self._parsers.stop(keep=1)
            if self._embedder.status.state != "off" and (self._filling is None or self._filling.done()):
                self._filling = asyncio.create_task(self._fill())

    async def update_for(self, query: str, tree: BlobIds, read: Read, most: int) -> None:
        """The same if little is left to do. Otherwise only for the `most` files whose paths are nearest the query."""
        if len(await self._in_thread(self._unknown, tree, FILES_AT_ONCE + 1)) <= FILES_AT_ONCE:
            await self.update(tree, read)
        else:
            likely = await self._in_thread(lambda: {path: tree[path] for path in likely_paths(tree, query, most)})
            await self._index(await self._in_thread(self._unknown, likely), read)

    async def is_complete(self, tree: BlobIds) -> bool:
        return not await self._in_thread(self._unknown, tree, 1)

    async def matches(
        self,
        tree: BlobIds,
        query: str,
        limit: int = 8,
        sides: PathClassifier = DEFAULT_CLASSIFIER,
        *,
        as_hints: bool = False,
    ) -> list[CodeMatch]:
        """The best first, among those of the tree's files that `update` has reached."""
        if not query.strip():
            return []
        (vector,) = await self._embedder.embed([query], keep=False) if self._ranking.has_vectors else [None]
        return await self._in_thread(self._ranking.rank, tree, query, vector, limit, sides, as_hints)

    async def search(
        self,
        tree: BlobIds,
        query: str,
        *,
        limit: int = 8,
        characters: int = 6000,
        sides: PathClassifier = DEFAULT_CLASSIFIER,
    ) -> str:
        """The path, lines, symbol and a snippet of each match."""
        return await self._in_thread(ranking.results, await self.matches(tree, query, limit, sides), query, characters)

    async def map(
        self, tree: BlobIds, task: str, *, tokens: int = 600, sides: PathClassifier = DEFAULT_CLASSIFIER
    ) -> str:
        """The files and symbols that bear on a task. It is empty if none does."""
        return ranking.outline(await self.matches(tree, task, MAP_MATCHES, sides, as_hints=True), tokens)

    def _unknown(self, tree: BlobIds, most: int | None = None) -> list[File]:
        return list(
            islice((file for file in tree.items() if file not in self._ranking.files and is_wanted(file[0])), most)
        )

    async def _index(self, files: Sequence[File], read: Read) -> None:
        cached = await asyncio.to_thread(self._disk_cache.get, [_key(file) for file in files])
        unread = [file for file in files if _key(file) not in cached]
        texts = await read([path for path, _ in unread]) if unread else {}
        sources = {
            _key((path, blob)): (text, grammar_for(path))
            for path, blob in unread
            if (text := texts.get(path)) and len(text) <= MAX_CHARACTERS
        }
        results = zip(sources, await self._parsers.parse(list(sources.values())), strict=True)
        parsed = {key: packed for key, packed in results if packed is not None}

        def chunks(key: str) -> list[CodeChunk]:
            if packed := cached.get(key) or parsed.get(key):
                return unpack(packed)
            return chunks_of(sources[key][0], None) if key in sources else []

        def add() -> None:
            self._disk_cache.put(parsed)
            new = [file for file in files if file not in self._ranking.files]  # Another update may have been quicker.
            self._unembedded |= self._ranking.add({file: chunks(_key(file)) for file in new})

        await self._in_thread(add)

    def _take_unembedded(self) -> list[tuple[int, CodeMatch]]:
        """Source comes before tests and prose, because a large repository may take several sessions."""
        taken, self._unembedded = self._unembedded, {}
        sources = {path for path in {match.path for match in taken.values()} if is_source(path)}
        return sorted(taken.items(), key=lambda each: each[1].path not in sources)

    async def _fill(self) -> None:
        await asyncio.sleep(self._embedding_delay)
        self._embedding_delay = 0
        while waiting := await self._in_thread(self._take_unembedded):
            self._embedder.start()  # Queries need it, even if every chunk's vector is cached.
            missing: dict[int, str] = {}
            for group in in_groups(waiting, CHUNKS_AT_ONCE):
                texts = {row: _described(match) for row, match in group}
                cached = zip(texts, await self._embedder.cached(list(texts.values())), strict=True)
                found = {row: vector for row, vector in cached if vector is not None}
                await self._in_thread(self._ranking.set_vectors, found)
                missing |= {row: text for row, text in texts.items() if row not in found}
            rows = list(missing)
            async for vectors in self._embedder.fill(list(missing.values())):
                await self._in_thread(self._ranking.set_vectors, {rows[at]: vector for at, vector in vectors.items()})


def _key(file: File) -> str:
    path, blob = file
    return f"{blob} {grammar_for(path)}"


def _described(match: CodeMatch) -> str:
    return f"{match.path} {match.chunk.symbol}\n{match.chunk.text[: 2 * CHARACTERS]}"


class Parsers:
    """Helper processes, because tree-sitter holds the GIL, for many seconds on some files."""

    def __init__(self) -> None:
        count = min(MAX_PARSERS, os.cpu_count() or 1)
        self._processes = [HelperProcess("the parser", os.environ, stop_on_cancel=True) for _ in range(count)]

    async def parse(self, sources: Sequence[tuple[str, str | None]]) -> list[bytes | None]:
        """For each text and its language, the packed chunks, or None if the parser crashed or took too long."""
        packed: list[bytes | None] = [None] * len(sources)
        waiting = iter(enumerate(sources))

        async def work(process: HelperProcess) -> None:
            for at, source in waiting:
                with suppress(TimeoutError, HelperFailed):
                    async with asyncio.timeout(FILE_SECONDS):
                        packed[at] = await process.call(packed_chunks_of, *source)

        async with asyncio.TaskGroup() as group:
            for process in self._processes[: 1 + len(sources) // FILES_PER_PARSER]:
                group.create_task(work(process))
        return packed

    async def stop(self, *, keep: int = 0) -> None:
        for process in self._processes[keep:]:
            await process.stop()
