"""The store's client: append, read, follow, and blobs. Every write passes through it, so secrets are masked here."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from wakeline.contracts.base import Event, Refused, Reply, Request, Unavailable, digest_of
from wakeline.contracts.envelope import Envelope, event_subject
from wakeline.contracts.groups import in_groups
from wakeline.contracts.session import Claim, SeatTaken, SessionForked
from wakeline.contracts.store import (
    MAX_SESSIONS_READ,
    STALE_CURSOR,
    Append,
    Appended,
    Blob,
    Chunk,
    GetChunk,
    ImportEvents,
    Lease,
    NewEvent,
    Page,
    PutChunk,
    ReadEvents,
    chunks_of,
)
from wakeline.contracts.worker import IsHosting
from wakeline.event_store.bus import Bus
from wakeline.event_store.secrets import Secrets

# Every store request is idempotent, so each is simply sent again while the store, its database or NATS restarts.
TRY_SECONDS = 5
OUTAGE_SECONDS = 60
LONG_SECONDS = 3600
"""For work that grows with the store, and that is sent only once."""
LIVENESS_SECONDS = 5
QUIET_SECONDS = 1.0
"""After this long with no event from the bus, a follower asks the store whether it has missed one."""
BACKLOG = 1000
"""Messages held for a slow follower. It reads the ones that did not fit from the store."""

Deliver = Callable[[Envelope, int], None]
"""Takes an event, and the `seq` of its session's event before it."""


