"""Runs services on one session: folds its history, follows the bus, records decisions and performs effects."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from wakeline.contracts.base import Event, Refused, Unavailable, UpgradeNeeded
from wakeline.contracts.envelope import Envelope, Heartbeat, heartbeat_subject
from wakeline.contracts.model.fold import evolve
from wakeline.contracts.model.session import UNOPENED
from wakeline.contracts.session import Claim, SeatTaken, ServiceFailed, SessionEnded, SessionSuspended
from wakeline.contracts.settings import Limits
from wakeline.contracts.store import Blob, Lease
from wakeline.event_store.client import Log, seat_lease
from wakeline.event_store.retry import TryAgain, retry
from wakeline.services.kit.decider import Effect, State
from wakeline.services.kit.models.parameters import Parameters
from wakeline.services.kit.service import Context, Perform, Service

logger = logging.getLogger(__name__)

RETRY_DELAYS = (0.2, 1.0)

Observer = Callable[[Envelope, bool], None]
"""Called with each event as it is folded, and whether it is new or was read from the history."""


class LogLost(Exception):
    """The store cannot be written, so the session stopped with no record of why. `resume` continues it."""


@dataclass(frozen=True)
class HeldSeat:
    """This process's right to run one service for one session, in a cluster. `seats` takes it and gives it up."""

    taken: SeatTaken
    draining: asyncio.Event
    """Once this is set, nothing new starts, and the seat is left when no `IS_COSTLY` effect is running."""


async def run_session(
    log: Log,
    lease: Lease,
    services: Sequence[Service[Any, Any]],
    seat: HeldSeat | None = None,
    observer: Observer | None = None,
    parameters: Parameters | None = None,
) -> None:
    """Work on the session that `lease` names, until it ends, is suspended, or another worker claims it or the seat."""
    session = _SessionLog(log, lease, seat)
    history = await log.history(session.id)
    cause: BaseException | None = None
    try:
        await _run(session, [_Runner(session, service, parameters or {}) for service in services], history, observer)
    except* LogLost as lost:
        cause = _first(lost)
    except* Unavailable as unavailable:
        cause = LogLost(f"the store does not answer: {_first(unavailable)}")
    # Before Python 3.11.4, as on Debian 12, what is raised inside `except*` comes out wrapped in a group.
    if cause:
        raise cause


async def _run(
    session: "_SessionLog",
    runners: Sequence["_Runner[Any, Any]"],
    history: Sequence[Envelope],
    observer: Observer | None,
) -> None:
    def fold(envelope: Envelope, *, is_new: bool) -> None:
        session.fold(envelope)
        for runner in runners:
            runner.fold(envelope)
        if observer:
            with suppress(UpgradeNeeded):
                observer(envelope, is_new)

    async def follow() -> None:
        async with aclosing(session.log.follow(session_id=session.id, after=session.seq)) as feed:
            async for append in _whole_appends(feed):
                for envelope in append:
                    fold(envelope, is_new=True)
                if session.stopped:
                    return

    for envelope in history:
        fold(envelope, is_new=False)
    if session.stopped:
        return
    async with AsyncExitStack() as stack:
        handlers = [await stack.enter_async_context(runner.open_handler()) for runner in runners]
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for runner, perform in zip(runners, handlers, strict=True):
            stack.callback(tasks.create_task(runner.run(perform)).cancel)
            stack.callback(tasks.create_task(runner.send_heartbeats()).cancel)
        endings = [tasks.create_task(follow())]
        if session.seat:
            endings.append(tasks.create_task(_drain(session.seat, runners)))
        for ending in endings:
            stack.callback(ending.cancel)
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)


async def _drain(seat: HeldSeat, runners: Sequence["_Runner[Any, Any]"]) -> None:
    await seat.draining.wait()
    running = [each for runner in runners for each in runner.running.items()]
    if costly := [task for effect, task in running if getattr(effect, "IS_COSTLY", False)]:
        await asyncio.wait(costly)


