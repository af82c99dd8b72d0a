"""One session as the gateway keeps it folded: whole, or with only what lists show."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar

from wakeline.contracts import coder, conductor, coordination, github, reviewer, session, workspace
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionView
from wakeline.gateway.views.session import SessionState, evolve
from wakeline.gateway.views.sessions import BEGINNINGS, STATUS_CHANGES
from wakeline.gateway.views.supervision import SUPERVISION_EVENTS, SessionFindings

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
    coordination.TaskAmended,
    coordination.TaskOrdered,
    coordination.DiscoveryMade,
    coordination.DiscoveryAccepted,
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
    def events_held(self) -> int:
        return sum(each.events_held for each in self.extensions.values())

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
