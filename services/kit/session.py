"""The facts about a session that every service folds."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from wakeline.contracts.agent import ToolCompleted
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import CommandsAdopted, GateAnswered, GateOpened, GateWithdrawn
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.planner import BriefPrepared, RequestRouted
from wakeline.contracts.session import (
    BaseMoved,
    CancelRequested,
    Claim,
    CommandsCorrected,
    FollowUpRequested,
    Intent,
    MessageSent,
    PauseLifted,
    PauseRequested,
    ProfileChanged,
    SessionForked,
    SessionStarted,
)
from wakeline.contracts.settings import Commands, Settings
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested, CommandResult, FilesEdited
from wakeline.services.kit.budget import Meter, evolve_meter
from wakeline.services.kit.paths import Sides
from wakeline.services.kit.steering import Steerings, evolve_steerings


@dataclass(frozen=True)
class Session:
    id: str = ""
    opened: tuple[SessionStarted, datetime] | None = None
    claim: Claim | None = None
    given: Commands = field(default_factory=Commands)
    """The commands that people have chosen or approved. The brief adds those that are detected."""
    configured: Commands | None = None
    """What the config files said when they were last read."""
    revision: int = 0
    """How often the commands have been corrected."""
    brief: BriefPrepared | None = None
    is_briefed: bool = False
    """The brief is there, and no correction has come since."""
    base_result: ChecksCompleted | None = None
    """Of the first run of the commands on the base."""
    pauses: tuple[PauseRequested, ...] = ()
    messages: tuple[MessageSent, ...] = ()
    asked: tuple[GateOpened, ...] = ()
    """What has been put to a person and not answered, but for single tasks' changes."""
    remarks: tuple[tuple[GateOpened, GateAnswered], ...] = ()
    """Those that were answered in words. The words add to the goal, so every later agent reads them."""
    routing: RequestRouted | None = None
    follow_ups: tuple[FollowUpRequested, ...] = ()
    swaps: int = 0
    """How often the profile has changed."""
    cancelled_by: str | None = None
    slowest_seconds: float = 0
    """Of the checks and the agents' commands so far."""
    meter: Meter = field(default_factory=Meter)
    steerings: Steerings = field(default_factory=Steerings)

    @property
    def start(self) -> SessionStarted:
        assert self.opened, "every history begins with SESSION_STARTED"
        return self.opened[0]

    @property
    def sides(self) -> Sides:
        """For paths from the repository's root."""
        return Sides(self.commands.test_paths, self.start.repository.folder)

    @property
    def started_at(self) -> datetime:
        assert self.opened, "every history begins with SESSION_STARTED"
        return self.opened[1]

    @property
    def wanted(self) -> str:
        """The goal, and the person's own words in each follow-up."""
        return "\n".join([self.start.goal, *(each.text for each in self.follow_ups)])

    @property
    def settings(self) -> Settings:
        return (self.claim or self.start).settings

    @property
    def intent(self) -> Intent | None:
        return (self.routing or self.start).intent

    @property
    def awaits_routing(self) -> bool:
        return self.start.intent is None and self.routing is None

    @property
    def commands(self) -> Commands:
        return (self.brief or self.start).commands

    @property
    def base_check(self) -> ChecksRequested:
        tree, commands = self.start.repository.base_tree, self.commands
        return ChecksRequested.of(tree=tree, test=commands.test, lint=commands.lint, revision=self.revision)

    @property
    def base_test(self) -> CommandResult | None:
        return self.base_result.test if self.base_result else None

    def awaits_network(self, task_id: str | None) -> bool:
        return any(gate.kind == "host" and gate.task_id == task_id for gate in self.asked)

    def holds(self, task_id: str | None) -> bool:
        """A task's agents are to wait for a person."""
        is_asked = any(gate.task_id == task_id and (gate.kind == "host" or gate.by_guardian) for gate in self.asked)
        return is_asked or self.pause_of(task_id) is not None

    def pause_of(self, task_id: str | None) -> PauseRequested | None:
        """The pause that holds a task, or with None the whole session."""
        return next((pause for pause in self.pauses if pause.task_id in (None, task_id)), None)

    def messages_for(self, task_id: str | None) -> list[MessageSent]:
        return [message for message in self.messages if message.task_id in (None, task_id)]


UNOPENED = Session()
_latest: tuple[Session, Envelope, Session] | None = None


def evolve_session(session: Session, envelope: Envelope) -> Session:
    """A process's services fold each event in turn, so all but the first are given the result that it got."""
    global _latest
    latest = _latest
    if not (latest and latest[0] is session and latest[1] is envelope):
        latest = _latest = session, envelope, _evolve_with_meter(session, envelope)
    return latest[2]