async def _whole_appends(feed: AsyncIterator[Envelope]) -> AsyncIterator[list[Envelope]]:
    """No decision may be made on half of an append."""
    append = []
    async for envelope in feed:
        append.append(envelope)
        if envelope.seq == envelope.append_end:
            yield append
            append = []


def _first(group: BaseExceptionGroup[Any]) -> BaseException:
    error = group.exceptions[0]
    return _first(error) if isinstance(error, BaseExceptionGroup) else error


class _SessionLog:
    """One session's log as this worker has folded it so far, and fenced appends to it."""

    def __init__(self, log: Log, lease: Lease, seat: HeldSeat | None) -> None:
        self.log = log
        self.lease = lease
        self.seat = seat
        self.id = lease.name
        self.seq = 0
        self.last_id: str | None = None
        self.versions: dict[str, int] = {}
        self.model = UNOPENED
        self.outdated: UpgradeNeeded | None = None
        """Set by the first event that the model needs and cannot read."""
        self.stopped = False
        self._folded = asyncio.Event()

    def fold(self, envelope: Envelope) -> None:
        self.seq, self.last_id = envelope.seq, envelope.id
        self.versions[envelope.stream] = envelope.stream_version
        try:
            self.model = self.model if self.outdated else evolve(self.model, envelope)
        except UpgradeNeeded as error:
            self.outdated = error
        match envelope.event:
            case Claim() if envelope.is_newer_version:
                self.stopped = True
            case Claim(epoch=epoch):
                self.stopped = epoch != self.lease.epoch
            case SeatTaken(service=service, epoch=epoch) if self.seat and envelope.session_id == self.id:
                self.stopped |= service == self.seat.taken.service and epoch > self.seat.taken.epoch
            case SessionEnded() | SessionSuspended():
                self.stopped = True
        self._wake()

    @property
    def is_leaving(self) -> bool:
        return self.stopped or (self.seat is not None and self.seat.draining.is_set())

    def _wake(self) -> None:
        self._folded.set()
        self._folded = asyncio.Event()

    async def next_event(self) -> None:
        await self._folded.wait()

    async def record(self, source: str, events: Sequence[Event | Blob], *, if_unchanged: bool = False) -> None:
        """Store events, and wait until they are folded in. After a conflict, wait for the event that caused it."""
        awaited = await self.append(source, events, if_unchanged=if_unchanged)
        while self.seq < awaited or self.stopped:
            await self.next_event()

    async def append(self, source: str, events: Sequence[Event | Blob], *, if_unchanged: bool = False) -> int:
        """Gives the `seq` by which the fold has the events, or else what kept them out."""
        seen = self.seq
        decided = [each for each in events if if_unchanged and isinstance(each, Event)]
        streams = {f"{self.id}/{name}" for event in decided for name in self._relied_on(event)}
        try:
            appended = await self.log.append(
                self.id,
                source,
                events,
                causation_id=self.last_id,
                expected={stream: self.versions.get(stream, 0) for stream in streams},
                holding=[self.lease, *([seat_lease(self.id, self.seat.taken)] if self.seat else [])],
            )
        except Refused as refused:
            if refused.code == "storage":
                raise LogLost(refused.detail) from refused
            if refused.code not in ("conflict", "fenced"):
                raise
            return seen + 1
        return appended.last_seq

    def _relied_on(self, event: Event) -> tuple[str, ...]:
        """A stop relies on the open gates, or an answer that came just before it would leave the session stranded."""
        gates = self.model.gates.values() if isinstance(event, SessionSuspended) else ()
        return (event.stream, *event.depends_on_streams, *(gate.stream for gate in gates))


