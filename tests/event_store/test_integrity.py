import zlib
from contextlib import aclosing, closing

import pytest

from tests.support.waiting import eventually
from wakeline.contracts.base import Refused
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.conductor import Takeover, TaskAssigned
from wakeline.contracts.envelope import JETSTREAM
from wakeline.contracts.integrity import SYSTEM_SESSION, Purge, Verify
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.session import MessageSent, RunImported, SeatTaken, SessionResumed, SessionSuspended
from wakeline.contracts.settings import Models, Settings
from wakeline.contracts.worker import CLUSTER
from wakeline.event_store.database import open_database
from wakeline.event_store.record import decompress

LEAK = 'ghp_"leaked"_0123456789'


def note(text):
    return MessageSent(text=text, by="test")


@pytest.fixture
async def filled(log):
    """Five events. The third holds the leak, and the fourth names a blob that does."""
    await log.append("a", "test", [note("one"), note("two")])
    await log.append("b", "test", [note(f"the key is {LEAK}")])
    original = await log.put(b"x" * 524_280 + LEAK.encode())
    await log.append("c", "test", [RunImported(goal="g", agent="a", source_id="s", original=original)])
    await log.append("a", "test", [note("five")])
    return original


@pytest.fixture
def tamper(store_place):
    """Runs SQL behind the store's back. Given `old` and `new`, the SQL selects compressed values to edit."""

    def run(statements, old=None, new=None):
        with closing(open_database(store_place)) as database, database.transaction(commit=True) as log:
            for statement in statements.replace("rowid", log.cursor.seq_column).split(";"):
                rows = log.cursor.execute(statement)
            for (value,) in rows:
                _, column, _, table, *_ = statement.split()
                edited = zlib.compress(decompress(value).replace(old, new))
                log.cursor.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (edited, value))

    return run


async def test_a_sound_log_verifies(log, filled):
    found = await log.ask(Verify())

    assert (found.fault, found.events, found.blobs, found.anchor.seq) == (None, 5, 1, 5)


@pytest.mark.parametrize(
    ("statement", "seq", "words"),
    [
        (("SELECT state FROM stored_events WHERE rowid = 2", b"two", b"ten"), 2, "its payload"),
        (("SELECT state FROM stored_events WHERE rowid > 2", b'source":"test', b'source":"boss'), 3, "follow"),
        (["UPDATE stored_events SET state = 'junk' WHERE rowid = 5"], 5, "cannot be read"),
        (["UPDATE stored_events SET state = NULL WHERE rowid = 4"], 4, "cannot be read"),
        (["UPDATE event_index SET session_id = 'hidden' WHERE seq = 3"], 3, "index"),
        (["DELETE FROM stored_events WHERE rowid = 2"], 2, "is missing"),
        (["DELETE FROM stored_events WHERE rowid = 5"], 5, "is missing"),
        (["DELETE FROM blob_chunks WHERE position = 1"], 4, "no blob"),
        (("SELECT content FROM blob_chunks", b"x", b"y"), 4, "does not match its digest"),
    ],
)
async def test_the_first_altered_or_missing_event_is_named(log, filled, tamper, statement, seq, words):
    tamper(*statement)

    fault = (await log.ask(Verify())).fault

    assert fault.seq == seq and words in fault.problem


async def test_an_anchor_shows_a_log_that_was_cut_short_or_rewritten(log, filled, tamper):
    anchor = (await log.ask(Verify())).anchor
    tamper("DELETE FROM stored_events WHERE rowid = 5; DELETE FROM event_index WHERE seq = 5")

    assert (await log.ask(Verify(anchor=anchor))).fault.problem == "is missing"
    await log.append("a", "test", [note("another five")])
    assert "anchor" in (await log.ask(Verify(anchor=anchor))).fault.problem


async def test_a_purge_erases_every_copy_and_the_log_still_verifies(log, filled, store_place, on_disk):
    anchor = (await log.ask(Verify())).anchor
    await eventually(lambda: relayed(log, 5))
    with closing(open_database(store_place)) as database:
        packed = database.records_after(2, 1)[0].pack()

    assert packed in on_disk()

    purged = await log.ask(Purge(secret=LEAK, by="me", reason=f"{LEAK} leaked"))

    assert (purged.seq, purged.events, purged.blobs) == (6, 1, 1)
    events = [envelope.event async for envelope in log.read()]
    assert (events[2].text, events[5].by, events[5].reason) == ("the key is [purged]", "me", "[purged] leaked")
    assert (await log.get(filled)).endswith(b"x[purged]") and await log.is_purged(filled)
    assert (await log.ask(Verify(anchor=anchor))).fault is None
    assert packed not in on_disk() and b"_0123456789" not in on_disk()
    async with aclosing(log.follow(after=2)) as feed:
        assert (await anext(feed)).event == events[2]


