"""The facts about a session that every service folds."""

from dataclasses import dataclass, replace
from datetime import datetime

from wakeline.contracts.envelope import Envelope
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.session import (
    CancelRequested,
    Claim,
    MessageSent,
    PauseLifted,
    PauseRequested,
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
        case Claim():
            return replace(session, id=envelope.session_id, claim=event, pauses=())
        case BriefPrepared():
            return replace(session, brief=event)
        case PauseRequested():
            return replace(session, pauses=(*session.pauses, event))
        case PauseLifted(task_id=task_id):
            return replace(session, pauses=tuple(p for p in session.pauses if task_id not in (None, p.task_id)))
        case MessageSent():
            return replace(session, messages=(*session.messages, event))
        case CancelRequested(task_id=None):
            return replace(session, cancelled_by=event.by)
        case _:
            return session
