"""Every session's board, for the listings that span sessions.

It folds only the few events that move tasks and gates, and those of supervision, and reads each of them once.
Transcripts are never read, except those that a fork inherits.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.contracts import conductor, coordination, session
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.integrity import SecretPurged
from wakeline.contracts.record import no_such_session
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.views import session as view
from wakeline.gateway.views.health.findings import HEARD, Findings
from wakeline.gateway.views.sessions import BEGINNINGS, TURNS

_BOARD = (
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
    coordination.TaskAmended,
    coordination.TaskOrdered,
    coordination.DiscoveryMade,
    coordination.DiscoveryAccepted,
    session.PauseRequested,
    session.PauseLifted,
    session.CancelRequested,
)
TYPES = (*BEGINNINGS, *TURNS, SecretPurged.WIRE, *(kind.WIRE for kind in (*_BOARD, *HEARD)))


@dataclass(frozen=True)
class Opening:
    seq: int
    time: datetime
    task_id: str | None


@dataclass
class Entry:
    begun: int
    """The `seq` of the session's own first event."""
    state: view.SessionState
    """Has no agents, steps or spend."""
    findings: Findings
    ancestors: dict[str, int] = field(default_factory=dict)
    """The last `seq` that it inherits from each, oldest first."""
    created: dict[str, int] = field(default_factory=dict)
    merged: dict[str, int] = field(default_factory=dict)
    """With `created`, the span of the log in which a task's events lie."""
    gates: dict[str, Opening] = field(default_factory=dict)

    @property
    def board(self) -> SessionView:
        return self.state.view

    def hear(self, envelope: Envelope) -> None:
        self.state = view.evolve(self.state, envelope)
        self.findings.hear(envelope)
        match event := envelope.event:
            case conductor.TaskCreated():
                self.created.setdefault(event.task_id, envelope.seq)
            case conductor.TaskCompleted():
                self.merged[event.task_id] = envelope.append_end
            case conductor.TaskMoved():
                # A sync sends merged tasks through the queue again.
                self.merged.pop(event.task_id, None)
            case conductor.GateOpened():
                self.gates[event.gate_id] = Opening(envelope.seq, envelope.time, event.task_id)


class Directory:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._entries: dict[str, Entry] = {}
        self._position = 0
        self._last_purge = 0
        self._reading = asyncio.Lock()

    async def entries(self) -> Mapping[str, Entry]:
        """By session id, oldest first, with everything that was committed before the call."""
        async with self._reading:
            while True:
                page = await self._log.page(ReadEvents(after=self._position, types=TYPES))
                purge = max((each.seq for each in page.envelopes if each.type == SecretPurged.WIRE), default=0)
                if purge > self._last_purge:
                    # What was folded before it may hold the secret.
                    self._entries, self._position, self._last_purge = {}, 0, page.head
                    continue
                for envelope in page.envelopes:
                    await self._hear(self._entries, envelope)
                    self._position = envelope.seq
                if not page.more:
                    self._position = page.head
                    return self._entries

    async def entry(self, session_id: str) -> Entry:
        """Reads only that session, so that a command about one does not wait for them all."""
        entries: dict[str, Entry] = {}
        async for envelope in self._log.read(session_id=session_id, types=TYPES):
            await self._hear(entries, envelope)
        if session_id not in entries:
            raise no_such_session(session_id)
        return entries[session_id]

    async def _hear(self, entries: dict[str, Entry], envelope: Envelope) -> None:
        if entry := entries.get(envelope.session_id):
            entry.hear(envelope)
        elif envelope.type == session.SessionForked.WIRE:
            history = await self._log.history(envelope.session_id, until=envelope.seq)
            entries[envelope.session_id] = _begin(history)
        elif envelope.type in BEGINNINGS:
            entries[envelope.session_id] = _begin([envelope])


def _begin(history: list[Envelope]) -> Entry:
    ancestors = {envelope.session_id: envelope.seq for envelope in history[:-1]}
    entry = Entry(history[-1].seq, view.fold(history[:1]), Findings(history[0].time), ancestors)
    entry.findings.hear(history[0])
    for envelope in history[1:]:
        if envelope.type in TYPES:
            entry.hear(envelope)
    return entry
