"""Trees that count as large: their sandboxes share one checkout, and nobody waits for what they do not need."""

import os
import shutil
from collections import Counter
from itertools import takewhile
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tests.support.repositories import git, make_repository
from tests.support.waiting import eventually
from wakeline.contracts.agent import ToolCompleted
from wakeline.contracts.bases import own_name
from wakeline.contracts.split import SplitChange
from wakeline.contracts.trees import ListBlobs, ListFiles
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.event_store.bases import find_names
from wakeline.services.kit import paths
from wakeline.services.kit.git import Git
from wakeline.services.workspace.checks.checker import Checker
from wakeline.services.workspace.checks.handler import ChecksHandler
from wakeline.services.workspace.checks.trial import files_to_start
from wakeline.services.workspace.git import queries
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import DELETED, SUBMODULE, Entry, Listings
from wakeline.services.workspace.local.tree_folder import TreeFolder
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox, SandboxLost

FILES = {
    ".gitattributes": "*.bat eol=crlf\n",
    ".gitignore": "*.o\n",
    "same/kept.txt": "kept\n",
    "same/run.bat": "one\ntwo\n",
    "edited.txt": "old\n",
    "gone/deep/file.txt": "gone\n",
    "becomes_a_file/inner.txt": "inner\n",
    "becomes_a_folder": "file\n",
}
CHANGE = (
    "echo new > edited.txt; rm -r gone becomes_a_f*; echo file > becomes_a_file; mkdir becomes_a_folder; "
    "echo inner > becomes_a_folder/inner.txt; ln -s same link; touch built.o"
)
SHOW = r"find . -name .git -prune -o -printf '%y %p %l\n' -type f -exec cat {} \; | sort; wc -c */*.bat; git status -s"
RENAME = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
WAIT = "touch /tmp/waiting; while test -e /tmp/waiting; do sleep 0.02; done"


@pytest.fixture
def bench(bench, monkeypatch):
    monkeypatch.setattr(paths, "LARGE_TREE", 5)
    return bench


def words(result):
    return result.output.partition("[Exit code")[0].split()


def copies_of(name, cache):
    return [os.path.relpath(folder, cache) for folder, _, names in os.walk(cache) if name in names]


async def test_sandboxes_share_one_copy_of_the_base_and_each_sees_exactly_its_own_tree(bench):
    await bench.start(FILES, test=SHOW)
    before = (await bench.check(bench.base)).test.output
    changed = (await bench.bash(CHANGE)).tree
    await bench.workspace("other", changed, "T2")

    own = await bench.bash(f"rm built.o; git add -A; git commit -qm all; {SHOW}")
    checked = (await bench.check(changed)).test.output

    assert own.tree == changed and words(own) == checked.split() != before.split()
    assert "gone" not in checked and "10 same/run.bat" in checked and " M " not in checked + before
    assert words(await bench.bash("cat edited.txt becomes_a_file", "other")) == ["new", "file"]
    (shared,) = copies_of("kept.txt", bench.cache)
    assert shared.startswith("checkouts/") and (bench.cache / shared / "../edited.txt").read_text() == "old\n"


async def test_the_next_session_moves_the_copy_to_its_base_and_mends_it(bench):
    await bench.start(FILES)
    await bench.bash("touch built.o")
    await bench.stop()
    (files,) = bench.cache.glob("checkouts/*/files")
    (files / "same/kept.txt").write_text("")
    (files / ".gitignore").unlink()
    (files / "same/stray.txt").write_text("")
    untouched = (files / "becomes_a_folder").stat()

    await bench.resume()
    resumed = await bench.bash("cat same/kept.txt; ls *.o")
    assert (words(resumed), resumed.tree) == (["kept", "built.o"], bench.base)

    await bench.stop()
    git(bench.repo, "rm", "-rq", "gone")
    make_repository(bench.repo, {"edited.txt": "later\n"})
    bench.id, bench.epoch = "s2", 0
    await bench.start()
    later = await bench.bash("cat edited.txt; ls -d g* *.o 2>/dev/null")
    assert (words(later), later.tree) == (["later"], bench.base)
    assert (files / "becomes_a_folder").stat().st_ctime_ns == untouched.st_ctime_ns


