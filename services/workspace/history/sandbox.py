"""Runs a person's commands in a new sandbox on a recorded tree: a shell, or the trials of `bisect`."""

import asyncio
import fcntl
import os
import select
import shlex
import socket
import termios
import threading
import tty
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.workspace import CommandResult
from wakeline.event_store.client import Log
from wakeline.services.kit import background
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.checks.checker import Checker
from wakeline.services.workspace.environments import setup_commands
from wakeline.services.workspace.environments.environments import Environments, temporary_workspace
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.history import bisection
from wakeline.services.workspace.history.lineage import Lineage, Version, step_of
from wakeline.services.workspace.history.recorded_trees import RecordedTrees
from wakeline.services.workspace.inside import console
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import sandbox_problem
from wakeline.services.workspace.snapshots.clone_setup import refuse_to_run_with
from wakeline.services.workspace.workspace import Workspace

JOB = "shell"
WAIT_SECONDS = 3600
POLL_SECONDS = 0.1
CHUNK_BYTES = 65536

RunShell = Callable[[str | None, Sequence[int]], Awaitable[int]]
"""Takes a command, or None for a prompt, and its stdin, stdout and stderr. Gives the exit code."""


@dataclass(frozen=True)
class RecordedSandboxes:
    """The sandbox and the network are what the user's config allows today, never what the session had."""

    log: Log
    cache: Path
    repo: Path | None
    """Where the checkout is, if it has moved."""
    confinement: Confinement
    environ: Mapping[str, str]
    allowed_hosts: Sequence[str]

    def __post_init__(self) -> None:
        if problem := sandbox_problem(self.confinement):
            raise Refused("setup", problem)

    async def files_at(self, session_id: str, seq: int) -> tuple[RecordedTrees, str, str]:
        """The session as of an event, that event's tree, and whose files those are, in words."""
        trees = await self._read(session_id, "checked out", seq)
        return trees, *trees.last_event_tree()

    @asynccontextmanager
    async def shell(
        self, trees: RecordedTrees, tree: str, variables: Mapping[str, str]
    ) -> AsyncIterator[tuple[RunShell, NotReady | None]]:
        """Also gives the failure of the set-up or of a service. The shell can be run all the same."""
        commands, failure = trees.session.commands, None
        await trees.restore(tree)
        async with self._workspace(trees) as (environments, workspace):
            try:
                await environments.open(workspace, tree, commands, for_agent=False)
            except NotReady as not_ready:
                failure = not_ready
            environ = {**workspace.environ(setup_commands.variables(commands)), **variables}
            yield partial(_run_shell, workspace, environ), failure

    async def bisect(
        self,
        session_id: str,
        command: str,
        on_run: Callable[[int, CommandResult], None],
        *,
        task_id: str | None,
        every: bool,
    ) -> bisection.Bisection:
        """Each trial runs on a clean copy, as the session's checks did. `on_run` gets its `seq` and its result."""
        trees = await self._read(session_id, "bisected")
        history, lineage = trees.history, Lineage(trees.history)
        record.require("task", task_id, list(trees.session.tasks))
        await trees.restore()
        async with self._workspace(trees) as (environments, workspace):

            async def run(version: Version) -> CommandResult:
                on_run(version.seq, result := await self._try(trees, environments, workspace, version.tree, command))
                return result

            found = await bisection.bisect(lineage, run, task_id=task_id, every=every)
        if found.version is None or found.outcome != "found":
            return found
        step = step_of(history, found.version.made_by)
        return replace(found, step=step, is_rolled_back=found.version in lineage.rolled_back)

    async def _read(self, session_id: str, verb: str, at: int | None = None) -> RecordedTrees:
        return await RecordedTrees.read(self.log, self.cache, session_id, verb, self.repo, at=at, needs_checkout=True)

    async def _try(
        self, trees: RecordedTrees, environments: Environments, workspace: Workspace, tree: str, command: str
    ) -> CommandResult:
        await trees.restore(tree)
        variables, seconds = setup_commands.variables(trees.session.commands), self.confinement.limits.check_seconds
        try:
            await environments.open(workspace, tree, trees.session.commands, for_agent=False)
            return await Checker(self.log, workspace, variables, seconds).lint(command)
        except NotReady as failure:
            if failure.refused:
                # That says nothing about the tree, whose session may have been allowed the host.
                raise Refused("setup", f"{failure} Add it to allowed_hosts in your config.toml.") from failure
            return failure.in_place_of(command)
        finally:
            await workspace.remove()

    @asynccontextmanager
    async def _workspace(self, trees: RecordedTrees) -> AsyncIterator[tuple[Environments, Workspace]]:
        refuse_to_run_with(trees.gaps or ())
        async with temporary_workspace(
            self.log, trees.clone, self.environ, self.confinement, self.allowed_hosts
        ) as opened:
            try:
                await opened[0].prepare(trees.session.commands)
            except NotReady as failure:
                raise Refused("setup", str(failure)) from failure
            yield opened


