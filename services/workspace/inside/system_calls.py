"""Hears of some system calls before the kernel carries them out, which it then does unchanged.

This is seccomp's user notification. It needs no privilege, and hears a static program as well as any other.
"""

import ctypes
import errno
import fcntl
import os
import signal
import struct
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

Hearer = Callable[[int, Sequence[int]], None]
"""Gets the caller's thread id and the call's arguments. The caller waits until it returns."""

_NUMBERS = {
    "x86_64": {"seccomp": 317, "rename": 82, "renameat": 264, "renameat2": 316},
    "aarch64": {"seccomp": 277, "renameat": 38, "renameat2": 276},
}
_MACHINE_IDS = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_AT, _MACHINE_AT = 0, 4
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER = 1
_NO_SLOWER_SPECULATION, _NEW_LISTENER, _IGNORE_SIGNALS_ONCE_HEARD = 0x4, 0x8, 0x20
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_CALL, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


def hear(hearers: Mapping[str, Hearer]) -> None:
    """From now on, of this thread and all that it starts. Raises `OSError` where the kernel does not allow that."""
    if (machine := os.uname().machine) not in _NUMBERS:
        raise OSError(errno.ENOSYS, "This processor's system calls are not known")
    numbers = _NUMBERS[machine]
    by_number = {numbers[name]: hearer for name, hearer in hearers.items() if name in numbers}
    listeners: list[int] = []
    # The thread starts first, so that it is outside the filter and never waits for itself.
    with (installing := allocate_lock()):

        def serve() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            with installing:
                while listeners:
                    _answer_one(listeners[0], by_number)

        start_new_thread(serve, ())
        listeners.append(_install(numbers["seccomp"], _filter(_MACHINE_IDS[machine], list(by_number))))


def _filter(machine: int, numbers: Sequence[int]) -> list[tuple[int, int, int, int]]:
    """A BPF program. Each row has an operation, how many rows to skip if it is true and if it is false, and a value."""
    return [
        (_LOAD, 0, 0, _MACHINE_AT),
        (_IF_EQUAL, 0, len(numbers) + 1, machine),
        (_LOAD, 0, 0, _NUMBER_AT),
        *((_IF_EQUAL, len(numbers) - place, 0, number) for place, number in enumerate(numbers)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]


def _install(seccomp: int, rows: Sequence[tuple[int, int, int, int]]) -> int:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
    program, libc = struct.pack("HP", len(rows), ctypes.addressof(code)), ctypes.CDLL(None, use_errno=True)
    flags = _NEW_LISTENER | _NO_SLOWER_SPECULATION
    for tried in (flags | _IGNORE_SIGNALS_ONCE_HEARD, flags):  # The first needs Linux 5.19.
        if (listener := libc.syscall(seccomp, _SET_FILTER, tried, program)) >= 0:
            return int(listener)
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _answer_one(listener: int, hearers: Mapping[int, Hearer]) -> None:
    with suppress(OSError):  # The caller may be killed at any moment.
        fcntl.ioctl(listener, _RECEIVE, call := bytearray(_CALL.size))
        id, thread, _, number, _, _, *arguments = _CALL.unpack(call)
        try:
            hearers[number](thread, arguments)
        finally:
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(id, 0, 0, _CONTINUE))
