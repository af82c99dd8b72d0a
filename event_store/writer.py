"""Group commit: the writes that arrive during one fsync share the next."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from wakeline.contracts.base import Refused
from wakeline.event_store.database import Database
from wakeline.event_store.record import Record
from wakeline.event_store.transaction import Transaction

Result = TypeVar("Result")
Write = Callable[[Transaction], Result]


class Writer:
    def __init__(self, log: Database, on_commit: Callable[[Sequence[Record]], None]) -> None:
        self._log = log
        self._on_commit = on_commit
        self._waiting: asyncio.Queue[tuple[Write[object], asyncio.Future[object]]] = asyncio.Queue()

    async def write(self, write: Write[Result]) -> Result:
        """Returns once the write is on disk. One that raises is undone, and the others of its group go on."""
        done: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((write, done))
        if isinstance(result := await done, Exception):
            raise result
        return cast(Result, result)

    async def run(self) -> None:
        while True:
            group = [await self._waiting.get()]
            group.extend(self._waiting.get_nowait() for _ in range(self._waiting.qsize()))
            results, records = await asyncio.to_thread(self._commit, [write for write, _ in group])
            self._on_commit(records)
            for (_, done), result in zip(group, results, strict=True):
                if not done.done():
                    done.set_result(result)

    def _commit(self, writes: Sequence[Write[object]]) -> tuple[Sequence[object], list[Record]]:
        try:
            with self._log.transaction(commit=True) as transaction:
                results = [transaction.attempt(write) for write in writes]
        except Refused as refused:
            return [Refused(refused.code, refused.detail) for _ in writes], []
        return results, transaction.written
