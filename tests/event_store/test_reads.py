from tests.gateway.story import ENDED, created, note, started
from wakeline.contracts.store import ReadEvents
from wakeline.event_store import client


async def test_the_store_narrows_a_read_by_sessions_stream_missing_type_and_text(log, monkeypatch):
    monkeypatch.setattr(client, "MAX_SESSIONS_READ", 2)
    await log.append("a", "test", [started('Say "é"'), created("T1"), ENDED])
    await log.append("b", "test", [started(), created("T2")])
    await log.append("c", "test", [started('Say "é" again'), created("T1")])
    await log.append("a", "test", [note("Late")])

    async def seqs(**wanted):
        return [each.seq async for each in log.scan(ReadEvents(limit=1, **wanted))]

    assert [each.seq for each in await log.read_sessions("cba", until=7, types=["TASK_CREATED"])] == [2, 5, 7]
    assert await seqs(session_ids=("a", "b"), stream="task/T1") == [2]
    assert await seqs(types=("SESSION_STARTED",), session_lacks="SESSION_ENDED") == [4, 6]
    assert await seqs(types=("SESSION_STARTED",), mentioning=('"é"', "nowhere"), newest_first=True) == [6, 1]
