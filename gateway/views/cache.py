"""The gateway's one cache of sessions.

Each read first folds the events that were stored since the last, so it sees everything that was committed before it.
A purge or a restored log empties the cache.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.integrity import ERASING
from wakeline.contracts.record import no_such_session
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.views.cached_session import CachedSession, Extension
from wakeline.gateway.views.index import SessionIndex
from wakeline.gateway.views.sessions import BEGINNINGS, with_liveness

MAX_WEIGHT = 64_000
SESSION_WEIGHT = 1000
"""A cached session weighs this, and one more for each event that it holds. The least recently read are dropped."""


@dataclass
class _Slot:
    """Each session has its own lock, so that none waits for another."""

    cached: CachedSession | None = None
    position: int = 0
    """The log has been read up to here."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def weight(self) -> int:
        return SESSION_WEIGHT + self.cached.events_held if self.cached else 0


class SessionCache:
    def __init__(self, log: Log, checkpoints: Path | None = None) -> None:
        self.log = log
        self._checkpoints = checkpoints
        self._recent: OrderedDict[str, _Slot] = OrderedDict()
        self._index = SessionIndex(log, checkpoints)
        self._log_id = ""
        self._checked = 0

    async def session(self, session_id: str, extension: type[Extension] | None = None) -> CachedSession:
        return await self._read(session_id, await self._check_log(), extension)

    async def view(self, session_id: str) -> SessionView:
        """The session's view now. Its status is `interrupted` if its worker does not answer."""
        return await with_liveness(self.log, (await self.session(session_id)).view)

    async def view_at(self, session_id: str, seq: int) -> SessionView:
        await self._check_log()
        view = (await self._read(session_id, seq, None)).view
        return view if view.seq <= seq else (await self._load(session_id, seq, ())).view

    async def index(self) -> SessionIndex:
        """For lists of sessions and of what is in them."""
        head = await self._check_log()
        index = self._index
        await index.catch_up(head)
        return index

    async def listed(self, session_id: str) -> CachedSession:
        """One session, with at least what the index has of it."""
        if self._index.holds(session_id) and (found := await (await self.index()).entries([session_id])):
            return found[session_id]
        return await self.session(session_id)

    async def find(self, session_id: str) -> CachedSession | None:
        """The same, or None if there is no such session."""
        try:
            return await self.listed(session_id)
        except Refused as refused:
            if refused.code != "not_found":
                raise
            return None

    async def _check_log(self) -> int:
        """Empties the cache after a purge or a restore, and gives the log's head. Reads under way keep old slots."""
        after = self._checked
        page = await self.log.page(ReadEvents(after=after, types=ERASING, limit=1))
        if page.envelopes or page.log_id != self._log_id or page.head < after:
            self._recent, self._index = OrderedDict(), SessionIndex(self.log, self._checkpoints)
        self._log_id, self._checked = page.log_id, page.head
        return page.head

    async def _read(self, session_id: str, until: int, extension: type[Extension] | None) -> CachedSession:
        recent = self._recent
        slot = recent.setdefault(session_id, _Slot())
        recent.move_to_end(session_id)
        try:
            async with slot.lock:
                cached = slot.cached
                if cached is None or (extension and extension not in cached.extensions):
                    kinds = [*(cached.extensions if cached else ()), *filter(None, [extension])]
                    cached = slot.cached = await self._load(session_id, max(until, slot.position), kinds)
                elif slot.position < until:
                    news = self.log.read(session_id=session_id, after=cached.lineage[session_id], until=until)
                    await cached.add_all([envelope async for envelope in news])
                slot.position = max(until, slot.position)
        except Exception:
            recent.pop(session_id, None)
            slot.cached = None
            raise
        self._evict()
        return cached

    async def _load(self, session_id: str, until: int, kinds: Iterable[type[Extension]]) -> CachedSession:
        history = await self.log.history(session_id, until=until)
        if not any(each.type in BEGINNINGS and each.session_id == session_id for each in history):
            raise no_such_session(session_id)
        cached = CachedSession(extensions={kind: kind() for kind in kinds})
        await cached.add_all(history)
        return cached

    def _evict(self) -> None:
        """The last two stay whatever they weigh, since a page compares a fork with its parent."""
        weights = {name: slot.weight for name, slot in self._recent.items()}
        while len(weights) > 2 and sum(weights.values()) > MAX_WEIGHT:
            del weights[self._recent.popitem(last=False)[0]]
