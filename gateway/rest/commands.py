"""The endpoints that record what a person asks of a session or a task. The model decides each of them."""

import uuid
from dataclasses import replace

from pydantic.alias_generators import to_snake

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Message, Refused
from wakeline.contracts.board import BOARD_STREAM
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.model import board, commands
from wakeline.event_store.retry import TryAgain, retry
from wakeline.gateway.rest.carrying_on import take_effect
from wakeline.gateway.rest.endpoint import Endpoint, Gateway
from wakeline.gateway.views import sessions

SOURCE = "gateway"
TRIES = 10


async def submit(gateway: Gateway, session_id: str, command: commands.Command) -> api.Recorded:
    """Store the command's events, and let them take effect. If a stream that it relies on changes, decide again."""

    async def attempt() -> tuple[api.SessionView, Event, int]:
        state = (await gateway.sessions.session(session_id)).state
        session = state.model
        if isinstance(command, commands.Pause | commands.Unpause):
            current = await sessions.with_liveness(gateway.log, state.view)
            session = replace(session, is_interrupted=current.status != "running")
        if isinstance(command, commands.Unpause) and session.status != "running" and gateway.worker is None:
            session.check_open()
            raise Refused("not_live", f"session {session_id} has stopped, and no server is here to carry it on")
        events = commands.decide(command, session)
        streams = (f"{session_id}/{name}" for name in _streams_relied_on(command, events))
        expected = {stream: state.versions.get(stream, 0) for stream in streams}
        appended = await gateway.log.try_append(
            session_id, SOURCE, events, expected=expected, first_id=gateway.request_id
        )
        if appended is None:
            raise TryAgain("another event was stored first")
        return state.view, events[0], appended.last_seq

    try:
        before, event, seq = await retry(attempt, wait=0, tries=TRIES)
    except TryAgain as error:
        detail = f"session {session_id} kept changing while this was being recorded; try again"
        raise Refused("conflict", detail) from error
    return await take_effect(gateway, before, event, seq, command.by)


def _streams_relied_on(command: commands.Command, events: list[Event]) -> set[str]:
    """The streams in which a new event could change the decision. A command that none could change has none."""
    match command, events[0]:
        case board.LinkTask() | board.UnlinkTask(), _:
            # Every link is in the board's stream, so of two that would make a cycle only one is stored.
            return {BOARD_STREAM, f"task/{command.task_id}", f"task/{command.other_id}"}
        case _, _ if isinstance(command, board.BoardCommand):
            return {BOARD_STREAM, f"task/{command.task_id}", *(event.stream for event in events)}
        case _, GateAnswered() as answer:
            return {answer.stream}
        case _, SteeringIssued() as issued:
            return {"session", f"task/{issued.task_id}"}
        case commands.Unpause() | commands.AcceptDiscovery(), _:
            return {"session"}
        case _:
            return set()


async def intervene(gateway: Gateway, body: api.NewIntervention, session_id: str) -> api.Recorded:
    """Steer a task's coder, which reads this before its next model call."""
    return await submit(gateway, session_id, commands.Intervene(**dict(body), unique=uuid.uuid4().hex[:12]))


async def message_sandbox(gateway: Gateway, body: api.SandboxMessage, sandbox: str) -> api.Recorded:
    """Tell a sandbox's agent something. Unless `may_answer` is false, it answers its open question."""
    return await _submit_for_task(gateway, sandbox, commands.SendMessage, body)


async def fail_sandbox(gateway: Gateway, body: api.SandboxCancellation, sandbox: str) -> api.Recorded:
    """Mark a sandbox as failed, which cancels its task."""
    return await _submit_for_task(gateway, sandbox, commands.Cancel, body)


async def _submit_for_task(gateway: Gateway, name: str, kind: type[commands.Command], body: Message) -> api.Recorded:
    """`name` is `SESSION.TASK`. A task's id is cut to the length that a command takes, which no real one reaches."""
    session_id, _, task_id = name.partition(".")
    return await submit(gateway, session_id, kind.model_validate(dict(body) | {"task_id": task_id[:200]}))


def endpoint(path: str, takes: type[Message], kind: type[commands.Command]) -> Endpoint:
    """A POST that submits `kind`, made of the body and the path. The OpenAPI takes the name and docstring of `kind`."""

    async def handle(gateway: Gateway, body: Message, session_id: str = "", task: str = "", **ids: str) -> api.Recorded:
        if task:
            return await _submit_for_task(gateway, task, kind, body)
        return await submit(gateway, session_id, kind.model_validate(dict(body) | ids))

    handle.__name__, handle.__doc__ = to_snake(kind.__name__), kind.__doc__
    return Endpoint("POST", path, "steer", takes, api.Recorded, handle)
