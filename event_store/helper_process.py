"""Calls Python functions in a child process, for work that may hang, crash, hold the GIL or take seconds to import.

A thread cannot be interrupted, but a process can be killed. Calls and replies are pickles on the child's stdin and
stdout, each after its number and size. The child imports this module, so it uses only the standard library.

Unpickling trusts the writer, so a called function must never let its input choose a file or descriptor to write to.
"""

import asyncio
import itertools
import os
import pickle
import signal
import struct
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO, NamedTuple, NoReturn, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_HEADER = struct.Struct("!QQ")
_PR_SET_PDEATHSIG = 1
_replying = threading.Lock()


class HelperFailed(Exception):
    """The function raised an exception that is not one of Wakeline's own, or the process could not start."""


class HelperEnded(HelperFailed):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"{name}'s process ended")
        self.status = status


class Threads(NamedTuple):
    """A thread pool in the child. Calls that name the same one start in the order in which they were made."""

    size: int = 1
    idle: bool = False
    """On Linux, it runs only when a CPU has nothing else to do."""


ONE_THREAD = Threads()


class HelperProcess:
    """The process starts with the first call, and again with the first call after it has ended."""

    def __init__(self, name: str, environment: Mapping[str, str], *, stop_on_cancel: bool = False) -> None:
        self._name = name
        self._environment = {**environment, "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
        self._stop_on_cancel = stop_on_cancel
        self._lock = asyncio.Lock()
        self._running: tuple[asyncio.subprocess.Process, asyncio.Task[int]] | None = None
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[bytes]] = {}

    @property
    def is_running(self) -> bool:
        return self._running is not None and not self._running[1].done()

    async def call(
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments, threads: Threads = ONE_THREAD
    ) -> Result:
        """`function` must be defined at the top of a module. Wakeline's own exceptions are raised here as they are."""
        process, reading = await self._start()
        assert process.stdin
        number = next(self._numbers)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        try:
            process.stdin.write(_frame(number, (threads, function, arguments)))
            await asyncio.wait([reply, reading], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            if self._stop_on_cancel:
                await self.stop()
            raise
        finally:
            del self._replies[number]
        if not reply.done():
            raise HelperEnded(self._name, reading.result())
        result: Result | Exception = pickle.loads(reply.result())
        if isinstance(result, Exception):
            raise result
        return result

    async def stop(self) -> None:
        """Calls that have no reply yet raise `HelperEnded`."""
        async with self._lock:
            running, self._running = self._running, None
            if running:
                with suppress(ProcessLookupError):
                    running[0].kill()
                await asyncio.wait([running[1]])

    async def _start(self) -> tuple[asyncio.subprocess.Process, asyncio.Task[int]]:
        async with self._lock:
            if self._running is None or not self.is_running:
                try:
                    process = await asyncio.create_subprocess_exec(
                        *(sys.executable, "-I", "-c", f"from {__name__} import serve; serve()", self._name),
                        stdin=asyncio.subprocess.PIPE,
                        stdout=asyncio.subprocess.PIPE,
                        stderr=asyncio.subprocess.DEVNULL,
                        env=self._environment,
                        # Ctrl-C must not reach it. In a session of its own, Linux would ignore its low priority.
                        process_group=0,
                    )
                except OSError as error:
                    raise HelperFailed(f"{self._name}'s process could not start: {error}") from error
                self._running = process, asyncio.create_task(self._read_replies(process))
            return self._running

    async def _read_replies(self, process: asyncio.subprocess.Process) -> int:
        """Returns the process's exit status."""
        assert process.stdout
        with suppress(asyncio.IncompleteReadError):
            while True:
                number, size = _HEADER.unpack(await process.stdout.readexactly(_HEADER.size))
                pickled = await process.stdout.readexactly(size)
                if reply := self._replies.get(number):
                    reply.set_result(pickled)
        return await process.wait()


def serve() -> NoReturn:
    """The child's main loop. Its stdin closes when the parent ends, however that happens."""
    if sys.platform == "linux":  # Here it ends even while a native call holds the GIL.
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print.
    try:
        while True:
            number, size = _HEADER.unpack(sys.stdin.buffer.read(_HEADER.size))
            threads, function, arguments = pickle.loads(sys.stdin.buffer.read(size))
            _pool(threads).submit(_answer, replies, number, function, arguments)
    finally:
        os._exit(1)  # A normal exit would wait for the calls that are running.


def _answer(replies: BinaryIO, number: int, function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    try:
        frame = _frame(number, function(*arguments))
    except BaseException as error:  # noqa: BLE001 - The parent raises it.
        # To unpickle a library's exception, the parent would have to import that library.
        is_ours = type(error).__module__.startswith("wakeline.")
        frame = _frame(number, error if is_ours else HelperFailed(str(error) or type(error).__name__))
    with _replying:
        replies.write(frame)
        replies.flush()


def _frame(number: int, value: object) -> bytes:
    pickled = pickle.dumps(value)
    return _HEADER.pack(number, len(pickled)) + pickled


@cache
def _pool(threads: Threads) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads.size, initializer=_use_idle_priority if threads.idle else None)


def _use_idle_priority() -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
