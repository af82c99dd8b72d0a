"""A person's shell in a live sandbox. It is one of the runner's jobs, so it sees the sandbox's services."""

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
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.services.kit import background
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.inside import console
from wakeline.services.workspace.workspace import Workspace

JOB = "shell"
WAIT_SECONDS = 3600
LOOK_SECONDS = 0.1
CHUNK_BYTES = 65536


def for_a_person(environ: Mapping[str, str], term: str, prompt: str) -> dict[str, str]:
    return {**environ, "TERM": term, "PS1": prompt, "HISTFILE": os.devnull}


async def run_shell(
    workspace: Workspace, environ: Mapping[str, str], command: str | None, streams: Sequence[int]
) -> int:
    """Gives the exit code. `streams` are its stdin, stdout and stderr: three pipes, or one terminal."""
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


async def _relay(ends: Mapping[str, asyncio.Queue[socket.socket]], streams: Sequence[int]) -> None:
    """Returns once all the output has been passed on."""
    with ExitStack() as stack:
        typed, printed, errors, sizes = [await ends[name].get() for name in console.NAMES]
        over = threading.Event()
        stack.callback(over.set)
        threading.Thread(target=_type, args=(os.dup(streams[0]), typed, sizes, over), daemon=True).start()
        outputs = zip((printed, errors), map(os.dup, streams[1:]), strict=True)
        await asyncio.gather(*(asyncio.to_thread(_show, *output) for output in outputs))


def _type(keyboard: int, typed: socket.socket, sizes: socket.socket, over: threading.Event) -> None:
    told = b""
    with suppress(OSError), open(keyboard, "rb", buffering=0) as keys, typed, sizes:
        while not over.is_set():
            is_ready = select.select([keys], [], [], LOOK_SECONDS if told or not keys.isatty() else 0)[0]
            if keys.isatty() and (size := fcntl.ioctl(keys, termios.TIOCGWINSZ, bytes(console.SIZE_BYTES))) != told:
                sizes.sendall(told := size)
            if is_ready:
                if not (chunk := keys.read(CHUNK_BYTES)):
                    return
                typed.sendall(chunk)


def _show(printed: socket.socket, output: int) -> None:
    with suppress(OSError), printed, open(output, "wb") as screen:
        while chunk := printed.recv(CHUNK_BYTES):
            screen.write(chunk)
            screen.flush()
