"""`verify` and `purge`, and what a log may and may not take to another home."""

import json
import shutil
import sqlite3
from contextlib import closing

from typer.testing import CliRunner

from tests.services.workspace.network.browsing import fetch
from tests.support.crew import Crew, bash, edit, finish, write
from tests.support.scripted_model import call
from tests.support.waiting import until
from tests.support.web import serving
from tests.support.world import Result
from wakeline.cli import app

KEY_LINES = ["bWFkZSB1cCBmb3IgYSB0ZXN0LCBsaW5lIG9uZQ", "YW5kIHRoaXMgaXMgaXRzIHNlY29uZCBsaW5l"]
KEY = "\n".join(["-----BEGIN TEST KEY-----", *KEY_LINES, "-----END TEST KEY-----", ""])


def purge(typed):
    result = CliRunner().invoke(app, ["purge", "-m", "leaked", "--json"], input=typed, catch_exceptions=False)
    return Result(result.exit_code, result.stdout, result.stderr)


def move_home(world, monkeypatch):
    world.home = world.folder / "second-home"
    world.home.mkdir()
    world.configure()
    monkeypatch.setenv("WAKELINE_HOME", str(world.home))


def test_a_purged_key_is_gone_and_verify_still_tells_a_sound_log_from_a_damaged_one(world):
    world.project({"deploy.key": KEY})
    coder = [call("Read", file_path="deploy.key"), bash("cp deploy.key copy.key"), finish()]
    session = world.run(Crew({"T1": coder}), "--test", "true").session
    anchor = "{seq}:{chain}".format(**world.cli("verify", "--json").final["anchor"])
    steps = {each["data"]["tool"]: each["seq"] for each in world.events(session, "agent.tool_completed")}
    read, copied = steps["Read"], steps["Bash"]
    assert KEY_LINES[0] in world.cli("query", "SELECT data FROM events", "--json").stdout
    assert KEY_LINES[0] in world.cli("diff", session).stdout

    assert purge(b"short").code == 2
    assert purge(KEY.replace("\n", "\r\n").encode("utf-16")).final["blobs"] > 0

    shown = [world.cli(*each).stdout for each in (["events"], ["query", "SELECT data FROM events", "--json"])]
    files = [path.read_bytes().decode("latin-1") for path in world.home.rglob("*") if path.is_file()]
    assert not [line for line in KEY_LINES for text in (*shown, *files) if line in text]
    assert all("[purged]" in text for text in shown)
    assert "a secret was purged from copy.key" in world.cli("diff", session).stderr
    assert world.cli("verify", "--anchor", anchor).code == 0
    assert world.cli("replay", session, "--check").code == 0
    assert world.cli("checkout", session, "--at", read, world.folder / "before").code == 0
    refused = world.cli("checkout", session, "--at", copied, world.folder / "after")
    assert refused.code == 2 and "a secret was purged from copy.key" in refused.stderr

    until(lambda: not (world.home / "cache/host/pid").exists())
    with closing(sqlite3.connect(world.home / "store/events.sqlite")) as store, store:
        store.execute("DELETE FROM stored_events WHERE rowid = ?", (read,))
    damaged = world.cli("verify")
    assert (damaged.code, damaged.stdout) == (1, f"Event {read} is missing.\n")


def test_a_synced_session_moves_with_its_files(world, monkeypatch):
    first = world.run(Crew({"T1": [edit("calc.py", "a + b", "b + a"), finish()]}), "--test", "true")
    (world.repo / "new.txt").write_text("new\n")
    world.git("add", "-A")
    world.git("commit", "-m", "Move on")
    branch = first.final["branch"]
    mine = world.git("commit-tree", f"{branch}^{{tree}}", "-p", branch, "-m", "Mine")
    world.git("branch", "--force", branch, mine)
    synced = world.cli("sync", first.session, "--onto", "main", "--yes", "--json")
    assert f"git cherry-pick {mine[:7]}" in " ".join(synced.stderr.split())
    archive = world.folder / "synced.jsonl"
    world.cli("export", synced.session, "-o", archive)
    move_home(world, monkeypatch)

    assert [each["session_id"] for each in world.cli("import", archive, "--json").lines] == [
        first.session,
        synced.session,
    ]
    assert world.cli("replay", synced.session, "--check").code == 0
    assert world.cli("diff", synced.session).stdout.strip() == world.git("diff", "main", synced.final["branch"])
    blamed = world.cli("blame", "calc.py:2", "--repo", world.repo, "--rev", synced.final["branch"], "--json").final
    assert (blamed["session_id"], blamed["delivered_by"]) == (first.session, synced.session)

    world.repo.rename(world.folder / "moved")
    shutil.rmtree(world.home / "cache/clones")
    assert world.cli("checkout", synced.session, "--at", blamed["seq"], world.folder / "out").code == 0
    assert "b + a" in (world.folder / "out/calc.py").read_text()


def test_an_imported_approval_opens_no_network_and_bisect_blames_no_step_for_that(world, monkeypatch):
    (world.folder / "index").mkdir()
    with serving(world.folder / "index", "127.0.0.2") as index:
        install = bash(f"pip() {{ {fetch(index.host)}; }}; pip install shout")
        setup = f"test ! -e a.lock || {{ {fetch(index.host)}; }} | grep '404 File'"
        world.project({"wakeline.toml": f"setup = {json.dumps(setup)}"})
        session = world.run(Crew({"T1": [write("a.lock", "shout"), install]}), "--test", "true").session
        assert world.cli("approve", session).code == 0
        archive = world.folder / "session.jsonl"
        world.cli("export", session, "-o", archive)
        move_home(world, monkeypatch)
        assert world.cli("import", archive).code == 0

        bisected = world.cli("bisect", session, "--test", "true")
        resumed = world.cli("resume", session, "--yes", "--json")

    assert bisected.code == 2 and f"{index.host} is not on the allow-list. Add it to" in bisected.stderr
    assert (resumed.ending, index.asked) == ((3, "waiting"), [])
    assert [gate["hosts"] for gate in world.data(session, "GATE_OPENED") if gate["hosts"]] == [[index.host]] * 2
