"""Each pinned store holds a verified session of two tasks, and a fork of it that waits at the final gate."""

import gzip
import shutil
from pathlib import Path

import pytest

from tests.support.repositories import git, make_repository, rewrite_history
from tests.support.world import CALC
from wakeline.contracts.envelope import Envelope
from wakeline.event_store.record import decompress
from wakeline.event_store.sqlite import FILE_NAME
from wakeline.event_store.tables import FORMAT

FOLDER = Path(__file__).parent


def test_what_was_compressed_once_is_read_for_ever():
    assert decompress(bytes.fromhex("78bb3f2ec127c3742f9ad1b500ab1c0a38")) == b'{"seq":1,"id":"","source":"coder"}'


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_store_of_every_format_opens_whole(world, place, number):
    (world.home / "store").mkdir()
    (world.home / "store" / FILE_NAME).write_bytes(gzip.decompress((FOLDER / f"{number}.sqlite.gz").read_bytes()))

    assert world.cli("verify").code == 0
    events = [Envelope(**line) for line in world.cli("events").lines]
    assert [envelope.event.WIRE for envelope in events] == [envelope.type for envelope in events]
    fork, session = world.cli("sessions", "--json").lines
    assert (fork["outcome"], session["outcome"]) == ("waiting", "verified")
    assert world.cli("query", "SELECT count(*) AS n FROM events", "--json").lines == [{"n": len(events)}]
    assert "check.sh greps for the sum." in world.cli("memory", "list", "--all", "--json").stdout

    def rows(sql):
        return [tuple(row.values()) for row in world.cli("query", sql, "--json").lines]

    assert rows("SELECT task_id, outcome, green, approved_by, passed_by_yes FROM delivered_commits ORDER BY 1") == [
        (task_id, "verified", None, [], True) for task_id in ("T1", "T2")
    ]
    assert rows("SELECT session_id, kind, answered_by FROM inherited_approvals") == [
        (fork["session_id"], "plan", "user")
    ]
    assert rows("SELECT command, exit_code FROM check_commands ORDER BY seq") == [
        ("sh check.sh", code) for code in (1, 0, 0, 0)
    ]

    # Its files are rebuilt on the repository, which has to be back where the session had it.
    root = place / "project"
    git(place, "clone", "--quiet", "--branch", "main", FOLDER / f"{number}.bundle", root)
    # Looking at them once is enough to store their base, which 0.1.0 did not.
    assert world.cli("diff", session["session_id"]).code == 0
    git(root, "remote", "remove", "origin")
    rewrite_history(make_repository(root, {}))
    shutil.rmtree(world.home / "cache/clones")
    resumed = world.cli("resume", fork["session_id"], "--repo", root, "--yes", "--json")

    # It waited at its final gate, and gets its experiments now. No test shows T2, which only adds files.
    assert resumed.ending == (4, "unverified")
    assert [(each["task_id"], each["shown"]["holds"]) for each in resumed.final["evidence"]["tasks"]] == [
        ("T1", True),
        ("T2", False),
    ]
    assert [world.cli("replay", each["session_id"], "--check").code for each in (session, fork)] == [0, 0]
    git(root, "switch", "--quiet", resumed.final["branch"])
    files = [(root / name).read_bytes() for name in ("calc.py", "raw.bin", "NOTES.md")]
    assert files == [CALC.encode(), b"\xff\0", "Über\r\n".encode()]
