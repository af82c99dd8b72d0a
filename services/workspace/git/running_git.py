"""A git command that stays alive and answers one request after another. Starting git costs more than a whole step."""

import os
import threading
import weakref
from contextlib import ExitStack, suppress
from secrets import token_hex
from select import PIPE_BUF
from subprocess import Popen

from wakeline.services.kit.git import Git

PATIENCE_SECONDS = 0.2
"""Many agents ask at once, and most answers take less time than starting another git would."""
_READ_BYTES = 64 * 1024
"""All that a pipe holds, so that a short answer is never read in two parts."""
_LAST_ANSWER_BYTES = 512


class RunningGit:
    """For a command that reads records from stdin, and repeats each one that it does not know in its answer."""

    def __init__(self, git: Git, *arguments: str, end: bytes = b"\n") -> None:
        self._git = git
        self._arguments = arguments
        self._end = end
        self._lock = threading.Lock()
        self._process: Popen[bytes] | None = None
        self._stopping = ExitStack()
        weakref.finalize(self, self._stopping.close)

    def ask(self, request: bytes) -> bytes:
        """What the command prints for this input. Blocks.

        A new git answers if this one stays busy, if the input could fill the pipe, or to say why this one has failed.
        """
        if len(request) < PIPE_BUF // 2 and self._lock.acquire(timeout=PATIENCE_SECONDS):
            try:
                return self._exchange(request)
            except (OSError, EOFError):
                pass
            finally:
                self._lock.release()
        return self._git.run(*self._arguments, stdin=request)

    def close(self) -> None:
        """The next request starts it again."""
        with self._lock:
            self._process = None
            self._stopping.close()

    def _exchange(self, request: bytes) -> bytes:
        # It is given back only after a whole answer, so that no later request gets the rest of one.
        process, self._process = self._process or self._start(), None
        assert process.stdin and process.stdout and process.stderr
        last, answer = f"end-{token_hex(16)}".encode(), bytearray()
        os.write(process.stdin.fileno(), request + last + self._end)
        while not (answer.endswith(self._end) and last in answer[-_LAST_ANSWER_BYTES:]):
            if not (chunk := os.read(process.stdout.fileno(), _READ_BYTES)):
                raise EOFError
            answer += chunk
        with suppress(BlockingIOError):
            os.read(process.stderr.fileno(), _READ_BYTES)  # Its warnings would fill the pipe in time.
        self._process = process
        return bytes(answer[: answer.rindex(last)])

    def _start(self) -> "Popen[bytes]":
        self._stopping.close()
        process = self._stopping.enter_context(self._git.start(*self._arguments))
        self._stopping.callback(process.kill)
        assert process.stderr
        os.set_blocking(process.stderr.fileno(), False)
        return process
