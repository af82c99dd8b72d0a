"""Ctrl-C, SIGTERM and SIGHUP as a request to stop."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_callbacks: list[Callable[[], None]] = []


@contextmanager
def stop_signals_held() -> Iterator[None]:
    """A signal that comes in this block waits for `stop_requests`, or else for the end of the block."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def on_stop_signal(callback: Callable[[], None]) -> Iterator[None]:
    """Calls it as soon as a signal asks to stop, and before one ends the process."""

    def call_and_end(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        callback()
        signal.raise_signal(number)

    fatal = [number for number, handler in _handlers().items() if handler == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, call_and_end)
    _callbacks.append(callback)
    try:
        yield
    finally:
        _callbacks.remove(callback)
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _handlers() -> dict[int, Any]:
    """Those that may be replaced. A signal that is ignored, as under nohup, stays ignored."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS if in_main_thread}
    return {number: handler for number, handler in handlers.items() if handler != signal.SIG_IGN}


@contextmanager
def stop_requests() -> Iterator[asyncio.Event]:
    """An event that Ctrl-C, SIGTERM or a closed terminal sets. A second Ctrl-C or SIGTERM ends the process at once."""
    loop = asyncio.get_running_loop()
    stop, before = asyncio.Event(), _handlers()

    def on_signal(number: int, _frame: object) -> None:
        if number != signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)
        for callback in _callbacks:
            callback()
        loop.call_soon_threadsafe(stop.set)

    for number in before:
        signal.signal(number, on_signal)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
