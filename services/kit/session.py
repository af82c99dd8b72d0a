"""The facts about a session that every service folds."""

from dataclasses import dataclass, replace
from datetime import datetime

from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.session import (
    CancelRequested,
    Claim,
    MessageSent,
    PauseLifted,
    PauseRequested,
    SessionForked,
    SessionStarted,
)
from wakeline.contracts.settings import Settings


@dataclass(frozen=True)
class Session:
    id: str = ""
    opened: tuple[SessionStarted, datetime] | None = None
    claim: Claim | None = None
    brief: BriefPrepared | None = None
    pauses: tuple[PauseRequested, ...] = ()
    messages: tuple[MessageSent, ...] = ()
    asked: tuple[GateOpened, ...] = ()
    """The plans and questions that have been put to a person."""
    remarks: tuple[tuple[GateOpened, GateAnswered], ...] = ()
    """Those that were answered in words. The words add to the goal, so every later agent reads them."""
    cancelled_by: str | None = None

    @property
    def start(self) -> SessionStarted:
        assert self.opened, "every history begins with SESSION_STARTED"
        return self.opened[0]

    @property
    def started_at(self) -> datetime:
        assert self.opened, "every history begins with SESSION_STARTED"
        return self.opened[1]

    @property
    def settings(self) -> Settings:
        return (self.claim or self.start).settings

    def pause_of(self, task_id: str | None) -> PauseRequested | None:
        """The pause that holds a task, or with None the whole session."""
        return next((pause for pause in self.pauses if pause.task_id in (None, task_id)), None)

    def messages_for(self, task_id: str | None) -> list[MessageSent]:
        return [message for message in self.messages if message.task_id in (None, task_id)]


def evolve_session(session: Session, envelope: Envelope) -> Session:
    match event := envelope.event:
        case SessionStarted():
            return Session(id=envelope.session_id, opened=(event, envelope.time))
        case SessionForked():
            return replace(session, id=envelope.session_id, claim=event, pauses=(), cancelled_by=None)
        case Claim():
            return replace(session, id=envelope.session_id, claim=event, pauses=())
        case BriefPrepared():
            return replace(session, brief=event)
        case PauseRequested():
            return replace(session, pauses=(*session.pauses, event))
        case PauseLifted(task_id=task_id):
            return replace(session, pauses=tuple(p for p in session.pauses if task_id not in (None, p.task_id)))
        case GateOpened(kind="plan" | "question"):
            return replace(session, asked=(*session.asked, event))
        case GateAnswered() if event.comment.strip():
            answered = ((gate, event) for gate in session.asked if gate.gate_id == event.gate_id)
            return replace(session, remarks=(*session.remarks, *answered))
        case MessageSent():
            return replace(session, messages=(*session.messages, event))
        case CancelRequested(task_id=None):
            return replace(session, cancelled_by=event.by)
        case _:
            return session
