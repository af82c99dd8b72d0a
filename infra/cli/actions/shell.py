"""Opens a shell in the sandbox of an earlier step. Nothing that is done there is recorded or kept."""

import asyncio
import os
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal import relay
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.settings import SandboxKind
from wakeline.launcher.config import load_config
from wakeline.launcher.history.lineage import files_at
from wakeline.launcher.home import Home
from wakeline.launcher.stop_signals import stop_requests
from wakeline.launcher.wiring import with_secrets
from wakeline.services.workspace.git.locating import usable_root
from wakeline.services.workspace.history.recorded_trees import RecordedTrees
from wakeline.services.workspace.history.shell import for_a_person, run_shell
from wakeline.services.workspace.sandboxes.choosing import sandbox_problem

INTERRUPTED = 128 + signal.SIGINT


async def shell(prefix: str, seq: int, words: Sequence[str], kind: SandboxKind | None, repo: Path | None) -> int:
    """One word is a line for the shell, and several are a program and its arguments."""
    if problem := sandbox_problem(load_config(Home.from_environment()).confinement(kind)):
        raise Refused("setup", problem)
    command = shlex.join(words) if len(words) > 1 else next(iter(words), None)
    with stop_requests() as stop:
        visit, stopped = asyncio.create_task(_visit(prefix, seq, command, kind, repo)), asyncio.create_task(stop.wait())
        await asyncio.wait([visit, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if visit.cancel():
            await asyncio.wait([visit])
            return INTERRUPTED
        return visit.result()


async def _visit(prefix: str, seq: int, command: str | None, kind: SandboxKind | None, repo: Path | None) -> int:
    screen = Screen()
    async with connect() as connection, connection.log() as log:
        session_id = (await connection.find(prefix)).session_id
        history = await log.history(session_id)
        tree, what = files_at(history, seq)
        config = load_config(connection.home)
        root = await usable_root(log, connection.home.cache, history, repo)
        past = RecordedTrees(log, connection.home.cache, record.through(history, seq), root=root)
        if command is None:
            screen.note(f"Opening {what}, as it was after event {seq}. Changes to it are not kept.")
        chosen = with_secrets(connection.home, config.confinement(kind))
        async with past.sandbox(tree, chosen, os.environ, config.allowed_hosts) as opened:
            workspace, environ, failure = opened
            if failure:
                screen.note(f"The sandbox is not as the tests need it: {failure}", "yellow")
            if relay.is_interactive():
                environ = for_a_person(environ, os.environ.get("TERM", "dumb"), rf"[{session_id} at {seq}] \W \$ ")
            with relay.relayed() as streams:
                try:
                    return await run_shell(workspace, environ, command, streams)
                finally:
                    await workspace.stop()
