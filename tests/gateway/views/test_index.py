import pytest

from tests.gateway.story import ENDED, created, forked, gate, started
from wakeline.contracts import gateway as api
from wakeline.contracts.conductor import TaskCompleted, TaskFailed, TaskMoved
from wakeline.contracts.coordination import DiscoveryMade
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.session import SessionResumed
from wakeline.event_store import checkpoints
from wakeline.gateway.dashboard import site
from wakeline.gateway.views import index
from wakeline.gateway.views.cache import SessionCache

OLD = [f"old{number}" for number in range(8)]


def started_in(root):
    return (event := started()).model_copy(update={"repository": event.repository.at(root)})


@pytest.fixture
async def folded(log, monkeypatch):
    """Stores one session that waits and then many that have ended. Gives the sessions whose tasks are then read."""
    await log.append("waits", "test", [started_in("/rare"), created("T1"), gate("plan", title="An old plan")])
    for name in OLD:
        steering = SteeringIssued(task_id="T1", steering_id="i", kind="refocus", text="Stop", by="me")
        await log.append(name, "test", [started(), created("T1"), steering, ENDED])
    page, seen = log.page, []

    async def counting(request):
        found = await page(request)
        seen.extend(each.session_id for each in found.envelopes if each.type == "TASK_CREATED")
        return found

    monkeypatch.setattr(log, "page", counting)
    monkeypatch.setattr(index, "SESSIONS_AT_ONCE", 2)
    monkeypatch.setattr(site, "SESSIONS_IN_A_MENU", 2)
    return seen


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/?limit=1", "An old plan"),
        ("/health", "old0"),
        ("/agents", "waits"),
        ("/queue", "1 waiting"),
        ("/api/v1/tasks?limit=1", "old7.T1"),
        ("/api/v1/approvals", "An old plan"),
        ("/api/v1/sessions?repo=/rare", "waits"),
        ("/api/v1/sessions?unfinished=true", "waits"),
    ],
)
async def test_a_page_reads_no_finished_session_that_it_does_not_show(folded, http, path, shown):
    assert shown in (await http.get(path, timeout=60)).raise_for_status().text
    assert set(folded) <= {"waits", "old6", "old7"}


async def test_counts_and_histories_cover_the_sessions_that_are_no_longer_folded(folded, client, http, monkeypatch):
    monkeypatch.setattr(index, "MAX_FINISHED", 2)
    await client.sandboxes(api.SandboxQuery(limit=1))
    folded.clear()

    page = await client.sandboxes(api.SandboxQuery(limit=1))
    health = (await http.get("/api/v1/health")).json()

    assert (page.total, [each.id for each in page.sandboxes], folded) == (9, ["old7.T1"], [])
    assert [(each["session_id"], each["result"]) for each in health["interventions"]] == [
        (name, "unknown") for name in reversed(OLD)
    ]
    assert [each.id for each in (await client.sandboxes(api.SandboxQuery(search="old4"))).sandboxes] == ["old4.T1"]
    assert folded == ["old4"]


async def test_the_next_gateway_counts_finished_sessions_without_reading_them(folded, log, tmp_path, monkeypatch):
    async def listed(folder):
        opened = await SessionCache(log, folder).index()
        await opened.prepare_all_rows()
        return [row async for row in opened.task_rows()], await opened.repositories()

    monkeypatch.setattr(checkpoints, "EVENTS_BETWEEN", 1)
    await listed(tmp_path / "saved")
    await log.append(
        "waits", "test", [created("T2"), *(TaskFailed(task_id=key, reason="No") for key in ("T1", "T2")), ENDED]
    )
    await log.append("new", "test", [started_in("/new"), created("T1")])
    afresh = await listed(None)
    folded.clear()

    assert await listed(tmp_path / "saved") == afresh
    assert set(folded) == {"waits", "new"}


async def test_the_timeline_names_the_session_of_lines_that_are_all_from_one(folded, http):
    assert 'href="/sessions/waits"' in (await http.get("/timeline", params={"search": "An old plan"})).text


async def test_discoveries_are_paged_through_forks_and_read_no_further_than_the_page(folded, log, client):
    async def fork(name, parent):
        await log.append(name, "test", [forked(parent, (await log.history(parent))[-1].id), ENDED])

    said = {"agent_id": "a", "call_id": "c", "type": "bug", "title": "A bug", "description": ""}
    for name in ("first", "second"):
        made = (DiscoveryMade(task_id="T1", discovery_id=key, disposition="proposed", **said) for key in ("D1", "D2"))
        await log.append(name, "test", [started(), created("T1"), *made, ENDED])
    for name, parent in {"child": "second", "grandchild": "child", "unrelated": "old0"}.items():
        await fork(name, parent)
    folded.clear()

    pages = [await client.discoveries(api.DiscoveryQuery(limit=3))]
    assert set(folded) == {"second"}
    while cursor := pages[-1].next_cursor:
        pages.append(await client.discoveries(api.DiscoveryQuery(limit=3, cursor=cursor)))

    assert [(each.session_id, each.discovery_id) for page in pages for each in page.discoveries] == [
        (name, key) for name in ("grandchild", "child", "second", "first") for key in ("D1", "D2")
    ]


async def test_a_finished_session_has_the_same_rows_whether_or_not_it_is_folded(log):
    done = TaskCompleted(task_id="T1", tree="0" * 40, commit_message=None)
    failed, moved = TaskFailed(task_id="T2", reason="No"), TaskMoved(task_id="T1", phase="queued")
    again = created("T1", "Again")
    await log.append("settled", "test", [started(), created("T1"), created("T2"), again, moved, done, failed, ENDED])
    await log.append("left", "test", [started(), created("T1"), moved, ENDED])
    await log.append("synced", "test", [forked("settled", (await log.history("settled"))[-2].id), moved, ENDED])
    quick, folding, scanning = [await SessionCache(log).index() for _ in range(3)]
    await scanning.prepare_all_rows()
    await folding.entries(["settled", "left", "synced"])

    rows = [row async for row in quick.task_rows()]

    assert rows == [row async for row in folding.task_rows()] == [row async for row in scanning.task_rows()]
    assert [row.phase for row in rows] == ["queued", "failed", "queued", "done", "failed"]
    assert not quick.holds("settled")


async def test_sessions_are_listed_by_where_their_repository_is_now(log, http):
    odd = '/a "b"/ü\\c'
    for name, root in {"moved": "/before", "longer": "/after-all", "odd": odd}.items():
        await log.append(name, "test", [started_in(root)])
    await log.append(
        "moved", "test", [SessionResumed(worker="w", epoch=2, settings=started().settings, moved_to="/after")]
    )

    async def listed(repo):
        reply = (await http.get("/api/v1/sessions", params={"repo": repo})).json()
        return reply.get("code") or [each["session_id"] for each in reply["sessions"]]

    assert [await listed(repo) for repo in ("/after/", "/before", odd)] == [["moved"], "not_found", ["odd"]]
    assert 'value="/before"' not in (page := (await http.get("/replay")).text) and 'value="/after"' in page


async def test_a_history_of_some_types_keeps_the_events_that_it_was_forked_at(log):
    await log.append("s1", "test", [started(), created("T1"), gate("plan"), created("T2")])
    await log.append("s2", "test", [forked("s1", (await log.history("s1"))[2].id), created("T3")])
    await log.append("s3", "test", [forked("s2", (await log.history("s1"))[0].id), created("T4")])

    assert [each.seq for each in await log.history("s2", types=["TASK_CREATED"])] == [2, 3, 6]
    assert [each.seq for each in await log.history("s3", types=["TASK_CREATED"])] == [1, 8]
