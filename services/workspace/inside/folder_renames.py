"""Lets any program rename a folder of a tree that lies over the shared checkout.

An overlay refuses that with EXDEV while a lower layer has the folder, and `redirect_dir`, which would lift the rule,
needs privilege. So just before the rename, the folder is replaced with an equal one that only the upper layer has.
"""

import ctypes
import errno
import os
import stat
from _thread import LockType
from collections.abc import Sequence
from contextlib import suppress

from wakeline.services.workspace.inside import system_calls

_WORKING_FOLDER, _EXCHANGE = -100, 0x2
_MAX_PATH_BYTES = 4096


class FolderRenames:
    def __init__(self, root: str, remaking: LockType) -> None:
        self._device = os.stat(root).st_dev
        self._remaking = remaking

    def start(self) -> None:
        system_calls.hear({"rename": self._rename, "renameat": self._renameat, "renameat2": self._renameat2})

    def _rename(self, thread: int, arguments: Sequence[int]) -> None:
        self._prepare(thread, _WORKING_FOLDER, arguments[0])

    def _renameat(self, thread: int, arguments: Sequence[int]) -> None:
        self._prepare(thread, arguments[0], arguments[1])

    def _renameat2(self, thread: int, arguments: Sequence[int]) -> None:
        self._prepare(thread, arguments[0], arguments[1])
        if arguments[4] & _EXCHANGE:
            self._prepare(thread, arguments[2], arguments[3])

    def _prepare(self, thread: int, descriptor: int, address: int) -> None:
        """If this fails, the rename gives its own error."""
        with suppress(OSError, OverflowError, RecursionError):
            status = os.lstat(path := _path_given(thread, ctypes.c_int(descriptor).value, address))
            # An overlay counts one link for a folder that is in both layers.
            if stat.S_ISDIR(status.st_mode) and status.st_dev == self._device and status.st_nlink == 1:
                # The links in /proc end with the caller, which may be killed while its folder is in two places.
                folder = os.path.realpath(path)
                if os.path.samestat(status, os.lstat(folder)):
                    with self._remaking:
                        _move(folder, spare := _spare_beside(folder))
                        os.rename(spare, folder)


def _path_given(thread: int, descriptor: int, address: int) -> str:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        path = os.fsdecode(os.pread(memory.fileno(), _MAX_PATH_BYTES, address).partition(b"\0")[0])
    start = "root" if path.startswith("/") else "cwd" if descriptor == _WORKING_FOLDER else f"fd/{descriptor}"
    return f"/proc/{thread}/{start}/{path}".rstrip("/")


def _move(source: str, target: str) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _remake(source)
        os.rename(source, target)


def _remake(folder: str) -> None:
    """The folder keeps all that it holds, also if this fails."""
    status = os.lstat(folder)
    os.mkdir(spare := _spare_beside(folder))
    try:
        for name in os.listdir(folder):
            _move(f"{folder}/{name}", f"{spare}/{name}")
        os.chmod(spare, stat.S_IMODE(status.st_mode))
        os.utime(spare, ns=(status.st_atime_ns, status.st_mtime_ns))
        os.rename(spare, folder)
    except (OSError, RecursionError):
        for name in os.listdir(spare):
            os.rename(f"{spare}/{name}", f"{folder}/{name}")
        os.rmdir(spare)
        raise


def _spare_beside(folder: str) -> str:
    return f"{os.path.dirname(folder)}/.wakeline-{os.urandom(8).hex()}"