class _Runner(Generic[State, Effect]):
    """Runs one service: appends what it decides, and keeps one task running for each effect that is due."""

    def __init__(self, session: _SessionLog, service: Service[State, Effect], parameters: Parameters) -> None:
        self.service = service
        self.context = Context(
            session.id,
            session.log,
            lambda: self._state,
            self._record,
            partial(session.append, service.name),
            parameters,
            next_event=session.next_event,
        )
        self._session = session
        self._state = service.decider.initial
        self.running: dict[Effect, asyncio.Task[None]] = {}
        self._outdated: UpgradeNeeded | None = None
        """Set by the first event that the service needs and cannot read. It folds and decides nothing after that."""

    def fold(self, envelope: Envelope) -> None:
        self._outdated = self._outdated or self._session.outdated
        try:
            if not self._outdated:
                self._state = self.service.decider.evolve(self._state, envelope, self._session.model)
        except UpgradeNeeded as error:
            self._outdated = error

    def open_handler(self) -> AbstractAsyncContextManager[Any]:
        return nullcontext() if self._outdated else self.service.open_handler(self.context)

    async def run(self, perform: Perform[Effect]) -> None:
        async with asyncio.TaskGroup() as effects:
            while True:
                if self._session.is_leaving:
                    await self._session.next_event()
                    continue
                if self._outdated:
                    await self._record_failure("reading the log", self._outdated)
                    continue
                try:
                    self._reconcile(effects, perform)
                    if decided := self.service.decider.decide(self._state):
                        await self._session.record(self.service.name, decided, if_unchanged=True)
                    else:
                        await self._session.next_event()
                except (LogLost, Unavailable):
                    raise
                except Exception as error:
                    logger.exception("%s could not decide", self.service.name)
                    await self._record_failure("deciding", error)

    async def send_heartbeats(self) -> None:
        session, service = self._session, self.service
        limits = session.model.claim.settings.limits if session.model.claim else Limits()
        seconds = limits.heartbeat_seconds / service.beats_per_interval
        while True:
            agents = tuple(agent for list_agents in self.context.live_agents for agent in list_agents())
            beat = Heartbeat(session_id=session.id, service=service.name, interval_seconds=seconds, agents=agents)
            await session.log.bus.publish(heartbeat_subject(session.id), beat)
            await asyncio.sleep(seconds)

    def _reconcile(self, effects: asyncio.TaskGroup, perform: Perform[Effect]) -> None:
        due = dict.fromkeys(self.service.decider.due(self._state))
        for effect in self.running.keys() - due.keys():
            self.running.pop(effect).cancel()
        for effect in due:
            if effect not in self.running:
                self.running[effect] = effects.create_task(self._perform(effect, perform))

    async def _perform(self, effect: Effect, perform: Perform[Effect]) -> None:
        async def attempt() -> Sequence[Event | Blob]:
            try:
                return await perform(effect)
            except LogLost:
                raise
            except Exception as error:
                logger.exception("%s failed at %s", self.service.name, effect)
                if isinstance(error, Refused) and error.code == "storage":
                    raise LogLost(error.detail) from error
                raise TryAgain(_cause(error)) from error

        try:
            delays = iter(RETRY_DELAYS)
            result = await retry(attempt, wait=lambda *_: next(delays, 0), tries=len(RETRY_DELAYS) + 1)
            # Outside the retries: work that was done must not be done again because its result was not stored.
            await self._record(result)
        except (TryAgain, Refused, ValueError) as error:
            await self._record_failure(type(effect).__name__, error)

    async def _record(self, events: Sequence[Event | Blob]) -> None:
        if events:
            await self._session.record(self.service.name, events)

    async def _record_failure(self, work: str, error: Exception) -> None:
        name, cause = self.service.name, _cause(error)[:2000]
        await self._record(
            [
                ServiceFailed(service=name, work=work, error=cause),
                SessionSuspended(cause="failure", reason=f"The {name} service failed: {cause}"),
            ]
        )


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, Refused | TryAgain) else f"{type(error).__name__}: {error}"
