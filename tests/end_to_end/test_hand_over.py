import getpass
import json
import os
import shutil
import subprocess
import termios
from pathlib import Path

from tests.support.crew import Crew, bash, edit, finish, plan, task, write
from tests.support.waiting import until
from tests.support.world import API_KEY, CALC, wait_for

RESOLVE = bash("grep -v '^[<=>]' list.txt >new; mv new list.txt")
WITH_A_SERVICE = """
setup = "echo set up >made.txt"
[services.clerk]
start = "echo served >/tmp/served; exec sleep 600"
ready = "test -s /tmp/served"
env = { SERVED = "/tmp/served" }
"""


def commit(world, files):
    for path, text in files.items():
        (world.repo / path).write_text(text)
    world.git("add", "-A")
    world.git("commit", "-m", "Move on")


def blame(world, place, result):
    return world.cli("blame", place, "--repo", world.repo, "--rev", result.final["branch"], "--json").final


def assert_replays(world, session):
    checked = world.cli("replay", session, "--check")
    assert checked.code == 0, checked.stdout


def test_sync_merges_again_on_a_moved_base_and_time_travel_follows(world):
    world.project({"list.txt": "top\n"})
    coders = {
        "T1": [edit("calc.py", "a + b", "b + a"), finish()],
        "T2": [edit("list.txt", "top\n", "top\nagent\n"), finish(), RESOLVE, finish()],
    }
    first = world.run(Crew(coders, plans=[plan(task("T1"), task("T2", depends_on=["T1"]))]))
    for onto, words in (("main", "has not moved"), (first.final["branch"], "already holds")):
        refused = world.cli("sync", first.session, "--onto", onto)
        assert refused.code == 2 and words in refused.stderr
    commit(world, {"list.txt": "top\nupstream\n", "calc.py": CALC + "# upstream\n", "new.txt": "new\n"})
    shutil.rmtree(world.home / "cache" / "clones")

    synced = world.cli("sync", first.session, "--onto", "main", "--yes", "--json")

    assert synced.ending == (0, "verified") and synced.final["branch"] != first.final["branch"]
    assert world.git("rev-parse", f"{synced.final['branch']}~2") == world.git("rev-parse", "main")
    assert world.delivered(synced, "list.txt") == "top\nupstream\nagent\n"
    assert world.delivered(synced, "calc.py") == CALC.replace("a + b", "b + a") + "# upstream\n"
    assert [len(world.asked(id)) for id in coders] == [2, 4]
    assert world.cli("diff", synced.session).stdout.strip() == world.git("diff", "main", synced.final["branch"])
    assert_replays(world, synced.session)

    lines = [blame(world, place, synced) for place in ("calc.py:2", "list.txt:3", "list.txt:2", "list.txt:1")]
    assert [(line.get("task_id"), line.get("step")) for line in lines] == [("T1", 1), ("T2", 1), *[(None, None)] * 2]
    assert lines[2]["commit"] == world.git("rev-parse", "main")
    broke = world.cli("bisect", synced.session, "--test", "grep -q 'a + b' calc.py", "--json").final
    assert (broke["task_id"], broke["step"], broke["session_id"]) == ("T1", 1, first.session)
    needs_upstream = world.cli("bisect", synced.session, "--test", "test -f new.txt && grep 'a + b' calc.py", "--json")
    assert (needs_upstream.final["kind"], needs_upstream.final["task_id"]) == ("merge", "T1")
    (moved,) = world.events(synced.session, "BASE_MOVED")
    world.cli("checkout", synced.session, "--at", moved["seq"], world.folder / "moved")
    assert (world.folder / "moved/list.txt").read_text() == "top\nupstream\n"
    rows = world.cli("query", f"SELECT phase FROM tasks WHERE session_id = '{synced.session}'", "--json").lines
    assert rows == [{"phase": "done"}] * 2

    last_merge = world.events(synced.session, "TASK_COMPLETED")[-1]["seq"]
    fork = world.cli("fork", synced.session, "--at", last_merge, "--yes", "--json")
    assert world.git("rev-parse", f"{fork.final['branch']}~2") == world.git("rev-parse", "main")
    assert world.git("rev-parse", "main")[:12] in fork.final["next"][0]
    sql = "SELECT session_id, commit_id, tree, task_id, passed_by_yes FROM delivered_commits ORDER BY seq, position"
    assert [tuple(row.values()) for row in world.cli("query", sql, "--json").lines] == [
        (each.session, *world.git("log", "-1", "--format=%H %T", each.final["branch"] + back).split(), task_id, True)
        for each in (first, synced, fork)
        for task_id, back in (("T1", "~"), ("T2", ""))
    ]
    assert world.cli("export", synced.session, "-o", world.folder / "synced.jsonl").code == 0