async def _run_shell(
    workspace: Workspace, environ: Mapping[str, str], command: str | None, streams: Sequence[int]
) -> int:
    """The shell is one of the runner's jobs, so it sees the sandbox's services. The sandbox stops when it ends."""
    sandbox, place = workspace.sandbox, f"{workspace.launch.environ['TMPDIR']}/{uuid.uuid4().hex}"
    ends: dict[str, asyncio.Queue[socket.socket]] = {name: asyncio.Queue() for name in console.NAMES}
    for name, end in ends.items():
        await sandbox.listen(f"{place}-{name}", end.put_nowait)
    if is_terminal := os.isatty(streams[0]):
        # The terminal inside does the echoing and the editing.
        tty.setraw(streams[0], termios.TCSANOW)
    # The runner starts a job through a bash of its own, which drops PS1.
    shell = ["env", f"PS1={environ.get('PS1', '')}", "bash", "--norc", *(() if command is None else ("-c", command))]
    argv = [workspace.launch.python, "-I", "-S", "-c", Path(console.__file__).read_text(encoding="utf-8")]
    argv += [place, "terminal" if is_terminal else "pipes", *shell]
    relaying = asyncio.create_task(_relay(ends, streams))
    try:
        await sandbox.start(JOB, f"exec {shlex.join(argv)}", environ)
        while (status := await sandbox.wait(JOB, WAIT_SECONDS)).exit_code is None:
            continue
        if printed := status.output.head.decode(errors="replace"):
            raise Refused("setup", f"the shell failed in the sandbox: {one_line(printed[-300:], 300)}")
        await relaying
        return status.exit_code
    finally:
        await background.stop(relaying)
        await workspace.stop()


async def _relay(ends: Mapping[str, asyncio.Queue[socket.socket]], streams: Sequence[int]) -> None:
    """Returns once all the output has been passed on."""
    with ExitStack() as stack:
        typed, printed, errors, sizes = [await ends[name].get() for name in console.NAMES]
        over = threading.Event()
        stack.callback(over.set)
        threading.Thread(target=_forward_input, args=(os.dup(streams[0]), typed, sizes, over), daemon=True).start()
        outputs = zip((printed, errors), map(os.dup, streams[1:]), strict=True)
        await asyncio.gather(*(asyncio.to_thread(_forward_output, *output) for output in outputs))


def _forward_input(keyboard: int, typed: socket.socket, sizes: socket.socket, over: threading.Event) -> None:
    last_size = b""
    with suppress(OSError), open(keyboard, "rb", buffering=0) as keys, typed, sizes:
        while not over.is_set():
            is_ready = select.select([keys], [], [], POLL_SECONDS if last_size or not keys.isatty() else 0)[0]
            if (
                keys.isatty()
                and (size := fcntl.ioctl(keys, termios.TIOCGWINSZ, bytes(console.SIZE_BYTES))) != last_size
            ):
                sizes.sendall(last_size := size)
            if is_ready:
                if not (chunk := keys.read(CHUNK_BYTES)):
                    return
                typed.sendall(chunk)


def _forward_output(printed: socket.socket, output: int) -> None:
    with suppress(OSError), printed, open(output, "wb") as screen:
        while chunk := printed.recv(CHUNK_BYTES):
            screen.write(chunk)
            screen.flush()
