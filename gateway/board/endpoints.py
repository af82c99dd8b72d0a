"""The routes that change a task. Each is decided on the board as it stands, and again if that moves first."""

from collections.abc import Callable
from typing import TypeVar

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.board import BOARD_STREAM
from wakeline.gateway.board import moves, rules
from wakeline.gateway.rest.endpoint import Endpoint, Gateway
from wakeline.gateway.rest.idempotency import request_id
from wakeline.gateway.rest.sessions import SOURCE
from wakeline.gateway.views import listings, sessions
from wakeline.gateway.views import session as view

Body = TypeVar("Body")
Rule = Callable[[api.SessionView, api.TaskView, Body], list[Event]]
TRIES = 10


async def edit_task(gateway: Gateway, body: api.TaskEdit, task: str) -> api.Recorded:
    """Change a task's wording, kind or priority. Its coder and its reviewers get the new wording."""
    return await _change(gateway, task, rules.edit, body)


async def link_task(gateway: Gateway, body: api.Link, task: str) -> api.Recorded:
    """Make a pending task wait for another, or mark two as related."""
    return await _change(gateway, task, rules.link, body)


async def unlink_task(gateway: Gateway, body: api.Link, task: str) -> api.Recorded:
    """Take a link away."""
    return await _change(gateway, task, rules.unlink, body)


async def comment_on_task(gateway: Gateway, body: api.NewComment, task: str) -> api.Recorded:
    """Leave a note for other people. No agent reads it."""
    return await _change(gateway, task, rules.comment, body)


async def move_task(gateway: Gateway, body: api.Move, task: str) -> api.Recorded:
    """Start a task next, send it back to its coder, approve it or cancel it. Any other move is refused."""
    return await _change(gateway, task, moves.move, body)


async def _change(gateway: Gateway, name: str, rule: Rule[Body], body: Body) -> api.Recorded:
    session_id, _, task_id = name.partition(".")
    for _try in range(TRIES):
        if not (history := await gateway.log.history(session_id)):
            raise sessions.no_such_session(session_id)
        session = view.fold(history[0], history[1:])
        events = rule(session, listings.task_of(session, task_id), body)
        # Every link is in the board's stream, so of two that would make a cycle only one is stored.
        tasks = (task_id, *(other for event in events if (other := getattr(event, "other_id", None))))
        streams = {BOARD_STREAM, *(f"task/{each}" for each in tasks), *(event.stream for event in events)}
        versions = {envelope.stream: envelope.stream_version for envelope in history}
        expected = {f"{session_id}/{stream}": versions.get(f"{session_id}/{stream}", 0) for stream in streams}
        try:
            appended = await gateway.log.append(session_id, SOURCE, events, expected=expected, first_id=request_id())
        except Refused as refused:
            if refused.code != "conflict":
                raise
        else:
            return api.Recorded(seq=appended.last_seq, type=events[0].WIRE)
    raise Refused("conflict", f"the board kept changing while {task_id} was being changed; try again")


ENDPOINTS = (
    Endpoint("POST", "/tasks/{task}/edit", api.TaskEdit, api.Recorded, edit_task),
    Endpoint("POST", "/tasks/{task}/link", api.Link, api.Recorded, link_task),
    Endpoint("POST", "/tasks/{task}/unlink", api.Link, api.Recorded, unlink_task),
    Endpoint("POST", "/tasks/{task}/comments", api.NewComment, api.Recorded, comment_on_task),
    Endpoint("POST", "/tasks/{task}/move", api.Move, api.Recorded, move_task),
)
