import pytest

from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.memory import MemoriesChecked, MemoryOpened, MemoryRevised, MemorySaved
from wakeline.event_store import checkpoints
from wakeline.services.memory.knowledge.reading import read_knowledge
from wakeline.services.memory.knowledge.store import MemoryStore


def lesson(name, project):
    return MemorySaved(memory_id=name, project=project, memory_type="warning", content=f"Mind the {name}", by="me")


def shared(name):
    return MemoryRevised(memory_id=name, by="me", is_global=True)


async def ran(log, session, project, *events, root=None):
    opened = MemoryOpened(session=session, project=project, root=root or f"/src/{session}")
    await log.append(SYSTEM_SESSION, "test", [opened])
    await log.append(session, "test", events)


@pytest.fixture
async def store(log, tmp_path):
    await ran(log, "s1", "p-ours", lesson("m-own", "p-ours"))
    await ran(log, "s2", "p-other", lesson("m-private", "p-other"))
    async with MemoryStore(log, tmp_path / "one", "none") as store:
        yield store


async def test_one_project_is_folded_alone_until_another_is_asked_for(store):
    assert list((await store.knowledge("p-ours")).memories) == ["m-own"]
    assert [each.memory.memory_id for each in await store.search("p-ours", "mind", 5, {})] == ["m-own"]

    assert list((await store.knowledge("p-other")).memories) == ["m-own", "m-private"]
    assert [each.memory.memory_id for each in await store.search("p-other", "mind", 5, {})] == ["m-private"]


async def test_a_project_sees_what_it_would_in_the_fold_of_all(log, store, tmp_path):
    await log.append(SYSTEM_SESSION, "test", [lesson("m-early", "/src/s3/"), lesson("m-theirs", "/reused")])
    await ran(log, "s3", "p-ours", lesson("m-later", "p-ours"))
    await ran(log, "s4", "p-earlier", lesson("m-old", "p-earlier"), root="/reused")
    await ran(log, "s5", "p-ours", lesson("m-new", "p-ours"), root="/reused")
    await ran(log, "s6", "p-sharing", lesson("m-global", "p-sharing"))
    await log.append(SYSTEM_SESSION, "test", [shared("m-global")])
    await ran(log, "s7", "p-sharing", MemoriesChecked(tree="0" * 40, stale=("m-global",), fresh=()))

    alone = await store.knowledge("p-ours")
    async with MemoryStore(log, tmp_path / "all", "none") as everything:
        assert list(alone.visible("p-ours")) == list((await everything.knowledge()).visible("p-ours"))
    assert {each.memory_id for each in alone.visible("p-ours")} == {"m-own", "m-early", "m-later", "m-new", "m-global"}
    assert "m-private" not in alone.memories


@pytest.mark.parametrize("project", ["p-ours", None])
async def test_a_fold_from_a_checkpoint_reads_only_later_events_and_is_the_same(log, tmp_path, monkeypatch, project):
    monkeypatch.setattr(checkpoints, "EVENTS_BETWEEN", 1)
    scan, lessons = log.scan, []

    async def counting(request):
        async for envelope in scan(request):
            lessons.extend([envelope.data["memory_id"]] if envelope.type == MemorySaved.WIRE else [])
            yield envelope

    async def read_since_the_last():
        afresh = await read_knowledge(log, None, project, await log.head())
        lessons.clear()
        assert await read_knowledge(log, tmp_path / "saved", project, await log.head()) == afresh
        return lessons

    monkeypatch.setattr(log, "scan", counting)
    await ran(log, "s1", "p-other", lesson("m-private", "p-other"))
    await ran(log, "s2", "p-ours", lesson("m-own", "p-ours"))
    assert "m-own" in await read_since_the_last()
    await log.append("s2", "test", [lesson("m-later", "p-ours")])
    await ran(log, "s3", "p-ours", lesson("m-new", "p-ours"))
    assert await read_since_the_last() == ["m-later", "m-new"]
    await log.append(SYSTEM_SESSION, "test", [shared("m-private")])
    assert ("m-private" in await read_since_the_last()) == bool(project)


async def test_a_memory_that_is_shared_while_a_session_runs_reaches_it(log, store):
    await store.knowledge("p-ours")
    await log.append(SYSTEM_SESSION, "test", [shared("m-private")])

    assert [each.memory_id for each in (await store.knowledge("p-ours")).visible("p-ours")] == ["m-private", "m-own"]
