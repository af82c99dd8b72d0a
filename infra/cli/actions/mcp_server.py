"""Serves MCP on stdio. Models read the tools' docstrings. The sandbox, gates and budget are never the client's."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import ValidationError

from wakeline.cli.actions import upload
from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.stdin import bounded_lines
from wakeline.cli.terminal import outcome
from wakeline.cli.terminal.screen import complain
from wakeline.contracts.ask import NewFollowUp
from wakeline.contracts.audit import Query
from wakeline.contracts.base import Refused
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.gateway import NewCheck, NewSession, SessionView, Steering
from wakeline.contracts.memory_api import MemoryQuery
from wakeline.contracts.worker import RunOptions
from wakeline.gateway.client import Unreachable
from wakeline.gateway.memory.client import MemoryClient
from wakeline.gateway.problems import reason_of
from wakeline.launcher import this_machine
from wakeline.launcher.stop_signals import stop_requests


async def serve(flags: Mapping[str, Any]) -> None:
    with bounded_lines():
        await _serve(RunOptions(**flags, by=person()))


async def _serve(options: RunOptions) -> None:
    with stop_requests() as stop:
        async with connect() as connection, connection.worker() as worker:
            tools = Tools(connection, worker.name if worker else None, options)
            waits = [asyncio.create_task(_server(tools).run_stdio_async()), asyncio.create_task(stop.wait())]
            done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            await tools.close()
    if stop.is_set():
        # The SDK reads stdin in a thread that cannot be cancelled, and an ordinary exit would wait for it.
        signal.raise_signal(signal.SIGTERM)
    for each in done:
        each.result()


def _server(tools: "Tools") -> MCPServer:
    server = MCPServer("wakeline", version=version("wakeline"), log_level="WARNING")
    server.add_tool(tools.start_session)
    server.add_tool(tools.follow_up)
    server.add_tool(tools.check_branch)
    for tool in (tools.session_status, tools.search_memory, tools.query_log):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True))
    return server


class Tools:
    def __init__(self, connection: Connection, worker: str | None, options: RunOptions) -> None:
        self._connection = connection
        self._worker = worker
        self._options = options
        self._starts: list[asyncio.Task[SessionView]] = []
        self._is_closed = False

    async def start_session(self, goal: str, repo: str = ".", base: str | None = None) -> dict[str, Any]:
        """Have a crew of coding agents plan, code, test and review a goal in a git repository, and deliver a branch.
        This spends money on model calls. It returns at once: follow it with session_status. `base` is a git ref."""
        with _refusals():
            given = self._options.model_dump() | {"worker": self._worker}
            request = NewSession(**given, goal=self._connection.secrets.mask(goal), repo=str(_folder(repo)), base=base)
            return await self._start(request)

    async def follow_up(self, session: str, text: str, plan: bool | None = None) -> dict[str, Any]:
        """Ask for more on the branch that a session delivered. A small request goes straight to its coder, unless
        `plan` is true. This spends money on model calls. It returns a new session at once."""
        with _refusals():
            connection, given = self._connection, self._options.model_dump() | {"worker": self._worker}
            parent = await connection.find(session)
            more = NewFollowUp(**given, message=connection.secrets.mask(text), plan=plan)
            more = await upload.with_todays_checks(connection, parent, more)
            return await self._begin(partial(connection.client.follow_up, parent.session_id, more))

    async def check_branch(
        self, ref: str = "HEAD", base: str | None = None, repo: str = ".", kind: CommitKind | None = None
    ) -> dict[str, Any]:
        """Judge a committed branch by running its old and new code against its old and new tests, in a sandbox.
        It calls no model and costs nothing. It returns at once: session_status gives the outcome and `evidence`."""
        with _refusals():
            given = self._options.model_dump(include={"sandbox", "label", "repeat", "attended", "by"})
            request = NewCheck(**given, repo=str(_folder(repo)), ref=ref, base=base, kind=kind).session
            return await self._start(request.model_copy(update={"worker": self._worker}))

    async def _start(self, request: NewSession) -> dict[str, Any]:
        if self._worker is None:
            request = await upload.for_a_server(self._connection, request)
        return await self._begin(partial(self._connection.client.start, request))

    async def _begin(self, send: Callable[[], Coroutine[Any, Any, SessionView]]) -> dict[str, Any]:
        if self._is_closed:
            raise ToolError("Wakeline is stopping")
        # Shielded, so that a session which starts just as the client leaves is still known to `close`.
        self._starts.append(asyncio.create_task(send()))
        return outcome.headline(await asyncio.shield(self._starts[-1]))

    async def session_status(self, session: str | None = None) -> dict[str, Any]:
        """Get a session's status, tasks, cost, branch, concerns and open gates, by its id (by default, the latest).
        Pass its concerns on to the person. Only a person can answer a gate: tell them the command under `next`."""
        with _refusals():
            found = await self._connection.view(session)
            return {**outcome.result(found), "status": found.status, "goal": found.goal}

    async def search_memory(self, query: str, repo: str = ".", limit: int = 10) -> dict[str, Any]:
        """Search what earlier tasks in a repository taught: fixes, decisions and warnings. The best match is first."""
        with _refusals():
            project = await asyncio.to_thread(this_machine.project_of, _folder(repo))
            asked = MemoryQuery(project=project, query=query, limit=limit, worker=self._worker)
            found = await MemoryClient(self._connection.client).memories(asked)
            return found.model_dump(mode="json", include={"memories"})

    async def query_log(self, sql: str, max_rows: int = 200) -> dict[str, Any]:
        """Run one read-only DuckDB SELECT on the event log. The table `events` has seq, type, time, session_id, source
        and data (JSON). SHOW TABLES lists the others. `truncated` is set when rows were left out."""
        with _refusals():
            return (await self._connection.client.query(Query(sql=sql, max_rows=max_rows))).model_dump(mode="json")

    async def close(self) -> None:
        """Sessions on a server are paused. Those that are hosted here stop with their worker."""
        self._is_closed = True
        await asyncio.gather(*map(self._pause_on_server, self._starts), return_exceptions=True)

    async def _pause_on_server(self, start: asyncio.Task[SessionView]) -> None:
        name, client = (await start).session_id, self._connection.client
        try:
            if self._worker is None and (await client.session(name)).is_unfinished:
                await client.pause(name, Steering(by=person()))
        except (Refused, Unreachable) as error:
            complain(f"session {name} was not paused: {error}")


def _folder(repo: str) -> Path:
    return Path(repo).expanduser().absolute()


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (Refused, Unreachable, ValidationError) as error:
        raise ToolError(reason_of(error)) from error
