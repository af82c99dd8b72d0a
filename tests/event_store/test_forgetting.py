from contextlib import closing
from dataclasses import replace

import pytest
from nats.js.errors import NotFoundError

from tests.gateway.story import note, started
from tests.support.waiting import eventually
from wakeline.contracts import memory
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import BatchItemAdded, BatchItemStarted, BatchItemStopped, Work
from wakeline.contracts.envelope import JETSTREAM
from wakeline.contracts.integrity import SYSTEM_SESSION, ContentForgotten, Erasures, Forget, Purge, Verify
from wakeline.contracts.session import RunImported, SessionForked
from wakeline.contracts.store import FindMissing, FindNames, NameBlobs
from wakeline.contracts.worker import StartRequest
from wakeline.event_store import forgetting, integrity, relay
from wakeline.event_store.database import open_database
from wakeline.event_store.relay import Relay

MARKER = "zanzibar"
START = started(f"Mend {MARKER}")


def request(session_id=None, **more):
    return Forget(**{"session_id": session_id, "with_forks": False, "by": "me", "reason": "asked to", **more})


async def forget(log, session_id=None, **more):
    return await log.ask(request(session_id, as_of=await log.head(), **more))


def imported(original):
    return RunImported(goal="Go", agent="a", source_id="s", original=original)


def fork_of(parent):
    return SessionForked(**START.model_dump(include={*SessionForked.model_fields}), parent_id=parent, at_id="any")


def lesson(memory_id, project="p"):
    return memory.MemorySaved(memory_id=memory_id, project=project, memory_type="warning", content=MARKER, by="me")


def remembered(session_id, project, step):
    unnamed = {"description": "", "task_type": "", "agent_id": ""}
    record = memory.TaskRecord(task_id=f"{session_id}.T1", outcome="success", details={"steps": [step]}, **unnamed)
    return memory.TaskRemembered(memory_id=f"task-{session_id}", project=project, record=record)


def pattern(project, step):
    numbers = {"matching_tasks": 1, "samples_used": 1, "confidence_score": 1}
    steps = [{"text": step, "count": 1}]
    draft = {"pattern_type": "", "common_steps": steps, "common_tools": [], "success_indicators": [], **numbers}
    return memory.PatternExtracted(pattern_id="p1", project=project, name="", task_type_regex="", draft=draft, by="me")


async def queued(log, batch, session_id, *, ended=True):
    work = Work(request=StartRequest(goal=MARKER, repo="/elsewhere"))
    events = [
        BatchItemAdded(item_id="Q1", work=work, by="me"),
        BatchItemStarted(item_id="Q1", session_id=session_id, allowance_usd=5),
        BatchItemStopped(item_id="Q1", outcome="verified" if ended else None, branch=MARKER, spent_usd=2, epoch=1),
    ]
    await log.append(batch, "test", events)


async def holders(log):
    return {each.session_id async for each in log.read() if MARKER in each.model_dump_json()}


async def test_a_session_leaves_only_its_record_and_what_others_need(log, store_place, on_disk):
    own, shared, unnamed = [await log.put(text) for text in (b"own", b"shared", b"read once")]
    await log.ask(NameBlobs(names={"page/1": own}))
    await log.append("a", "test", [imported(own), imported(shared), note(MARKER)])
    await log.append("b", "test", [imported(shared), note("a leaked secret")])
    await log.ask(Purge(secret="leaked secret", by="me"))
    anchor = (await log.ask(Verify())).anchor
    before = await log.history("a")
    await eventually(lambda: is_relayed(log))
    with closing(open_database(store_place)) as database:
        packed = database.records_after(2, 1)[0].pack()

    assert packed in on_disk()

    assert (await forget(log, "a")).sessions == {"a": "Go"}

    assert packed not in on_disk() and MARKER.encode() not in on_disk()
    assert (await log.ask(Verify(anchor=anchor))).fault is None
    assert (await log.ask(FindMissing(among=(own, shared, unnamed)))).digests == (own, unnamed)
    assert not (await log.ask(FindNames(names=("page/1",)))).names
    assert [each.session_id async for each in log.read(types=[RunImported.WIRE])] == ["b"]
    left = [each async for each in log.read() if each.session_id == "a"]
    assert [(e.id, e.type, e.data["was"]) for e in left[:-1]] == [(e.id, "EVENT_FORGOTTEN", e.type) for e in before]
    assert (left[-1].event.events, left[-1].event.began) == (3, before[0].time)
    for attempt in (
        log.history("a"),
        log.append("a", "test", [note("more")]),
        log.append("c", "test", [fork_of("a")]),
        log.import_sessions(before),
    ):
        with pytest.raises(Refused, match=r"session a was forgotten by me on [\d-]+: asked to"):
            await attempt
    with pytest.raises(Refused, match="`forget` may have erased; try again"):
        await log.append("late", "test", [imported(unnamed)])
    await log.append("late", "test", [imported(await log.put(b"read once"))])


