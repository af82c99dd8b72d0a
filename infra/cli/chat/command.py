"""Opens the chat, and stops or pauses its sessions when it is closed, so that none goes on spending."""

import asyncio
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from wakeline.cli.actions.follow import is_attended
from wakeline.cli.chat.app import Chat
from wakeline.cli.chat.tab import ChatOptions, ChatTab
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
        app = Chat(ChatOptions(connection, worker.name if worker else None, repo, test, choices))
        try:
            yield app
        finally:
            # Every session is stopped before anything is printed, since the terminal may be gone.
            notices = await asyncio.gather(*map(_leave, app.conversations.values()))
            for notice in filter(None, notices):
                Screen().note(notice)


async def _leave(conversation: ChatTab) -> str | None:
    try:
        name = await conversation.leave()
    except (Refused, Unreachable) as error:
        return f"A session may still be running, since it could not be paused: {error}"
    return name and f"Session {name} is stopped. `wakeline resume {name}` continues it."
