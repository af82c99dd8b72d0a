"""The gateway's one cache of sessions.

Each read first folds the events that were stored since the last, so it sees everything that was committed before it.
A purge or a restored log empties the cache.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar

from wakeline.contracts import board, coder, conductor, github, reviewer, session, workspace
from wakeline.contracts.base import Refused, UpgradeNeeded
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionPage, SessionQuery, SessionSummary, SessionView
from wakeline.contracts.integrity import ERASING
from wakeline.contracts.record import no_such_session
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.views.session import SessionState, evolve
from wakeline.gateway.views.sessions import BEGINNINGS, STATUS_CHANGES, all_with_liveness, list_sessions, with_liveness
from wakeline.gateway.views.supervision import SUPERVISION_EVENTS, SessionFindings

MAX_WEIGHT = 64_000
SESSION_WEIGHT = 1000
"""A cached session weighs this, and one more for each event that it holds. The least recently read are dropped."""
EVENTS_PER_TURN = 200
"""A long fold lets other tasks run this often, since the store may share the event loop."""

_BOARD_EVENTS = (
    conductor.TaskCreated,
    conductor.TaskAssigned,
    conductor.TaskMoved,
    conductor.TaskReturned,
    conductor.TaskCompleted,
    conductor.TaskFailed,
    conductor.TaskCancelled,
    conductor.GateOpened,
    conductor.GateAnswered,
    conductor.GateWithdrawn,
    board.TaskAmended,
    board.TaskOrdered,
    board.DiscoveryMade,
    board.DiscoveryAccepted,
    session.PauseRequested,
    session.PauseLifted,
    session.FollowUpRequested,
    workspace.BranchDelivered,
    conductor.DeliveryRequested,
    session.CancelRequested,
    session.CommandsCorrected,
    coder.TaskSubmitted,
    reviewer.ReviewSubmitted,
    github.PullRequestPublished,
    github.PullRequestWithheld,
    github.PullRequestLeft,
)
INDEXED_TYPES = (*BEGINNINGS, *STATUS_CHANGES, *(kind.WIRE for kind in (*_BOARD_EVENTS, *SUPERVISION_EVENTS)))


class Extension(Protocol):
    """Extra state that a page needs. It is folded and cached with a session, once a page has asked for it."""

    @property
    def events_held(self) -> int: ...

    def add(self, envelope: Envelope, state: SessionState) -> None:
        """`state` is the session after the event."""


Wanted = TypeVar("Wanted", bound=Extension)


class GateOpening(NamedTuple):
    seq: int
    time: datetime
    task_id: str | None


@dataclass
class CachedSession:
    """One session's folded state. Any read of the cache may change it, so use it before the next `await`."""

    is_whole: bool = True
    """False for an entry of the index, which folds only `INDEXED_TYPES`, and so has no agents, steps or spend."""
    extensions: Mapping[type, Extension] = field(default_factory=dict)
    state: SessionState = field(default_factory=SessionState)
    findings: SessionFindings = field(default_factory=SessionFindings)
    begun: int = 0
    """The `seq` of the session's own first event."""
    lineage: dict[str, int] = field(default_factory=dict)
    """The last `seq` that it has from each of its ancestors, oldest first, and then from itself."""
    created: dict[str, int] = field(default_factory=dict)
    merged: dict[str, int] = field(default_factory=dict)
    """With `created`, the span of the log in which each task's events lie."""
    gates: dict[str, GateOpening] = field(default_factory=dict)
    """Every gate that was ever opened, by id."""

    @property
    def view(self) -> SessionView:
        return self.state.view

    @property
    def weight(self) -> int:
        return SESSION_WEIGHT + sum(each.events_held for each in self.extensions.values())

    def extension(self, kind: type[Wanted]) -> Wanted:
        found = self.extensions[kind]
        assert isinstance(found, kind)
        return found

    async def add_all(self, envelopes: Iterable[Envelope]) -> None:
        for count, envelope in enumerate(envelopes, 1):
            self.add(envelope)
            if count % EVENTS_PER_TURN == 0:
                await asyncio.sleep(0)

    def add(self, envelope: Envelope) -> None:
        is_indexed = envelope.type in INDEXED_TYPES
        if is_indexed or self.is_whole:
            self.state = evolve(self.state, envelope)
        if is_indexed:
            self.findings.add(envelope)
            self._note_position(envelope)
        for extension in self.extensions.values():
            extension.add(envelope, self.state)
        self.lineage[envelope.session_id] = envelope.seq

    def _note_position(self, envelope: Envelope) -> None:
        if envelope.type in BEGINNINGS:
            self.begun = envelope.seq
        match event := envelope.event:
            case conductor.TaskCreated():
                self.created.setdefault(event.task_id, envelope.seq)
            case conductor.TaskCompleted():
                self.merged[event.task_id] = envelope.append_end
            case conductor.TaskMoved():
                # A sync sends merged tasks through the queue again.
                self.merged.pop(event.task_id, None)
            case conductor.GateOpened():
                self.gates[event.gate_id] = GateOpening(envelope.seq, envelope.time, event.task_id)


