import asyncio
import os

import pytest

from tests.services.workspace.episodes import deliver, lose_the_cache
from tests.support.repositories import git, make_repository
from tests.support.waiting import eventually
from wakeline.contracts.agent import FileEdited, ToolCompleted
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import WorkspaceRequested
from wakeline.contracts.session import SessionEnded, SessionForked
from wakeline.contracts.trees import ReadDiff
from wakeline.contracts.workspace import ChangeList, SandboxSpawned
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace import folders
from wakeline.services.workspace.git.listings import Entry
from wakeline.services.workspace.snapshots.changes import TOO_LARGE, Change, screen


async def changed(bench, result):
    changes = ChangeList.model_validate_json(await bench.log.get(result.snapshot.changes)).changes
    return {change.path: change for change in changes}


async def test_every_tree_is_rebuilt_from_the_log(bench):
    await bench.start({"a": "a\n", "d/e": "e\n", "f": "f\n"})
    steps = ["echo b > a", "echo a > a", "echo b > a", "rm -r d f; echo d > d; mkdir f; echo g > f/g"]
    steps += [
        "chmod +x a; ln -s a link; echo q > $'q\"\\n'; echo r > -r; mv d D",
        "git init -q sub; echo s > sub/s; rm -rf .git",
    ]
    listing = "find . -name .git -prune -o ! -type d -printf '%p %y %m %s\\n' | sort; cat a"
    results = [await bench.bash(f"{step}; {listing}") for step in steps]
    await lose_the_cache(bench)

    assert list(await changed(bench, results[-1])) == ["sub/s"]
    for result in [*reversed(results), results[-1]]:
        await bench.workspace("w", result.tree)
        again = await bench.bash(listing)
        assert (again.output, again.snapshot) == (result.output, None)


async def test_objects_that_a_power_cut_left_empty_are_made_again(bench):
    await bench.start({"a": "a\n"})
    await bench.bash("seq 1000 > long")
    lost = git(bench.repo, "hash-object", bench.cache / "sessions/s1/w/files/long")
    later = await bench.bash("echo b > a")
    await bench.stop()
    (path,) = bench.cache.glob(f"clones/*/objects/{lost[:2]}/{lost[2:]}")
    path.write_bytes(b"")
    await bench.resume()

    await bench.workspace("other", later.tree)
    assert (await bench.bash("tail -1 long; cat a", "other")).output == "1000\nb\n[Exit code 0]"


async def test_a_command_cut_off_by_a_crash_is_rolled_back_and_not_run_again(bench):
    await bench.start({"a": "a\n", ".gitignore": "runs\n"})
    await bench.bash("sleep 600", run_in_background=True)
    before = await bench.bash("echo b > a")
    cut = await bench.say(
        bench.use("Bash", command="echo c > a; touch new; rm .gitignore; echo ran >> runs; sleep 600")
    )
    await eventually((bench.cache / "sessions/s1/w/files/runs").exists)
    await bench.resume()

    result = await bench.first(ToolCompleted, cut)
    assert (result.interrupted, result.is_error, result.tree) == (True, True, before.tree)
    assert (await bench.bash("ls; cat a runs")).output == "a\nruns\nb\nran\n[Exit code 0]"
    assert "lost" in (await bench.call("Monitor", id="1")).output


async def test_a_fork_runs_the_command_that_was_open(bench):
    await bench.start({"a": "a\n"})
    await bench.bash("echo b >> a")
    await bench.stop()
    seq = await bench.say(bench.use("Bash", command="cat a"))
    (last,) = [envelope async for envelope in bench.log.read(session_id="s1", after=seq - 1)]
    bench.id, bench.epoch = "s2", 0
    await bench.claim(SessionForked, parent_id="s1", at_id=last.id, goal="g", repository=bench.repository)
    assert (await bench.first(ToolCompleted)).output == "a\nb\n[Exit code 0]"


async def test_a_command_is_not_run_again_when_storing_its_files_fails(bench, monkeypatch):
    await bench.start({".gitignore": "runs\n"})

    async def refuse(content):
        raise Refused("internal", "not now")

    monkeypatch.setattr(bench.log, "put", refuse)
    assert (await bench.bash("echo ran >> runs; seq 20000 > new")).interrupted
    assert (await bench.bash("ls; cat runs")).output == "runs\nran\n[Exit code 0]"