def test_uncommitted_changes_can_be_the_base_and_need_nothing_but_the_store(world):
    world.project()
    (world.repo / "draft.txt").write_text("mine\n")
    crew = Crew({"T1": [edit("draft.txt", "mine\n", "mine\nagent\n"), finish()]})
    flags = ("--include-uncommitted", "--test", "grep -q mine draft.txt")
    clashes = {"--base=main": "no other base", "--pr": "would push", f"--repo={world.model.url}/a": "not a URL"}
    for more, words in clashes.items():
        refused = world.run(crew, *flags, more)
        assert refused.code == 2 and words in refused.stderr

    waiting = world.run(crew, *flags, "--gates", "final", yes=False)
    assert "Uncommitted changes are included, as the branch's first commit: draft.txt" in waiting.stderr
    shutil.rmtree(world.home / "cache" / "clones")
    (world.repo / "draft.txt").write_text("changed since\n")
    assert "\n mine\n+agent\n" in world.cli("diff", waiting.session).stdout
    result = world.cli("resume", "--yes", "--json")

    assert result.ending == (0, "verified")
    assert world.git("show", f"{result.final['branch']}~:draft.txt") == "mine"
    assert [blame(world, f"draft.txt:{line}", result).get("task_id") for line in (1, 2)] == [None, "T1"]
    (world.repo / "draft.txt").write_text("mine\n")
    subprocess.run(result.final["next"][1], shell=True, check=True)
    assert (world.repo / "draft.txt").read_text() == "mine\nagent\n"


def test_an_edit_at_a_gate_is_recorded_as_the_persons_step(world):
    plant = bash("mkdir .vscode; echo {} >.vscode/tasks.json; ln -s /etc/hostname link; printf 'a\\0\\377' >raw.bin")
    crew = Crew({"T1": [plant, write("note.txt", "agent\x1b[2J\r\n"), finish()]})
    world.project({".gitignore": "*.log\n"})
    session = world.run(crew, "--test", "true", "--gates", "task", yes=False).session

    copy = world.folder / "copy"
    world.git("clone", world.repo, copy)
    subprocess.run(["git", "-C", copy, "apply"], input=world.cli("diff").stdout.encode(), check=True)
    assert (copy / "raw.bin").read_bytes() == b"a\0\xff" and (copy / "link").is_symlink()
    assert "4 files, +3 -0" in world.cli("diff", session, "--task", "T1", "--stat").stdout
    assert "has not ended" in world.cli("sync", session, "--onto", "main").stderr

    folder = Path(world.cli("pause", session, "--task", "T1").stdout.strip())
    assert not folder.is_relative_to(world.home / "cache")
    assert not {".git", ".vscode", "link"} & {path.name for path in folder.iterdir()}
    (folder / "note.txt").write_text(f"{API_KEY}\n")
    refused = world.cli("resume", session, "--yes")
    assert refused.code == 2 and "secret" in refused.stderr and not world.events(session, "FILES_EDITED")
    (folder / "note.txt").write_text("mine\n")
    (folder / "raw.bin").unlink()
    (folder / "scratch.log").write_text("keep\n")
    assert world.cli("pause", session, "--task", "T1", "--json").final["folder"] == str(folder)

    result = world.cli("resume", session, "--task", "T1", "--yes", "--json")

    assert result.ending == (0, "verified") and "+mine" in world.asked("T1")[-1].last
    assert world.delivered(result, "note.txt") == "mine\n" and (folder / "scratch.log").exists()
    changed = world.git("diff", "--name-only", "main", result.final["branch"]).split()
    assert changed == [".vscode/tasks.json", "link", "note.txt"]
    me, blamed = getpass.getuser(), blame(world, "note.txt:1", result)
    assert (blamed["kind"], blamed["edited_by"]) == ("edit", me)
    assert f"T1: edited by {me}: note.txt, raw.bin" in world.cli("replay", session).stdout
    sql = "SELECT path, status, added, removed, edited_by FROM file_edits WHERE agent_id IS NULL ORDER BY path"
    rows = [tuple(row.values()) for row in world.cli("query", sql, "--json").lines]
    assert rows == [("note.txt", "modified", 1, 1, me), ("raw.bin", "deleted", 0, 0, me)]
    assert_replays(world, session)


