"""Cancels blocking work that waits for git. A thread cannot be interrupted, but the git that it has started can."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from subprocess import Popen
from typing import TypeVar

Result = TypeVar("Result")


@dataclass
class _Work:
    processes: set["Popen[bytes]"] = field(default_factory=set)
    is_cancelled: bool = False


_work: ContextVar[_Work | None] = ContextVar("work", default=None)


async def run_cancellable(function: Callable[[], Result]) -> Result:
    """Runs it in a thread. If this is cancelled, its git ends, and it gets a `CancelledError` in place of an answer."""
    work = _Work()

    def run() -> Result:
        _work.set(work)
        return function()

    try:
        return await asyncio.to_thread(run)
    except asyncio.CancelledError:
        work.is_cancelled = True
        for process in list(work.processes):
            process.terminate()
        raise


@contextmanager
def ended_by_cancellation(process: "Popen[bytes]") -> Iterator[None]:
    work = _work.get() or _Work()
    work.processes.add(process)
    try:
        if work.is_cancelled:
            raise asyncio.CancelledError
        yield
    except Exception as error:
        if work.is_cancelled:  # Its failure says nothing about the repository, so no caller may act on it.
            raise asyncio.CancelledError from error
        raise
    finally:
        work.processes.discard(process)
