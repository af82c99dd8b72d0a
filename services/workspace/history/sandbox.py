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
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.cuts import last_words
from wakeline.event_store.client import Log
from wakeline.services.kit import background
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
STDIN, STDOUT, STDERR = 0, 1, 2


@dataclass(frozen=True)
class RecordedSandboxes:
    """Opens sandboxes on recorded trees. They get the confinement and hosts of today's config, not the session's."""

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

    async def shell(self, session_id: str, seq: int, command: str | None, note: Callable[..., None]) -> int:
        """Run `command`, or else a prompt, on an event's files with this process's streams. Gives the exit code."""
        trees = await self._read(session_id, "checked out", seq)
        tree, description = trees.last_event_tree()
        if command is None:
            note(f"Opening {description}, as it was after event {seq}. Changes to it are not kept.")
        await trees.restore(tree)
        async with self._workspace(trees) as (environments, workspace):
            try:
                await environments.open(workspace, tree, trees.session.commands, for_agent=False)
            except NotReady as failure:
                note(f"The sandbox is not as the tests need it: {failure}", "yellow")
            environ = dict(workspace.environ(setup_commands.variables(trees.session.commands)))
            if is_terminal := os.isatty(STDIN) and os.isatty(STDOUT):
                prompt = rf"[{session_id} at {seq}] \W \$ "
                environ |= {"TERM": self.environ.get("TERM", "dumb"), "PS1": prompt, "HISTFILE": os.devnull}
            with _raw_terminal() if is_terminal else nullcontext():
                return await _run_shell(workspace, environ, command, "terminal" if is_terminal else "pipes")

    async def bisect(
        self,
        session_id: str,
        command: str,
        on_run: Callable[[int, CommandResult], None],
        *,
        task_id: str | None,
        every: bool,
    ) -> bisection.Bisection:
        """Find the step that broke `command`. Each trial runs on a clean copy, and is reported to `on_run`."""
        trees = await self._read(session_id, "bisected")
        lineage = Lineage(trees.history)
        record.require("task", task_id, list(trees.session.tasks))
        await trees.restore()
        async with self._workspace(trees) as (environments, workspace):

            async def run(version: Version) -> CommandResult:
                on_run(
                    version.seq, result := await self._run_trial(trees, environments, workspace, version.tree, command)
                )
                return result

            found = await bisection.bisect(lineage, run, task_id=task_id, every=every)
        if found.version is None or found.outcome != "found":
            return found
        step = step_of(await self.log.history(session_id), found.version.made_by)
        return replace(found, step=step, is_rolled_back=found.version in lineage.rolled_back)

    async def _read(self, session_id: str, verb: str, at: int | None = None) -> RecordedTrees:
        return await RecordedTrees.read(self.log, self.cache, session_id, verb, self.repo, at=at, needs_checkout=True)

    async def _run_trial(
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


@contextmanager
def _raw_terminal() -> Iterator[None]:
    """Turns off echoing and line editing, which the terminal inside the sandbox does."""
    modes = termios.tcgetattr(STDIN)
    tty.setraw(STDIN, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal may have been closed.
            termios.tcsetattr(STDIN, termios.TCSADRAIN, modes)


async def _run_shell(workspace: Workspace, environ: Mapping[str, str], command: str | None, mode: str) -> int:
    """The shell is one of the runner's jobs, so it sees the sandbox's services. The sandbox stops when it ends."""
    sandbox, place = workspace.sandbox, f"{workspace.launch.environ['TMPDIR']}/{uuid.uuid4().hex}"
    sockets: dict[str, asyncio.Queue[socket.socket]] = {name: asyncio.Queue() for name in console.NAMES}
    for name, end in sockets.items():
        await sandbox.listen(f"{place}-{name}", end.put_nowait)
    # The runner starts a job through a bash of its own, which drops PS1.
    shell = ["env", f"PS1={environ.get('PS1', '')}", "bash", "--norc", *(() if command is None else ("-c", command))]
    script = Path(console.__file__).read_text(encoding="utf-8")
    argv = [workspace.launch.python, "-I", "-S", "-c", script, place, mode, *shell]
    relaying = asyncio.create_task(_relay(sockets))
    try:
        await sandbox.start(JOB, f"exec {shlex.join(argv)}", environ)
        while (status := await sandbox.wait(JOB, WAIT_SECONDS)).exit_code is None:
            continue
        if printed := status.output.head.decode(errors="replace"):
            raise Refused("setup", f"the shell failed in the sandbox: {last_words(' '.join(printed.split()), 300)}")
        await relaying
        return status.exit_code
    finally:
        await background.stop(relaying)
        await workspace.stop()


async def _relay(sockets: Mapping[str, asyncio.Queue[socket.socket]]) -> None:
    """Copies our streams through sockets until the output ends. A sandbox that held our terminal could type into it."""
    typed, printed, errors, sizes = [await sockets[name].get() for name in console.NAMES]
    over = threading.Event()
    threading.Thread(target=_forward_input, args=(typed, sizes, over), daemon=True).start()
    try:
        outputs = (printed, STDOUT), (errors, STDERR)
        await asyncio.gather(*(asyncio.to_thread(_forward_output, *output) for output in outputs))
    finally:
        over.set()


def _forward_input(typed: socket.socket, sizes: socket.socket, over: threading.Event) -> None:
    """Sends stdin to the sandbox, and the terminal's size whenever that changes."""
    last_size = b""
    with suppress(OSError), typed, sizes:
        while not over.is_set():
            size = fcntl.ioctl(STDIN, termios.TIOCGWINSZ, bytes(console.SIZE_BYTES)) if os.isatty(STDIN) else b""
            if size != last_size:
                sizes.sendall(last_size := size)
            if select.select([STDIN], [], [], POLL_SECONDS)[0]:
                if not (chunk := os.read(STDIN, CHUNK_BYTES)):
                    return
                typed.sendall(chunk)


def _forward_output(printed: socket.socket, output: int) -> None:
    with suppress(OSError), printed, os.fdopen(os.dup(output), "wb") as screen:
        while chunk := printed.recv(CHUNK_BYTES):
            screen.write(chunk)
            screen.flush()
