import pytest

from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.memory import MemoriesChecked, MemoryOpened, MemoryRevised, MemorySaved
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


async def test_a_memory_that_is_shared_while_a_session_runs_reaches_it(log, store):
    await store.knowledge("p-ours")
    await log.append(SYSTEM_SESSION, "test", [shared("m-private")])

    assert [each.memory_id for each in (await store.knowledge("p-ours")).visible("p-ours")] == ["m-private", "m-own"]
