"""Tags, branches, git's settings and Git LFS content in a sandbox."""

import hashlib

import pytest

from tests.support.repositories import git, make_repository, plant
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.extras import find_refs, public_address, recent_history


def commit(repo, name):
    plant(repo, {name: name})
    git(repo, "add", name)
    git(repo, "commit", "-m", name)
    return git(repo, "rev-parse", "HEAD")


def with_history(path):
    """Start, v1 and two more on `main`. `feature` leaves it one before the last."""
    repo = make_repository(path, {"a": ""})
    git(repo, "tag", "v0")
    tagged = commit(repo, "b")
    git(repo, "tag", "-a", "v1", "-m", "One")
    commit(repo, "c")
    git(repo, "branch", "feature")
    git(repo, "update-ref", "refs/remotes/origin/main", commit(repo, "later"))
    git(repo, "tag", "v2")
    git(repo, "checkout", "feature")
    commit(repo, "d")
    return repo, tagged


async def test_tests_can_describe_the_tree_compare_it_with_the_base_and_make_repositories(bench, tmp_path, monkeypatch):
    with_history(bench.repo)
    plant(tmp_path, {"gitconfig": "[init]\ndefaultBranch = trunk\n[http]\nextraHeader = private\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    looks = "git diff-index --quiet HEAD && git describe --abbrev=0 && git tag && git diff --name-only origin/main"
    makes = "cd $(mktemp -d) && git init -q && git commit -qm a --allow-empty && git branch"
    await bench.start(lint=f"{looks} && git diff --name-only feature && {makes} && ! git config http.extraHeader")

    lint = (await bench.check((await bench.bash("touch e")).tree)).lint

    assert (lint.output.split(), lint.passed) == (["v1", "v0", "v1", "d", "e", "e", "*", "trunk"], True)


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://example.com:8443/team/app.git", "https://example.com:8443/team/app.git"),
        ("https://me:p@ss@example.com/team/app?key=word#word", "https://example.com/team/app"),
        ("git@example.com:team/app.git", "https://example.com/team/app.git"),
        ("ssh://git@example.com:2222/team/app", "https://example.com/team/app"),
        ("org-12@github.com:team/app", "https://github.com/team/app"),
        ("https://example.com/My%20Team/app", "https://example.com/My%20Team/app"),
        ("ssh://me@example.com:2222/data/me/app", None),
        ("me@example.com:clients/app", None),
        ("nas:clients/app", None),
        ("ssh://git@example.com/var/home/me/app", None),
        ("git://example.com/home/me/app", None),
        ("http://0.0.0.0:8000/clients/app", None),
        ("https://example.com/" + "0f" * 16 + ".git", None),
        ("https://example.com/t/12345678-1234-1234-1234-123456789abc/app", None),
        ("https://" + "k3" * 12 + ".example.com/team/app", None),
        ("https://example.com/app%3Fkey%3Dword", None),
        ("https://example.com/correct-horse-battery/app", None),
        ("https://example.com?key=me@word/app", None),
        ("gcrypt::git@example.com:team/app", None),
        ("https://me:12/word@example.com/team/app", None),
        ("https://example.com/ghp" + "_" + "a1B2" * 9 + "/app", None),
        ("/home/me/app", None),
        ("../app", None),
        ("file:///home/me/app", None),
        ("me@example.com:/home/me/app", None),
        ("ssh://example.com/~me/app", None),
        ("localhost:code/app", None),
        ("ext::ssh -i key example.com %S app", None),
    ],
)
def test_a_remotes_address_has_nothing_private(url, address, monkeypatch):
    monkeypatch.setenv("MIRROR_TOKEN", "correct-horse-battery")
    assert public_address(url) == address


async def test_a_sandbox_has_the_remotes_of_a_clone_and_cannot_push_to_them(bench, tmp_path):
    repo, _ = with_history(bench.repo)
    git(tmp_path, "init", "--bare", "fork")
    git(repo, "remote", "add", "origin", "https://me:word@example.com/team/app.git")
    git(repo, "remote", "add", "fork", str(tmp_path / "fork"))
    git(repo, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    git(repo, "update-ref", "refs/remotes/fork/theirs", "HEAD~")
    git(repo, "branch", "--set-upstream-to=fork/theirs")
    looks = "git remote -v && git symbolic-ref --short refs/remotes/origin/HEAD && git rev-parse --abbrev-ref @{u}"
    await bench.start(
        lint=f"{looks} && ! git push fork HEAD 2>/dev/null && cd $(mktemp -d) && git init -q && git remote"
    )

    lint = (await bench.check(bench.base)).lint

    assert lint.passed and lint.output.expandtabs(1).splitlines() == [
        "fork /dev/null/fork.git (fetch)",
        "fork /dev/null/fork.git (push)",
        "origin https://example.com/team/app.git (fetch)",
        "origin /dev/null/origin.git (push)",
        "origin/main",
        "fork/theirs",
    ]


def test_a_container_is_sent_the_history_back_to_the_nearest_tag(tmp_path):
    repo, tagged = with_history(tmp_path / "repo")
    clone = Clone(tmp_path / "cache", inspect_repository(repo, None))
    clone.prepare()
    refs, ends = recent_history(clone, find_refs(clone))
    assert (set(refs), ends) == (
        {"refs/tags/v1", "refs/heads/main", "refs/heads/feature", "refs/remotes/origin/main"},
        [tagged],
    )


def pointer(content):
    digest = hashlib.sha256(content.encode()).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"


async def test_git_lfs_content_is_there_and_is_never_taken_for_an_edit(bench):
    contents = {"cached.bin": "one\n", "checked-out.bin": "two\n", "edited.bin": "six\n"}
    files = {name: pointer(content) for name, content in contents.items()}
    repo = make_repository(bench.repo, files | {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    digest = hashlib.sha256(b"one\n").hexdigest()
    plant(repo, {f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "one\n"})
    plant(repo, {"checked-out.bin": "two\n", "edited.bin": "ten\n"})
    await bench.start(lint="cat *.bin; git status --short")

    looked = await bench.bash("git stash -q; git status --short; cat c*.bin")
    assert (looked.output, looked.tree) == ("one\ntwo\n[Exit code 0]", bench.base)

    moved = await bench.bash("mv cached.bin a.bin")
    assert await bench.texts(moved.tree, "a.bin", "cached.bin") == {"a.bin": files["cached.bin"]}
    assert (await bench.check(moved.tree)).lint.output == f"one\ntwo\n{files['edited.bin']}"
    await bench.resume()
    resumed = await bench.bash("cat a.bin")
    assert (resumed.output, resumed.tree) == ("one\n[Exit code 0]", moved.tree)
