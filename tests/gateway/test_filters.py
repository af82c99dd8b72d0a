import json

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.gateway.story import ENDED, TOKEN, created, forked, repository, started
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.batches import BatchItemStarted, BatchOpened
from wakeline.contracts.gateway import API
from wakeline.contracts.integrity import Forget
from wakeline.gateway.rest.routes import ENDPOINTS

LISTS = [API + each.path for each in ENDPOINTS if each.method == "GET" and "session_id" in each.takes.model_fields]
PAGES = ["/board", "/sandboxes", "/agents", "/timeline", "/health"]


class Newer(Event, wire="FROM_A_NEWER_RELEASE"):
    @property
    def stream(self):
        return "newer"


async def refusal_of_feed(url, query):
    try:
        async with connect(
            f"{url.replace('http', 'ws')}{API}/ws/events?{query}",
            additional_headers={"Authorization": f"Bearer {TOKEN}"},
            proxy=None,
        ):
            return None
    except InvalidStatus as refused:
        return refused.response.status_code, json.loads(refused.response.body)["detail"]


async def test_every_filter_refuses_a_session_that_is_unknown_or_forgotten(log, url, http):
    for name in ("s1", "gone"):
        await log.append(name, "test", [started(), created("T1"), ENDED])
    await log.append("queue-1", "test", [BatchOpened(kind="queue", by="test")])
    for name in ("system", "queue-1", "s1"):
        assert await refusal_of_feed(url, f"session_id={name}") is None
        for path in ("events", "tasks"):
            assert (await http.get(f"{API}/{path}?session_id={name}")).status_code == 200
    await log.ask(Forget(session_id="gone", by="me", with_forks=False, as_of=await log.head()))

    for name, words in {"s2": "is no session", "gone": "was forgotten"}.items():
        status, detail = await refusal_of_feed(url, f"session_id={name}")
        assert status == 404 and words in detail
        for path in (*LISTS, *PAGES):
            reply = await http.get(f"{path}?session_id={name}")
            assert reply.status_code == 404 and words in reply.text, path
    assert (await http.get(f"{API}/events?session_id=s2&log_id=restored")).json()["code"] == "stale_cursor"


async def test_a_session_that_a_queue_has_announced_can_be_followed_before_it_begins(log, url, http):
    start = BatchItemStarted(item_id="Q1", session_id="reserved", allowance_usd=1)
    await log.append("queue-1", "test", [BatchOpened(kind="queue", by="test"), start])

    assert await refusal_of_feed(url, "session_id=reserved") is None
    assert (await http.get(f"{API}/events?session_id=reserved")).json()["events"] == []
    assert (await http.get(f"{API}/events?session_id=other")).status_code == 404


async def test_a_type_must_be_of_this_release_or_in_the_log(log, url, http):
    await log.append("s1", "test", [started(), created("T1"), Newer()])
    known = f"event_types=TASK_COMPLETED,{Newer.WIRE}"

    assert [each["type"] for each in (await http.get(f"{API}/events?{known}")).json()["events"]] == [Newer.WIRE]
    assert await refusal_of_feed(url, known) is None
    for name, advice in {"task_complete": "nearest: TASK_COMPLETED", "zzz": "asyncapi.json lists them"}.items():
        status, detail = await refusal_of_feed(url, f"{known},{name}")
        assert status == 422 and advice in detail
        for path in (f"{API}/events", f"{API}/sandboxes/s1.T1/events", "/sandbox/s1.T1"):
            reply = await http.get(f"{path}?{known},{name}")
            assert reply.status_code == 422 and advice in reply.text, path


async def test_sessions_are_listed_by_repository(log, client, http):
    shop = repository("/shop")
    repositories = {
        "s1": shop,
        "clone": repository("/clone"),
        "other": repository("/shop2").model_copy(update={"identity": "y"}),
        "served": repository("/work", url="https://example.com/a/b.git").model_copy(update={"identity": "z"}),
    }
    for name, each in repositories.items():
        await log.append(name, "test", [started().model_copy(update={"repository": each}), ENDED])
    first = (await log.history("s1"))[0]
    await log.append("fork", "test", [forked(at_id=first.id).model_copy(update={"repository": shop})])

    async def listed(**filters):
        return [each.session_id for each in await client.sessions(limit=9, **filters)]

    assert await listed(repo="/shop/") == ["fork", "s1"]
    assert await listed(repo="/shop2", repo_identity="x") == ["fork", "other", "clone", "s1"]
    assert await listed(repo="https://example.com/a/b") == ["served"]
    assert await listed(repo="/shop2", unfinished=True) == []
    with pytest.raises(Refused, match="no session has run in the repository '/sho'"):
        await listed(repo="/sho")
    cursor = (await http.get(f"{API}/sessions?repo=/shop&limit=1")).json()["next_cursor"]
    rest = (await http.get(f"{API}/sessions?repo=/shop&cursor={cursor}")).json()
    assert [each["session_id"] for each in rest["sessions"]] == ["s1"]
    for path in ("/", "/replay"):
        page = (await http.get(f"{path}?repo=/clone")).text
        assert 'id="session-clone"' in page and 'id="session-s1"' not in page and '"/clone" selected' in page
        assert (await http.get(f"{path}?repo=/sho")).status_code == 404
