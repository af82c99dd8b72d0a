import asyncio
import shutil

import pytest

from tests.support.repositories import git, make_repository, rewrite_history
from wakeline.contracts.bases import NewStart
from wakeline.contracts.conductor import DeliveryRequested, MergeRequested, PlannedCommit
from wakeline.contracts.trees import ListFiles, ReadDiff, ReadFiles
from wakeline.contracts.workspace import BranchDelivered, MergePrepared
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.delivery import deliver

LINES = "".join(f"line {number}\n" for number in range(20))


def delivery(*trees):
    return DeliveryRequested(branch="feature/x", commits=tuple(PlannedCommit(tree=t, message="feat: x") for t in trees))


async def merged(bench, ours, theirs):
    await bench.workspace("other", bench.base)
    head, tree = (await bench.bash(ours)).tree, (await bench.bash(theirs, "other")).tree
    request = MergeRequested(task_id="T2", attempt=1, base=bench.base, head=head, tree=tree)
    return head, await bench.request(request, MergePrepared)


@pytest.mark.parametrize("sandbox", ["local", "none"])
async def test_changes_to_one_file_merge_and_are_delivered_even_after_the_cache_is_deleted(bench, sandbox):
    await bench.start({"a.txt": LINES}, sandbox=sandbox)
    head, merge = await merged(bench, "sed -i 's/line 0/first/' a.txt", "sed -i 's/line 19/last/' a.txt")
    await bench.stop()
    shutil.rmtree(bench.cache)
    await bench.resume()

    delivered = await bench.request(delivery(head, merge.tree), BranchDelivered)

    assert merge.conflicts == ()
    assert git(bench.repo, "show", "feature/x:a.txt") + "\n" == LINES.replace("line 0", "first").replace(
        "line 19", "last"
    )
    assert git(bench.repo, "rev-list", "--reverse", "main..feature/x").split() == list(delivered.commits)
    assert git(bench.repo, "log", "-1", "--format=%an", "feature/x") == "Test User"
    git(bench.repo, "fsck", "--strict")


async def test_a_conflict_keeps_readable_markers(bench):
    await bench.start({"a.txt": "base\n"})
    _, merge = await merged(bench, "echo ours > a.txt", "echo theirs > a.txt")

    assert merge.conflicts == ("a.txt",)
    assert merge.notes == "CONFLICT (content): Merge conflict in a.txt"
    text = "<<<<<<< merged-work\nours\n=======\ntheirs\n>>>>>>> task-T2\n"
    assert await bench.texts(merge.tree, "a.txt") == {"a.txt": text}


