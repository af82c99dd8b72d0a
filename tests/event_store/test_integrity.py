import sqlite3
import zlib
from contextlib import aclosing, closing

import pytest

from tests.support.waiting import eventually
from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import JETSTREAM
from wakeline.contracts.integrity import Purge, Verify
from wakeline.contracts.session import MessageSent, RunImported, SessionResumed
from wakeline.contracts.settings import Models, Settings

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
def tamper(tmp_path):
    def run(statement):
        with closing(sqlite3.connect(tmp_path / "store/events.sqlite")) as database, database:
            database.create_function(
                "swap",
                3,
                lambda state, old, new: zlib.compress(zlib.decompress(state).replace(old.encode(), new.encode())),
            )
            database.executescript(statement)

    return run


async def test_a_sound_log_verifies(log, filled):
    found = await log.ask(Verify())

    assert (found.fault, found.events, found.blobs, found.anchor.seq) == (None, 5, 1, 5)


@pytest.mark.parametrize(
    ("statement", "seq", "words"),
    [
        ("UPDATE stored_events SET state = swap(state, 'two', 'ten') WHERE rowid = 2", 2, "its payload"),
        (
            "UPDATE stored_events SET state = swap(state, 'source\":\"test', 'source\":\"boss') WHERE rowid > 2",
            3,
            "follow",
        ),
        ("UPDATE stored_events SET state = 'junk' WHERE rowid = 5", 5, "cannot be read"),
        ("UPDATE event_index SET session_id = 'hidden' WHERE seq = 3", 3, "index"),
        ("DELETE FROM stored_events WHERE rowid = 2", 2, "is missing"),
        ("DELETE FROM stored_events WHERE rowid = 5", 5, "is missing"),
        ("DELETE FROM blob_chunks WHERE position = 1", 4, "no blob"),
        ("UPDATE blob_chunks SET content = swap(content, 'x', 'y')", 4, "does not match its digest"),
    ],
)
async def test_the_first_altered_or_missing_event_is_named(log, filled, tamper, statement, seq, words):
    tamper(statement)

    fault = (await log.ask(Verify())).fault

    assert fault.seq == seq and words in fault.problem


async def test_an_anchor_shows_a_log_that_was_cut_short_or_rewritten(log, filled, tamper):
    anchor = (await log.ask(Verify())).anchor
    tamper("DELETE FROM stored_events WHERE rowid = 5; DELETE FROM event_index WHERE seq = 5")

    assert (await log.ask(Verify(anchor=anchor))).fault.problem == "is missing"
    await log.append("a", "test", [note("another five")])
    assert "anchor" in (await log.ask(Verify(anchor=anchor))).fault.problem


async def test_a_purge_erases_every_copy_and_the_log_still_verifies(log, filled, tmp_path):
    anchor = (await log.ask(Verify())).anchor
    await eventually(lambda: relayed(log, 5))
    with closing(sqlite3.connect(tmp_path / "store/events.sqlite")) as database:
        ((packed,),) = database.execute("SELECT state FROM stored_events WHERE rowid = 3")

    purged = await log.ask(Purge(secret=LEAK, by="me", reason=f"{LEAK} leaked"))

    assert (purged.seq, purged.events, purged.blobs) == (6, 1, 1)
    events = [envelope.event async for envelope in log.read()]
    assert (events[2].text, events[5].by, events[5].reason) == ("the key is [purged]", "me", "[purged] leaked")
    assert (await log.get(filled)).endswith(b"x[purged]") and await log.is_purged(filled)
    assert (await log.ask(Verify(anchor=anchor))).fault is None
    on_disk = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert packed not in on_disk and b"_0123456789" not in on_disk
    async with aclosing(log.follow(after=2)) as feed:
        assert (await anext(feed)).event == events[2]


async def relayed(log, count):
    return (await log.bus.jetstream.stream_info(JETSTREAM)).state.last_seq == count


async def test_purges_stack_and_do_not_excuse_later_alterations(log, filled, tamper):
    await log.ask(Purge(secret=LEAK, by="me"))
    await log.ask(Purge(secret="the key is", by="me"))
    await log.ask(Purge(secret="x" * 1000, by="me"))
    assert (await log.ask(Verify())).fault is None

    tamper("UPDATE stored_events SET state = swap(state, '[purged] ', 'forged ') WHERE rowid = 3")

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
    stream = f"{session_id}/session"
    return [
        e.model_copy(update={"id": f"{session_id}{e.seq}", "session_id": session_id, "stream": stream})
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
