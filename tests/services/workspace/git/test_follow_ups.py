import pytest

from tests.services.workspace.git.sending import send
from tests.support.repositories import git, make_repository
from wakeline.contracts.conductor import DeliveryRequested, PlannedCommit
from wakeline.services.kit.git import Git
from wakeline.services.workspace.git.clone import File
from wakeline.services.workspace.git.delivery import pack_delivery, receive


@pytest.mark.parametrize(
    ("meanwhile", "name"),
    [
        ([], "x"),
        ([("branch", "-f", "x", "main")], "x-2"),
        ([("switch", "x"), ("commit", "--allow-empty", "-m", "Mine"), ("switch", "main")], "x-2"),
        ([("worktree", "add", "../other", "x")], "x-2"),
        ([("switch", "x"), ("-c", "sequence.editor=echo break >", "rebase", "-i", "main")], "x-2"),
    ],
)
async def test_a_fetched_follow_up_moves_only_a_branch_that_is_as_it_was_left(log, tmp_path, meanwhile, name):
    repo = make_repository(tmp_path / "repo", {"a.txt": "a\n"})
    clone = await send(log, repo, tmp_path / "cache")
    base = clone.repository

    def fetch(paths, extends, now):
        trees = [clone.write_tree(base.base_tree, [File(path, "100644", b"new\n")]) for path in paths]
        commits = [
            PlannedCommit(tree=tree, message="Add", seconds=at) for tree, at in zip(trees, (1, None), strict=False)
        ]
        request = DeliveryRequested(branch="x", commits=commits, extends=extends)
        delivered, pack = pack_delivery(clone, request, now)
        return receive(Git.of_user(repo), base, delivered, pack).branch, delivered.commits

    _, (first,) = fetch(["b"], (), 1)
    for command in meanwhile:
        git(repo, *command)
    before = git(repo, "rev-parse", "x")

    branch, commits = fetch(["b", "c"], (first,), 2)

    assert (branch, commits[0], git(repo, "rev-parse", branch).strip()) == (name, first, commits[1])
    assert name == "x" or git(repo, "rev-parse", "x") == before
