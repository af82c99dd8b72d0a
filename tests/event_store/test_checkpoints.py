import sys
import time

import pytest

from tests.support.stores import note
from wakeline.contracts.integrity import Purge
from wakeline.contracts.store import ReadEvents
from wakeline.event_store import checkpoints
from wakeline.event_store.checkpoints import Checkpoint

SECRET = "hunter2-hunter2"
STATE, NOTHING = ["one", SECRET], ([], 0)


@pytest.fixture
def store_place(tmp_path):
    return tmp_path / "store"


@pytest.fixture
async def opened(log, tmp_path, monkeypatch):
    """Gives a checkpoint as a new process has it, and what that loads."""
    monkeypatch.setattr(checkpoints, "EVENTS_BETWEEN", 2)
    await log.append("a", "test", [note(text) for text in STATE])

    async def open_it(until=2, code=tmp_path / "code", key="k"):
        checkpoints._code_digest.cache_clear()
        monkeypatch.setattr(checkpoints, "_IMPORTED_AT", time.time())
        checkpoint = Checkpoint(log, tmp_path / "saved", list[str], code, key)
        return checkpoint, await checkpoint.load(until)

    return open_it


async def test_a_checkpoint_counts_only_for_its_own_code_key_and_log(log, opened, tmp_path, monkeypatch):
    checkpoint, _ = await opened()
    await checkpoint.save(STATE[:1], 1)
    path = tmp_path / "saved"
    assert not path.exists()
    await checkpoint.save(STATE, 2)
    (tmp_path / "newer.py").write_text("pass")
    saved, page = path.read_text(), await log.page(ReadEvents())

    assert (await opened())[1] == (STATE, 2)
    for other in ({"until": 1}, {"key": "other"}, {"code": tmp_path}):
        assert (await opened(**other))[1] == NOTHING, other
    changed = (saved.replace(each, "x") for each in (page.log_id, page.envelopes[1].id, STATE[0]))
    for text in (*changed, saved[:-3], ""):
        path.write_text(text)
        assert (await opened())[1] == NOTHING, text
    path.write_text(saved)
    monkeypatch.setattr(sys, "version", "another")
    assert (await opened())[1] == NOTHING


async def test_a_process_that_was_upgraded_under_saves_nothing_for_the_new_code(opened, tmp_path, monkeypatch):
    checkpoint, _ = await opened(code=tmp_path)
    (upgraded := tmp_path / "fold.py").write_text("pass")
    monkeypatch.setattr(checkpoints, "_IMPORTED_AT", upgraded.stat().st_ctime)

    await checkpoint.save(STATE, 2)

    assert (await opened(code=tmp_path))[1] == NOTHING


async def test_a_checkpoint_that_cannot_be_written_leaves_no_draft(opened, tmp_path):
    checkpoint, _ = await opened()
    (tmp_path / "saved").mkdir()
    before = set(tmp_path.iterdir())

    await checkpoint.save(STATE, 2)

    assert set(tmp_path.iterdir()) == before


async def test_an_erasure_ends_a_checkpoint_and_none_is_left_of_what_was_read_before_it(log, opened, tmp_path):
    (first, _), (slow, _) = await opened(), await opened()
    await first.save(STATE, 2)

    await log.ask(Purge(secret=SECRET, by="me"))
    assert (await opened(until=3))[1] == NOTHING
    await slow.save(STATE, 2)

    assert not (tmp_path / "saved").exists()
