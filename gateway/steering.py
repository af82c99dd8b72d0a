"""Turns what a person asks of a session into the event that records it, or refuses. No I/O."""

from pydantic import ValidationError

from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.coordination import DiscoveryAccepted
from wakeline.contracts.gateway import (
    Answer,
    NewIntervention,
    NewMessage,
    SessionSummary,
    SessionView,
    Signed,
    Steering,
)
from wakeline.contracts.guardian import InjectedCall, SteeringIssued
from wakeline.contracts.session import CancelRequested, MessageSent, PauseLifted, PauseRequested
from wakeline.contracts.tools import TOOLS
from wakeline.gateway.problems import explain
from wakeline.gateway.views.session import SETTLED, discovery_of


def answer(session: SessionView, gate_id: str, given: Answer) -> GateAnswered:
    _check_open(session, None)
    gate = next((gate for gate in session.gates if gate.gate_id == gate_id), None)
    if gate is None:
        raise gate_closed(gate_id)
    if gate.kind == "question" and given.approved and not given.comment:
        raise Refused("invalid", f"gate {gate_id} is a question, so it needs an answer in words")
    if gate.kind in ("plan", "final") and not given.approved and not given.comment:
        giving_up = f"To give up, cancel the session: `wakeline cancel {session.session_id}`"
        raise Refused("invalid", f"a rejection needs a reason, so say what should change. {giving_up}")
    return GateAnswered(gate_id=gate_id, approved=given.approved, comment=given.comment, by=given.by)


def message(session: SessionView, sent: NewMessage) -> GateAnswered | MessageSent:
    _check_open(session, sent.task_id)
    asked = [gate for gate in session.gates if gate.kind == "question" and sent.task_id in (None, gate.task_id)]
    if sent.may_answer and len(asked) == 1:
        return GateAnswered(gate_id=asked[0].gate_id, approved=True, comment=sent.text, by=sent.by)
    return MessageSent(task_id=sent.task_id, text=sent.text, by=sent.by)


def cancel(session: SessionView, asked: Steering) -> CancelRequested:
    _check_open(session, asked.task_id)
    return CancelRequested(task_id=asked.task_id, by=asked.by)


def pause(session: SessionView, asked: Steering) -> PauseRequested:
    _check_open(session, asked.task_id)
    if session.status != "running":
        raise Refused("conflict", f"session {session.session_id} is not running, so there is nothing to pause")
    return PauseRequested(task_id=asked.task_id, reason=f"Paused by {asked.by}.")


def unpause(session: SessionView, asked: Steering) -> PauseLifted:
    _check_open(session, asked.task_id)
    if session.status != "running":
        raise not_live(session.session_id)
    paused = {pause.task_id for pause in session.pauses}
    if asked.task_id and None in paused:
        raise Refused("conflict", f"the whole session is paused, so {asked.task_id} cannot go on alone")
    if not paused or (asked.task_id and asked.task_id not in paused):
        raise Refused("conflict", f"{asked.task_id or 'the session'} is not paused")
    return PauseLifted(task_id=asked.task_id, by=asked.by)


def intervention(session: SessionView, asked: NewIntervention, unique: str) -> SteeringIssued:
    check_workable(session, None)
    task_id = _only_unfinished_task(session) if asked.task_id is None else asked.task_id
    check_workable(session, task_id)
    if session.edit_mode == "whole" and asked.kind in ("stop", "inject_tool_call"):
        raise Refused("conflict", f"in the whole edit mode a coder makes no calls, so {asked.kind} can do nothing")
    if asked.kind == "inject_tool_call":
        _check_call(asked.call)
    elif asked.call:
        raise Refused("invalid", f"only inject_tool_call takes a call, and this is {asked.kind}")
    steering_id = f"{task_id}.steering-{unique}"
    return SteeringIssued(
        task_id=task_id, steering_id=steering_id, kind=asked.kind, text=asked.text, call=asked.call, by=asked.by
    )


def acceptance(session: SessionView, discovery_id: str, signed: Signed) -> DiscoveryAccepted:
    check_workable(session, None)
    discovery = discovery_of(session, discovery_id)
    if discovery.status != "proposed":
        state = f"covered by {discovery.same_as}" if discovery.same_as else discovery.status
        raise Refused("conflict", f"discovery {discovery_id} is already {state}")
    return DiscoveryAccepted(discovery_id=discovery_id, by=signed.by)


def check_workable(session: SessionView, task_id: str | None) -> None:
    """A coder can still work on the session, and on this task of it."""
    _check_open(session, task_id)
    if session.is_closing:
        raise Refused("conflict", f"session {session.session_id} is cancelled or being delivered")
    if any(task.task_id == task_id and task.cancelled_by for task in session.tasks):
        raise Refused("conflict", f"task {task_id} is already cancelled")


def _only_unfinished_task(session: SessionView) -> str:
    names = [task.task_id for task in session.tasks if task.phase not in SETTLED]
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


def not_live(session_id: str) -> Refused:
    return Refused("not_live", f"session {session_id} has stopped; resuming it lifts its pauses")


def gate_closed(gate_id: str) -> Refused:
    return Refused("conflict", f"gate {gate_id[:100]!r} is not open: it was answered or withdrawn, or never existed")


def check_ours(session: SessionSummary) -> None:
    if session.status == "imported":
        raise Refused(
            "conflict",
            f"session {session.session_id} is another tool's run: it can be read, but not steered or continued",
        )


def _check_open(session: SessionView, task_id: str | None) -> None:
    check_ours(session)
    if session.ending:
        raise Refused("conflict", f"session {session.session_id} has ended as {session.ending.outcome}")
    if task_id is None:
        return
    phases = {task.task_id: task.phase for task in session.tasks}
    if task_id not in phases:
        raise Refused("not_found", f"there is no task {task_id!r}; the session has {', '.join(phases) or 'none yet'}")
    if phases[task_id] in SETTLED:
        raise Refused("conflict", f"task {task_id} is already {phases[task_id]}")
