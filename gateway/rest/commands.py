"""The endpoints that record what a person asks of a session or a task. The model decides each of them."""

import uuid
from dataclasses import replace

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.board import BOARD_STREAM
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.model import board, commands
from wakeline.event_store.retry import TryAgain, retry
from wakeline.gateway.rest import starting
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.views import sessions

SOURCE = "gateway"
TRIES = 10


async def submit(gateway: Gateway, session_id: str, command: commands.Command) -> api.Recorded:
    """Decides on the session as it stands, and again if what the decision rests on changes before it is stored."""

    async def attempt() -> api.Recorded:
        state = (await gateway.sessions.session(session_id)).state
        session = state.model
        if isinstance(command, commands.Pause | commands.Unpause):
            current = await sessions.with_liveness(gateway.log, state.view)
            session = replace(session, is_interrupted=current.status != "running")
        events = commands.decide(command, session)
        streams = (f"{session_id}/{name}" for name in _streams_relied_on(command, events))
        expected = {stream: state.versions.get(stream, 0) for stream in streams}
        try:
            appended = await gateway.log.append(
                session_id, SOURCE, events, expected=expected, first_id=gateway.request_id
            )
        except Refused as refused:
            if refused.code == "conflict":
                raise TryAgain(refused.detail) from refused
            raise
        return api.Recorded(seq=appended.last_seq, type=events[0].WIRE)

    try:
        return await retry(attempt, wait=0, tries=TRIES)
    except TryAgain as error:
        detail = f"session {session_id} kept changing while this was being recorded; try again"
        raise Refused("conflict", detail) from error


def _streams_relied_on(command: commands.Command, events: list[Event]) -> set[str]:
    match command, events[0]:
        case board.LinkTask() | board.UnlinkTask(), _:
            # Every link is in the board's stream, so of two that would make a cycle only one is stored.
            return {BOARD_STREAM, f"task/{command.task_id}", f"task/{command.other_id}"}
        case board.EditTask() | board.MoveTask() | board.CommentOnTask(), _:
            return {BOARD_STREAM, f"task/{command.task_id}", *(event.stream for event in events)}
        case _, GateAnswered() as answer:
            return {answer.stream}
        case _, SteeringIssued() as issued:
            return {"session", f"task/{issued.task_id}"}
        case commands.Unpause() | commands.AcceptDiscovery(), _:
            return {"session"}
        case _:
            return set()


async def cancel(gateway: Gateway, body: api.Cancellation, session_id: str) -> api.Recorded:
    """Give up on a session or a task."""
    recorded = await submit(gateway, session_id, commands.Cancel(task_id=body.task_id, by=body.by))
    may_finish = body.finish and body.task_id is None and gateway.worker
    if may_finish and (await sessions.summary(gateway.log, session_id)).status in ("waiting", "interrupted"):
        await starting.resume(gateway, api.Resumption(attended=False), session_id)
    return recorded


async def pause(gateway: Gateway, body: api.Steering, session_id: str) -> api.Recorded:
    """Pause a session or a task, after the current step."""
    return await submit(gateway, session_id, commands.Pause(**dict(body)))


async def unpause(gateway: Gateway, body: api.Steering, session_id: str) -> api.Recorded:
    """Lift one task's pause, or every pause, in a session that is still live."""
    return await submit(gateway, session_id, commands.Unpause(**dict(body)))


async def send_message(gateway: Gateway, body: api.NewMessage, session_id: str) -> api.Recorded:
    """Tell the agents something. Unless `may_answer` is false, it answers their one open question."""
    return await submit(gateway, session_id, commands.SendMessage(**dict(body)))


async def answer_gate(gateway: Gateway, body: api.Answer, session_id: str, gate_id: str) -> api.Recorded:
    """Approve or reject a plan or a change, or answer a question in `comment`."""
    return await submit(gateway, session_id, commands.AnswerGate(**dict(body), gate_id=gate_id))


async def intervene(gateway: Gateway, body: api.NewIntervention, session_id: str) -> api.Recorded:
    """Steer a task's coder, which reads this before its next model call."""
    return await submit(gateway, session_id, commands.Intervene(**dict(body), unique=uuid.uuid4().hex[:12]))


async def accept_discovery(gateway: Gateway, body: api.Signed, session_id: str, discovery_id: str) -> api.Recorded:
    """Make a proposed discovery a task."""
    return await submit(gateway, session_id, commands.AcceptDiscovery(by=body.by, discovery_id=discovery_id))


async def edit_task(gateway: Gateway, body: api.TaskEdit, task: str) -> api.Recorded:
    """Change a task's wording, kind or priority. Its coder and its reviewers get the new wording."""
    return await _submit_for_task(gateway, task, board.EditTask, body)


async def link_task(gateway: Gateway, body: api.Link, task: str) -> api.Recorded:
    """Make a pending task wait for another, or mark two as related."""
    return await _submit_for_task(gateway, task, board.LinkTask, body)


async def unlink_task(gateway: Gateway, body: api.Link, task: str) -> api.Recorded:
    """Take a link away."""
    return await _submit_for_task(gateway, task, board.UnlinkTask, body)


async def comment_on_task(gateway: Gateway, body: api.NewComment, task: str) -> api.Recorded:
    """Leave a note for other people. No agent reads it."""
    return await _submit_for_task(gateway, task, board.CommentOnTask, body)


async def move_task(gateway: Gateway, body: api.Move, task: str) -> api.Recorded:
    """Start a task next, send it back to its coder, approve it or cancel it. Any other move is refused."""
    return await _submit_for_task(gateway, task, board.MoveTask, body)


async def message_sandbox(gateway: Gateway, body: api.SandboxMessage, sandbox: str) -> api.Recorded:
    """Tell a sandbox's agent something. Unless `may_answer` is false, it answers its open question."""
    return await _submit_for_task(gateway, sandbox, commands.SendMessage, body)


async def fail_sandbox(gateway: Gateway, body: api.Signed, sandbox: str) -> api.Recorded:
    """Mark a sandbox as failed, which cancels its task."""
    return await _submit_for_task(gateway, sandbox, commands.Cancel, body)


async def _submit_for_task(gateway: Gateway, name: str, kind: type[commands.Command], body: api.Signed) -> api.Recorded:
    """`name` is `SESSION.TASK`. No task's id is as long as the part of it that is kept."""
    session_id, _, task_id = name.partition(".")
    return await submit(gateway, session_id, kind.model_validate(dict(body) | {"task_id": task_id[:200]}))
