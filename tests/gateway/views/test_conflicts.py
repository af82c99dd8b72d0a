import asyncio
import shutil

import pytest

from tests.gateway.batch_story import ended
from tests.gateway.story import started
from tests.support.repositories import git, make_repository
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import TaskCompleted
from wakeline.contracts.history import ChangedPaths, ListChangedPaths, TriedMerge, TriedMerges, TryMerges
from wakeline.contracts.workspace import FilesEdited
from wakeline.event_store.downloads import serve_downloads
from wakeline.gateway.views import conflicts
from wakeline.gateway.views.conflicts import ConflictCache, Delivery, comparable, pairs_to_merge
from wakeline.launcher.hosting.hosted import serve_history
from wakeline.services.kit.git import Git
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.snapshots.storage import record_tree

LINES = "".join(f"line {number}\n" for number in range(20))


def delivery(name, base="main", root="/a", branch=None):
    return Delivery(name, name, root, branch or name, base, commit=name)


@pytest.mark.parametrize(
    ("changes", "pairs"),
    [
        ({delivery("1"): "ab", delivery("2"): "bc", delivery("3"): "d"}, ["12"]),
        ({delivery("1"): "ab", delivery("2"): "ab", delivery("3"): "a"}, ["12", "13", "23"]),
        ({delivery("1"): "a", delivery("2", root="/b"): "a", delivery("3", root="/b"): "b"}, []),
        ({delivery("1"): "a", delivery("2", base="1"): "b", delivery("3", base="2"): "a"}, []),
        ({delivery("1", base="2"): "a", delivery("2"): "a"}, []),
        ({delivery("1"): "a", delivery("2", base="1"): "a", delivery("3", base="1"): "a"}, ["23"]),
        ({delivery("1"): "a", delivery("2"): "a", delivery("3", branch="1"): "a"}, ["23"]),
    ],
)
def test_only_branches_that_share_a_path_and_are_not_stacked_are_merged(changes, pairs):
    found = pairs_to_merge(comparable(list(changes)), changes)

    assert [earlier.item_id + later.item_id for earlier, later in found] == pairs


class Workspace:
    """Every branch changes `a.py`, and every merge conflicts there."""

    def __init__(self):
        self.asked = []
        self.may_answer = asyncio.Event()

    async def answer(self, request):
        await self.may_answer.wait()
        self.asked += request.pairs if isinstance(request, TryMerges) else [request.session_id]
        if isinstance(request, TryMerges):
            return TriedMerges(merges=[TriedMerge(conflicts=["a.py"])] * len(request.pairs))
        if request.session_id == "lost":
            raise Refused("setup", "its base is gone")
        return ChangedPaths(paths=["a.py"])


async def test_each_answer_is_asked_for_once_and_what_is_not_known_is_said(log, monkeypatch):
    monkeypatch.setattr(conflicts, "MAX_MERGES", 3)
    cache, workspace, branches = ConflictCache(log.bus), Workspace(), list(map(delivery, ["lost", *"1234"]))
    async with serve_downloads(log.bus, [ListChangedPaths, TryMerges], workspace.answer):
        early = await cache.find("queue-1", branches[:3], seconds=0)
        workspace.may_answer.set()
        await cache.find("queue-1", branches[:3])
        found = [await cache.find("queue-1", branches) for _ in range(2)][-1]

    assert early.unchecked == ("The branches are still being compared.",)
    assert workspace.asked == ["lost", "1", "2", ("1", "2"), "3", "4", ("1", "3"), ("2", "3")]
    assert [each.sentence for each in found.conflicts] == [
        "1 conflicts with 2, 3 in a.py.",
        "2 conflicts with 3 in a.py.",
    ]
    assert found.unchecked == (
        "lost was not compared: its base is gone.",
        "Only the first 3 pairs of branches were compared.",
    )


async def delivered(log, cache, repo, name, text, path="a.txt"):
    """Records a session that changed one file of HEAD. Its commit is in no repository."""
    repository = inspect_repository(repo, None)
    clone = Clone(cache, repository)
    clone.prepare()
    snapshot, _ = await record_tree(log, clone, repository.base_tree, [File(path, "100644", text.encode())])
    commit = clone.commit(snapshot.tree, repository.base_commit, name)
    edit = FilesEdited(task_id="T1", workspace_id="w", snapshot=snapshot, paths=[path], diff="", by="test")
    merged = TaskCompleted(task_id="T1", tree=snapshot.tree, commit_message=name)
    opening = started().model_copy(update={"repository": repository})
    await log.append(name, "test", [opening, edit, merged, ended(branch=name, commit=commit)])
    return Delivery(name, name, repository.root, name, repository.base_commit, commit)


async def test_branches_that_the_clone_still_has_are_merged_by_one_git(log, tmp_path, monkeypatch):
    repo, cache = make_repository(tmp_path / "repo", {"a.txt": LINES}), tmp_path / "cache"
    edits = {"top": ("line 0", "first"), "bottom": ("line 19", "last"), "rival": ("line 0", "zero")}
    branches = [await delivered(log, cache, repo, name, LINES.replace(*edit)) for name, edit in edits.items()]
    run, commands = Git.run, []
    monkeypatch.setattr(Git, "run", lambda git, *args, **more: commands.append(args[0]) or run(git, *args, **more))

    async with serve_history(log, cache):
        found = await ConflictCache(log.bus).find("queue-1", branches)

    assert [each.sentence for each in found.conflicts] == ["top conflicts with rival in a.txt."]
    assert commands == ["diff-tree"] * 3 + ["merge-tree"]


async def test_git_decides_from_the_log_alone_and_the_checkout_is_only_read(log, tmp_path):
    repo, cache = make_repository(tmp_path / "repo", {"a.txt": LINES}), tmp_path / "cache"
    branches = [
        await delivered(log, cache, repo, "top", LINES.replace("line 0", "first")),
        await delivered(log, cache, repo, "bottom", LINES.replace("line 19", "last")),
    ]
    moved = LINES.replace("line 10", "middle")
    (repo / "a.txt").write_text(moved)
    git(repo, "commit", "-am", "Move on")
    branches.append(await delivered(log, cache, repo, "rival", moved.replace("line 0", "zero")))
    branches.append(await delivered(log, cache, repo, "later", moved.replace("middle", "centre")))
    shutil.rmtree(cache)
    before = {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}

    async with serve_history(log, cache):
        found = await ConflictCache(log.bus).find("queue-1", branches)

    assert ([each.sentence for each in found.conflicts], found.unchecked) == (
        ["top conflicts with rival in a.txt."],
        (),
    )
    assert {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()} == before
