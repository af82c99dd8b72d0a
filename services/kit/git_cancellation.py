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
class Cancellation:
    processes: set["Popen[bytes]"] = field(default_factory=set)
    is_cancelled: bool = False

    def cancel(self) -> None:
        self.is_cancelled = True
        for process in list(self.processes):
            process.terminate()


_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


async def run_cancellable(function: Callable[[], Result], cancellation: Cancellation | None = None) -> Result:
    """Runs it in a thread. If this is cancelled, its git ends, and it gets a `CancelledError` in place of an answer."""
    cancellation = cancellation or Cancellation()

    def run() -> Result:
        _current.set(cancellation)
        return function()

    try:
        return await asyncio.to_thread(run)
    except asyncio.CancelledError:
        cancellation.cancel()
        raise


def raise_if_cancelled() -> None:
    if (cancellation := _current.get()) and cancellation.is_cancelled:
        raise asyncio.CancelledError


@contextmanager
def ended_by_cancellation(process: "Popen[bytes]") -> Iterator[None]:
    cancellation = _current.get() or Cancellation()
    cancellation.processes.add(process)
    try:
        raise_if_cancelled()
        yield
    except Exception as error:
        if cancellation.is_cancelled:  # Its failure says nothing about the repository, so no caller may act on it.
            raise asyncio.CancelledError from error
        raise
    finally:
        cancellation.processes.discard(process)
