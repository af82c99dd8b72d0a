"""What lists show of sessions: their tasks, gates, concerns and supervision, but no steps.

A session is read only when a list shows it, so a page costs the same however many others there are.
"""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wakeline.contracts.base import UpgradeNeeded
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.groups import in_groups
from wakeline.contracts.session import SessionEnded, SessionForked, SessionResumed, SessionStarted
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.checkpoints import Checkpoint
from wakeline.event_store.client import Log
from wakeline.gateway.views.cached_session import INDEXED_TYPES, CachedSession
from wakeline.gateway.views.sessions import BEGINNINGS, all_with_liveness
from wakeline.gateway.views.supervision_history import SupervisionHistory
from wakeline.gateway.views.task_rows import SETTLING, TaskRow, rows_of, settled_rows

MAX_FINISHED = 500
"""As many finished sessions stay folded, beside all that are unfinished. The least recently read are dropped."""
SESSIONS_AT_ONCE = 50
UNFINISHED = ReadEvents(types=(SessionStarted.WIRE, SessionForked.WIRE), session_lacks=SessionEnded.WIRE)

Entries = Mapping[str, CachedSession]


class _Begun(NamedTuple):
    seq: int
    root: str | None
    url: str | None


class SessionIndex:
    """It answers as of the last `catch_up`. A session with a newer release's events is left out."""

    def __init__(self, log: Log, checkpoints: Path | None) -> None:
        self.log = log
        self.position = 0
        self.supervision = SupervisionHistory(log)
        self._entries: OrderedDict[str, CachedSession] = OrderedDict()
        self._lock = asyncio.Lock()
        self._begun: dict[str, _Begun] = {}
        self._begun_until = 0
        self._begun_lock = asyncio.Lock()
        self._final_rows: dict[str, tuple[TaskRow, ...]] = {}
        """A finished session's tasks never change."""
        self._scanned_until = 0
        code = Path(__file__).parent
        self._saved_begun = Checkpoint(log, checkpoints and checkpoints / "sessions", dict[str, _Begun], code)
        self._saved_rows = Checkpoint(log, checkpoints and checkpoints / "tasks", dict[str, tuple[TaskRow, ...]], code)

    def holds(self, session_id: str) -> bool:
        return session_id in self._entries

    async def catch_up(self, head: int) -> None:
        async with self._lock:
            if self._entries and self.position < head:
                async for envelope in self.log.read(after=self.position, until=head, types=INDEXED_TYPES):
                    self._add(envelope)
                    self.position = envelope.seq
            self.position = max(self.position, head)

    async def entries(self, session_ids: Iterable[str]) -> Entries:
        """In the order given. Any that has not begun is left out."""
        names = dict.fromkeys(session_ids)
        async with self._lock:
            self._entries |= await self._load(name for name in names if name not in self._entries)
            found = {name: self._entries[name] for name in names if name in self._entries}
            for name in found:
                self._entries.move_to_end(name)
            finished = [name for name, each in self._entries.items() if not each.view.is_unfinished]
            for name in finished[:-MAX_FINISHED]:
                del self._entries[name]
        return found

    async def views(self, session_ids: Iterable[str]) -> dict[str, SessionView]:
        """The same, once it is known whether their workers answer."""
        return await self.with_liveness(await self.entries(session_ids))

    async def with_liveness(self, entries: Entries) -> dict[str, SessionView]:
        return await all_with_liveness(self.log, [each.view for each in entries.values()])

    async def having(self, events: ReadEvents) -> Entries:
        """The sessions that have any of these events, in the order in which the first is read."""
        return await self.entries([each.session_id async for each in self.log.scan(events)])

    async def unfinished(self) -> Entries:
        """Oldest first."""
        return await self.having(UNFINISHED)

    async def newest(self) -> AsyncIterator[Entries]:
        """Every session, newest first, a few at a time."""
        wanted = ReadEvents(types=BEGINNINGS, newest_first=True, limit=SESSIONS_AT_ONCE)
        async for page in self.log.pages(wanted):
            yield await self.entries(each.session_id for each in page.envelopes)

    async def inheriting(self, wire: str, until: int | None = None) -> AsyncIterator[Entries]:
        """Likewise, the sessions that have an event of this type, and their forks. Only those begun by `until`."""
        names: set[str] = set()
        async for each in self.log.read(until=self.position, types=(wire, SessionForked.WIRE)):
            if each.type == wire or each.data.get("parent_id") in names:
                names.add(each.session_id)
        for group in in_groups([name for name in await self._begun_by(until) if name in names], SESSIONS_AT_ONCE):
            yield await self.entries(group)

    async def repositories(self) -> list[str]:
        """The address or path of each that a session has run in, the latest first."""
        used = (each.url or each.root for each in reversed((await self._all_begun()).values()))
        return list(dict.fromkeys(filter(None, used)))

    async def task_rows(self, until: int | None = None) -> AsyncIterator[TaskRow]:
        """The tasks of each session that had begun by then, the newest session first."""
        await self._load_rows()
        for group in in_groups(await self._begun_by(until), SESSIONS_AT_ONCE):
            rows = await self._read_rows([name for name in group if name not in self._final_rows])
            for name in group:
                for row in rows.get(name) or self._final_rows.get(name, ()):
                    yield row
        if until is None:
            await self._saved_rows.save(self._final_rows, self.position)

    async def prepare_all_rows(self) -> None:
        """For a reader of every row. One scan by type is several times quicker than a read of each session."""
        await self._load_rows()
        after, until = self._scanned_until, self.position
        begun, own = await self._all_begun(), defaultdict[str, list[Envelope]](list)
        async for each in self.log.read(after=after, until=until, types=SETTLING):
            if (name := each.session_id) in begun and begun[name].seq > after:
                own[name].append(each)
                if each.type == SessionEnded.WIRE:
                    self._settle(name, own.pop(name))
        self._scanned_until = until

    async def _load_rows(self) -> None:
        if not self._final_rows:
            saved, position = await self._saved_rows.load(self.position)
            self._final_rows |= saved
            self._scanned_until = max(self._scanned_until, position)

    def _settle(self, session_id: str, events: Sequence[Envelope]) -> None:
        with suppress(UpgradeNeeded):
            if (settled := settled_rows(self._begun[session_id].seq, events)) is not None:
                self._final_rows.setdefault(session_id, settled)

    async def _read_rows(self, session_ids: list[str]) -> dict[str, tuple[TaskRow, ...]]:
        unread = [name for name in session_ids if not self.holds(name)]
        for name, events in (await self._events_of(unread, SETTLING)).items():
            self._settle(name, events)
        if not (others := [name for name in session_ids if name not in self._final_rows]):
            return {}
        entries = await self.entries(others)
        views = await self.with_liveness(entries)
        rows = {name: rows_of(entries[name], view) for name, view in views.items()}
        self._final_rows |= {name: rows[name] for name, view in views.items() if not view.is_unfinished}
        return rows

    async def _begun_by(self, until: int | None) -> list[str]:
        """Newest first."""
        return [name for name, each in (await self._all_begun()).items() if until is None or each.seq <= until][::-1]

    async def _all_begun(self) -> dict[str, _Begun]:
        """Oldest first. The events are not decoded, since there is one for every session."""
        async with self._begun_lock:
            until, types = self.position, (*BEGINNINGS, SessionResumed.WIRE)
            if not self._begun_until:
                self._begun, self._begun_until = await self._saved_begun.load(until)
            async for each in self.log.read(after=self._begun_until, until=until, types=types):
                if each.type in BEGINNINGS:
                    repository = each.data.get("repository") or {}
                    self._begun[each.session_id] = _Begun(each.seq, repository.get("root"), repository.get("url"))
                elif (root := each.data.get("moved_to")) and (begun := self._begun.get(each.session_id)):
                    self._begun[each.session_id] = begun._replace(root=root)
            self._begun_until = until
            await self._saved_begun.save(self._begun, until)
        return self._begun

    async def _events_of(self, session_ids: Iterable[str], types: Sequence[str]) -> Mapping[str, list[Envelope]]:
        own: defaultdict[str, list[Envelope]] = defaultdict(list)
        for envelope in await self.log.read_sessions(session_ids, until=self.position, types=types):
            own[envelope.session_id].append(envelope)
        return own

    async def _load(self, session_ids: Iterable[str]) -> dict[str, CachedSession]:
        loaded = {}
        for name, events in (await self._events_of(session_ids, INDEXED_TYPES)).items():
            with suppress(UpgradeNeeded):
                if events[0].type in BEGINNINGS:
                    loaded[name] = await self._fold(events)
        return loaded

    async def _fold(self, events: list[Envelope]) -> CachedSession:
        if events[0].type == SessionForked.WIRE:
            events = await self.log.history(events[0].session_id, until=self.position, types=INDEXED_TYPES)
        cached = CachedSession(is_whole=False)
        await cached.add_all(events)
        await asyncio.sleep(0)  # The store may share the event loop.
        return cached

    def _add(self, envelope: Envelope) -> None:
        if cached := self._entries.get(envelope.session_id):
            try:
                cached.add(envelope)
            except UpgradeNeeded:
                del self._entries[envelope.session_id]
