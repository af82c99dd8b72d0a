"""The REST API, through a real gateway, bus, store and memory service."""

import httpx
import jsonschema
import pytest

from tests.gateway.story import TOKEN, created, started
from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Refused
from wakeline.contracts.integrity import SYSTEM_SESSION, Purge
from wakeline.contracts.memory import MemoriesChecked
from wakeline.contracts.memory_requests import HOST_WORKERS
from wakeline.gateway import documents
from wakeline.gateway.client import Client
from wakeline.gateway.memory.client import MemoryClient
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway
from wakeline.services.memory.api import serve_api
from wakeline.services.memory.knowledge.store import MemoryStore

DETAILS = {"tools_used": ["terminal"], "files_modified": ["auth.py"], "duration_seconds": 1847, "cpu": "arm"}
LEARNINGS = "JWT refresh token pattern works well for long sessions"


@pytest.fixture
async def url(log, tmp_path):
    async with (
        MemoryStore(log, tmp_path / "memory", "none") as memories,
        serve_api(memories, HOST_WORKERS["none"]),
        serve_gateway(Gateway(log), TOKEN) as url,
    ):
        yield url


@pytest.fixture
async def http(url):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with httpx.AsyncClient(base_url=f"{url}/api/v1/memory", headers=headers, trust_env=False, timeout=60) as http:
        yield http


@pytest.fixture
async def memory(url):
    async with Client.connect(url, TOKEN) as client:
        yield MemoryClient(client)


async def store(http, task_id, description, **more):
    body = {"task_id": task_id, "task_description": description, "agent_id": "worker-3", "outcome": "success"}
    reply = await http.post("store", json={**body, "execution_details": DETAILS, "learnings": LEARNINGS, **more})
    assert (reply.status_code, reply.json()["status"]) == (201, "stored")
    return reply.json()["memory_id"]


async def found(http, query, **more):
    return [task["task_id"] for task in (await http.post("search", json={"query": query, **more})).json()]


async def test_the_seven_endpoints_take_a_task_from_store_to_playbook(http):
    stored = await store(http, "a/1", "Implement OAuth2 authentication with JWT tokens")
    await store(http, "b", "Add authentication to the admin pages")
    await store(http, "c", "Fix authentication timeouts")
    await store(http, "d", "Add SAML authentication", outcome="failure", learnings="The SAML library needs xmlsec.")
    await store(http, "e", "Draw a chart", learnings="")

    (hit,) = (await http.post("search", json={"query": "OAuth2", "top_k": 5, "min_similarity": 0.01})).json()
    assert 0 < hit.pop("similarity_score") == hit.pop("match_score") <= 1 and hit.pop("completed_at").endswith("Z")
    assert hit == {
        "task_id": "a/1",
        "description": "Implement OAuth2 authentication with JWT tokens",
        "outcome": "success",
        "agent_id": "worker-3",
        "learnings": LEARNINGS,
        "execution_details": DETAILS,
    }
    assert await found(http, "authentication", filters={"outcome": "failure"}) == ["d"]
    assert await found(http, "authentication", filters={"task_type": "bugfix"}) == ["c"]

    order = {"task_type_regex": ".*authentication.*", "min_samples": 3, "pattern_name": "Auth"}
    assert (await http.post("patterns/extract", json=order | {"min_samples": 4})).status_code == 422
    made = await http.post("patterns/extract", json=order)
    key = made.json()["pattern_id"]
    figures = {"samples_used": 3, "confidence_score": 0.6667, "status": "extracted"}
    assert (made.status_code, made.json()) == (201, {"pattern_id": key, "name": "Auth", **figures})
    rated = await http.post(f"patterns/{key}/feedback", json={"helpful": True, "task_id": "b", "comments": "Good."})
    assert rated.json() == {"pattern_id": key, "feedback_recorded": True, "new_confidence_score": 0.7143}
    (pattern,) = (await http.get("patterns", params={"task_type": "user authentication"})).json()
    assert (pattern["template_steps"], pattern["usage_count"], pattern["last_used_at"]) == (["Change auth.py"], 0, None)
    assert (await http.get("patterns", params={"pattern_type": "testing"})).json() == []
    for retired in (True, False):
        await http.post(f"patterns/{key}/edit", json={"retired": retired})
        assert (await http.get("patterns", params={"retired": retired})).json() == [pattern]
        assert (await http.get("patterns", params={"retired": not retired})).json() == []

    context = (await http.get("tasks/a%2F1/context")).json()
    assert sorted(task["task_id"] for task in context["similar_tasks"]) == ["b", "c", "d"]
    assert context["recommended_patterns"] == [{"pattern_id": key, "name": "Auth", "confidence": 0.7143}]
    assert context["known_pitfalls"] == ["The SAML library needs xmlsec."]

    completion = {"task_id": "a/1", "result": {"success": True, "output": "Done"}, "feedback": "Add rate limiting too"}
    learnt, again = [(await http.post("complete-task", json=completion)).json() for _ in range(2)]
    assert learnt.pop("tags")[0] == "jwt"
    assert learnt == {
        "memory_id": stored,
        "insights": ["Add rate limiting too", LEARNINGS],
        "errors": [],
        "related_playbook_entries": [],
        "playbook_delta": {"additions": 2, "modifications": 0, "deletions": 0},
        "updated_bullets": ["Add rate limiting too", LEARNINGS],
    }
    assert again["playbook_delta"]["additions"] == 0 and len(again["related_playbook_entries"]) == 1

    document = documents.openapi()
    for path, operations in document["paths"].items():
        if "/memory/" in path and "get" in operations:
            reply = await http.get(path.partition("/memory/")[2].format(task_id="b", memory_id=stored))
            schema = operations["get"]["responses"][str(reply.status_code)]["content"]["application/json"]["schema"]
            jsonschema.validate(reply.json(), {**schema, "components": document["components"]})


