"""`pytest tests/formats/record.py` pins a store of today's format, if there is none. A pinned one is never remade."""

import gzip
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.crew import APPROVE, Crew, bash, edit, finish, plan, rework, task, write
from tests.support.repositories import git
from tests.support.scripted_model import call
from tests.support.world import BROKEN_CALC, World
from wakeline.event_store.sqlite import FILE_NAME
from wakeline.event_store.tables import FORMAT

FOLDER = Path(__file__).parent


def test_record_a_store(place, monkeypatch):
    pinned = FOLDER / f"{FORMAT}.sqlite.gz"
    assert not pinned.exists()
    monkeypatch.setenv("LOGNAME", "user")
    with ExitStack() as stack:
        world = World(place, monkeypatch, stack)
        world.project({"calc.py": BROKEN_CALC, "check.sh": "grep -q 'a + b' calc.py\n", "test_calc.py": None})
        lesson = call("save_memory", content="check.sh greps for the sum.", memory_type="learning")
        coders = {
            "T1": [edit("calc.py", "a * b", "a + b"), lesson, finish()],
            "T2": [bash(r"printf '\377\0' >raw.bin"), finish(), write("NOTES.md", "Über\r\n"), finish()],
        }
        tasks = plan(task("T1"), task("T2", depends_on=["T1"]))
        crew = Crew(coders, plans=[tasks], reviews=[APPROVE, rework("Add notes."), APPROVE])
        session = world.run(crew, "--test", "sh check.sh", yes=False).session
        world.cli("approve", session)
        assert world.cli("resume", session, "--yes", "--json").ending == (0, "verified")
        final_gate = world.events(session, "GATE_OPENED")[-1]["seq"]
        assert world.cli("fork", session, "--at", final_gate).code == 3
    with closing(sqlite3.connect(world.home / "store" / FILE_NAME)) as store:
        store.execute("VACUUM INTO ?", (str(place / FILE_NAME),))
    pinned.write_bytes(gzip.compress((place / FILE_NAME).read_bytes()))
    git(world.repo, "bundle", "create", str(FOLDER / f"{FORMAT}.bundle"), "main")
