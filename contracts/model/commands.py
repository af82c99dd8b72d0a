"""What a person can ask of a session. `decide` gives the events that record it, or raises `Refused`."""

from collections.abc import Iterable
from typing import assert_never

from pydantic import ValidationError

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.coordination import DiscoveryAccepted
from wakeline.contracts.gateway import Discovery
from wakeline.contracts.guardian import InjectedCall, SteeringIssued
from wakeline.contracts.model import board
from wakeline.contracts.model.session import Session, gate_closed
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.session import CancelRequested, MessageSent, NoticeIssued, PauseLifted, PauseRequested
from wakeline.contracts.tools.table import TOOLS
from wakeline.contracts.validation import explain


class AnswerGate(api.Answer):
    """Approve or reject a plan or a change, or answer a question in `comment`."""

    gate_id: str


class SendMessage(api.NewMessage):
    """Tell the agents something. Unless `may_answer` is false, it answers their one open question."""


class SendNotice(api.Signed):
    """Give a task's coder words that Wakeline wrote."""

    task_id: str
    text: str


class Pause(api.Steering):
    """Pause a session or a task, after the current step."""


class Unpause(api.Steering):
    """Lift one task's pause, or the session's. With no `task_id`, tasks' own pauses go only if there is no other."""


class Cancel(api.Cancellation):
    """Give up on a session or a task."""


class Intervene(api.NewIntervention):
    unique: str
    """Random text, for the intervention's id."""


class AcceptDiscovery(api.Signed):
    """Make a proposed discovery a task."""

    discovery_id: str


Command = (
    AnswerGate | SendMessage | SendNotice | Pause | Unpause | Cancel | Intervene | AcceptDiscovery | board.BoardCommand
)


def decide(command: Command, session: Session) -> list[Event]:
    match command:
        case AnswerGate():
            return [_answer(command, session)]
        case SendMessage():
            return [_message(command, session)]
        case SendNotice():
            session.check_open(command.task_id)
            return [NoticeIssued(**dict(command))]
        case Pause():
            return [_pause(command, session)]
        case Unpause():
            return [_unpause(command, session)]
        case Cancel():
            session.check_open(command.task_id)
            return [CancelRequested(**dict(command))]
        case Intervene():
            return [_intervene(command, session)]
        case AcceptDiscovery():
            return [_accept(command, session)]
        case board.EditTask():
            return board.edit(command, session)
        case board.LinkTask():
            return board.link(command, session)
        case board.UnlinkTask():
            return board.unlink(command, session)
        case board.CommentOnTask():
            return board.comment(command, session)
        case board.MoveTask():
            return board.move(command, session)
        case _:
            assert_never(command)


def _answer(command: AnswerGate, session: Session) -> GateAnswered:
    session.check_open()
    if (gate := session.gates.get(command.gate_id)) is None:
        raise gate_closed(command.gate_id)
    if gate.kind == "question" and command.approved and not command.comment:
        raise Refused("invalid", f"gate {gate.gate_id} is a question, so it needs an answer in words")
    leads_to_a_plan = gate.kind in ("plan", "final", "counterexample") and gate.task_id is None
    if leads_to_a_plan and not command.approved and not command.comment:
        giving_up = f"To give up, cancel the session: `wakeline cancel {session.id}`"
        raise Refused("invalid", f"a rejection needs a reason, so say what should change. {giving_up}")
    return GateAnswered(**dict(command))


def _message(command: SendMessage, session: Session) -> GateAnswered | MessageSent:
    session.check_open(command.task_id)
    questions = [gate for gate in session.gates_of_kind("question") if command.task_id in (None, gate.task_id)]
    if command.may_answer and len(questions) == 1:
        return GateAnswered(gate_id=questions[0].gate_id, approved=True, comment=command.text, by=command.by)
    return MessageSent(task_id=command.task_id, text=command.text, by=command.by)


def _pause(command: Pause, session: Session) -> PauseRequested:
    session.check_open(command.task_id)
    if session.status != "running":
        raise Refused("conflict", f"session {session.id} is not running, so there is nothing to pause")
    return PauseRequested(task_id=command.task_id, reason=f"Paused by {command.by}.", by=command.by)


def _unpause(command: Unpause, session: Session) -> PauseLifted:
    task_id, paused = command.task_id, {pause.task_id for pause in session.pauses}
    session.check_open(task_id)
    if task_id and None in paused:
        raise Refused("conflict", f"the whole session is paused, so {task_id} cannot go on alone")
    if not paused or (task_id and task_id not in paused):
        raise Refused("conflict", f"{task_id or 'the session'} is not paused")
    has_other = any(pause.task_id is None or pause.cause != "pause" for pause in session.pauses)
    kept = session.paused_tasks if has_other and task_id is None else ()
    return PauseLifted(task_id=task_id, by=command.by, still_paused=kept)


def _intervene(command: Intervene, session: Session) -> SteeringIssued:
    session.check_workable()
    task_id, kind = _only_unfinished_task(session) if command.task_id is None else command.task_id, command.kind
    session.check_workable(task_id)
    if not session.settings.coder_calls_tools and kind in ("stop", "inject_tool_call"):
        raise Refused("conflict", f"in the whole edit mode a coder makes no calls, so {kind} can do nothing")
    if kind == "inject_tool_call":
        _check_call(command.call)
    elif command.call:
        raise Refused("invalid", f"only inject_tool_call takes a call, and this is {kind}")
    steering_id = f"{task_id}.steering-{command.unique}"
    return SteeringIssued(
        task_id=task_id, steering_id=steering_id, kind=kind, text=command.text, call=command.call, by=command.by
    )


def _only_unfinished_task(session: Session) -> str:
    names = [task.id for task in session.tasks.values() if task.phase not in SETTLED]
    if not names:
        raise Refused("conflict", "the session has no unfinished task to steer; a message reaches its planner")
    if len(names) > 1:
        raise Refused("invalid", f"name one of the unfinished tasks: {', '.join(names)}")
    return names[0]


def _check_call(call: InjectedCall | None) -> None:
    if call is None:
        raise Refused("invalid", "inject_tool_call needs a call: a tool and its input")
    tool = TOOLS[call.tool].arguments
    if unknown := sorted(call.input.keys() - tool.model_fields.keys()):
        raise Refused("invalid", f"{call.tool} has no {unknown[0][:100]!r}; it takes {', '.join(tool.model_fields)}")
    try:
        tool.model_validate(call.input)
    except ValidationError as error:
        raise Refused("invalid", f"the input of {call.tool} is not valid: {explain(error)}") from error


def _accept(command: AcceptDiscovery, session: Session) -> DiscoveryAccepted:
    session.check_workable()
    discovery = discovery_of(session.discoveries.values(), command.discovery_id)
    if discovery.status != "proposed":
        state = f"covered by {discovery.same_as}" if discovery.same_as else discovery.status
        raise Refused("conflict", f"discovery {command.discovery_id} is already {state}")
    return DiscoveryAccepted(**dict(command))


def discovery_of(discoveries: Iterable[Discovery], discovery_id: str) -> Discovery:
    found = {discovery.discovery_id: discovery for discovery in discoveries}
    if (discovery := found.get(discovery_id)) is None:
        known = ", ".join(found) or "none"
        raise Refused("not_found", f"there is no discovery {discovery_id[:100]!r}; the session has {known}")
    return discovery