async def test_bad_requests_are_refused_and_a_hostile_regex_hangs_nothing(http):
    await store(http, "a", "a" * 900 + "!")

    for expression in ("(a|aa)+$", "(", "((a{999}){999}){999}", "(?x)a{9 999 999}"):
        refusal = await http.post("patterns/extract", json={"task_type_regex": expression, "min_samples": 1})
        assert refusal.status_code == 422 and "task_type_regex" in refusal.json()["detail"]
    refusals = [
        await http.post("search", json={"query": " "}),
        await http.get("tasks/a/context", params={"top_k": 11}),
        await http.get("patterns", params={"limit": 51}),
        await http.get("tasks/nobody/context"),
        await http.post("patterns/nothing/feedback", json={"helpful": True}),
        await http.post("complete-task", json={"task_id": "nobody", "result": {"success": True}}),
    ]
    assert [refusal.status_code for refusal in refusals] == [422, 422, 422, 404, 404, 404]


async def test_projects_stay_apart_until_a_person_says_otherwise(http, memory):
    ours = await store(http, "ours", "Tune the pool", project="ours")
    theirs = await store(http, "theirs", "Tune the pool", project="theirs")

    assert await found(http, "pool", project="ours") == ["ours"]
    assert sorted(await found(http, "pool")) == ["ours", "theirs"]
    await memory.edit_memory(theirs, api.MemoryEdit(is_global=True))
    await memory.edit_memory(ours, api.MemoryEdit(retired=True))
    assert await found(http, "pool", project="ours") == await found(http, "pool") == ["theirs"]
    assert [each.memory_id for each in (await memory.memories(api.MemoryQuery(retired=True))).memories] == [ours]
    await memory.edit_memory(theirs, api.MemoryEdit(is_global=False))
    assert await found(http, "pool", project="ours") == []


async def test_filters_narrow_each_other_before_the_list_is_paged(http, memory):
    await store(http, "a", "Fix the pool", outcome="failure", agent_id="ada")
    retired = await store(http, "b", "Fix the pool again", outcome="failure")
    await store(http, "c", "Add a pool")
    await memory.add_lesson(api.NewLesson(content="The pool leaks.", memory_type="warning", by="ada"))
    await memory.edit_memory(retired, api.MemoryEdit(retired=True))
    expected = [
        ({"outcome": "failure", "limit": 1}, ["a"]),
        ({"outcome": "failure", "memory_type": "warning"}, []),
        ({"task_type": "BUG", "limit": 1}, ["a"]),
        ({"agent_id": "ada"}, ["a", "lesson"]),
        ({"agent_id": "ada", "memory_type": "warning"}, ["lesson"]),
        ({"retired": True}, ["b"]),
    ]

    for query in (None, "pool"):
        for filters, names in expected:
            page = await memory.memories(api.MemoryQuery(query=query, **filters))
            listed = sorted(each.task.task_id if each.task else "lesson" for each in page.memories)
            assert (listed, page.next_offset) == (names, None), (query, filters)
    assert not (await memory.memories(api.MemoryQuery(query="chart", retired=True))).memories


async def test_the_match_falls_with_the_rank_from_page_to_page(http, memory):
    await store(http, "quote", "Whenever workers restart under heavy load, the pool leaks sockets and file handles")
    await store(http, "short", "Leaks pool")
    await store(http, "weak", "Paint the pool blue")

    pages = [await memory.memories(api.MemoryQuery(query="pool leaks", offset=at, limit=1)) for at in range(3)]

    quote, short, weak = (page.memories[0] for page in pages)
    assert [each.task.task_id for each in (quote, short, weak)] == ["quote", "short", "weak"]
    assert quote.similarity_score < short.similarity_score
    assert quote.match_score >= short.match_score > weak.match_score == weak.similarity_score


