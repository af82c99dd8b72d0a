"""Stores the bases that sessions left unstored: those of 0.1.0, and those that were killed as they began."""

import asyncio
import logging
import shutil
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from wakeline.contracts.base import Done, Refused, Reply, Request, Unavailable
from wakeline.contracts.bases import StoreOldBases, own_name
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import BaseMoved, SessionEnded, SessionStarted, needs_its_base
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.bases import find_names, imported_among
from wakeline.event_store.client import LONG_SECONDS, Log

logger = logging.getLogger(__name__)

CHECKPOINT = "bases-looked-at"
"""A file in the cache with a log's id and the `seq` up to which its sessions have been tried."""
SESSIONS_PER_PAGE = 10
WITH_A_BASE = (SessionStarted.WIRE, BaseMoved.WIRE)


async def store_base(log: Log, cache: Path, repository: Repository) -> list[str]:
    """Put the files of a repository's base in the store. Gives those that are too large to store."""
    # Imported here, because a host seldom needs git.
    from wakeline.services.workspace.git.clone import Clone
    from wakeline.services.workspace.snapshots.bases import store_bases

    return [] if shutil.which("git") is None else await store_bases(log, Clone(cache.resolve(), repository))


async def store_old_bases(log: Log, cache: Path, envelopes: Iterable[Envelope], *, only_needed: bool = False) -> None:
    events = ((each.session_id, each.event) for each in envelopes if each.type in WITH_A_BASE)
    found = [(id, event.repository) for id, event in events if isinstance(event, SessionStarted | BaseMoved)]
    imported = await imported_among(log, (id for id, _ in found))
    own = [(id, each) for id, each in found if id not in imported]
    stored = set(await find_names(log, {own_name(root) for _, each in own for root in each.roots}))
    tried = set()
    for id, repository in own:
        if stored.issuperset(map(own_name, repository.roots)) or (repository.root, repository.roots) in tried:
            continue
        if not only_needed or needs_its_base(await _ending(log, id)):
            tried.add((repository.root, repository.roots))
            await store_base(log, cache, repository)


async def _ending(log: Log, session_id: str) -> SessionEnded | None:
    events = [each.event async for each in log.read(session_id=session_id, types=(SessionEnded.WIRE,))]
    return next((each for each in reversed(events) if isinstance(each, SessionEnded)), None)


def serve_old_bases(log: Log, cache: Path, catching_up: asyncio.Task[None]) -> AbstractAsyncContextManager[None]:
    async def store(request: StoreOldBases) -> Done:
        found = [each for id in request.session_ids async for each in log.read(session_id=id, types=WITH_A_BASE)]
        await store_old_bases(log, cache, found)
        if request.until_idle:
            await asyncio.wait([catching_up])
        return Done()

    return log.bus.serve(StoreOldBases, store)


async def store_bases_and_erase(log: Log, cache: Path, request: Request[Reply]) -> Reply:
    """A base that was stored afterwards would bring erased content back, and the cache may have its only copy."""
    await log.bus.ask(StoreOldBases(session_ids=(), until_idle=True), timeout=LONG_SECONDS)
    await store_old_bases(log, cache, [each async for each in log.read(types=WITH_A_BASE)])
    return await log.bus.ask(request, timeout=LONG_SECONDS)


async def catch_up(log: Log, cache: Path) -> None:
    """Store the missing bases when a host starts. It goes on from the checkpoint, so each session is tried once."""
    try:
        now, after = await log.page(ReadEvents(limit=0)), 0
        with suppress(OSError, ValueError):
            log_id, seq = (cache / CHECKPOINT).read_text().split()
            after = int(seq) if log_id == now.log_id else 0
        while after < now.head:
            page = await log.page(ReadEvents(after=after, until=now.head, types=WITH_A_BASE, limit=SESSIONS_PER_PAGE))
            await store_old_bases(log, cache, page.envelopes, only_needed=True)
            after = page.envelopes[-1].seq if page.more else now.head
            (cache / CHECKPOINT).write_text(f"{now.log_id} {after}")
    except (Refused, Unavailable, OSError, ValueError):
        logger.exception("the bases of earlier sessions were not all stored")