async def relayed(log, count):
    return (await log.bus.jetstream.stream_info(JETSTREAM)).state.last_seq == count


async def test_purges_stack_and_do_not_excuse_later_alterations(log, filled, tamper):
    await log.ask(Purge(secret=LEAK, by="me"))
    await log.ask(Purge(secret="the key is", by="me"))
    await log.ask(Purge(secret="x" * 1000, by="me"))
    assert (await log.ask(Verify())).fault is None

    tamper("SELECT state FROM stored_events WHERE rowid = 3", b"[purged] ", b"forged ")

    assert (await log.ask(Verify())).fault.seq == 3
    with pytest.raises(Refused, match="event 3 was altered"):
        await log.ask(Purge(secret="forged [purged]", by="me"))


async def test_a_purge_that_would_break_an_event_changes_nothing(log, filled):
    await log.append("b", "test", [note(filled)])
    await log.append("d", "test", [RunImported(goal="g", agent="a", source_id="s", original=filled)])

    with pytest.raises(Refused, match="nothing was purged"):
        await log.ask(Purge(secret=filled[:20], by="me"))

    assert (await log.history("b"))[-1].event == note(filled)
    assert (await log.ask(Purge(secret="never seen", by="me"))).seq is None


def renamed(envelopes, session_id):
    return [
        e.model_copy(
            update={"id": f"{session_id}{e.seq}", "session_id": session_id, "stream": f"{session_id}/{e.event.stream}"}
        )
        for e in envelopes
    ]


async def test_an_import_keeps_times_appends_and_leases(log):
    def claim(epoch):
        return SessionResumed(worker="w", epoch=epoch, settings=Settings(models=Models(default="m")))

    await log.append("a", "worker", [claim(1), note("one")])
    await log.append("a", "gateway", [note("two")])
    original = await log.history("a")

    await log.import_sessions(renamed(original, "b"))

    copy = await log.history("b")
    assert [(e.time, e.source, e.data) for e in copy] == [(e.time, e.source, e.data) for e in original]
    assert [(e.seq, e.append_end) for e in copy] == [(4, 5), (5, 5), (6, 6)]
    await log.append("b", "worker", [claim(2)])
    assert (await log.ask(Verify())).fault is None


async def test_an_import_that_fails_part_way_stores_nothing(log, filled):
    original = await log.history("a")

    with pytest.raises(Refused, match="is at version 0"):
        await log.import_sessions([*renamed(original, "new"), *renamed(original[2:], "gapped")])

    assert await log.head() == 5
    assert (await log.append("a", "test", [note("six")])).first_seq == 6


async def test_an_import_cannot_speak_for_the_home_itself(log, filled):
    original = await log.history("a")

    with pytest.raises(Refused, match="'system' is reserved"):
        await log.import_sessions([*renamed(original, "new"), *renamed(original, SYSTEM_SESSION)])

    assert await log.head() == 5


async def test_an_import_suspends_what_a_cluster_was_running_and_keeps_its_leases(log):
    claim = SessionResumed(worker=CLUSTER, epoch=1, settings=Settings(models=Models(default="m")))
    task = {"task_id": "T1", "attempt": 1, "tree": "0" * 40}
    spec, takeover = TaskSpec(id="T1", title="t", description="d"), Takeover(cause="stuck", retired=("old",))
    assigned = TaskAssigned(agent_id="new", spec=spec, model="m", workspace_id="w", takeover=takeover, **task)
    await log.append("a", "test", [claim, SeatTaken(service="coder", worker="w", epoch=1), assigned])
    running = await log.history("a")
    await log.append("a", "test", [SessionSuspended(cause="pause", reason="asked")])

    await log.import_sessions([*renamed(running, "running"), *renamed(await log.history("a"), "paused")])

    assert [e.data.get("cause") for e in await log.history("running")] == [None, None, None, "interrupt"]
    assert [e.data.get("cause") for e in await log.history("paused")] == [None, None, None, "pause"]
    await log.append("running", "test", [SeatTaken(service="coder", worker="next", epoch=2)])
    with pytest.raises(Refused, match="running/old"):
        await log.append("running", "test", [TaskSubmitted(agent_id="old", summary="late", **task)])
    assert (await log.ask(Verify())).fault is None
