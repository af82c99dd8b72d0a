"""Group commit: the writes that arrive during one fsync share the next."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from eventsourcing.persistence import PersistenceError

from wakeline.contracts.base import Done, Message, Refused
from wakeline.contracts.store import Append, PutChunk
from wakeline.event_store import ledger
from wakeline.event_store.record import Record
from wakeline.event_store.sqlite import SqliteLog

Write = Append | PutChunk


class Writer:
    def __init__(self, log: SqliteLog, on_commit: Callable[[Sequence[Record]], None]) -> None:
        self._log = log
        self._on_commit = on_commit
        self._waiting: asyncio.Queue[tuple[Write, asyncio.Future[Message | Refused]]] = asyncio.Queue()

    async def write(self, request: Write) -> Message:
        result: asyncio.Future[Message | Refused] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((request, result))
        reply = await result
        if isinstance(reply, Refused):
            raise reply
        return reply

    async def run(self) -> None:
        while True:
            group = [await self._waiting.get()]
            group.extend(self._waiting.get_nowait() for _ in range(self._waiting.qsize()))
            replies, records = await asyncio.to_thread(self._commit, [request for request, _ in group])
            self._on_commit(records)
            for (_, result), reply in zip(group, replies, strict=True):
                if not result.done():
                    result.set_result(reply)

    def _commit(self, requests: Sequence[Write]) -> tuple[list[Message | Refused], list[Record]]:
        replies: list[Message | Refused] = []
        records: list[Record] = []
        now = datetime.now(UTC)
        try:
            with self._log.writing() as transaction:
                for request in requests:
                    if isinstance(request, PutChunk):
                        transaction.put_chunk(request)
                        replies.append(Done())
                        continue
                    try:
                        appended, written = ledger.append(transaction, request, now)
                    except Refused as refused:
                        replies.append(refused)
                    else:
                        replies.append(appended)
                        records.extend(written)
        except PersistenceError as error:
            return [Refused("storage", f"the store cannot write: {error}") for _ in requests], []
        return replies, records
