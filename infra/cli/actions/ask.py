"""Sends free text, a follow-up or a change of profile, and stays with whatever session that sets going."""

from collections.abc import Awaitable, Mapping
from typing import Any

from wakeline.cli.actions import follow, upload
from wakeline.cli.connection import Connection, connect, is_remote, person
from wakeline.cli.terminal import outcome
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts.ask import Ask, Asked, NewFollowUp, NewProfile, plain_intent
from wakeline.contracts.gateway import NewSession, SessionView


class _NothingToFollow(Exception):
    def __init__(self, asked: Asked) -> None:
        self.asked = asked


async def ask(flags: Mapping[str, Any], *, as_json: bool) -> int:
    order = Ask(**flags, by=person(), attended=follow.is_attended())
    async with connect() as connection:
        if (order.intent or plain_intent(order.text)) == "status":
            return _tell(await connection.client.ask(order), as_json=as_json)
        order = await for_the_gateway(connection, order)

        async def claim(worker: str | None) -> SessionView:
            asked = await connection.client.ask(order.model_copy(update={"worker": worker}))
            if asked.session is None:
                raise _NothingToFollow(asked)
            Screen().note(asked.reply)
            return asked.session

        try:
            watch = await follow.follow_session(connection, claim, order, as_json=as_json)
        except _NothingToFollow as nothing:
            return _tell(nothing.asked, as_json=as_json)
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


async def for_the_gateway(connection: Connection, order: Ask) -> Ask:
    """With the repository, if a server needs it and cannot see it."""
    if not is_remote() or order.repo is None or (order.intent or plain_intent(order.text)) in ("status", "resume"):
        return order
    given = order.model_dump(include={"repo", "test", "include_uncommitted"})
    sent = await upload.for_a_server(connection, NewSession(**given, goal=order.text))
    return order.model_copy(update={"text": sent.goal, "test": sent.test, "sent": sent.sent})


async def follow_up(prefix: str, flags: Mapping[str, Any], *, as_json: bool) -> int:
    order = NewFollowUp(**flags, by=person(), attended=follow.is_attended())
    async with connect() as connection:
        parent = await connection.find(prefix)
        order = await upload.with_todays_checks(connection, parent, order)
        message = connection.secrets.mask(order.message)

        def claim(worker: str | None) -> Awaitable[SessionView]:
            more = order.model_copy(update={"worker": worker, "message": message})
            return connection.client.follow_up(parent.session_id, more)

        watch = await follow.follow_session(connection, claim, order, as_json=as_json)
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


async def change_profile(prefix: str, profile: str, *, as_json: bool) -> None:
    async with connect() as connection:
        name = (await connection.find(prefix)).session_id
        recorded = await connection.client.change_profile(name, NewProfile(profile=profile, by=person()))
    if as_json:
        Screen().json({"session_id": name, **recorded.model_dump()})
    else:
        Screen().result(f"Session {name} takes up the profile {profile} at each agent's next step.")


def _tell(asked: Asked, *, as_json: bool) -> int:
    is_done = asked.intent == "status"
    if as_json:
        Screen().json({"intent": asked.intent, "reply": asked.reply})
    elif asked.intent is None:
        complain(asked.reply)
    else:
        Screen().result(asked.reply)
    return 0 if is_done else outcome.EXIT_CODES["failed"]