async def test_litter_and_huge_output_stay_out_and_the_agent_is_told_once(bench, store_place):
    await bench.start({"a": "a"})
    litter = "mkdir __pycache__ .pytest_cache; touch __pycache__/a.pyc .pytest_cache/v"
    result = await bench.bash(
        f"{litter}; truncate -s 2G big; touch $'\\xff'; for n in $(seq 60); do seq 999 > $n; done"
    )

    assert set(await changed(bench, result)) == set(map(str, range(1, 61)))
    assert len(await bench.events(FileEdited)) == 50
    assert "too large" in result.output and "big" in result.output and "rename" in result.output
    assert sum(path.stat().st_size for path in store_place.iterdir()) < 10_000_000
    assert "big" not in (await bench.bash("true")).output
    assert "big" in (await bench.call("finish", summary="")).output


@pytest.mark.parametrize(
    ("name", "count", "size"),
    [("out/{}", 2000, 10**6), ("src/made/{}.py", 6000, 10), ("part{}.bin", 400, 5 * 10**6), ("out{}/a", 100, 10**6)],
)
def test_a_builds_output_stays_out_whole_and_the_work_beside_it_is_kept(name, count, size):
    built = [Change(name.format(number), "100644", size) for number in range(count)]
    work = [Change("src/new.py", "100644", 10), Change("new.md", "100644", 10), Change("out/old", "100644", 10)]
    tracked = dict.fromkeys(("out/old", "src/old.py"), Entry("100644", "id"))
    assert screen([*built, *work], tracked, [], Secrets(), None) == (work, {each.path: TOO_LARGE for each in built})


async def test_what_is_too_large_to_add_can_still_be_moved(bench, monkeypatch):
    monkeypatch.setattr("wakeline.services.workspace.snapshots.changes.MAX_STEP_FILES", 3)
    await bench.start({"large": bytes(10_000_001), **{f"src/{number}": str(number) for number in range(4)}})
    moved = await bench.bash("mv large renamed; mv src lib")
    edited = await bench.bash("echo more >> renamed")
    await deliver(bench, edited.tree)

    assert "left out" not in moved.output and "delivered as they were): renamed" in edited.output
    assert git(bench.repo, "diff", "--name-status", "main", "x").split()[::3] == ["R100"] * 5


async def test_a_secret_stays_out_of_the_store_and_in_the_users_file(bench, monkeypatch):
    secret, put, blobs = bench.log.secrets.values[0], bench.log.put, []
    monkeypatch.setattr(bench.log, "put", lambda content: blobs.append(content) or put(content))
    monkeypatch.setattr("wakeline.services.workspace.snapshots.storage.MAX_APPENDED_BLOB_BYTES", 0)
    await bench.start({"settings": f"a = 1\nkey = {secret}\nagain = {secret}\n"})
    edit = await bench.call("Edit", file_path="settings", old_string="a = 1", new_string="a = 222")
    copy = await bench.bash("cp settings copy; cat copy")
    await bench.log.bus.ask(ReadDiff(session_id=bench.id, before=bench.base, after=edit.tree))
    await lose_the_cache(bench)
    await deliver(bench, copy.tree)

    assert copy.snapshot is None and "hold a secret" in copy.output and "key = [secret]" in copy.output
    assert git(bench.repo, "show", "x:settings") == f"a = 222\nkey = {secret}\nagain = {secret}"
    stored = b"".join(blobs)
    assert b"a = 222\nkey = \n" in stored and secret.encode() not in stored


