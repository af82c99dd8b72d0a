from tests.gateway.story import ENDED, created, forked, gate, note, replied, started
from wakeline.contracts import gateway as api
from wakeline.contracts.conductor import TaskCompleted, TaskMoved
from wakeline.contracts.integrity import Purge
from wakeline.gateway.views.cache import SessionCache


def moved(task_id, phase):
    return TaskMoved(task_id=task_id, phase=phase)


async def fork(log, parent_id, session_id):
    at = (await log.history(parent_id))[-1]
    await log.append(session_id, "test", [forked(parent_id, at.id)])


async def test_sandboxes_are_searched_counted_and_filtered_across_sessions(log, client):
    done = TaskCompleted(task_id="T1", tree="0" * 40, commit_message=None)
    await log.append("s1", "test", [started(), created("T1", "Add Stripe"), done, created("T1.5", "Add JWT")])
    await log.append("s2", "test", [started(), created("T1", "Test STRIPE"), moved("T1", "coding"), replied(0.5)])

    everything = await client.sandboxes(api.SandboxQuery())
    found = await client.sandboxes(api.SandboxQuery(search="stripe", status="completed"))

    assert [(one.id, one.status, one.session_status) for one in everything.sandboxes] == [
        ("s2.T1", "running", "interrupted"),
        ("s1.T1", "completed", "interrupted"),
        ("s1.T1.5", "pending", "interrupted"),
    ]
    assert ([one.id for one in found.sandboxes], found.total) == (["s1.T1"], 2)
    assert {status: count for status, count in found.counts.items() if count} == {"running": 1, "completed": 1}
    assert (await client.sandbox("s1.T1.5")).title == "Add JWT"
    assert [one.id for one in (await client.tasks(api.TaskQuery(phase="coding"))).tasks] == ["s2.T1"]
    assert [one.id for one in (await client.tasks(api.TaskQuery(session_id="s1", search="jwt"))).tasks] == ["s1.T1.5"]
    assert (await client.task("s2.T1")).spend.cost_usd == 0.5


async def test_a_cursor_neither_skips_nor_repeats_while_work_goes_on(log, client):
    await log.append("s1", "test", [started(), created("A"), created("B")])
    await log.append("s2", "test", [started(), created("A"), created("B"), created("C")])

    first = await client.tasks(api.TaskQuery(limit=2))
    await log.append("s3", "test", [started(), created("A")])
    await log.append("s2", "test", [created("A", "Replaced")])
    second = await client.tasks(api.TaskQuery(limit=3, cursor=first.next_cursor))

    assert [one.id for one in first.tasks + second.tasks] == ["s2.A", "s2.B", "s2.C", "s1.A", "s1.B"]
    assert second.next_cursor is None


async def test_a_listing_reads_no_transcript_and_no_event_twice(log, monkeypatch):
    await log.append("s1", "test", [started(), created("T1"), *[replied(1)] * 20])
    read, page = [], log.page

    async def counting(request):
        found = await page(request)
        read.extend(envelope.type for envelope in found.envelopes)
        return found

    monkeypatch.setattr(log, "page", counting)
    cache = SessionCache(log)
    await (await cache.index()).entries(["s1"])
    await log.append("s1", "test", [moved("T1", "checking")])

    assert (await cache.listed("s1")).view.tasks[0].phase == "checking"
    assert read == ["SESSION_STARTED", "TASK_CREATED", "TASK_MOVED"]


async def test_a_purged_secret_leaves_the_listings_and_the_feed(log, client):
    await log.append("s1", "test", [started()])
    watching = client.follow()
    await anext(watching)
    await log.append("s1", "test", [created("T1", "Use hunter2-hunter2")])
    assert "hunter2" in (await anext(watching)).model_dump_json()
    assert "hunter2" in (await client.sandbox("s1.T1")).title

    await log.ask(Purge(secret="hunter2-hunter2", by="test"))

    assert (await anext(watching)).type == "SECRET_PURGED"
    newcomer = client.follow(after=1)
    assert (await anext(newcomer)).event.spec.title == (await client.sandbox("s1.T1")).title == "Use [purged]"
    await newcomer.aclose()
    await watching.aclose()


async def test_open_gates_are_listed_by_kind_and_a_fork_answers_its_own_copy(log, client):
    await log.append("s0", "test", [started(), gate("plan"), ENDED])
    await log.append("s1", "test", [started(), created("T1"), gate("plan"), gate("q", "question", task_id="T1")])
    await fork(log, "s1", "s2")

    async def listed(ask):
        return [(one.session_id, one.gate.gate_id) for one in (await ask(api.Listing())).gates]

    assert await listed(client.approvals) == [("s2", "plan"), ("s1", "plan")]
    await client.answer("s2", "plan", api.Answer(approved=True))
    await client.message_sandbox("s1.T1", api.SandboxMessage(text="Spaces."))

    assert (await listed(client.approvals), await listed(client.questions)) == ([("s1", "plan")], [("s2", "q")])
    history = await client.sandbox_events("s1.T1", api.HistoryQuery())
    assert [each.type for each in history.events] == ["TASK_CREATED", "GATE_OPENED", "GATE_ANSWERED"]


async def test_marking_a_sandbox_as_failed_cancels_only_its_task(log, client):
    await log.append("s1", "test", [started(), created("T1"), created("T2")])

    recorded = await client.fail_sandbox("s1.T1", api.Signed(by="me"))

    (request,) = [each.event async for each in client.events(after=recorded.seq - 1)]
    assert (request.WIRE, request.task_id, request.by) == ("CANCEL_REQUESTED", "T1", "me")
    assert [one.status for one in (await client.sandboxes(api.SandboxQuery())).sandboxes] == ["failed", "pending"]


async def test_a_sandboxs_history_pages_both_ways_through_what_a_fork_inherits(log, client):
    def notes(numbers):
        return [note(str(n), task_id) for n in numbers for task_id in ("T1", "T2")]

    await log.append("s1", "test", [started(), created("T1"), created("T2"), *notes(range(150))])
    await fork(log, "s1", "s2")
    await log.append("s1", "test", [note("the parent's alone", "T1")])
    await log.append("s2", "test", notes(range(150, 300)))

    async def pages(direction, cursor):
        while True:
            query = api.HistoryQuery(limit=120, event_types=["MESSAGE_SENT", "TASK_MOVED"], **{direction: cursor})
            page = await client.sandbox_events("s2.T1", query)
            yield [int(each.data["text"]) for each in page.events]
            if (cursor := page.next_cursor) is None:
                return

    every = list(range(300))
    assert [page async for page in pages("before", None)] == [every[180:], every[60:180], every[:60]]
    assert [page async for page in pages("after", 0)] == [every[:120], every[120:240], every[240:]]
