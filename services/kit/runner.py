"""Runs services on one session: folds its history, follows the bus, records decisions and performs effects."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, nullcontext, suppress
from functools import partial
from typing import Any, Generic

from wakeline.contracts.agent import AgentStarted
from wakeline.contracts.base import Event, Refused, Unavailable, UpgradeNeeded
from wakeline.contracts.cuts import first_words
from wakeline.contracts.envelope import Envelope, Heartbeat, heartbeat_subject
from wakeline.contracts.model.session import Session
from wakeline.contracts.session import ServiceFailed, SessionSuspended
from wakeline.contracts.settings import Limits
from wakeline.contracts.store import Blob, Lease
from wakeline.event_store.client import Log
from wakeline.event_store.retry import TryAgain, retry
from wakeline.services.kit.decider import Effect, State
from wakeline.services.kit.models.parameters import Parameters
from wakeline.services.kit.next_step import STEP_EVENTS, next_step
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.session_log import HeldSeat, LogLost, SessionLog
from wakeline.services.kit.waiting_steps import with_waiting_steps

logger = logging.getLogger(__name__)

RETRY_DELAYS = (0.2, 1.0)
MIN_PAUSE, MAX_PAUSE = 0.003, 0.1
"""How long a service that has no part in a step leaves the processor to those that have."""
ONLOOKER_SHARE = 0.02
"""Within those, it waits so long that it takes this share of the time. A decision costs more with each task."""

Observer = Callable[[Envelope, bool], None]
"""Called with each event as it is folded, and whether it is new or was read from the history."""


async def run_session(
    log: Log,
    lease: Lease,
    services: Sequence[Service[Any, Any]],
    seat: HeldSeat | None = None,
    observer: Observer | None = None,
    parameters: Parameters | None = None,
) -> None:
    """Work on the session that `lease` names, until it ends, is suspended, or another worker claims it or the seat."""
    runs_whole_steps = seat is None and any(service.runs_tools for service in services)
    session = SessionLog(log, lease, seat, runs_whole_steps=runs_whole_steps)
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
    session: SessionLog,
    runners: Sequence["_Runner[Any, Any]"],
    history: Sequence[Envelope],
    observer: Observer | None,
) -> None:
    def fold(envelope: Envelope, *, is_new: bool) -> None:
        session.fold(envelope)
        for runner in runners:
            runner.hear(envelope)
            if not is_new:
                runner.state()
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


class _Runner(Generic[State, Effect]):
    """Runs one service: appends what it decides, and keeps one task running for each effect that is due."""

    def __init__(self, session: SessionLog, service: Service[State, Effect], parameters: Parameters) -> None:
        self.service = service
        self.context = Context(
            session.id,
            session.log,
            self.state,
            self._record,
            partial(session.append, service.name),
            parameters,
            next_event=session.next_event,
        )
        self._session = session
        self._state = service.decider.initial
        self.running: dict[Effect, asyncio.Task[None]] = {}
        self._unfolded: deque[tuple[Envelope, Session]] = deque()
        self._has_a_part = False
        """Whether it has heard anything but the steps of others since it last decided."""
        self._unreadable: Exception | None = None
        """Set by the first event that the service needs and cannot fold. It folds and decides nothing after that."""

    def hear(self, envelope: Envelope) -> None:
        event, steppers, name = envelope.event, self._session.steppers, self.service.name
        self._unreadable = self._unreadable or self._session.outdated
        self._unfolded.append((envelope, self._session.model))
        if envelope.is_newer_version or not isinstance(event, (AgentStarted, *STEP_EVENTS)):
            self._has_a_part = True
        elif isinstance(event, AgentStarted):
            self._has_a_part = True
            if envelope.source == name:
                steppers[event.agent_id] = name, self._step_after
        else:
            self._has_a_part |= self.service.runs_tools or steppers.get(event.agent_id, ("",))[0] == name

    def state(self) -> State:
        """The fold of all that it has heard."""
        while self._unfolded:
            envelope, session = self._unfolded.popleft()
            try:
                if not self._unreadable:
                    self._state = self.service.decider.evolve(self._state, envelope, session)
            except UpgradeNeeded as error:
                self._unreadable = error
            except Exception as error:
                logger.exception("%s could not fold event %d", self.service.name, envelope.seq)
                self._unreadable = error
        return self._state

    def _step_after(self, result: Sequence[Envelope]) -> Sequence[Event]:
        state = self.state()
        with suppress(Exception):  # The result must still be stored. `run` then meets the same error, and records it.
            return () if self._unreadable else next_step(self.service.decider, state, self._session.model, result)
        return ()

    def open_handler(self) -> AbstractAsyncContextManager[Any]:
        return nullcontext() if self._unreadable else self.service.open_handler(self.context)

    async def run(self, perform: Perform[Effect]) -> None:
        async with asyncio.TaskGroup() as effects:
            while True:
                if self._session.is_leaving:
                    await self._session.next_event()
                    continue
                state, self._has_a_part = self.state(), False
                if self._unreadable:
                    await self._record_failure("reading the log", self._unreadable)
                    continue
                try:
                    began = time.thread_time()
                    self._reconcile(effects, perform)
                    if decided := self._decide(state):
                        await self._session.record(self.service.name, decided, if_unchanged=True)
                    else:
                        pause = min(max((time.thread_time() - began) / ONLOOKER_SHARE, MIN_PAUSE), MAX_PAUSE)
                        await self._session.next_event()
                        if not self._has_a_part:
                            await asyncio.sleep(pause)
                except (LogLost, Unavailable):
                    raise
                except Exception as error:
                    logger.exception("%s could not decide", self.service.name)
                    await self._record_failure("deciding", error)

    def _decide(self, state: State) -> Sequence[Event]:
        decider, as_stored = self.service.decider, partial(self._session.as_stored, self.service.name)
        return with_waiting_steps(decider, state, self._session.model, decider.decide(state), as_stored)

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
        name, cause = self.service.name, first_words(_cause(error), 2000)
        await self._record(
            [
                ServiceFailed(service=name, work=work, error=cause),
                SessionSuspended(cause="failure", reason=f"The {name} service failed: {cause}"),
            ]
        )


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, Refused | TryAgain) else f"{type(error).__name__}: {error}"