async def test_a_second_session_at_the_same_time_has_a_copy_of_its_own(bench, tmp_path):
    await bench.start(FILES)
    second = type(bench)(bench.log, tmp_path)
    second.id = "s2"
    try:
        await second.start({"edited.txt": "later\n"})
        assert [words(await each.bash("cat edited.txt")) for each in (bench, second)] == [["old"], ["later"]]
    finally:
        await second.stop()


async def test_the_times_of_the_files_say_nothing_of_a_hidden_future(bench):
    await bench.start(FILES | {"edited.txt": "the answer\n"})
    earlier = float(words(await bench.bash("stat -c %.9Y same/kept.txt"))[0])
    await bench.stop()
    bench.id, bench.epoch, bench.hidden_future = "s2", 0, True
    await bench.start({"edited.txt": "old\n"})

    assert float(words(await bench.bash("stat -c %.9Y same/kept.txt"))[0]) > earlier


async def test_a_build_that_the_user_makes_meanwhile_is_older_than_a_checks_sources(bench):
    make_repository(bench.repo, FILES | {".gitignore": "*.so\n"})
    (built := bench.repo / "fast.so").write_text("")
    os.utime(built, (1, 1))
    await bench.start(test="test -e fast.so -a ! fast.so -nt same/kept.txt")
    assert len(copies_of("kept.txt", bench.cache)) == 1

    built.write_text("from the user's own edits")
    assert (await bench.check(bench.base)).test.passed


async def test_a_folder_that_becomes_a_submodule_shows_none_of_its_old_files(bench):
    await bench.start(FILES, test="test -d gone && ! test -e gone/deep")
    clone = Clone(bench.cache, bench.repository)
    without = clone.with_entries(bench.base, {"gone/deep/file.txt": Entry(DELETED, "")})
    tree = clone.with_entries(without, {"gone": Entry(SUBMODULE, "1" * 40)})
    clone.close()
    assert (await bench.check(tree)).test.passed


async def test_any_program_can_rename_a_folder_of_the_base(bench):
    make_repository(bench.repo, FILES | {".gitignore": "node_modules/\n", "apps/web/package.json": "{}"})
    (bench.repo / "apps/web/node_modules/left-pad").mkdir(parents=True)
    await bench.start(test=f'{RENAME} "$PWD/gone/deep/" deep && test -f deep/file.txt')
    assert (await bench.check(bench.base)).test.passed

    refused = await bench.bash(f"chmod 750 gone; touch gone/deep/new; {RENAME} gone same")
    assert "Directory not empty" in refused.output
    installed = await bench.bash(f"{RENAME} apps/web/node_modules/left-pad apps/web/node_modules/pad")
    assert "Use `mv`" in installed.output
    await bench.bash(f"git mv same moved; git mv apps sites; (cd gone/deep; {RENAME} ../deep ../../deep)")
    moved = await bench.bash("echo more >> moved/kept.txt; stat -c %a gone; ls -A gone sites/web/node_modules")

    assert words(moved)[:4] == ["750", "gone:", "sites/web/node_modules:", "left-pad"]
    listed = await bench.log.bus.ask(ListFiles(session_id=bench.id, tree=moved.tree))
    assert set(listed.paths) ^ set(FILES) == {
        *("same/kept.txt", "same/run.bat", "gone/deep/file.txt"),
        *("moved/kept.txt", "moved/run.bat", "deep/file.txt", "deep/new", "sites/web/package.json"),
    }
    assert await bench.texts(moved.tree, "moved/kept.txt") == {"moved/kept.txt": "kept\nmore\n"}


async def test_where_renames_cannot_be_intercepted_a_sandbox_has_a_whole_copy(bench, monkeypatch):
    ask = Sandbox.ask

    async def declining(self, do, *arguments, **options):
        if do == "allow_folder_renames":
            raise Declined("System calls cannot be intercepted", None)
        return await ask(self, do, *arguments, **options)

    monkeypatch.setattr(Sandbox, "ask", declining)
    await bench.start(FILES)
    assert (await bench.bash("git mv same moved")).exit_code == 0