async def test_a_repository_with_no_commits_and_no_identity_gets_a_root_commit(bench, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    git(make_repository(bench.repo, {}), "config", "--remove-section", "user")
    await bench.start()
    written = await bench.call("Write", file_path="src/a.py", content="x = 1\n")
    await bench.request(delivery(written.tree), BranchDelivered)

    assert git(bench.repo, "log", "--format=%an %P", "feature/x") == "Wakeline "
    assert (await bench.bash("rm -r src")).tree == bench.base


async def test_other_services_can_list_read_and_diff_trees(bench):
    await bench.start({"a.txt": "one\n", "gone": "x\n", "link": "x\n", "b.bin": b"\0"})
    after = (await bench.bash(r"echo two >> a.txt; rm gone; ln -sf a.txt link; printf '\0\1' > b.bin")).tree

    listed = await bench.log.bus.ask(ListFiles(session_id=bench.id, tree=after))
    diff = await bench.log.bus.ask(ReadDiff(session_id=bench.id, before=bench.base, after=after))

    assert listed.paths == ("a.txt", "b.bin", "link")
    assert await bench.texts(after, "a.txt", "b.bin", "link", "gone") == {"a.txt": "one\ntwo\n"}
    assert [(file.path, file.status, file.added, file.binary) for file in diff.files] == [
        ("a.txt", "modified", 1, False),
        ("b.bin", "modified", 0, True),
        ("gone", "deleted", 0, False),
        ("link", "modified", 1, False),
    ]
    assert "+two" in await bench.log.get_text(diff.patch)

    odd = await bench.bash(r"printf '\xff\xfeh\0i\0' >wide; ln -s loop loop; ln -s ../a.txt out")
    paths = ("link", "wide", "loop", "out", "b.bin")
    documents = await bench.log.bus.ask(ReadFiles(session_id=bench.id, tree=odd.tree, paths=paths, as_documents=True))
    assert documents.texts == {"link": "one\ntwo\n", "wide": "hi"}


@pytest.fixture
def clone(tmp_path):
    clone = Clone(tmp_path / "cache", inspect_repository(make_repository(tmp_path / "repo", {"a": "a"}), None))
    clone.prepare()
    return clone


def change(clone, text):
    return delivery(clone.write_tree(clone.repository.base_tree, [File("a", "100644", text.encode())]))


def test_delivery_adds_a_branch_runs_no_hook_and_can_be_repeated(clone):
    repo = clone.user.folder
    hook = repo / ".git/hooks/reference-transaction"
    hook.write_text("#!/bin/sh\ntouch hooked\n")
    hook.chmod(0o755)
    before = {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}

    assert deliver(clone, change(clone, "b"), 5) == deliver(clone, change(clone, "b"), 5)

    after = {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}
    assert before.items() <= after.items()
    added = {str(path.relative_to(repo)) for path in after.keys() - before.keys() if "objects" not in path.parts}
    assert added == {".git/refs/heads/feature/x", ".git/logs/refs/heads/feature/x"}


async def test_sessions_that_race_for_a_name_each_get_their_own(clone):
    racing = [asyncio.to_thread(deliver, clone, change(clone, str(number)), 5) for number in range(4)]
    delivered = await asyncio.gather(*racing)

    assert {each.branch for each in delivered} == {"feature/x", "feature/x-2", "feature/x-3", "feature/x-4"}
    assert all(git(clone.user.folder, "rev-parse", each.branch) == each.commits[-1] for each in delivered)


@pytest.mark.parametrize(("existing", "expected"), [("feature", "feature-x"), ("feature/x/y", "feature/x-2")])
def test_a_branch_that_blocks_the_name_is_left_alone(clone, existing, expected):
    git(clone.user.folder, "branch", existing)
    assert deliver(clone, change(clone, "b"), 5).branch == expected


def test_a_base_that_a_shallow_clone_has_since_fetched_is_brought_in(tmp_path):
    origin = make_repository(make_repository(tmp_path / "origin", {"a": "old"}), {"a": "new"})
    git(tmp_path, "clone", "--depth=1", f"file://{origin}", repo := tmp_path / "shallow")
    Clone(tmp_path / "cache", inspect_repository(repo, None)).prepare()
    git(repo, "fetch", "--unshallow")
    clone = Clone(tmp_path / "cache", inspect_repository(repo, "HEAD~"))
    clone.prepare()
    assert clone.read_path(clone.repository.base_tree, "a") == b"old"


@pytest.mark.parametrize("base", ["main", "side"])
def test_the_history_that_a_shallow_clone_has_since_fetched_is_brought_in(tmp_path, base):
    origin = make_repository(make_repository(tmp_path / "origin", {"a": "old"}), {"a": "new"})
    git(tmp_path, "clone", "--depth=1", f"file://{origin}", repo := tmp_path / "shallow")
    Clone(tmp_path / "cache", inspect_repository(repo, None)).prepare()
    git(repo, "fetch", "--unshallow")
    git(repo, "switch", "--create", "side", "HEAD~")
    make_repository(repo, {"a": "beside"})
    clone = Clone(tmp_path / "cache", inspect_repository(repo, base))
    clone.prepare()
    assert git(clone.path, "show", f"{clone.repository.base_commit}~:a") == "old"


@pytest.mark.parametrize("kind", ["same_files", "restored", "no_history"])
def test_a_branch_whose_base_is_gone_starts_on_the_bases_files_and_brings_back_no_history(tmp_path, kind):
    repo = make_repository(make_repository(tmp_path / "repo", {"a": "first"}), {"a": "a", "b": "b"})
    clone = Clone(tmp_path / "cache", inspect_repository(repo, None))
    clone.prepare()
    first = git(repo, "rev-parse", "HEAD~")
    if kind == "no_history":
        git(repo, "reset", "--soft", "HEAD~")
    rewrite_history(repo, *([] if kind == "same_files" else ["--force", "b"]))

    delivered = deliver(clone, change(clone, "new"), 5)

    expected = {
        "same_files": [git(repo, "rev-parse", "main"), first],
        "restored": [clone.repository.base_commit, first],
    }
    assert delivered.new_start.kind == kind
    assert git(repo, "rev-list", "feature/x~").split() == expected.get(kind, [delivered.new_start.commit])
    assert git(repo, "show", "feature/x:a", "feature/x:b", "feature/x~:a") == "newba"
    assert deliver(clone, change(clone, "new"), 5) == delivered
    git(repo, "fsck", "--strict")


@pytest.mark.parametrize(
    ("before", "since", "is_told"),
    [
        ("checkout main", "commit --allow-empty -m Next", False),
        ("checkout main", "checkout -b elsewhere HEAD~", False),
        ("checkout main", "branch --move renamed", False),
        ("checkout --detach", "checkout HEAD~", False),
        ("branch backup", "commit --amend -m Amended", True),
        ("checkout --detach", "branch --force main HEAD~; commit --amend -m Amended", True),
    ],
)
def test_a_branch_on_a_base_that_was_amended_and_not_pruned_says_so(tmp_path, before, since, is_told):
    repo = make_repository(make_repository(tmp_path / "repo", {"a": "first"}), {"a": "a"})
    git(repo, *before.split())
    clone = Clone(tmp_path / "cache", inspect_repository(repo, None))
    clone.prepare()
    for command in since.split(";"):
        git(repo, *command.split())

    start = deliver(clone, change(clone, "new"), 5).new_start

    assert start == (NewStart(commit=clone.repository.base_commit, kind="restored") if is_told else None)
