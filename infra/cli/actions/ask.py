"""`ask`, `follow-up` and `profile`. If one starts or resumes a session, the command follows that to its end."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from wakeline.cli.actions import follow, upload
from wakeline.cli.caller import is_attended, is_remote
from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal import outcome
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts.ask import Ask, Asked, NewFollowUp, NewProfile, plain_intent
from wakeline.contracts.gateway import NewSession, SessionView


class _NothingToFollow(Exception):
    def __init__(self, asked: Asked) -> None:
        self.asked = asked


async def ask(flags: Mapping[str, Any], *, as_json: bool) -> int:
    request = Ask(**flags, by=person(), attended=is_attended())
    async with connect() as connection:
        if (request.intent or plain_intent(request.text)) == "status":
            return _print_reply(await connection.client.ask(request), as_json=as_json)
        request = await for_the_gateway(connection, request)

        async def start(request: Ask) -> SessionView:
            asked = await connection.client.ask(request)
            if asked.session is None:
                raise _NothingToFollow(asked)
            Screen().note(asked.reply)
            return asked.session

        try:
            watch = await follow.follow_session(connection, start, request, as_json=as_json)
        except _NothingToFollow as nothing:
            return _print_reply(nothing.asked, as_json=as_json)
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


async def for_the_gateway(connection: Connection, request: Ask) -> Ask:
    """With the repository, if a server needs it and cannot see it."""
    if (
        not is_remote()
        or request.repo is None
        or (request.intent or plain_intent(request.text)) in ("status", "resume")
    ):
        return request
    given = request.model_dump(include={"repo", "test", "include_uncommitted"})
    sent = await upload.for_a_server(connection, NewSession(**given, goal=request.text))
    return request.model_copy(update={"text": sent.goal, "test": sent.test, "sent": sent.sent})


async def follow_up(prefix: str, flags: Mapping[str, Any], *, as_json: bool) -> int:
    request = NewFollowUp(**flags, by=person(), attended=is_attended())
    async with connect() as connection:
        parent = await connection.find(prefix)
        request = await upload.with_todays_checks(connection, parent, request)
        request = request.model_copy(update={"message": connection.secrets.mask(request.message)})
        send = partial(connection.client.follow_up, parent.session_id)
        watch = await follow.follow_session(connection, send, request, as_json=as_json)
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


async def change_profile(prefix: str, profile: str, *, as_json: bool) -> None:
    async with connect() as connection:
        name = (await connection.find(prefix)).session_id
        recorded = await connection.client.change_profile(name, NewProfile(profile=profile, by=person()))
    if as_json:
        Screen().json({"session_id": name, **recorded.model_dump()})
    else:
        Screen().result(f"Session {name} takes up the profile {profile} at each agent's next step.")


def _print_reply(asked: Asked, *, as_json: bool) -> int:
    is_done = asked.intent == "status"
    if as_json:
        Screen().json({"intent": asked.intent, "reply": asked.reply})
    elif asked.intent is None:
        complain(asked.reply)
    else:
        Screen().result(asked.reply)
    return 0 if is_done else outcome.EXIT_CODES["failed"]