async def test_a_submodule_is_visible_and_an_edit_in_it_is_refused(bench, tmp_path):
    library = make_repository(tmp_path / "library", {"l": "pushed\n", "build/tool": ""})
    repo = make_repository(bench.repo, {"a": "a"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    (repo / "lib/l").write_text("local\n")
    git(repo / "lib", "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-am", "local")
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{git(library, 'rev-parse', 'HEAD')},absent")
    (repo / "absent").mkdir()
    git(repo, "commit", "-am", "submodule")
    await bench.start()
    assert bench.repository.absent_submodules == ("absent",)

    refused = await bench.call("Write", file_path="lib/l", content="edited")
    result = await bench.bash("cat lib/l; git status --short; echo b > a")
    await deliver(bench, result.tree)

    assert refused.is_error and "submodule" in refused.output
    assert not (await bench.bash("git rm -q --cached lib; git reset -q")).unsettled
    await bench.bash("echo ran > lib/test.log; rm lib/build/tool")
    await bench.bash(f"git -C . update-index --cacheinfo 160000,{'1' * 40},absent; false")
    await bench.bash("cd lib; git init -q; git -c user.name=T -c user.email=t@example.com commit -m x --allow-empty")
    await bench.resume()
    left_out = (await bench.call("finish", summary="")).left_out
    assert {path for each in left_out if each.is_loss for path in each.paths} == {
        "lib/l",
        "lib/build/tool",
        "absent",
        "lib",
    }
    assert result.output == "local\n[Exit code 0]"
    assert git(repo, "diff", "--name-only", "main", "x") == "a"


async def test_filtered_files_are_delivered_unchanged_unless_edited(bench):
    repo = make_repository(bench.repo, {".gitattributes": "*.big filter=up\n*.bat text eol=crlf\n", "a.bat": "a\r\n"})
    git(repo, "config", "filter.up.clean", "tr a-z A-Z")
    git(repo, "config", "filter.up.smudge", "tr A-Z a-z")
    make_repository(repo, {"data.big": "data", "edited.big": "old"})
    await bench.start()
    await deliver(bench, (await bench.bash("touch * new; echo NEW > edited.big")).tree)
    assert git(repo, "diff", "--name-only", "main", "x").split() == ["edited.big", "new"]
    assert git(repo, "show", "x:edited.big") == "NEW"


CLONES = {"shallow": "--depth=1", "treeless": "--filter=tree:0", "sparse": "--sparse"}


@pytest.mark.parametrize("kind", [*CLONES, "worktree", "sha256"])
async def test_any_kind_of_checkout_has_its_history_and_gets_its_branch(bench, tmp_path, kind):
    if kind == "sha256":
        git(tmp_path, "init", "--object-format=sha256", bench.repo)
    origin = make_repository(bench.repo if kind == "sha256" else tmp_path / "origin", {"a": "a"})
    make_repository(origin, {"folder/b": "b"})
    git(origin, "commit", "--allow-empty", "-m", "Second")
    if kind in CLONES:
        git(origin, "config", "uploadpack.allowFilter", "true")
        git(tmp_path, "clone", CLONES[kind], f"file://{origin}", bench.repo)
    if kind == "worktree":
        git(origin, "worktree", "add", "--detach", bench.repo)
    await bench.start()
    result = await bench.bash("cp folder/b a && git log --format=%s")
    await deliver(bench, result.tree)

    assert result.output.startswith("Second\n") and result.exit_code == 0
    assert git(bench.repo, "show", "x:a") == "b"


async def test_eight_workspaces_are_made_at_once_and_go_when_the_session_ends(bench):
    await bench.start({"a": "a"})
    names = [f"w{number}" for number in range(8)]
    await bench.say(*(WorkspaceRequested(workspace_id=name, task_id=name, tree=bench.base) for name in names))
    await bench.say(*(bench.use("Bash", name, command=f"echo {name} > a") for name in names))

    async def all_done():
        return len({result.tree for result in await bench.events(ToolCompleted)}) == 8

    await eventually(all_done)
    assert len({spawned.branch for spawned in await bench.events(SandboxSpawned)}) == 9
    await bench.say(SessionEnded(outcome="failed", reasons=()))
    await asyncio.wait_for(bench.running, 60)
    assert not list((bench.cache / "sessions").iterdir())


def test_only_old_folders_that_nobody_uses_are_pruned(tmp_path):
    for name in ("old", "recent"):
        (tmp_path / name).mkdir()
    with folders.occupied(tmp_path / "used"):
        for name in ("old", "used"):
            os.utime(tmp_path / name, (0, 0))
        folders.prune(tmp_path, 7, keep=tmp_path / "own")
    assert {path.name for path in tmp_path.iterdir()} == {"recent", "used"}
