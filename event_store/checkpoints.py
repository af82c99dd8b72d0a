"""A fold of a long log, kept in the cache so that the next process reads only the events after it.

It cannot be stale. Stored events change only by an erasure or a restore, and a checkpoint counts only with neither
since, and only for the code that made it. The file is one line that says so, and then the state as JSON.
"""

import asyncio
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from wakeline import contracts
from wakeline.contracts.base import digest_of
from wakeline.contracts.integrity import ERASING
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.event_store.private_files import write_private

EVENTS_BETWEEN = 10_000
"""Fewer new events are read again, which is about as quick as saving them."""
_IMPORTED_AT = time.time()

State = TypeVar("State")


class Checkpoint(Generic[State]):
    """`code` is the folder of the fold's source, and `key` whatever else it depends on. With no path, none is kept."""

    def __init__(self, log: Log, path: Path | None, kind: type[State], code: Path, key: str = "") -> None:
        self._log = log
        self._path = path
        self._kind = kind
        self._code = code
        self._key = key
        self._log_id = ""
        self._position = 0

    async def load(self, until: int) -> tuple[State, int]:
        """The state and its position, which is at most `until`. An empty state and 0 if there is none to use."""
        if self._path:
            self._log_id = (await self._log.page(ReadEvents(limit=0))).log_id
            with suppress(OSError, ValueError):
                stamp, _, state = (await asyncio.to_thread(self._path.read_bytes)).partition(b"\n")
                position = int(stamp.partition(b" ")[0])
                if 0 < position <= until and stamp.decode() == await self._stamp(position, digest_of(state)):
                    loaded, self._position = TypeAdapter(self._kind).validate_json(state), position
                    return loaded, position
        return self._kind(), 0

    async def save(self, state: State, position: int) -> None:
        """Call `load` before any of the state is read from the log."""
        if not self._path or position < self._position + EVENTS_BETWEEN:
            return
        self._position, content = position, TypeAdapter(self._kind).dump_json(state)
        checksum, is_sound = digest_of(content), False
        with suppress(OSError):
            try:
                if stamp := await self._stamp(position, checksum):
                    write_private(self._path, f"{stamp}\n{content.decode()}")
                    # An erasure deletes the cache, but it may have done so just before this file came.
                    is_sound = stamp == await self._stamp(position, checksum)
            finally:
                if not is_sound:
                    self._path.unlink()

    async def _stamp(self, position: int, checksum: str) -> str | None:
        """None if the log up to there, or the code, may have changed."""
        last = await self._log.page(ReadEvents(after=position - 1, limit=1))
        erasures = await self._log.page(ReadEvents(after=position, types=ERASING, limit=1))
        code = _code_digest(self._code)
        if erasures.envelopes or not last.envelopes or last.log_id != self._log_id or not code:
            return None
        return f"{position} {last.envelopes[0].id} {last.log_id} {code} {checksum} {self._key!a}"


@cache
def _code_digest(folder: Path) -> str | None:
    """Of Python's version, the fold's source, and the contracts', which decode the events and hold the shared folds.

    None after an upgrade under a running process, since the files are then not the code that it runs.
    """
    paths = [path for each in (folder, Path(contracts.__file__).parent) for path in sorted(each.rglob("*.py"))]
    digest = digest_of(b"".join([sys.version.encode(), *(path.read_bytes() for path in paths)]))
    return digest if paths and all(path.stat().st_ctime < _IMPORTED_AT for path in paths) else None
