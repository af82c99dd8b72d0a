"""Stores a base commit's files, and restores them. Each git object is stored once, whichever sessions need it."""

import asyncio
import hashlib
import logging
import os
import tempfile
import zlib
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from wakeline.contracts.base import digest_of
from wakeline.contracts.bases import MAX_BASE_BYTES, MAX_FILE_BYTES, BaseListing, ObjectPage, StoredObject, own_name
from wakeline.event_store import bases
from wakeline.event_store.client import Log
from wakeline.services.kit.git import Git, GitFailed, GitObject, lines, printable
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.objects import id_of, pack_header, packed, unpacked
from wakeline.services.workspace.snapshots.pace import Pace

logger = logging.getLogger(__name__)

OBJECTS_PER_PAGE = 128
READ_BYTES = 16 * 2**20


class _Inventory(NamedTuple):
    pages: dict[str, list[GitObject]]
    """A page's name is a digest of its ids and paths, so a stored page is found without reading its files."""
    submodules: dict[str, str]
    too_large: list[str]


class _Read(NamedTuple):
    digest: str
    content: bytes
    compressed: bytes


async def store_bases(log: Log, clone: Clone, pace: Pace | None = None) -> list[str]:
    """Store the bases, from the checkout or else the clone. Returns the files that are too large to store."""
    too_large = []
    for root in dict.fromkeys(root for base in clone.bases for root in base.roots):
        too_large += await _store_with_submodules(log, root, clone.user, clone.git, pace or Pace())
    return list(dict.fromkeys(too_large))


async def _store_with_submodules(log: Log, root: str, user: Git, private: Git, pace: Pace) -> list[str]:
    digest = (await bases.find_names(log, [own_name(root)])).get(own_name(root))
    stored = BaseListing.model_validate_json(await log.get(digest)) if digest else None
    listing = stored or await _store(log, root, user, pace) or await _store(log, root, private, pace)
    if listing is None:
        return []
    too_large = list(listing.too_large)
    for path, commit in listing.submodules.items():
        inner = await _store_with_submodules(log, commit, Git.of_user(user.folder / path), private, pace)
        too_large += [f"{path}/{name}" for name in inner]
    if not stored:
        # The name is given last, since a base that has one is taken to be completely stored.
        await bases.give_names(log, {own_name(root): await log.put(listing.model_dump_json().encode())})
    return too_large


async def _store(log: Log, root: str, git: Git, pace: Pace) -> BaseListing | None:
    """Store the pages that are new. A page is named only once it is complete, so this can be cut off and repeated."""
    try:
        if not await asyncio.to_thread(git.has_files_of, root):
            return None
        inventory = await asyncio.to_thread(_take_inventory, git, root)
        pages = await bases.find_names(log, inventory.pages)
        new = {name: page for name, page in inventory.pages.items() if name not in pages}
        pages |= await _store_pages(log, git, new, pace)
    except GitFailed as error:
        logger.warning("%s cannot be stored from %s: %s", root, git.folder, error)
        return None
    digests = tuple(pages[name] for name in inventory.pages)
    return BaseListing(pages=digests, submodules=inventory.submodules, too_large=tuple(inventory.too_large))


async def _store_pages(log: Log, git: Git, pages: dict[str, list[GitObject]], pace: Pace) -> dict[str, str]:
    digests: dict[str, str] = {}
    names: dict[str, str] = {}
    unnamed = deque(pages)
    objects = {each.id: each for page in pages.values() for each in page}
    async with aclosing(_read_ahead(git, objects.values())) as reads:
        async for read in reads:
            compressed = {each.digest: each.compressed for each in read.values()}
            async for piece in pace.pieces({each.digest: each.content for each in read.values()}):
                await bases.put_missing(log, piece, compressed)
            digests |= {id: each.digest for id, each in read.items()}
            texts = {}
            while unnamed and all(each.id in digests for each in pages[unnamed[0]]):
                name = unnamed.popleft()
                texts[name] = _page_text(pages[name], digests)
            names |= await _name_pages(log, texts)
    return names


async def _name_pages(log: Log, texts: dict[str, bytes]) -> dict[str, str]:
    await bases.put_missing(log, {digest_of(text): text for text in texts.values()})
    names = {name: digest_of(text) for name, text in texts.items()}
    await bases.give_names(log, names)
    return names


