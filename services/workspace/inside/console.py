"""Runs a person's shell, and relays its streams. Arguments: where the host's sockets are, the mode, the command."""

import fcntl
import os
import select
import socket
import subprocess
import sys
import termios
from contextlib import suppress
from threading import Event, Thread

NAMES = ("in", "out", "error", "size")
SIZE_BYTES = 8
_CHUNK_BYTES = 65536
_LAST_READS = 64
"""Enough to empty a pipe or a terminal. A background job may go on writing for ever."""


def main() -> None:
    prefix, mode, *command = sys.argv[1:]
    folder, name = os.path.split(prefix)
    # A socket's address has room for only 107 bytes.
    short = f"/proc/self/fd/{os.open(folder, os.O_PATH)}/{name}"
    typed, printed, errors, sizes = (_connect(f"{short}-{each}") for each in NAMES)
    if mode == "terminal":
        keyboard, terminal = os.openpty()
        _resize(sizes, keyboard)
        Thread(target=_follow_size, args=(sizes, keyboard), daemon=True).start()
        theirs, outputs = [terminal] * 3, {os.dup(keyboard): printed}
    else:
        (stdin, keyboard), (out, stdout), (error, stderr) = os.pipe(), os.pipe(), os.pipe()
        theirs, outputs = [stdin, stdout, stderr], {out: printed, error: errors}
    shell = subprocess.Popen(
        command, stdin=theirs[0], stdout=theirs[1], stderr=theirs[2], start_new_session=True, preexec_fn=_take_terminal
    )
    for descriptor in set(theirs):
        os.close(descriptor)
    ended = Event()
    showing = [Thread(target=_show, args=(*output, ended)) for output in outputs.items()]
    for thread in (*showing, Thread(target=_type, args=(typed, keyboard), daemon=True)):
        thread.start()
    code = shell.wait()
    ended.set()
    for thread in showing:
        thread.join()
    os._exit(code if code >= 0 else 128 - code)


def _connect(name: str) -> socket.socket:
    host = socket.socket(socket.AF_UNIX)
    host.connect(name)
    return host


def _take_terminal() -> None:
    if os.isatty(0):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _resize(sizes: socket.socket, terminal: int) -> bool:
    if size := sizes.recv(SIZE_BYTES, socket.MSG_WAITALL):
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, size)
    return bool(size)


def _follow_size(sizes: socket.socket, terminal: int) -> None:
    with suppress(OSError):
        while _resize(sizes, terminal):
            pass


def _type(typed: socket.socket, keyboard: int) -> None:
    with suppress(OSError), open(keyboard, "wb") as keys:
        while chunk := typed.recv(_CHUNK_BYTES):
            keys.write(chunk)
            keys.flush()


def _show(output: int, host: socket.socket, ended: Event) -> None:
    reads_left = _LAST_READS
    with suppress(OSError), open(output, "rb", buffering=0) as source:
        while reads_left:
            is_over = ended.is_set()
            reads_left -= is_over
            if select.select([source], [], [], 0 if is_over else 0.1)[0]:
                if not (chunk := source.read(_CHUNK_BYTES)):
                    return
                host.sendall(chunk)


if __name__ == "__main__":
    main()