def test_a_live_task_reads_the_edit_before_it_writes_and_a_cancelled_one_leaves_the_folder(world):
    pausing = {}

    def be_taken_over(asked):
        process = world.spawn("pause", asked.session, "--task", asked.task, "--json")
        assert "Waiting" in process.stderr.readline()
        pausing[asked.task] = process
        return write("calc.py", "stale\n")

    def take_over_the_others(asked):
        until(lambda: len(pausing) == 2)
        folders.update({id: Path(json.loads(wait_for(each).stdout)["folder"]) for id, each in pausing.items()})
        for folder in folders.values():
            (folder / "calc.py").write_text(CALC + "# mine\n")
        told.append(world.call("cancel", asked.session, "--task", "T2"))
        told.append(world.call("resume", asked.session))
        return finish()

    folders, told = {}, []
    coders = {"T1": [be_taken_over, finish()], "T2": [be_taken_over], "T3": [take_over_the_others]}
    result = world.run(Crew(coders), "--test", "true")

    assert [(each.code, str(folders["T2"]) in each.stderr) for each in told] == [(0, True), (0, True)]
    assert world.delivered(result, "calc.py") == CALC + "# mine\n" and "+# mine" in world.asked("T1")[1].last
    assert not folders["T1"].exists() and (folders["T2"] / "calc.py").read_text() == CALC + "# mine\n"
    assert_replays(world, result.session)


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        seen += os.read(terminal, 4096)


def test_a_shell_has_the_steps_files_set_up_and_services_but_not_the_users_keys(world):
    world.project({"wakeline.toml": WITH_A_SERVICE, ".gitignore": "made.txt\n"})
    crew = Crew({"T1": [write("note.txt", "early\n"), write("note.txt", "late\n"), finish()]})
    session = world.run(crew, "--test", "true", "--gates", "task", yes=False).session
    at = world.events(session, "agent.file_edited")[0]["seq"]

    script = 'cat note.txt made.txt "$SERVED" -; echo "key=$OPENAI_API_KEY" >&2; echo gone >note.txt; exit 7'
    piped = world.spawn("shell", session, "--at", at, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert (*piped.communicate("typed\n"), piped.returncode) == ("early\nset up\nserved\ntyped\n", "key=\n", 7)

    terminal, theirs = os.openpty()
    termios.tcsetwinsize(terminal, (31, 97))
    modes = termios.tcgetattr(theirs)
    shell = world.spawn("shell", session, "--at", at, stdin=theirs, stdout=theirs, stderr=theirs)
    for shown, typed in (
        (f"at {at}]".encode(), b"sh -c 'echo $(cat note.txt; stty size); exec sleep 600'\r"),
        (b"early 31 97", b"\x03"),
        (f"at {at}]".encode(), b"exit 5\r"),
    ):
        read_until(terminal, shown)
        os.write(terminal, typed)
    assert shell.wait(60) == 5 and termios.tcgetattr(theirs) == modes
    os.close(terminal)
    os.close(theirs)