async def is_relayed(log):
    return (await log.bus.jetstream.stream_info(JETSTREAM)).state.last_seq == await log.head()


async def test_what_depends_on_a_session_is_named_and_goes_only_when_asked(log):
    for name, event in {"a": START, "b": fork_of("a"), "c": fork_of("b"), "d": fork_of("a"), "e": START}.items():
        await log.append(name, "test", [event])
    await queued(log, "queue-1", "e", ended=False)
    with pytest.raises(Refused, match="queue remove Q1"):
        await forget(log, "e")
    await log.append("f", "test", [started()])
    await log.append("eval-1", "test", [BatchItemStarted(item_id="E1", session_id=n, allowance_usd=1) for n in "fg"])
    with pytest.raises(Refused, match=": eval-1, g; --with-forks"):
        await forget(log, "f")
    with pytest.raises(Refused, match=": b, c, d; --with-forks"):
        await forget(log, "a")
    with pytest.raises(Refused, match="work has begun since"):
        await log.ask(request("d", as_of=4))
    assert (await log.ask(request("d"))).seq is None
    assert await holders(log) == {*"abcde", "queue-1"}

    assert [*(await forget(log, "d")).sessions] == ["d"]
    assert [*(await forget(log, "a", with_forks=True)).sessions] == ["a", "b", "c"]
    assert await holders(log) == {"e", "queue-1"}


async def test_memories_and_items_go_with_their_session_or_repository(log):
    await log.append("a", "test", [START, lesson("m1"), remembered("a", "p", MARKER)])
    shown = memory.MemoryPreloaded(agent_id="x", task_id=None, shown={"memory_ids": ["m1"]})
    await log.append("b", "test", [started(), shown])
    by_people = [
        memory.MemoryRevised(memory_id="m1", by="me", content=MARKER),
        pattern("p", MARKER),
        memory.PatternRated(pattern_id="p1", helpful=True, comments=MARKER, by="me"),
    ]
    await log.append(SYSTEM_SESSION, "test", by_people)
    await queued(log, "queue-1", "a")

    done = await forget(log, "a")

    assert (done.memories, done.patterns, done.items, done.quoted_in) == (2, 1, ("queue-1/Q1",), ("b",))
    assert await holders(log) == set()
    assert (await log.history("queue-1"))[-1].event.spent_usd == 2

    await log.append(SYSTEM_SESSION, "test", [lesson("m3", START.repository.identity), lesson("m4", "another")])
    done = await forget(log, root="/a/clone", identity=START.repository.identity)

    assert [*done.sessions] == ["b"]
    assert [each.event.memory_id async for each in log.read(types=["MEMORY_SAVED"])] == ["m4"]
    assert (await log.ask(Verify())).fault is None


