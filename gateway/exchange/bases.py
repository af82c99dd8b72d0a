"""Exports and imports the files of sessions' base commits, so that an archive needs no repository."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from wakeline.contracts.bases import BaseListing, ObjectPage, StoredObject, imported_name
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import BaseMoved, SessionStarted
from wakeline.event_store.bases import Base, find_bases, get_all, give_names, objects_of, put_missing
from wakeline.event_store.client import Log

LINE_BYTES = 100
"""The size of a blob's line in an archive, without its content."""


@dataclass(frozen=True)
class Bases:
    listings: dict[str, str] = field(default_factory=dict)
    """Maps each base's commit or tree to the digest of the blob that lists its files."""
    blobs: dict[str, bytes] = field(default_factory=dict)


async def gather(log: Log, envelopes: Iterable[Envelope], room: int) -> tuple[Bases, list[str]]:
    """Reads as many of the sessions' bases as fit in `room` bytes. Also gives a sentence for each that is left out."""
    repositories = [each.event.repository for each in envelopes if isinstance(each.event, SessionStarted | BaseMoved)]
    gathered, notes = Bases(), []
    for base in await find_bases(log, (root for each in reversed(repositories) for root in each.roots)):
        try:
            blobs, room = await _blobs(log, base, gathered.blobs, room)
        except _LeftOut as cause:
            notes.append(f"The files of the base {base.root[:12]} are left out, because {cause}.")
        else:
            gathered.listings[base.root] = base.digest
            gathered.blobs.update(blobs)
            notes += [
                f"{base.folder}{path} is left out, because it was too large to store."
                for path in base.listing.too_large
            ]
    wanted = dict.fromkeys(each.users_commit for each in repositories if each.roots and each.users_commit)
    lost = [root for root in wanted if root not in gathered.listings and not await find_bases(log, [root])]
    notes += [f"The files of the base {root[:12]} are left out, because they were never stored." for root in lost]
    return gathered, list(dict.fromkeys(notes))


class _LeftOut(Exception):
    pass


async def _blobs(log: Log, base: Base, known: Mapping[str, bytes], room: int) -> tuple[dict[str, bytes], int]:
    named = (base.digest, *base.listing.pages, *(each.content for each in await objects_of(log, base.listing)))
    digests = [digest for digest in dict.fromkeys(named) if digest not in known]
    contents, room = [], room - 2 * LINE_BYTES  # For the base's entry in the archive's header.
    async for batch in get_all(log, digests):
        if any(each.is_purged for each in batch):
            raise _LeftOut("a secret was purged from them")
        contents += [each.content for each in batch]
        if (room := room - sum(len(each.content) * 4 // 3 + LINE_BYTES for each in batch)) < 0:
            raise _LeftOut("the archive would be too large to import")
    return dict(zip(digests, contents, strict=True)), room


def from_archive(listings: Mapping[str, str], blobs: Mapping[str, bytes]) -> Bases:
    """Picks the bases' blobs from all those of an archive. Raises `ValueError` if one is missing."""
    try:
        named = {*listings.values(), *_pages(listings, blobs), *(each.content for each in _objects(listings, blobs))}
        return Bases(dict(listings), {digest: blobs[digest] for digest in named})
    except KeyError as missing:
        raise ValueError(f"a base needs blob {missing.args[0][:12]}, which is missing") from None


def files(bases: Bases) -> set[tuple[str, str]]:
    """The path and the digest of each version of each file. A commit is included, for its message."""
    objects = _objects(bases.listings, bases.blobs)
    return {(each.path or "a base's commit", each.content) for each in objects if each.kind != "tree"}


def _objects(listings: Mapping[str, str], blobs: Mapping[str, bytes]) -> Iterator[StoredObject]:
    return (each for page in _pages(listings, blobs) for each in ObjectPage.model_validate_json(blobs[page]).objects)


def _pages(listings: Mapping[str, str], blobs: Mapping[str, bytes]) -> set[str]:
    return {page for digest in listings.values() for page in BaseListing.model_validate_json(blobs[digest]).pages}


async def store(log: Log, bases: Bases) -> None:
    await put_missing(log, bases.blobs)
    await give_names(log, {imported_name(root): digest for root, digest in bases.listings.items()})
