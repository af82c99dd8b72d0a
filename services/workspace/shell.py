"""A person's shell in a live sandbox. It is one of the runner's jobs, so it sees the sandbox's services."""

import asyncio
import os
import shlex
import socket
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.inside import console
from wakeline.services.workspace.surroundings import PYTHON
from wakeline.services.workspace.workspace import Workspace

JOB = "shell"
WAIT_SECONDS = 3600
FOR_AGENTS = ("TERM", "NO_COLOR", "PAGER", "GIT_PAGER", "EDITOR", "GIT_EDITOR")
"""These keep programs from waiting for a person."""


def for_a_person(environ: Mapping[str, str], term: str, prompt: str) -> dict[str, str]:
    kept = {name: value for name, value in environ.items() if name not in FOR_AGENTS}
    return kept | {"TERM": term, "PS1": prompt, "HISTFILE": os.devnull}


async def run_shell(
    workspace: Workspace, environ: Mapping[str, str], command: str | None, streams: Sequence[int]
) -> int:
    """Gives the exit code. `streams` become its stdin, stdout and stderr, so the sandbox can do anything to them."""
    name = uuid.uuid4().hex
    # The runner starts a job through a bash of its own, which drops PS1.
    shell = ["env", f"PS1={environ.get('PS1', '')}", "bash", "--norc", *(() if command is None else ("-c", command))]
    inside = f"{workspace.launch.environ['TMPDIR']}/{name}"
    argv = [str(PYTHON), "-I", "-S", "-c", Path(console.__file__).read_text(encoding="utf-8"), inside, *shell]
    with _listening(workspace.site.path / "tmp", name) as listener:
        sending = asyncio.create_task(_send(listener, streams))
        try:
            await workspace.sandbox.start(JOB, f"exec {shlex.join(argv)}", environ)
            while (status := await workspace.sandbox.wait(JOB, WAIT_SECONDS)).exit_code is None:
                continue
            if not sending.done():
                printed = one_line(status.output.head.decode(errors="replace")[-300:], 300)
                raise Refused("setup", f"the shell did not start in the sandbox: {printed}")
            return status.exit_code
        finally:
            sending.cancel()
            await asyncio.wait([sending])


def _listening(folder: Path, name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.setblocking(False)
    # A socket's address has room for only 107 bytes.
    place = os.open(folder, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{place}/{name}")
    finally:
        os.close(place)
    listener.listen()
    return listener


async def _send(listener: socket.socket, streams: Sequence[int]) -> None:
    connection, _ = await asyncio.get_running_loop().sock_accept(listener)
    with connection:
        socket.send_fds(connection, [b"."], streams)