async def test_other_sessions_keep_their_memory_at_a_shared_path_and_patterns_of_shared_steps(log):
    for name, root, project in (("a", "/reused", "old"), ("b", "/moved", "old"), ("c", "/reused", "new")):
        repository = START.repository.model_copy(update={"root": root, "identity": project})
        events = [START.model_copy(update={"repository": repository}), remembered(name, project, "Run the tests")]
        await log.append(SYSTEM_SESSION, "test", [memory.MemoryOpened(session=name, project=project, root=root)])
        await log.append(name, "test", events)
    await log.append(
        SYSTEM_SESSION, "test", [lesson("m1", "old"), lesson("m2", "new"), pattern("old", "Run the tests")]
    )

    done = await forget(log, root="/reused", identity="new")

    assert [*done.sessions] == ["a", "c"]
    left = [each.data async for each in log.read(session_id=SYSTEM_SESSION) if "project" in each.data]
    assert [each.get("session") or each.get("memory_id") or each["pattern_id"] for each in left] == [
        "a",
        "b",
        "m1",
        "p1",
    ]


@pytest.mark.parametrize("has_consumer", [False, True])
async def test_jetstream_is_refilled_after_a_large_erasure_unless_it_has_consumers(log, monkeypatch, has_consumer):
    monkeypatch.setattr(relay, "MAX_OVERWRITTEN", 1)
    jetstream = log.bus.jetstream
    await log.append("a", "test", [START, note(MARKER)])
    if has_consumer:
        await jetstream.add_consumer(JETSTREAM, durable_name="theirs")

    await forget(log, "a")

    await eventually(lambda: is_relayed(log))
    state = (await jetstream.stream_info(JETSTREAM)).state
    assert (state.consumer_count, state.messages) == ((1, 2) if has_consumer else (0, 4))
    for seq in range(state.first_seq, state.last_seq + 1):
        assert MARKER.encode() not in (await jetstream.get_msg(JETSTREAM, seq)).data


async def test_tampering_does_not_pass_for_forgetting(log, store_place):
    await log.append("a", "test", [START, note("one")])
    await log.append("b", "test", [START, note("two")])
    anchor = (await log.ask(Verify())).anchor
    await forget(log, "a")

    def erase_unrecorded(store, records):
        forgetting._erase(store, records[4])

    def erase_one_event_on_the_record(store, records):
        erasures = Erasures(payloads={records[4].envelope.id: forgetting._erase(store, records[4])}, blobs={})
        digest = store.blobs.put(erasures.model_dump_json().encode())
        integrity.record_event(store, SYSTEM_SESSION, ContentForgotten(by="x", reason="", events=1, erasures=digest))

    def change_what_it_was(store, records):
        integrity.overwrite(store, records[2], data={"was": "PAUSE_LIFTED", "was_version": 1})

    def change_who_forgot(store, records):
        integrity.overwrite(store, records[5], data=records[5].envelope.data | {"by": "you"})

    def cut_the_chain(store, records):
        store.overwrite(replace(records[2], chain="0" * 64))

    faults = []
    with closing(open_database(store_place)) as database, database.transaction(commit=True) as store:
        records = {record.envelope.seq: record for record in store.records()}
        for tamper in (
            erase_unrecorded,
            erase_one_event_on_the_record,
            change_what_it_was,
            change_who_forgot,
            cut_the_chain,
        ):
            store.cursor.execute("SAVEPOINT sound")
            tamper(store, records)
            faults.append(integrity.verify(store, anchor).fault.seq)
            store.cursor.execute("ROLLBACK TO sound")

    assert faults == [4, 4, 2, 5, 2]


async def test_a_forget_that_was_cut_off_is_finished_by_the_next(log, monkeypatch):
    await log.append("a", "test", [START])
    await eventually(lambda: is_relayed(log))

    async def fail(*_):
        raise Refused("storage", "cut off")

    with monkeypatch.context() as patch, pytest.raises(Refused, match="cut off"):
        patch.setattr(Relay, "erase", fail)
        await forget(log, "a")
    assert MARKER.encode() in (await log.bus.jetstream.get_msg(JETSTREAM, 1)).data

    assert (await forget(log, "a")).is_empty

    with pytest.raises(NotFoundError):
        await log.bus.jetstream.get_msg(JETSTREAM, 1)
