import asyncio

import pytest

from tests.gateway.dashboard.transcripts import PREFIX, completed, edited, said, used
from tests.gateway.story import AGENT, created, forked, gate, note, replied, started
from wakeline.contracts.agent import AgentStarted
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import TaskMoved
from wakeline.contracts.gateway import API
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.integrity import PURGED, Purge
from wakeline.gateway.dashboard.details import SessionDetails
from wakeline.gateway.dashboard.replay import ReplayIndex
from wakeline.gateway.views import cache as caching
from wakeline.gateway.views.cache import SessionCache
from wakeline.gateway.views.cached_session import INDEXED_TYPES
from wakeline.gateway.views.session import fold

SECRET = "-".join(["hunter2"] * 2)
ROUTES = ("sessions", "sessions/s2", "tasks", "tasks/s2.T1", "approvals", "questions", "health", "health?session_id=s1")
SANDBOX_ROUTES = ("sandboxes", "sandboxes/s2.T1", "sandboxes/s2.T1/events", "events")
PAGES = ("", "sessions/s1", "sessions/s2?review=plan", "board", "board?session_id=s2&task=T1&tab=audit", "agents")
MORE_PAGES = ("health", "timeline", "sandboxes", "sandbox/s2.T1", "sandbox/s2.T1?tab=details", "sandbox/s1.T1/cards")
REPLAY_PAGES = ("replay", "replay/s1", "replay/s2?at=6", "replay/s2/compare")


async def fork(log, parent_id, session_id):
    await log.append(session_id, "test", [forked(parent_id, (await log.history(parent_id))[-1].id)])


@pytest.fixture
def reads(log, monkeypatch):
    """The `seq` of each event that is read from the store."""
    page, seen = log.page, []

    async def counting(request):
        found = await page(request)
        seen.extend(envelope.seq for envelope in found.envelopes)
        return found

    monkeypatch.setattr(log, "page", counting)
    return seen


async def test_a_read_folds_only_what_is_new_and_sees_all_that_came_before_it(log, reads):
    cache = SessionCache(log)
    await log.append("s1", "test", [started(), created("T1"), replied(0.25)])
    await fork(log, "s1", "s2")
    await asyncio.gather(cache.session("s1", SessionDetails), cache.session("s2"), cache.session("s2"))
    await log.append("s1", "test", [TaskMoved(task_id="T1", phase="checking")])
    await log.append("s2", "test", [replied(0.5)])
    reads.clear()

    views = [(await cache.session(name)).view for name in ("s1", "s2", "s1", "s2")]

    assert reads == [5, 6]
    assert views == [fold(await log.history(name)).view for name in ("s1", "s2")] * 2
    assert (await cache.view_at("s1", 2)).spend.model_calls == 0
    assert (await cache.session("s2", ReplayIndex)).view == views[1]


async def test_an_unknown_session_is_found_once_it_is_stored(log):
    cache = SessionCache(log)
    await log.append("bare", "test", [note("It has no beginning")])
    for name in ("s1", "bare"):
        with pytest.raises(Refused, match="there is no session"):
            await cache.session(name)
    assert await cache.find("s1") is None
    assert await (await cache.index()).entries(["s1", "bare"]) == {}

    await log.append("s1", "test", [started()])

    assert (await cache.listed("s1")).view.goal == (await cache.session("s1")).view.goal == "Fix it"


async def test_a_restored_log_empties_the_cache(log, reads, monkeypatch):
    cache, page = SessionCache(log), log.page
    await log.append("s1", "test", [started()])
    before = await cache.session("s1"), (await (await cache.index()).unfinished())["s1"]

    async def restored(request):
        return (await page(request)).model_copy(update={"log_id": "another"})

    monkeypatch.setattr(log, "page", restored)
    after = await cache.session("s1"), (await (await cache.index()).unfinished())["s1"]

    assert [old is new for old, new in zip(before, after, strict=True)] == [False, False]


async def test_the_least_recently_read_sessions_are_dropped(log, reads, monkeypatch):
    monkeypatch.setattr(caching, "MAX_WEIGHT", 3 * caching.SESSION_WEIGHT)
    cache = SessionCache(log)
    for name in "abcd":
        await log.append(name, "test", [started()])

    async def is_read_again(name, extension=None):
        reads.clear()
        await cache.session(name, extension)
        return bool(reads)

    assert [await is_read_again(name) for name in "abcadab"] == [True, True, True, False, True, False, True]
    assert await is_read_again("b", ReplayIndex)
    assert [await is_read_again(name) for name in "ad"] == [False, True]


async def test_one_session_does_not_wait_for_the_others(log, http, monkeypatch):
    for name in ("s1", "slow"):
        await log.append(name, "test", [started(), created("T1")])
    await fork(log, "s1", "forked")
    page, released = log.page, asyncio.Event()

    async def held(request):
        if request.session_id == "slow" or request.types == INDEXED_TYPES:
            await released.wait()
        return await page(request)

    monkeypatch.setattr(log, "page", held)
    waiting = (f"{API}/sessions/slow", f"{API}/tasks", "/replay/s1")
    others = asyncio.gather(*(http.get(path, timeout=60) for path in waiting))
    for path in (f"{API}/sessions/s1", f"{API}/tasks?session_id=s1", f"{API}/sandboxes/s1.T1"):
        assert "A task" in (await http.get(path, timeout=60)).text
    released.set()

    assert [reply.status_code for reply in await others] == [200, 200, 200]
    assert "/replay/forked" in others.result()[-1].text


async def test_a_purged_secret_is_gone_from_every_route_and_page(log, http):
    prompt = await log.put(b"[]")
    events = [
        started(f"Log in with {SECRET}"),
        created("T1", f"Use {SECRET}"),
        AgentStarted(
            **AGENT, role="coder", model="m", workspace_id="w", **PREFIX | {"system": prompt, "tools": prompt}
        ),
        said(SECRET),
        *(used("1", command=f"echo {SECRET}"), completed("1", output=SECRET), edited("1", diff=f"+{SECRET}")),
        SteeringIssued(task_id="T1", steering_id="i", kind="refocus", text=SECRET, by="me"),
        gate("plan", title=SECRET),
        gate("q", "question", task_id="T1", text=SECRET),
    ]
    await log.append("s1", "test", events)
    await fork(log, "s1", "s2")
    await log.append("s2", "test", [note(SECRET)])
    paths = [f"{API}/{route}" for route in (*ROUTES, *SANDBOX_ROUTES)]
    paths += [f"/{page}" for page in (*PAGES, *MORE_PAGES, *REPLAY_PAGES)]

    async def without(word):
        replies = [(await http.get(path, timeout=60)).raise_for_status() for path in paths]
        return [path for path, reply in zip(paths, replies, strict=True) if word not in reply.text]

    assert await without(SECRET) == []

    await log.ask(Purge(secret=SECRET, by="test"))

    assert (await without(SECRET), await without(PURGED)) == (paths, [])
