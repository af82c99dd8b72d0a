"""`forget`, on a home in which a marker was planted wherever content goes."""

import gzip
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

from PIL import Image

from tests.support.crew import Crew, bash, finish, plan, reflection, task, write
from tests.support.repositories import git, make_repository
from tests.support.scripted_model import call
from tests.support.waiting import until
from wakeline.cli.actions import erasing
from wakeline.contracts.base import Refused
from wakeline.event_store import checkpoints
from wakeline.event_store.record import decompress
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone

MARKER = "zanzibar"


def places_with(marker, home):
    """Every file's bytes, and the store's rows, which are compressed."""
    contents = [(path.relative_to(home).parts[:2], path.read_bytes()) for path in home.rglob("*") if path.is_file()]
    with closing(sqlite3.connect(home / "store/events.sqlite")) as store:
        contents += [("events", decompress(state)) for (state,) in store.execute("SELECT state FROM stored_events")]
        contents += [("blobs", zlib.decompress(chunk)) for (chunk,) in store.execute("SELECT content FROM blob_chunks")]
    return {place for place, content in contents if marker.encode() in content.lower()}


def test_a_forgotten_repository_is_in_no_byte_of_the_home_and_another_is_whole(world, monkeypatch):
    monkeypatch.setattr(checkpoints, "EVENTS_BETWEEN", 1)
    world.configure(reflect=True)
    other = make_repository(world.folder / "other", {"kept.txt": "kept\n"})
    meanwhile = []

    def try_to_forget(_):
        meanwhile.append(world.call("forget", "--repo", other, "--yes"))
        return finish()

    world.script(Crew({"T1": [write("more.txt", "more\n"), try_to_forget]}))
    kept = world.cli("run", "Add more", "--repo", other, "--test", "true", "--yes", "--json").session
    assert meanwhile[0].code == 2 and f"session {kept} is running" in meanwhile[0].stderr
    assert world.call("consumer", "theirs").code == 0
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
    assert world.cli("token", "create", "ada", "--scope", "read").code == 0
    anchor = "{seq}:{chain}".format(**world.cli("verify", "--json").final["anchor"])
    checkout = {path: path.read_bytes() for path in world.repo.rglob("*") if path.is_file()}
    assert {"events", "blobs", ("cache", "jetstream"), ("cache", "checkpoints")} <= places_with(MARKER, world.home)

    assert [each["session_id"] for each in world.cli("sessions", "--repo", other, "--json").lines] == [kept]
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
    assert "ada" in world.cli("token", "list").stdout
    views = ("hosts", "delivered_commits", "inherited_approvals", "check_commands")
    audited = " UNION ".join(f"SELECT session_id FROM {view}" for view in views)
    assert world.cli("query", audited, "--json").lines == [{"session_id": kept}]
    other.rename(world.folder / "gone")
    assert "+more" in world.cli("diff", kept).stdout


def test_what_others_share_with_a_forgotten_session_is_whole_without_the_cache_or_the_checkout(world):
    world.project()
    lesson = call("save_memory", content="Mind the gap.", memory_type="warning")
    first = world.run(Crew({"T1": [lesson, write("one.txt", "one\n"), finish()]}), "--test", "true")
    world.git("merge", "--ff-only", first.final["branch"])
    kept = world.run(Crew({"T1": [lesson, write("two.txt", "one\n"), finish()]}), "--test", "true").session
    (world.repo / "draft.txt").write_text("queued\n")
    Image.new("RGB", (8, 8)).save(picture := world.folder / "picture.png")
    options = ("--repo", world.repo, "--test", "true", "--include-uncommitted", "--image", picture)
    assert world.cli("queue", "add", "Go on", *options).code == 0
    (world.repo / "draft.txt").unlink()

    assert world.cli("forget", first.session, "--yes").code == 0

    until(lambda: not (world.home / "cache/host/pid").exists())
    shutil.rmtree(world.home / "cache")
    moved = world.repo.rename(world.folder / "moved")
    (written,) = world.events(kept, "agent.file_edited")
    assert world.cli("checkout", kept, "--at", written["seq"], out := world.folder / "out").code == 0
    assert {"calc.py", "one.txt", "two.txt"} <= {path.name for path in out.iterdir()}
    assert "left out" not in (exported := world.cli("export", kept)).stderr and exported.code == 0
    assert world.cli("replay", kept, "--check").code == 0
    assert "Mind the gap." in world.cli("memory", "list", "--all").stdout
    moved.rename(world.repo)
    world.script(Crew({"T1": [bash("cp draft.txt three.txt"), finish()]}))
    (item,) = world.cli("queue", "run", "--json").final["items"]
    assert world.git("show", f"{item['branch']}:three.txt").strip() == "queued"
    assert world.cli("verify").code == 0


def test_own_clones_go_with_their_repository_and_a_cut_off_forget_is_not_kept_quiet(world, monkeypatch):
    def clone(folder, name):
        git(make_repository(folder, {"a.txt": "a\n"}), "remote", "add", "origin", f"git@forge.example:acme/{name}.git")
        return folder

    shop, other = (clone(world.home / "clones/forge.example/acme" / name, name) for name in ("shop", "other"))
    own = clone(world.folder / "own", "shop")
    (own / "part").mkdir()
    assert "is only a part of" in world.cli("forget", "--repo", own / "part", "--yes").stderr and shop.exists()

    async def fail(_):
        raise Refused("storage", "cut off")

    with monkeypatch.context() as patch:
        patch.setattr(erasing, "_erase_copies", fail)
        cut_off = world.cli("forget", "--repo", own, "--yes")
    assert cut_off.code and "Wakeline's clone at" in cut_off.stderr
    assert [each.exists() for each in (shop, other, own)] == [False, True, True]
    assert "run it again" in world.cli("sessions").stderr
    assert "copies that were left are erased" in world.cli("forget", "--repo", own).stdout
    by_address = world.cli("forget", "--repo", "https://forge.example/acme/other", "--yes", "--json")
    assert by_address.final["clones"] == [str(other)] and not other.exists()
    assert "run it again" not in by_address.stderr

    (of_a_refused_run := Clone(world.home / "cache", inspect_repository(own, None))).prepare()
    assert world.cli("forget", "--repo", own).code == 0 and not of_a_refused_run.path.exists()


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
