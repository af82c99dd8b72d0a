"""Stores the bases that sessions left unstored: those of 0.1.0, and those that were killed as they began."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.bases import own_name
from wakeline.contracts.session import BaseMoved, Repository, SessionStarted
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.bases import find_names
from wakeline.event_store.client import Log

logger = logging.getLogger(__name__)

MARK = "bases-looked-at"
"""A file in the cache with a log's id and the `seq` up to which its sessions have been tried."""


async def store_base(log: Log, cache: Path, repository: Repository) -> list[str]:
    """Gives the files that are too large to store."""
    # Imported here, because a host seldom needs git.
    from wakeline.services.workspace.git.clone import Clone
    from wakeline.services.workspace.snapshots.bases import store_bases

    return [] if shutil.which("git") is None else await store_bases(log, Clone(cache.resolve(), repository))


async def store_old_bases(log: Log, cache: Path, *, after: int = 0, until: int | None = None) -> None:
    events = log.read(after=after, until=until, types=(SessionStarted.WIRE, BaseMoved.WIRE))
    found = [each.event.repository async for each in events if isinstance(each.event, SessionStarted | BaseMoved)]
    repositories = {(each.root, each.roots): each for each in reversed(found)}.values()
    stored = await find_names(log, {own_name(root) for each in repositories for root in each.roots})
    for repository in repositories:
        if not all(own_name(root) in stored for root in repository.roots):
            await store_base(log, cache, repository)


async def catch_up(log: Log, cache: Path) -> None:
    """For a host that has just started. It goes on from where the last one got to."""
    try:
        page, after = await log.page(ReadEvents(limit=0)), 0
        with suppress(OSError, ValueError):
            log_id, seq = (cache / MARK).read_text().split()
            after = int(seq) if log_id == page.log_id else 0
        if after < page.head:
            await store_old_bases(log, cache, after=after, until=page.head)
            (cache / MARK).write_text(f"{page.log_id} {page.head}")
    except (Refused, Unavailable, OSError, ValueError):
        logger.exception("the bases of earlier sessions were not all stored")
