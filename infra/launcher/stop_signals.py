"""Ctrl-C, SIGTERM and SIGHUP as a request to stop."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def stop_signals_held() -> Iterator[None]:
    """A signal that comes in this block waits for `stop_requests`, or else for the end of the block."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def stop_requests() -> Iterator[asyncio.Event]:
    """An event that Ctrl-C, SIGTERM or a closed terminal sets. A second Ctrl-C or SIGTERM ends the process at once."""
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays ignored.
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS if in_main_thread}
    before = {number: handler for number, handler in before.items() if handler != signal.SIG_IGN}

    def on_signal(number: int, _frame: object) -> None:
        if number != signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    for number in before:
        signal.signal(number, on_signal)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
