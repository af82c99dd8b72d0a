"""`forget`, on a home in which a marker was planted wherever content goes."""

import gzip
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

from PIL import Image

from tests.support.crew import Crew, bash, finish, plan, reflection, task, write
from tests.support.repositories import make_repository
from tests.support.scripted_model import call
from tests.support.waiting import until
from wakeline.event_store.record import decompress

MARKER = "zanzibar"


def places_with(marker, home):
    """Every file's bytes, and the store's rows, which are compressed."""
    contents = [(path.relative_to(home).parts[:2], path.read_bytes()) for path in home.rglob("*") if path.is_file()]
    with closing(sqlite3.connect(home / "store/events.sqlite")) as store:
        contents += [("events", decompress(state)) for (state,) in store.execute("SELECT state FROM stored_events")]
        contents += [("blobs", zlib.decompress(chunk)) for (chunk,) in store.execute("SELECT content FROM blob_chunks")]
    return {place for place, content in contents if marker.encode() in content.lower()}


def test_a_forgotten_repository_is_in_no_byte_of_the_home_and_another_is_whole(world):
    world.configure(reflect=True)
    other = make_repository(world.folder / "other", {"kept.txt": "kept\n"})
    meanwhile = []

    def try_to_forget(_):
        meanwhile.append(world.call("forget", "--repo", other, "--yes"))
        return finish()

    world.script(Crew({"T1": [write("more.txt", "more\n"), try_to_forget]}))
    kept = world.cli("run", "Add more", "--repo", other, "--test", "true", "--yes", "--json").session
    assert meanwhile[0].code == 2 and f"session {kept} is running" in meanwhile[0].stderr
    world.project({"NOTES.md": f"{MARKER} is committed\n"})
    (world.repo / "draft.txt").write_text(f"{MARKER} is not\n")
    Image.new("RGB", (8, 8)).save(picture := world.folder / f"{MARKER}.png")
    coder = [
        bash("cat NOTES.md draft.txt"),
        call("save_memory", content=f"Mind {MARKER}.", memory_type="warning"),
        call("search_code", query=MARKER),
        write(f"{MARKER}.py", f"name = '{MARKER}'\n"),
        finish(f"Wrote {MARKER}."),
    ]
    world.script(Crew({"T1": coder}, plans=[plan(task("T1", MARKER))], reflections=[reflection(f"Spell {MARKER} so.")]))
    options = ("--repo", world.repo, "--test", "true", "--include-uncommitted", "--image", picture)
    assert world.cli("queue", "add", f"Write {MARKER}", *options).code == 0
    (item,) = world.cli("queue", "run", "--json").final["items"]
    session = item["session_id"]
    events = world.events(session)
    fork = world.cli("fork", session, "--at", events[1]["seq"], "--json", "--budget", "0.000001").session
    (world.home / "edits" / session).mkdir(parents=True)
    (world.home / "edits" / session / "T1").write_text(MARKER)
    assert MARKER in world.cli("diff", session).stdout + world.cli("query", "FROM events", "--json").stdout
    anchor = "{seq}:{chain}".format(**world.cli("verify", "--json").final["anchor"])
    checkout = {path: path.read_bytes() for path in world.repo.rglob("*") if path.is_file()}
    assert {"events", "blobs", ("cache", "jetstream")} <= places_with(MARKER, world.home)

    refused = world.cli("forget", session, "--yes")
    assert refused.code == 2 and fork in refused.stderr
    unasked = world.cli("forget", "--repo", world.repo)
    assert unasked.code == 2 and f"{fork}  Write {MARKER}" in unasked.stderr and "add --yes" in unasked.stderr
    done = world.cli("forget", "--repo", world.repo, "--yes", "-m", "the contract ended", "--json").final

    assert (done["sessions"], done["memories"], done["bullets"]) == ([session, fork], 2, 1)
    assert places_with(MARKER, world.home) == set()
    assert checkout == {path: path.read_bytes() for path in world.repo.rglob("*") if path.is_file()}
    assert world.cli("verify", "--anchor", anchor).code == 0
    assert [each["session_id"] for each in world.cli("sessions", "--json").lines] == [kept]
    for command in ("status", "replay", "export", "resume"):
        asked = world.cli(command, session[:6])
        assert asked.code == 2 and "was forgotten by" in asked.stderr and "the contract ended" in asked.stderr
    cost = f"SELECT data ->> 'cost_usd' AS usd FROM events WHERE session_id = '{session}' AND type LIKE 'SESSION_%'"
    assert [float(row["usd"]) for row in world.cli("query", cost, "--json").lines] == [item["cost_usd"]]
    for command in (["queue", "list"], ["queue", "report"], ["export", "--all"], ["memory", "list", "--all"]):
        shown = world.cli(*command)
        assert shown.code == 0 and MARKER not in shown.stdout, command
    other.rename(world.folder / "gone")
    assert "+more" in world.cli("diff", kept).stdout


def test_a_session_of_0_1_0_is_forgotten_with_its_fork(world):
    (world.home / "store").mkdir()
    pinned = Path(__file__).parents[1] / "formats/1.sqlite.gz"
    (world.home / "store/events.sqlite").write_bytes(gzip.decompress(pinned.read_bytes()))
    _, session = (each["session_id"] for each in world.cli("sessions", "--json").lines)
    assert places_with("calc.py", world.home)

    assert world.cli("forget", session, "--with-forks", "--yes").stdout.startswith("Forgot 2 sessions, ")

    assert world.cli("forget", session).stdout == "Nothing of that is in the log.\n"
    assert world.cli("verify").code == 0
    until(lambda: not (world.home / "cache/host/pid").exists())
    assert places_with("calc.py", world.home) == set()