async def test_an_edit_records_only_what_differs(log, http, memory):
    key = (await memory.add_lesson(api.NewLesson(content="One.\nTwo.", memory_type="warning"))).memory_id
    await store(http, "a", "Add a page")
    await http.post("complete-task", json={"task_id": "a", "result": {"success": True}})
    (bullet,) = (await memory.playbook(api.PlaybookQuery())).bullets
    await log.append(SYSTEM_SESSION, "test", [MemoriesChecked(tree="0" * 40, stale=[key], fresh=[])])
    head = await log.head()

    assert (await memory.edit_memory(key, api.MemoryEdit(content="One.\r\nTwo.", is_global=False))).stale
    assert await memory.edit_bullet(bullet.bullet_id, api.BulletEdit(text=bullet.text)) == bullet
    assert await log.head() == head
    tagged = await memory.edit_memory(key, api.MemoryEdit(content="One.\nTwo.", tags=["new"]))
    assert (tagged.stale, tagged.tags) == (True, ("new",))
    assert not (await memory.edit_memory(key, api.MemoryEdit(content="Three."))).stale


async def test_suggested_context_goes_to_a_running_task_as_quoted_text(log, http, memory):
    opening, task = started(), created("T1")
    await log.append("s1", "test", [opening, task])
    with pytest.raises(Refused, match="nothing to suggest"):
        await memory.apply_context("s1.T1", api.ContextToApply())
    await store(http, "old", task.spec.title, project=opening.repository.identity)

    recorded = await memory.apply_context("s1.T1", api.ContextToApply())

    (sent,) = [each.event async for each in log.read(after=recorded.seq - 1)]
    assert sent.task_id == "T1" and f"| - [task, success] {task.spec.title}: {LEARNINGS}" in sent.text
    assert (await http.post("complete-task", json={"task_id": "s1.T1", "result": {"success": True}})).status_code == 409


async def test_a_running_service_forgets_a_purged_secret(log, http):
    await store(http, "a", "Log in with Hunter2Hunter2")
    assert await found(http, "Hunter2Hunter2") == ["a"]

    await log.bus.ask(Purge(secret="Hunter2Hunter2", by="test"))

    assert await found(http, "Hunter2Hunter2") == []
    assert "hunter2" not in (await http.get("memories")).text.lower()


async def test_a_purge_leaves_the_embedder_that_the_code_index_holds_open(log, http, tmp_path):
    await store(http, "a", "Log in with Hunter2Hunter2")
    async with MemoryStore(log, tmp_path / "memory", "local") as memories:
        held = memories.embedder
        await memories.knowledge()

        await log.bus.ask(Purge(secret="Hunter2Hunter2", by="test"))

        assert "Hunter2" not in str((await memories.knowledge()).memories)
        assert held is memories.embedder and held.status.state == "idle"


async def test_what_a_task_taught_does_not_make_it_less_like_its_own_description(http):
    await store(http, "a", "Rotate the JWT keys")

    for query in ("Rotate the JWT keys", LEARNINGS):
        assert await found(http, query, min_similarity=0.999) == ["a"]


async def test_a_reply_too_large_for_the_bus_keeps_every_hit(http):
    for number in range(7):
        await store(http, f"t{number}", "stack trace\n" * 15_000)

    assert len(await found(http, "trace", top_k=10)) == 7
    assert len((await http.get("memories")).json()["memories"]) == 7


async def test_a_repeated_request_is_recorded_once(log, http):
    async def twice(path, **body):
        first = await http.post(path, json=body, headers={"Idempotency-Key": "k"})
        head = await log.head()
        second = await http.post(path, json=body, headers={"Idempotency-Key": "k"})
        assert (first.is_success, second.json(), await log.head()) == (True, first.json(), head)
        return first.json()

    await twice("store", task_id="a", task_description="Add a page", outcome="success", learnings=LEARNINGS)
    await twice("complete-task", task_id="a", result={"success": True})
    pattern = await twice("patterns/extract", task_type_regex="page", min_samples=1)
    await twice(f"patterns/{pattern['pattern_id']}/feedback", helpful=True)
    lesson = await twice("memories", content="Pages are cached.", memory_type="learning")
    await twice(f"memories/{lesson['memory_id']}/edit", retired=True)
    assert {each.data["by"] for each in await log.history("system")} == {"api"}


async def test_each_tab_of_the_memory_page_gets_its_answers(http):
    await store(http, "a", "Rotate the JWT keys")
    memory_id = (await http.get("memories")).json()["memories"][0]["memory_id"]
    queries = {
        "query=JWT": "Rotate the JWT keys",
        f"memory={memory_id}": "Rotate the JWT keys",
        "tab=patterns&extract=1&task_type_regex=JWT": "Change auth.py",
        "tab=playbook": "becomes a bullet here",
        "tab=insights": "jwt",
    }

    for query, expected in queries.items():
        page = await http.get(http.base_url.join(f"/memory?{query}"), timeout=60)
        assert expected in page.raise_for_status().text, query
