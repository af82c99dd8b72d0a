"""Starts, resumes, forks or syncs a session, and stays with it until it stops."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any, get_args

from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateKind
from wakeline.contracts.gateway import NewFork, NewSession, NewSync, Resumption, SessionView, Steering
from wakeline.contracts.worker import Choices
from wakeline.gateway.client import Unreachable
from wakeline.launcher.actions import github, sending
from wakeline.launcher.actions.steering import lift_pause
from wakeline.launcher.connection import Connection, connect, is_remote, person
from wakeline.launcher.home import Home
from wakeline.launcher.signals import stop_requests
from wakeline.launcher.terminal import outcome
from wakeline.launcher.terminal.screen import Screen
from wakeline.launcher.terminal.watch import Watch

if TYPE_CHECKING:
    from wakeline.launcher.worker import Worker

LIVENESS_SECONDS = 5
CATCH_UP_SECONDS = 5
CLEAN_UP_SECONDS = 5
"""How long the services may take to leave a session that has stopped, before they are interrupted."""


async def run(flags: Mapping[str, Any], *, as_json: bool, issue: str | None = None, pr: bool = False) -> int:
    if pr and flags.get("include_uncommitted"):
        raise Refused("invalid", "--pr would push your uncommitted changes; commit and push them yourself first")
    order = NewSession(**await github.resolved(flags, issue), attended=is_attended())
    wish = await github.wish(order.repo, order.base) if pr else None
    async with AsyncExitStack() as stack:
        # The checks import the services, which is slow, so they run while the host starts.
        checks = asyncio.create_task(asyncio.to_thread(_check_early, order))
        try:
            connection = await stack.enter_async_context(connect())
        finally:
            await checks
        if is_remote():
            order = await sending.for_a_server(connection, order)

        async def start(worker: str | None) -> SessionView:
            session = await connection.client.start(order.model_copy(update={"worker": worker}))
            if wish:
                await github.record(connection, session.session_id, wish)
            return session

        watch = await attend(connection, start, order, as_json=as_json)
        session = await github.publish_if_asked(connection, watch.session) if wish else watch.session
    return outcome.report(session, watch.trouble, as_json=as_json)


async def detach(flags: Mapping[str, Any], *, as_json: bool, issue: str | None = None, pr: bool = False) -> None:
    """The session stays up at its gates, so that an answer from any terminal or the dashboard carries it on."""
    if pr:
        raise Refused("invalid", "--pr needs this command to stay for the branch, so it cannot go with --detach")
    order, screen = NewSession(**await github.resolved(flags, issue), attended=True), Screen()
    if not is_remote():
        raise Refused("setup", "--detach leaves the session to a server: start `wakeline up`, and set WAKELINE_URL")
    async with connect() as connection:
        session = await connection.client.start(await sending.for_a_server(connection, order))
    name = session.session_id
    steps = [f"wakeline status {name}", *([f"wakeline fetch {name}"] if outcome.is_sent(session) else [])]
    if as_json:
        screen.json({**outcome.headline(session), "next": steps})
    else:
        screen.note(f"The session runs on the server. Next: {', then '.join(steps)}")
        screen.result(name)


async def resume(prefix: str | None, task_id: str | None, flags: Mapping[str, Any], *, as_json: bool) -> int:
    resumption = Resumption(**flags, attended=is_attended())
    async with connect() as connection:
        session = await connection.find(prefix, unfinished=True)
        if await lift_pause(connection, session.session_id, task_id, as_json=as_json):
            return 0
        watch = await carry_on(connection, session.session_id, resumption, as_json=as_json)
        ended = await github.publish_if_asked(connection, watch.session)
    return outcome.report(ended, watch.trouble, as_json=as_json)


async def fork(prefix: str, flags: Mapping[str, Any], *, as_json: bool) -> int:
    order = NewFork(**flags, by=person(), attended=is_attended())
    async with connect() as connection:
        parent = await connection.find(prefix)
        message = order.message and connection.secrets.mask(order.message)

        def claim(worker: str | None) -> Awaitable[SessionView]:
            return connection.client.fork(
                parent.session_id, order.model_copy(update={"worker": worker, "message": message})
            )

        watch = await attend(connection, claim, order, as_json=as_json)
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


async def sync(prefix: str, flags: Mapping[str, Any], *, as_json: bool) -> int:
    order = NewSync(**flags, attended=is_attended())
    async with connect() as connection:
        parent = await connection.find(prefix)

        def claim(worker: str | None) -> Awaitable[SessionView]:
            return connection.client.sync(parent.session_id, order.model_copy(update={"worker": worker}))

        watch = await attend(connection, claim, order, as_json=as_json)
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


async def carry_on(connection: Connection, session_id: str, resumption: Resumption, *, as_json: bool) -> Watch:
    def claim(worker: str | None) -> Awaitable[SessionView]:
        return connection.client.resume(session_id, resumption.model_copy(update={"worker": worker}))

    return await attend(connection, claim, resumption, as_json=as_json)


async def attend(
    connection: Connection, claim: Callable[[str | None], Awaitable[SessionView]], choices: Choices, *, as_json: bool
) -> Watch:
    async with connection.worker() as worker:
        with stop_requests() as stop:
            session = await claim(worker.name if worker else None)
            if worker:
                worker.announce_download()
            watch = Watch(connection, session, stop, asks=_gates_to_ask(choices), as_json=as_json)
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(watch.run())
                if worker:
                    await _host(worker, watch, watching, stop)
                else:
                    await _visit(connection, watch, watching, stop)
                watching.cancel()
    watch.session = await sending.with_its_branch(connection, watch.session)
    return watch


async def _host(worker: "Worker", watch: Watch, watching: asyncio.Task[None], stop: asyncio.Event) -> None:
    finished = asyncio.create_task(worker.finished(watch.session.session_id))
    stopped = asyncio.create_task(stop.wait())
    await asyncio.wait([finished, stopped, watching], return_when=asyncio.FIRST_COMPLETED)
    if watching.done() and not watch.trouble:
        await asyncio.wait([finished, stopped], timeout=CLEAN_UP_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    await worker.interrupt()
    trouble = finished.result() if finished.done() else None
    finished.cancel()
    await asyncio.wait([watching], timeout=CATCH_UP_SECONDS)
    watch.trouble = trouble or watch.trouble
    if not watching.done() and not trouble:
        # The feed is behind, or the gateway is being replaced. The outcome must still be the recorded one.
        with suppress(Unreachable, Refused):
            await watch.catch_up()


async def _visit(connection: Connection, watch: Watch, watching: asyncio.Task[None], stop: asyncio.Event) -> None:
    """The session runs elsewhere. Leaving it pauses it, so that it does not go on spending unseen."""
    session_id = watch.session.session_id
    stopped = asyncio.create_task(stop.wait())
    try:
        while not (await asyncio.wait([stopped, watching], timeout=LIVENESS_SECONDS, return_when="FIRST_COMPLETED"))[0]:
            if (await connection.find(session_id)).status == "interrupted":
                watch.trouble = "The session's worker no longer answers."
                return
        if not watching.done():
            await connection.client.pause(session_id, Steering(by=person()))
            watch.trouble = "Interrupted. The session pauses once its agents finish their current step."
    except (Unreachable, Refused) as error:
        watch.trouble = f"Lost touch with the session: {error}"
    finally:
        stopped.cancel()


def _check_early(order: NewSession) -> None:
    if not is_remote():
        # Imported here, because a command that only talks to a gateway needs none of the services.
        from wakeline.launcher import preflight, worker  # noqa: F401

        preflight.prepare_opening(Home.from_environment(), order)


def is_attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def _gates_to_ask(choices: Choices) -> frozenset[str]:
    if not choices.attended:
        return frozenset()
    return frozenset({"question", "host"} if choices.auto_approve else get_args(GateKind))