async def _read_ahead(git: Git, objects: Iterable[GitObject]) -> AsyncGenerator[dict[str, _Read]]:
    """In batches. Each is read while the one before it is stored."""
    readings: deque[asyncio.Task[dict[str, _Read]]] = deque()
    try:
        for batch in bases.batches(objects, lambda each: each.size or 0, READ_BYTES):
            readings.append(asyncio.create_task(asyncio.to_thread(_read, git, batch)))
            if len(readings) > 1:
                yield await readings.popleft()
        while readings:
            yield await readings.popleft()
    finally:
        for reading in readings:
            reading.cancel()


def _page_text(page: Iterable[GitObject], digests: dict[str, str]) -> bytes:
    objects = (StoredObject(kind=each.kind, path=printable(each.path), content=digests[each.id]) for each in page)
    return ObjectPage(objects=tuple(objects)).model_dump_json().encode()


def _read(git: Git, objects: Sequence[GitObject]) -> dict[str, _Read]:
    """By id. They are read as a pack, since git has most of them compressed just as the store keeps them.

    The ids are checked here. git does not do that, and a damaged copy would stay in the store for good.
    """
    whole = ("--stdout", "-q", "--window=0", "--no-reuse-delta", "--compression=1")
    pack = git.run("pack-objects", *whole, stdin=lines(each.id for each in objects))
    algorithm = "sha1" if len(objects[0].id) == 40 else "sha256"
    found = {
        id_of(kind, content, algorithm): _Read(digest_of(content), content, compressed)
        for kind, content, compressed in unpacked(pack)
    }
    if damaged := [each.id for each in objects if each.id not in found]:
        raise GitFailed(f"object {damaged[0]} is damaged")
    return found


def _take_inventory(git: Git, root: str) -> _Inventory:
    top, objects, submodules = list(dict.fromkeys(git.existing([root, f"{root}^{{tree}}"]))), [], {}
    for each in git.objects_in(root):
        if each.kind == "commit":
            submodules[printable(each.path)] = each.id
        else:
            objects.append(each)
    too_large = over_the_limits({each.id: each.size or 0 for each in objects})
    pages = [top, *_paged(each for each in objects if each.id not in too_large)]
    left_out = [printable(each.path) for each in objects if each.id in too_large]
    return _Inventory({_page_name(page): page for page in pages}, submodules, left_out)


def over_the_limits(sizes: dict[str, int]) -> set[str]:
    """The objects to leave out, the largest first, so that the rest fits the limits."""
    total, left_out = sum(sizes.values()), set()
    for id in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if total <= MAX_BASE_BYTES and sizes[id] <= MAX_FILE_BYTES:
            break
        total -= sizes[id]
        left_out.add(id)
    return left_out


def _paged(objects: Iterable[GitObject]) -> Iterator[list[GitObject]]:
    """Where a page ends depends only on its last path, so a new file changes no page but its own."""
    page = []
    for each in objects:
        page.append(each)
        if zlib.crc32(os.fsencode(each.path)) % OBJECTS_PER_PAGE == 0:
            yield page
            page = []
    if page:
        yield page


def _page_name(page: Iterable[GitObject]) -> str:
    return "page/" + digest_of(os.fsencode("".join(f"{each.id} {each.path}\0" for each in page)))


async def restore_base(log: Log, clone: Clone, listing: BaseListing) -> dict[str, str]:
    """Put a base's objects into the clone. Returns, by path, the blobs that replace files changed by a purge."""
    objects = await bases.objects_of(log, listing)
    distinct = list({(each.kind, each.content): each for each in objects}.values())
    waiting, replacements = iter(distinct), dict[str, str]()
    with tempfile.TemporaryFile(dir=clone.path) as pack:
        checksum = hashlib.new(clone.object_format)

        def write(entries: Iterable[bytes]) -> None:
            for entry in entries:
                pack.write(entry)
                checksum.update(entry)

        write([pack_header(len(distinct))])
        async for batch in bases.get_all(log, [each.content for each in distinct]):
            pairs = list(zip(batch, waiting, strict=False))
            replacements |= {each.content: clone.blob_id(got.content) for got, each in pairs if got.is_purged}
            entries = (packed("blob" if got.is_purged else each.kind, got.content) for got, each in pairs)
            await asyncio.to_thread(write, entries)
        pack.write(checksum.digest())
        pack.seek(0)
        await asyncio.to_thread(clone.add_pack, pack)
    return {each.path: replacements[each.content] for each in objects if each.content in replacements}