def _evolve_with_meter(session: Session, envelope: Envelope) -> Session:
    event, meter = envelope.event, evolve_meter(session.meter, envelope)
    if isinstance(event, Claim | PauseLifted) and any(pause.cause == "budget" for pause in session.pauses):
        meter = meter.renewed(session.settings, event.task_id if isinstance(event, PauseLifted) else None)
    if isinstance(event, Claim) and session.opened and event.settings.profile != session.settings.profile:
        session = replace(session, swaps=session.swaps + 1)
    return replace(_evolve(session, envelope), meter=meter, steerings=evolve_steerings(session.steerings, event))


def _evolve(session: Session, envelope: Envelope) -> Session:
    match event := envelope.event:
        case SessionStarted():
            return Session(
                envelope.session_id, (event, envelope.time), given=event.commands, configured=event.configured
            )
        case SessionForked():
            return replace(_claimed(session, envelope.session_id, event), cancelled_by=None)
        case Claim():
            return _claimed(session, envelope.session_id, event)
        case ProfileChanged():
            claim = (session.claim or session.start).model_copy(update={"settings": event.applied_to(session.settings)})
            return replace(session, claim=claim, swaps=session.swaps + 1)
        case RequestRouted():
            return replace(session, routing=event)
        case FollowUpRequested():
            return replace(session, follow_ups=(*session.follow_ups, event))
        case PauseRequested():
            return replace(session, pauses=(*session.pauses, event))
        case PauseLifted(task_id=task_id):
            return replace(session, pauses=tuple(p for p in session.pauses if task_id not in (None, p.task_id)))
        case BaseMoved():
            start = session.start.model_copy(update={"repository": event.repository})
            return replace(session, opened=(start, envelope.time), base_result=None)
        case GateOpened() if event.kind != "task":
            return replace(session, asked=(*session.asked, event))
        case GateAnswered() | GateWithdrawn():
            return _closed(session, event)
        case FilesEdited():
            text = f"I edited your files by hand: {', '.join(event.paths)}. Build on my edit.\n\n{event.diff}"
            return _told(session, MessageSent(task_id=event.task_id, text=text, by=event.by))
        case MessageSent():
            return _told(session, event)
        case ToolCompleted() if event.seconds > session.slowest_seconds:
            return replace(session, slowest_seconds=event.seconds)
        case CancelRequested(task_id=None):
            return replace(session, cancelled_by=event.by)
        case _:
            return _evolve_checks(session, event)


def _claimed(session: Session, session_id: str, claim: Claim) -> Session:
    if session.opened:
        start = session.start.model_copy(update={"repository": claim.relocated(session.start.repository)})
        session = replace(session, opened=(start, session.started_at))
    return replace(session, id=session_id, claim=claim, pauses=())


def _evolve_checks(session: Session, event: Event) -> Session:
    match event:
        case BriefPrepared():
            return replace(session, brief=event, is_briefed=True)
        case CommandsAdopted() if session.brief:
            brief = session.brief.model_copy(update={"commands": adopting(session.commands, event)})
            return replace(session, brief=brief, given=adopting(session.given, event))
        case CommandsCorrected():
            session = replace(session, given=event.commands, configured=event.configured)
            return replace(session, revision=session.revision + 1, is_briefed=False, base_result=None)
        case ChecksCompleted():
            if session.base_result is None and event.check_id == session.base_check.check_id:
                session = replace(session, base_result=event)
            seconds = sum(result.seconds for result in (event.test, event.lint) if result)
            return replace(session, slowest_seconds=max(session.slowest_seconds, seconds))
        case _:
            return session


def adopting(commands: Commands, adopted: CommandsAdopted) -> Commands:
    return commands.model_copy(update={"test": adopted.test, "setup": commands.setup or adopted.setup})


def _told(session: Session, message: MessageSent) -> Session:
    return replace(session, messages=(*session.messages, message))


def _closed(session: Session, event: GateAnswered | GateWithdrawn) -> Session:
    gate = next((gate for gate in session.asked if gate.gate_id == event.gate_id), None)
    session = replace(session, asked=tuple(other for other in session.asked if other is not gate))
    if gate is None or isinstance(event, GateWithdrawn):
        return session
    if gate.by_guardian:
        return _told(session, MessageSent(task_id=gate.task_id, text=event.comment or "Go on.", by=event.by))
    if gate.kind != "host":
        return replace(session, remarks=(*session.remarks, (gate, event))) if event.comment.strip() else session
    verdict = "is now allowed. Run the command again." if event.approved else "is refused. Do without it."
    text = f"Network access to {', '.join(gate.hosts)} {verdict} {event.comment}".strip()
    return _told(session, MessageSent(task_id=gate.task_id, text=text, by=event.by)) if gate.task_id else session
