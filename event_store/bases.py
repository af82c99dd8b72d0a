"""The client's side of storing and reading bases, whose many small blobs travel in batches."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from wakeline.contracts.bases import BaseListing, ObjectPage, StoredObject, imported_session_name, listing_names
from wakeline.contracts.groups import in_groups
from wakeline.contracts.store import (
    CHUNK_BYTES,
    MAX_BATCH,
    FindMissing,
    FindNames,
    GetFirstChunks,
    NameBlobs,
    PutBlobs,
)
from wakeline.event_store.client import Log

PUTS_AT_ONCE = 4
"""The store commits these together. Many more would keep an agent's step waiting behind them."""

Item = TypeVar("Item")


class Base(NamedTuple):
    root: str
    """A commit or a tree."""
    folder: str
    """Empty, or a submodule's path with a slash at its end."""
    digest: str
    listing: BaseListing


class Content(NamedTuple):
    content: bytes
    is_purged: bool


async def find_base(log: Log, root: str, folder: str = "") -> Base | None:
    found = await find_names(log, listing_names(root))
    digest = next((found[name] for name in listing_names(root) if name in found), None)
    return Base(root, folder, digest, BaseListing.model_validate_json(await log.get(digest))) if digest else None


async def find_bases(log: Log, roots: Iterable[str]) -> list[Base]:
    """The stored bases among these roots, and those of their submodules."""
    bases: dict[str, Base] = {}
    wanted = [(root, "") for root in roots]
    for root, folder in wanted:
        if root not in bases and (base := await find_base(log, root, folder)):
            bases[root] = base
            wanted += [(commit, f"{folder}{path}/") for path, commit in base.listing.submodules.items()]
    return list(bases.values())


async def imported_among(log: Log, session_ids: Iterable[str]) -> set[str]:
    """Which of these sessions were imported. An archive may name any folder, so theirs are not read unasked."""
    names = {imported_session_name(each): each for each in session_ids}
    return {names[name] for name in await find_names(log, names)}


async def objects_of(log: Log, listing: BaseListing) -> list[StoredObject]:
    pages = [page.content async for batch in get_all(log, listing.pages) for page in batch]
    return await asyncio.to_thread(
        lambda: [each for page in pages for each in ObjectPage.model_validate_json(page).objects]
    )


async def get_all(log: Log, digests: Sequence[str]) -> AsyncIterator[list[Content]]:
    """The blobs' contents, in order and in batches."""
    done = 0
    while asked := tuple(digests[done : done + MAX_BATCH]):
        chunks = (await log.ask(GetFirstChunks(digests=asked))).chunks
        pairs = zip(asked, chunks, strict=False)
        yield [Content(await log.get_rest(digest, first), first.stand_in is not None) for digest, first in pairs]
        done += len(chunks)


async def get_present(log: Log, digests: Iterable[str]) -> dict[str, bytes]:
    """The blobs that the store has among these, by digest. Purged ones are left out."""
    found: dict[str, bytes] = {}
    for batch in batches(digests):
        present = set(batch) - set((await log.ask(FindMissing(among=tuple(batch)))).digests)
        found |= {digest: await log.get(digest) for digest in present if not await log.is_purged(digest)}
    return found


async def put_missing(log: Log, contents: Mapping[str, bytes], compressed: Mapping[str, bytes] | None = None) -> None:
    """Stores those of the blobs, given by digest, that the store lacks. Some may be at hand `compressed` too."""

    def compress(digests: Iterable[str]) -> list[bytes]:
        return [(compressed or {}).get(each) or zlib.compress(contents[each]) for each in digests]

    for digests in batches(contents):
        missing = (await log.ask(FindMissing(among=tuple(digests)))).digests
        small = await asyncio.to_thread(compress, [each for each in missing if len(contents[each]) <= CHUNK_BYTES])
        for group in in_groups(batches(small, len, CHUNK_BYTES), PUTS_AT_ONCE):
            await asyncio.gather(*(log.ask(PutBlobs(compressed=tuple(batch))) for batch in group))
        for large in (contents[each] for each in missing if len(contents[each]) > CHUNK_BYTES):
            await log.put(large)


async def find_names(log: Log, names: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for batch in batches(names):
        found |= (await log.ask(FindNames(names=tuple(batch)))).names
    return found


async def give_names(log: Log, names: Mapping[str, str]) -> None:
    for batch in batches(names.items()):
        await log.ask(NameBlobs(names=dict(batch)))


def batches(items: Iterable[Item], size: Callable[[Item], int] = lambda _: 0, room: int = 0) -> Iterator[list[Item]]:
    """An item that is larger than `room` is a batch of its own."""
    batch: list[Item] = []
    used = 0
    for item in items:
        if batch and (len(batch) == MAX_BATCH or used + size(item) > room):
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += size(item)
    if batch:
        yield batch
