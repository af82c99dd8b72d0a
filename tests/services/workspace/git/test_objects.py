import os

import pytest

from tests.support.repositories import git
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git.objects import Objects

STEPS = [
    {"a.txt": "1", "a/b": "2", "a-b": "3", "a0": "4", "deep/er/still": "5", 'caf\udce9 \n"': "6"},
    {"a/b": None, "a": "a file where a folder was", "deep/er/other": "7"},
    {"a": None, "a/c/d": "a folder where a file was", "deep/er/still": None, "deep/er/other": None},
    {"a.txt": None, "a-b": None, "a0": None, "a/c/d": None, 'caf\udce9 \n"': None},
]


@pytest.fixture(params=["sha1", "sha256"])
def objects(tmp_path, request):
    git(tmp_path, "init", "--quiet", f"--object-format={request.param}")
    return Objects(Git.private(tmp_path / ".git"), request.param)


def test_trees_are_the_ones_that_git_would_make(objects, tmp_path):
    tree = git(tmp_path, "write-tree")
    for step in STEPS:
        blobs = {path: text and objects.write("blob", text.encode()) for path, text in step.items()}
        tree = objects.edit(tree, {os.fsencode(path): blob and (b"100755", blob) for path, blob in blobs.items()})

        for path, blob in blobs.items():
            change = ("--add", "--cacheinfo", "100755", blob) if blob else ("--force-remove",)
            git(tmp_path, "update-index", *change, path)
        assert tree == git(tmp_path, "write-tree")
        assert {path: objects.find(tree, os.fsencode(path)) for path in step} == blobs
        git(tmp_path, "tag", tree, tree)
        git(tmp_path, "repack", "-adq")
    git(tmp_path, "fsck", "--strict")


@pytest.mark.parametrize(("path", "mode"), [(b"a//b", b"100644"), (b"a\0b", b"100644"), (b"a", b"40000")])
def test_what_no_tree_can_hold_is_refused(objects, path, mode):
    with pytest.raises(GitFailed, match="cannot hold"):
        objects.edit(objects.write("tree", b""), {path: (mode, objects.write("blob", b""))})