async def waiting_mark(bench):
    """The file whose deletion ends `WAIT`."""

    async def marks():
        return list(bench.cache.glob("sessions/*/*/tmp/waiting"))

    return (await eventually(marks))[0]


async def test_files_that_are_deleted_from_the_cache_are_not_recorded_as_deleted(bench):
    await bench.start(FILES)
    tree = (await bench.bash("echo new > edited.txt; touch built.o")).tree

    shutil.rmtree(bench.cache / "checkouts")
    last = await bench.call("finish", summary="")
    assert last.tree == tree and not last.is_error

    seq = await bench.say(bench.use("Bash", command=f"{WAIT}; ls same > edited.txt"))
    mark = await waiting_mark(bench)
    next(bench.cache.glob("sessions/*/.checkout/*/files/same/kept.txt")).unlink()
    mark.unlink()
    cut_off = await bench.first(ToolCompleted, seq)
    assert cut_off.tree == tree and "deleted from Wakeline's cache" in cut_off.output
    assert words(await bench.bash("cat same/kept.txt edited.txt; ls *.o")) == ["kept", "new", "built.o"]


async def test_a_check_whose_files_are_deleted_from_the_cache_runs_again(bench):
    await bench.start(FILES, test=f"{WAIT}; cat same/kept.txt")
    seq = await bench.say(bench.checks_of(bench.base))
    mark = await waiting_mark(bench)
    shutil.rmtree(bench.cache / "checkouts")
    mark.unlink()
    (await waiting_mark(bench)).unlink()

    assert (await bench.first(ChecksCompleted, seq)).test.output.strip() == "kept"


@pytest.mark.parametrize("large_tree", [5, 100])
async def test_a_session_goes_on_when_the_whole_cache_is_deleted(bench, monkeypatch, large_tree):
    monkeypatch.setattr(paths, "LARGE_TREE", large_tree)
    await bench.start(FILES)
    tree = (await bench.bash("echo new > edited.txt")).tree
    await eventually(lambda: find_names(bench.log, map(own_name, bench.repository.roots)))
    shutil.rmtree(bench.cache)

    after = await bench.bash("cat same/kept.txt edited.txt")
    assert (words(after), after.tree) == (["kept", "new"], tree)


@pytest.mark.parametrize("large_tree", [5, 100])
async def test_a_step_in_the_middle_of_the_caches_deletion_records_no_deletion(bench, monkeypatch, large_tree):
    monkeypatch.setattr(paths, "LARGE_TREE", large_tree)
    await bench.start(FILES)
    tree = (await bench.bash("echo new > new.txt")).tree
    seq = await bench.say(bench.use("Bash", command=WAIT))
    mark = await waiting_mark(bench)

    delete_as_far_as("files", mark.parent.parent)
    (mark.parent.parent / "files/new.txt").unlink()
    mark.unlink()

    assert (await bench.first(ToolCompleted, seq)).tree == tree
    after = await bench.bash("cat new.txt")
    assert (words(after), after.tree) == (["new"], tree)


def delete_as_far_as(name, folder):
    """Deletes the files that `rm -r` would before it enters `name`."""
    for entry in takewhile(lambda entry: entry.name != name, list(os.scandir(folder))):
        if entry.is_file():
            (folder / entry.name).unlink()


def test_whatever_order_a_file_system_lists_in_the_record_comes_before_the_files(tmp_path, monkeypatch):
    listdir = os.listdir
    monkeypatch.setattr(
        os,
        "listdir",
        lambda path: sorted(listdir(path), key=lambda name: ("7" not in name, len(name), name != "files")),
    )
    TreeFolder(tmp_path, None, SimpleNamespace(is_usable=False)).open(None, None)
    assert {each.name for each in tmp_path.iterdir()} == {"below-7", "files"}


