"""Opens the chat, and sees to it that no session goes on spending once it is closed."""

import asyncio
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from wakeline.cli.actions.follow import is_attended
from wakeline.cli.chat.app import Chat
from wakeline.cli.chat.thread import Desk, Thread
from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.worker import RunOptions
from wakeline.gateway.client import Unreachable


async def chat(repo: str, test: str | None, flags: Mapping[str, Any]) -> None:
    if not is_attended():
        raise Refused("setup", "chat needs a terminal; in a script, use `wakeline ask`")
    async with opened(repo, test, RunOptions(**flags)) as app:
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        await app.run_async()


@asynccontextmanager
async def opened(repo: str, test: str | None, choices: RunOptions) -> AsyncIterator[Chat]:
    async with connect() as connection, connection.worker() as worker:
        app = Chat(Desk(connection, worker.name if worker else None, repo, test, choices))
        try:
            yield app
        finally:
            # Every session is stopped before anything is printed, since the terminal may be gone.
            farewells = await asyncio.gather(*map(_leave, app.threads.values()))
            for farewell in filter(None, farewells):
                Screen().note(farewell)


async def _leave(thread: Thread) -> str | None:
    try:
        name = await thread.leave()
    except (Refused, Unreachable) as error:
        return f"A session may still be running, since it could not be paused: {error}"
    return name and f"Session {name} is stopped. `wakeline resume {name}` continues it."
