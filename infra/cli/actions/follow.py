"""Follows a session until it stops: runs its services in this process, or watches it on a server."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar, get_args

from wakeline.cli.actions import upload
from wakeline.cli.connection import Connection, person
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.cli.terminal.watch import SessionWatch
from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.conductor import GateKind
from wakeline.contracts.gateway import SessionView, Steering
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import needs_its_base
from wakeline.contracts.worker import RunOptions
from wakeline.gateway.client import Unreachable
from wakeline.launcher import this_machine
from wakeline.launcher.stop_signals import stop_requests

LIVENESS_SECONDS = 5
CATCH_UP_SECONDS = 5
QUIET_SECONDS = 2
CLEAN_UP_SECONDS = 5
"""How long the services may take to leave a session that has stopped, before they are interrupted."""

Options = TypeVar("Options", bound=RunOptions)


async def follow_session(
    connection: Connection, send: Callable[[Options], Awaitable[SessionView]], options: Options, *, as_json: bool
) -> SessionWatch:
    """`send` asks the gateway to start or continue the session. It is given `options` with this process's worker."""
    async with connection.worker() as worker:
        with stop_requests() as stop:
            session = await send(options.model_copy(update={"worker": worker.name if worker else None}))
            if worker and (notice := this_machine.download_notice(connection.home)):
                Screen().note(notice, "dim")
            watch = SessionWatch(connection, session, stop, asks=_gates_to_ask(options), as_json=as_json)
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(watch.run())
                if worker and worker.name == session.worker:
                    await _follow_here(worker, watch, watching, stop)
                else:
                    await _follow_remote(connection, watch, watching, stop)
                watching.cancel()
        if watch.trouble:
            await watch.try_refresh()
        elif worker and watch.session.repository and needs_its_base(watch.session.ending):
            await _store_base(worker, watch.session.repository)
    watch.session = await upload.with_its_branch(connection, watch.session)
    return watch


async def _store_base(worker: "this_machine.Worker", repository: Repository) -> None:
    """Stores the files of the base commit, in case the session stopped before it had stored them."""
    storing = asyncio.create_task(worker.store_base(repository))
    if not (await asyncio.wait([storing], timeout=QUIET_SECONDS))[0]:
        Screen().note("Storing the base's files, so that this session outlasts a change to your repository.", "dim")
    try:
        too_large = await storing
    except (Refused, Unavailable) as error:
        complain(f"the base's files are not all stored, so keep its commit until they are: {error}")
        return
    if too_large:
        names = one_line(", ".join(too_large), 300)
        Screen().note(f"Too large to store, so only your repository has them: {names}", "yellow")


async def _follow_here(
    worker: "this_machine.Worker", watch: SessionWatch, watching: asyncio.Task[None], stop: asyncio.Event
) -> None:
    finished = asyncio.create_task(worker.sessions.finished(watch.session.session_id))
    stopped = asyncio.create_task(stop.wait())
    await asyncio.wait([finished, stopped, watching], return_when=asyncio.FIRST_COMPLETED)
    if watching.done() and not watch.trouble:
        await asyncio.wait([finished, stopped], timeout=CLEAN_UP_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    await worker.sessions.interrupt()
    trouble = finished.result() if finished.done() else None
    finished.cancel()
    await asyncio.wait([watching], timeout=CATCH_UP_SECONDS)
    watch.trouble = trouble or watch.trouble
    if not watching.done() and not trouble:
        # The feed is behind, or the gateway is being replaced. The outcome must still be the recorded one.
        with suppress(Unreachable, Refused):
            await watch.catch_up()


async def _follow_remote(
    connection: Connection, watch: SessionWatch, watching: asyncio.Task[None], stop: asyncio.Event
) -> None:
    """The session runs elsewhere. Leaving it pauses it, so that it does not go on spending unseen."""
    session_id = watch.session.session_id
    stopped = asyncio.create_task(stop.wait())
    try:
        while True:
            done, _ = await asyncio.wait(
                [stopped, watching], timeout=LIVENESS_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if done:
                break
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


def _gates_to_ask(options: RunOptions) -> frozenset[str]:
    if not options.attended:
        return frozenset()
    return frozenset({"question", "host", "counterexample"} if options.auto_approve else get_args(GateKind))