async def test_a_folder_is_whole_after_the_command_that_renames_it_is_killed(bench):
    await bench.start({f"big/{number}": "" for number in range(300)})
    await bench.bash(f"{RENAME} big moved & until test -e .wakeline-*/ -o -e moved; do :; done; kill -9 $!")
    after = await bench.bash("ls -A; ls * | wc -l")
    assert words(after) in ([".git", "big", "300"], [".git", "moved", "300"])


async def test_a_trial_whose_sandbox_fails_leaves_the_answer_to_the_real_check(bench, monkeypatch):
    async def fail(*_):
        raise SandboxLost("it needs a folder that the trial lacks")

    monkeypatch.setattr(Checker, "command", fail)
    monkeypatch.setattr(ChecksHandler, "_would_delay_planning", AsyncMock(return_value=True))
    await bench.start(FILES, test="cat same/kept.txt")
    assert (await bench.check(bench.base)).test.passed


async def test_a_change_to_many_test_files_is_checked_with_one_listing_of_the_tree(bench, monkeypatch):
    calls, start = Counter(), Git.start

    def counted(self, *args, **options):
        calls[args] += 1
        return start(self, *args, **options)

    tests = {f"test/data_{number}/case.txt": "old\n" for number in range(40)}
    monkeypatch.setattr(Git, "start", counted)
    await bench.start(FILES | tests, test="true")
    changed = (await bench.bash("sed -i s/old/new/ edited.txt test/*/case.txt")).tree
    await bench.log.bus.ask(SplitChange(session_id=bench.id, before=bench.base, after=changed))
    for tree in (bench.base, changed, bench.base):
        await bench.log.bus.ask(ListFiles(session_id=bench.id, tree=tree))
        await bench.log.bus.ask(ListBlobs(session_id=bench.id, tree=tree))
    assert (await bench.check(changed)).test.passed

    of_all_files = {args: count for args, count in calls.items() if "--full-tree" in args and "-l" not in args}
    assert of_all_files == {("ls-tree", "-z", "-r", "--full-tree", bench.base): 1}
    assert calls["diff-tree", "-r", "-z", "--no-renames", bench.base, changed] == 1


@pytest.mark.parametrize(
    ("command", "folder", "wanted"),
    [
        ("make test", "", ["Makefile"]),
        ("./ci/test.sh", "", ["Makefile", "ci/test.sh"]),
        ("(cd apps/web && npm test) && (sh ci/test.sh)", "", ["Makefile", "ci/test.sh", "apps/web/package.json"]),
        ("npm test", "apps/web", ["Makefile", "apps/web/package.json"]),
    ],
)
def test_a_test_command_is_tried_on_the_files_that_it_needs_to_start(command, folder, wanted):
    tree = ["Makefile", "ci/test.sh", "ci/other.sh", "apps/web/package.json", "apps/web/src/a.js"]
    assert files_to_start(command, tree, folder) == wanted


def test_a_listing_that_is_derived_from_the_base_is_the_one_that_git_gives(tmp_path):
    repo = make_repository(tmp_path / "repo", FILES)
    user = Git.of_user(repo)
    base = user.resolve("HEAD^{tree}")
    git(repo, "rm", "-rq", "gone", "becomes_a_file", "becomes_a_folder")
    make_repository(repo, {"becomes_a_file": "", "becomes_a_folder/a": "", "same.txt": "", "edited.txt": "new"})
    tree = user.resolve("HEAD^{tree}")

    assert list(Listings(user, base).of(tree).items()) == list(Listings(user, tree).of(tree).items())


def test_pages_of_paths_fit_in_a_reply_and_leave_none_out(monkeypatch):
    monkeypatch.setattr(queries, "MAX_TEXT_BYTES", 300)
    entries = {f"\1{'é' * number}": Entry("100644", "0" * 40) for number in range(50)}
    found, offset = [], 0
    while offset is not None:
        page = queries.paths(entries, offset)
        found, offset = [*found, *page.paths], page.next_offset
        assert len(page.model_dump_json().encode()) < 350
    assert found == list(entries)
