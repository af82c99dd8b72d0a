"""Copies stdin, stdout and stderr through a pty or pipes. A sandbox that held the real terminal could type into it."""

import os
import signal
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

STDIN, STDOUT, STDERR = 0, 1, 2
CHUNK_BYTES = 65536


def is_interactive() -> bool:
    return os.isatty(STDIN) and os.isatty(STDOUT)


@contextmanager
def relayed() -> Iterator[list[int]]:
    """Gives descriptors for a child's stdin, stdout and stderr. End the child first: leaving waits for its output."""
    with ExitStack() as stack:
        yield _terminal(stack) if is_interactive() else _pipes(stack)


def _terminal(stack: ExitStack) -> list[int]:
    ours, theirs = os.openpty()
    stack.callback(os.close, ours)

    def resize(*_: object) -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(STDOUT))

    resize()
    stack.callback(signal.signal, signal.SIGWINCH, signal.signal(signal.SIGWINCH, resize))
    stack.callback(_restore, termios.tcgetattr(STDIN))
    tty.setraw(STDIN, termios.TCSADRAIN)
    _start_copy(os.dup(STDIN), os.dup(ours))
    stack.callback(_start_copy(os.dup(ours), os.dup(STDOUT)).join)
    stack.callback(os.close, theirs)
    return [theirs] * 3


def _restore(modes: list[int | list[bytes | int]]) -> None:
    # The terminal may have been closed.
    with suppress(termios.error):
        termios.tcsetattr(STDIN, termios.TCSADRAIN, modes)


def _pipes(stack: ExitStack) -> list[int]:
    theirs, ours = os.pipe()
    _start_copy(os.dup(STDIN), ours)
    stack.callback(os.close, theirs)
    streams = [theirs]
    for own in (STDOUT, STDERR):
        ours, theirs = os.pipe()
        stack.callback(_start_copy(ours, os.dup(own)).join)
        stack.callback(os.close, theirs)
        streams.append(theirs)
    return streams


def _start_copy(source: int, target: int) -> threading.Thread:
    """Copies until either end is closed. The thread is a daemon, because a read of stdin may never return."""

    def copy() -> None:
        with suppress(OSError), open(source, "rb", buffering=0) as reader, open(target, "wb") as writer:
            while chunk := reader.read(CHUNK_BYTES):
                writer.write(chunk)
                writer.flush()

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    return thread