@dataclass
class _Slot:
    """One session, or the index of them all. Each has its own lock, so that none waits for another."""

    sessions: dict[str, CachedSession] = field(default_factory=dict)
    position: int = 0
    """The log has been read up to here."""
    is_loaded: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class SessionCache:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._recent: OrderedDict[str, _Slot] = OrderedDict()
        self._index = _Slot()
        self._log_id = ""
        self._checked = 0

    async def session(self, session_id: str, extension: type[Extension] | None = None) -> CachedSession:
        return await self._read(session_id, await self._check_log(), extension)

    async def view(self, session_id: str) -> SessionView:
        """The session's view now. Its status is `interrupted` if its worker does not answer."""
        return await with_liveness(self._log, (await self.session(session_id)).view)

    async def view_at(self, session_id: str, seq: int) -> SessionView:
        await self._check_log()
        view = (await self._read(session_id, seq, None)).view
        return view if view.seq <= seq else (await self._load(session_id, seq, ())).view

    async def index(self, only: str | None = None) -> Mapping[str, CachedSession]:
        """Every session by id, oldest first, with at least its tasks, gates, concerns and supervision, but no steps.

        `only` names the one session that is wanted, which then does not wait for the index to be loaded.
        """
        if only is None:
            return await self._read_index()
        try:
            return {only: await self.listed(only)}
        except Refused as refused:
            if refused.code != "not_found":
                raise
            return {}

    async def listed(self, session_id: str) -> CachedSession:
        """One session, with at least what `index` has of it."""
        if self._index.is_loaded and (found := (await self._read_index()).get(session_id)):
            return found
        return await self.session(session_id)

    async def listed_views(self, session_ids: Iterable[str]) -> dict[str, SessionView]:
        """What `index` has of these, and whether their workers answer. Any that has not begun is left out."""
        names = list(session_ids)
        found = await self._read_index() if self._index.is_loaded else await self._index_of(names)
        return await all_with_liveness(self._log, [found[name].view for name in names if name in found])

    async def page(self, query: SessionQuery) -> SessionPage:
        page = await list_sessions(self._log, query)
        views = await self.listed_views(each.session_id for each in page.sessions)
        # A newer release's events can keep a session out of the index. It is then listed by its status alone.
        unread = await all_with_liveness(self._log, [each for each in page.sessions if each.session_id not in views])
        found = {**unread, **views}
        listed = (SessionSummary(**dict(found[each.session_id])) for each in page.sessions)
        return page.model_copy(update={"sessions": tuple(listed)})

    async def _index_of(self, session_ids: Iterable[str]) -> Mapping[str, CachedSession]:
        """A few sessions' entries, which do not wait for the whole index to be loaded."""
        found: dict[str, CachedSession] = {}
        for name in dict.fromkeys(session_ids):
            async for envelope in self._log.read(session_id=name, types=INDEXED_TYPES):
                await self._add_to_index(found, envelope)
        return found

    async def _check_log(self) -> int:
        """Empties the cache after a purge or a restore, and gives the log's head. Reads under way keep old slots."""
        after = self._checked
        page = await self._log.page(ReadEvents(after=after, types=ERASING, limit=1))
        if page.envelopes or page.log_id != self._log_id or page.head < after:
            self._recent, self._index = OrderedDict(), _Slot()
        self._log_id, self._checked = page.log_id, page.head
        return page.head

    async def _read(self, session_id: str, until: int, extension: type[Extension] | None) -> CachedSession:
        recent = self._recent
        slot = recent.setdefault(session_id, _Slot())
        recent.move_to_end(session_id)
        try:
            async with slot.lock:
                cached = slot.sessions.get(session_id)
                if cached is None or (extension and extension not in cached.extensions):
                    kinds = [*(cached.extensions if cached else ()), *filter(None, [extension])]
                    cached = slot.sessions[session_id] = await self._load(session_id, max(until, slot.position), kinds)
                elif slot.position < until:
                    news = self._log.read(session_id=session_id, after=cached.lineage[session_id], until=until)
                    await cached.add_all([envelope async for envelope in news])
                slot.position = max(until, slot.position)
        except Exception:
            recent.pop(session_id, None)
            slot.sessions.clear()
            raise
        self._evict()
        return cached

    async def _load(self, session_id: str, until: int, kinds: Iterable[type[Extension]]) -> CachedSession:
        history = await self._log.history(session_id, until=until)
        if not any(each.type in BEGINNINGS and each.session_id == session_id for each in history):
            raise no_such_session(session_id)
        cached = CachedSession(extensions={kind: kind() for kind in kinds})
        await cached.add_all(history)
        return cached

    def _evict(self) -> None:
        """The last two stay whatever they weigh, since a page compares a fork with its parent."""
        weights = {name: sum(each.weight for each in slot.sessions.values()) for name, slot in self._recent.items()}
        while len(weights) > 2 and sum(weights.values()) > MAX_WEIGHT:
            del weights[self._recent.popitem(last=False)[0]]

    async def _read_index(self) -> Mapping[str, CachedSession]:
        head = await self._check_log()
        index = self._index
        async with index.lock:
            if index.position < head:
                async for envelope in self._log.read(after=index.position, until=head, types=INDEXED_TYPES):
                    await self._add_to_index(index.sessions, envelope)
                    index.position = envelope.seq
                index.position = head
            index.is_loaded = True
        return index.sessions

    async def _add_to_index(self, sessions: dict[str, CachedSession], envelope: Envelope) -> None:
        name = envelope.session_id
        try:
            if name in sessions:
                sessions[name].add(envelope)
            elif envelope.type in BEGINNINGS:
                is_fork, begun = envelope.type == session.SessionForked.WIRE, CachedSession(is_whole=False)
                await begun.add_all(await self._log.history(name, until=envelope.seq) if is_fork else [envelope])
                sessions[name] = begun
        except UpgradeNeeded:
            # A newer release wrote it. The other sessions can still be listed.
            sessions.pop(name, None)
