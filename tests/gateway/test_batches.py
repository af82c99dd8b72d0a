import asyncio

import pytest

from tests.support.folding import started
from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import MAX_ITEMS, BatchItemStarted, Origin, Work
from wakeline.contracts.repository import Included
from wakeline.contracts.session import SessionEnded
from wakeline.contracts.worker import StartRequest


def items(count=1, **fields):
    return api.NewItems(items=[Work(request=StartRequest(goal="Go", repo="/repo"), **fields)] * count)


async def test_commands_that_race_make_one_queue(client):
    added = await asyncio.gather(*(client.add_items("queue", items()) for _ in range(5)))

    assert sorted((each.batch_id, *each.item_ids) for each in added) == [("queue-1", f"Q{n}") for n in range(1, 6)]


@pytest.mark.parametrize(("kind", "batch_id"), [("person", "queue-2"), ("label", "queue-1")])
async def test_only_a_person_opens_a_new_budget_on_the_same_day(client, kind, batch_id):
    await client.add_items("queue", items())
    await client.remove_items("queue", api.Removal(item_ids=["q1"]))

    assert (await client.add_items("queue", items(origin=Origin(kind=kind)))).batch_id == batch_id
    assert (await client.batches()).batches[0].batch_id == batch_id


async def test_a_queue_whose_last_session_was_ended_by_hand_is_finished(client, log):
    await client.add_items("queue", items())
    await log.append("queue-1", "test", [BatchItemStarted(item_id="Q1", session_id="s", allowance_usd=1)])
    await log.append("s", "test", [started(), SessionEnded(outcome="verified", reasons=())])

    assert (await client.add_items("queue", items())).batch_id == "queue-2"


async def test_a_request_that_is_repeated_with_its_key_adds_once(client):
    replies = [await client.post("batches/queue/items", items(2), api.AddedItems, key="k") for _ in range(2)]

    assert replies[0] == replies[1] and len((await client.batch("queue")).items) == 2


async def test_what_cannot_be_done_is_refused_and_changes_nothing(client):
    await client.add_items("queue", items(MAX_ITEMS))
    await client.remove_items("queue", api.Removal(item_ids=["Q1"]))
    await client.prioritise_item("queue", "Q2", api.NewPriority(priority="high"))
    before = await client.batch("queue")

    for command, words in [
        (client.add_items("queue", items()), "at most 1,000"),
        (client.add_items("queue", items(after="Q1")), "whose outcome is removed"),
        (client.add_items("queue", items(after="Q0")), "no item 'Q0'"),
        (client.add_items("queue-9", items()), "no batch"),
        (client.remove_items("queue", api.Removal(item_ids=["Q3", "Q1"])), "already removed"),
        (client.run_batch("queue", api.BatchRun()), "no worker"),
    ]:
        with pytest.raises(Refused, match=words):
            await command

    assert await client.batch("queue") == before
    assert (before.counts, before.items[1].priority) == ({"ended": 1, "queued": MAX_ITEMS - 1}, "high")


async def test_a_batch_shows_what_its_sessions_did_with_no_runner(client, log):
    name = (await client.open_batch(api.NewBatch())).batch_id
    await client.add_items(name, items(3))
    for number in (1, 2, 3):
        await log.append(
            name, "test", [BatchItemStarted(item_id=f"E{number}", session_id=f"s{number}", allowance_usd=1)]
        )
    await log.append("s1", "test", [started(), SessionEnded(outcome="verified", reasons=(), branch="done")])
    await log.append("s2", "test", [started()])

    shown = [(item.state, item.session_id, item.branch, item.cause) for item in (await client.batch(name)).items]

    assert shown == [("ended", "s1", "done", None), ("waiting", "s2", None, "interrupt"), ("queued", None, None, None)]
    assert [each.session_id for each in await client.sessions(limit=9)] == ["s2", "s1"]
    with pytest.raises(Refused, match="cannot be imported"):
        await log.import_sessions([envelope async for envelope in log.read(session_id=name)])


async def test_no_pull_request_is_built_on_another_item_s_uncommitted_changes(client):
    included = Included(parent=None, pack="0" * 64, paths=("draft.txt",))
    captured = started().repository.model_copy(update={"root": "/repo", "included": included})
    first = StartRequest(goal="Go", repo="/repo", include_uncommitted=True, captured=captured)
    await client.add_items("queue", api.NewItems(items=[Work(request=first)]))
    await client.add_items("queue", items(after="Q1"))

    with pytest.raises(Refused, match="uncommitted changes of Q1"):
        await client.add_items("queue", items(after="Q2", pull_request=True))