class Log:
    def __init__(self, bus: Bus, secrets: Secrets) -> None:
        self.bus = bus
        self.secrets = secrets
        self._followers: dict[Deliver, str | None] = {}
        """Each `follow` that is open, and its session."""

    async def append(
        self,
        session_id: str,
        source: str,
        items: Sequence[Event | Blob],
        *,
        causation_id: str | None = None,
        expected: Mapping[str, int] | None = None,
        holding: Sequence[Lease] = (),
        first_id: str | None = None,
    ) -> Appended:
        """Store events together. `expected` goes by `Envelope.stream`. One append is stored for each `first_id`."""
        request = self.prepare(session_id, source, items, causation_id, expected or {}, holding, first_id)
        return await self.send(request)

    def prepare(
        self,
        session_id: str,
        source: str,
        items: Sequence[Event | Blob],
        causation_id: str | None,
        expected: Mapping[str, int],
        holding: Sequence[Lease],
        first_id: str | None = None,
    ) -> Append:
        """A `Claim` takes the session's lease. Each agent has a lease too, which is at epoch 0 until it is retired."""
        events = [each for each in items if isinstance(each, Event)]
        authors = {event.author for event in events if event.author}
        return Append(
            session_id=session_id,
            source=source,
            events=tuple(new_event(session_id, e, self.secrets, None if n else first_id) for n, e in enumerate(events)),
            blobs=tuple(each for each in items if isinstance(each, Blob)),
            causation_id=causation_id,
            expected=dict(expected),
            holding=(*holding, *(_agent_lease(session_id, agent, 0) for agent in authors)),
            granting=granted_by(session_id, events),
            echo=session_id in self._followers.values(),
        )

    async def send(self, request: Append) -> Appended:
        """This process's followers of the session get the events at once, and pass over the bus's copies."""
        appended = await self.ask(request)
        for deliver in [each for each, followed in self._followers.items() if followed == request.session_id]:
            previous = appended.previous
            for envelope in appended.envelopes:
                deliver(envelope, previous)
                previous = envelope.seq
        return appended

    async def try_append(
        self,
        session_id: str,
        source: str,
        events: Sequence[Event],
        *,
        expected: Mapping[str, int],
        first_id: str | None = None,
    ) -> Appended | None:
        """None if one of the `expected` streams has moved on. Nothing is then stored: read it, and decide again."""
        try:
            return await self.append(session_id, source, events, expected=expected, first_id=first_id)
        except Refused as refused:
            if refused.code != "conflict":
                raise
            return None

    async def is_hosting(self, worker: str, session_id: str) -> bool:
        """Asks a worker once. One that does not answer hosts nothing."""
        try:
            answer = await self.bus.ask(IsHosting(worker=worker, session_id=session_id), timeout=LIVENESS_SECONDS)
        except Unavailable:
            return False
        return answer.hosting

    async def import_sessions(self, envelopes: Sequence[Envelope]) -> Appended:
        """Store whole sessions, all or none. The blobs that they name must be stored first."""
        masked = (
            each.model_copy(update={"data": self.secrets.mask_event(each.event, each.data)}) for each in envelopes
        )
        lines = await asyncio.to_thread("".join, (f"{each.model_dump_json()}\n" for each in masked))
        digest = await self.put(lines.encode())
        return await self.bus.ask(ImportEvents(envelopes=digest), timeout=LONG_SECONDS)

    async def page(self, request: ReadEvents) -> Page:
        return await self.ask(request)

    async def head(self) -> int:
        return (await self.page(ReadEvents(limit=0))).head

    def read(
        self, *, session_id: str | None = None, after: int = 0, until: int | None = None, types: Sequence[str] = ()
    ) -> AsyncIterator[Envelope]:
        return self.scan(ReadEvents(session_id=session_id, after=after, until=until, types=tuple(types)))

    async def scan(self, request: ReadEvents) -> AsyncIterator[Envelope]:
        """Every event that matches, in the request's order. Its `limit` is only the size of a page."""
        async for page in self.pages(request):
            for envelope in page.envelopes:
                yield envelope

    async def pages(self, request: ReadEvents) -> AsyncIterator[Page]:
        while True:
            yield (page := await self.page(request))
            if not page.more:
                return
            seq = page.envelopes[-1].seq
            request = request.model_copy(update={"until": seq - 1} if request.newest_first else {"after": seq})

    async def read_sessions(
        self, session_ids: Iterable[str], *, after: int = 0, until: int, types: Sequence[str], stream: str | None = None
    ) -> list[Envelope]:
        """Several sessions' own events of these types, in the log's order."""
        wanted = partial(ReadEvents, stream=stream, after=after, until=until, types=tuple(types))
        requests = (wanted(session_ids=group) for group in in_groups(session_ids, MAX_SESSIONS_READ))
        return sorted([each for request in requests async for each in self.scan(request)], key=lambda each: each.seq)

    async def history(
        self, session_id: str, *, after: int = 0, until: int | None = None, types: Sequence[str] = ()
    ) -> list[Envelope]:
        """A session's events, after those that it inherits from its ancestors. Empty for an unknown session.

        The last event that it inherits from each is there whatever its type.
        """
        first = (await self.page(ReadEvents(session_id=session_id, limit=1))).envelopes
        inherited: list[Envelope] = []
        if first and isinstance(fork := first[0].event, SessionForked):
            at = (await self.page(ReadEvents(event_id=fork.at_id, until=until, limit=1))).envelopes
            inherited = await self.history(fork.parent_id, after=after, until=at[0].seq if at else until, types=types)
            inherited += [each for each in at if each.seq > (inherited[-1].seq if inherited else after)]
        own = self.read(session_id=session_id, after=after, until=until, types=types)
        return inherited + [envelope async for envelope in own]

    async def follow(self, *, session_id: str | None = None, after: int = 0) -> AsyncGenerator[Envelope]:
        """Every event after `after`, in order and once. The store fills the bus's gaps. Close it with `aclosing`."""
        received: asyncio.Queue[tuple[Envelope, int]] = asyncio.Queue(BACKLOG)

        def deliver(envelope: Envelope, previous_in_session: int) -> None:
            with suppress(asyncio.QueueFull):
                received.put_nowait((envelope, previous_in_session if session_id else envelope.seq - 1))

        async def read_next(limit: int) -> Page:
            page = await self.page(ReadEvents(session_id=session_id, after=after, limit=limit))
            if page.head < after:
                raise Refused(STALE_CURSOR, f"the log has gone back from event {after} to {page.head}")
            return page

        async with self._delivering(session_id, deliver):
            behind = True
            while True:
                while behind:
                    page = await read_next(BACKLOG)
                    for envelope in page.envelopes:
                        after = envelope.seq
                        yield envelope
                    behind = page.more
                try:
                    async with asyncio.timeout(QUIET_SECONDS):
                        envelope, previous = await received.get()
                except TimeoutError:
                    behind = bool((await read_next(1)).envelopes)
                    continue
                if previous > after:
                    behind = True
                elif envelope.seq > after:
                    after = envelope.seq
                    yield envelope

    @asynccontextmanager
    async def signalling(self, signal: asyncio.Event, types: Iterable[str], session: str = "*") -> AsyncIterator[None]:
        """Sets `signal` at each event of these types. The bus can lose one, so read the log now and then anyway."""
        async with AsyncExitStack() as stack:
            for subject in (event_subject(session, wire=wire) for wire in types):
                await stack.enter_async_context(self.bus.subscribe_to_events(subject, lambda *_: signal.set()))
            yield

    @asynccontextmanager
    async def _delivering(self, session_id: str | None, deliver: Deliver) -> AsyncIterator[None]:
        async with self.bus.subscribe_to_events(event_subject(session_id or "*"), deliver):
            self._followers[deliver] = session_id
            try:
                yield
            finally:
                del self._followers[deliver]

    async def put(self, content: bytes) -> str:
        """Store a blob as it is. For text that could hold a secret, use `put_text`."""
        digest = digest_of(content)
        for index, chunk in enumerate(chunks_of(content)):
            await self.ask(PutChunk(digest=digest, index=index, chunk=chunk))
        return digest

    async def put_text(self, text: str) -> str:
        return await self.put(self.secrets.mask(text).encode(errors="replace"))

    async def get(self, digest: str) -> bytes:
        return await self.get_rest(digest, await self.ask(GetChunk(digest=digest, index=0)))

    async def get_rest(self, digest: str, first: Chunk) -> bytes:
        rest = [await self.ask(GetChunk(digest=digest, index=index)) for index in range(1, first.count)]
        content = b"".join(chunk.content for chunk in (first, *rest))
        found = await asyncio.to_thread(digest_of, content) if rest else digest_of(content)
        if found != (first.stand_in or digest):
            raise Refused("damaged", f"blob {digest[:12]} in the store does not match its digest")
        return content

    async def is_purged(self, digest: str) -> bool:
        """Whether a purge rewrote the blob. If so, `get` gives the rewritten content."""
        return (await self.ask(GetChunk(digest=digest, index=0))).stand_in is not None

    async def get_text(self, digest: str) -> str:
        return (await self.get(digest)).decode()

    async def ask(self, request: Request[Reply]) -> Reply:
        return await self.bus.ask(request, timeout=TRY_SECONDS, retry_seconds=OUTAGE_SECONDS)


def new_event(session_id: str, event: Event, secrets: Secrets, event_id: str | None = None) -> NewEvent:
    data = secrets.mask_event(event, event.model_dump(mode="json"))
    return NewEvent.of(session_id, event, event_id or str(uuid.uuid4()), data)


def granted_by(session_id: str, events: Sequence[Event]) -> tuple[Lease, ...]:
    """The leases that move on when these events are stored."""
    return (
        *(Lease(name=session_id, epoch=e.epoch, worker=e.worker) for e in events if isinstance(e, Claim)),
        *(seat_lease(session_id, event) for event in events if isinstance(event, SeatTaken)),
        *(_agent_lease(session_id, agent, 1) for event in events for agent in event.retires),
    )


def seat_lease(session_id: str, seat: SeatTaken) -> Lease:
    return Lease(name=f"{session_id}/{seat.stream}", epoch=seat.epoch, worker=seat.worker)


def _agent_lease(session_id: str, agent_id: str, epoch: int) -> Lease:
    return Lease(name=f"{session_id}/{agent_id}", epoch=epoch, worker="_")
