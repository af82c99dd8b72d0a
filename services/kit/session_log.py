"""One session's log as a worker has folded it so far, and the worker's fenced appends to it."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from wakeline.contracts.base import Event, Refused, UpgradeNeeded
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model.fold import evolve
from wakeline.contracts.model.session import UNOPENED
from wakeline.contracts.session import Claim, SeatTaken, SessionEnded, SessionSuspended
from wakeline.contracts.store import MAX_SEQUEL_BYTES, Append, Blob, Lease, NewEvent, Sequel
from wakeline.event_store.client import Log, seat_lease
from wakeline.services.kit.next_step import COMMIT_TIME, STEP_EVENTS, as_stored, waiting_agent
from wakeline.services.kit.waiting_steps import LONGEST_WAIT, are_steps_of_several

StepAfter = Callable[[Sequence[Envelope]], Sequence[Event]]
"""Gives a service's next step, after events that are not folded yet."""


class LogLost(Exception):
    """The store cannot be written, so the session stopped with no record of why. `resume` continues it."""


@dataclass(frozen=True)
class HeldSeat:
    """This process's right to run one service for one session, in a cluster. `seats` takes it and gives it up."""

    taken: SeatTaken
    draining: asyncio.Event
    """Once this is set, nothing new starts, and the seat is left when no `IS_COSTLY` effect is running."""


class SessionLog:
    def __init__(self, log: Log, lease: Lease, seat: HeldSeat | None, *, runs_whole_steps: bool) -> None:
        self.log = log
        self.lease = lease
        self.seat = seat
        self.id = lease.name
        self.seq = 0
        self.last_id: str | None = None
        self._last_time = datetime.now(UTC)
        self.versions: dict[str, int] = {}
        self.model = UNOPENED
        self.outdated: UpgradeNeeded | None = None
        """Set by the first event that the model needs and cannot read."""
        self.stopped = False
        self.steppers: dict[str, tuple[str, StepAfter]] = {}
        """By agent, the service that decides its steps, if this process runs it."""
        self._folded = asyncio.Event()
        self._appending = 0
        self._runs_whole_steps = runs_whole_steps

    def fold(self, envelope: Envelope) -> None:
        self.seq, self.last_id, self._last_time = envelope.seq, envelope.id, envelope.time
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
        request = self._prepare(source, events, self.last_id, {each: self.versions.get(each, 0) for each in streams})
        request = self._with_next_step(request, waiting_agent(events))
        if are_steps_of_several(decided):
            request = request.model_copy(update={"until": self._last_time + LONGEST_WAIT})
        if self._runs_whole_steps and all(isinstance(each, (*STEP_EVENTS, Blob)) for each in events):
            request = request.model_copy(update={"is_urgent": False})
        self._appending += 1
        try:
            appended = await self.log.send(request)
        except Refused as refused:
            if refused.code == "storage":
                raise LogLost(refused.detail) from refused
            if refused.code not in ("conflict", "fenced"):
                raise
            return seen + 1
        finally:
            self._appending -= 1
        return appended.last_seq

    def as_stored(self, source: str, event: Event) -> Envelope:
        """A waiting step as if it were stored next. It needs no masks, since only other agents' steps follow it."""
        draft = NewEvent.of(self.id, event, "", event.model_dump(mode="json"))
        append = Append(session_id=self.id, source=source, events=(draft,))
        return as_stored(append, self.seq, self.versions, self._last_time + LONGEST_WAIT)[0]

    def _prepare(
        self, source: str, events: Sequence[Event | Blob], cause: str | None, expected: dict[str, int]
    ) -> Append:
        holding = [self.lease, *([seat_lease(self.id, self.seat.taken)] if self.seat else [])]
        return self.log.prepare(self.id, source, events, cause, expected, holding)

    def _with_next_step(self, request: Append, agent_id: str | None) -> Append:
        """Another append that is under way would come between, and the store would leave the step out."""
        if agent_id not in self.steppers or self._appending or self.is_leaving:
            return request
        service, step_after = self.steppers[agent_id]
        until = datetime.now(UTC) + COMMIT_TIME
        if not (step := step_after(as_stored(request, self.seq, self.versions, until))):
            return request
        sequel = Sequel(append=self._prepare(service, step, request.events[-1].id, {}), after=self.seq, until=until)
        is_small = len(sequel.model_dump_json().encode()) <= MAX_SEQUEL_BYTES
        return request.model_copy(update={"sequel": sequel}) if is_small else request

    def _relied_on(self, event: Event) -> tuple[str, ...]:
        """A stop relies on the open gates, or an answer that came just before it would leave the session stranded."""
        gates = self.model.gates.values() if isinstance(event, SessionSuspended) else ()
        return (event.stream, *event.depends_on_streams, *(gate.stream for gate in gates))
