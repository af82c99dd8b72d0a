import pytest

from tests.support.repositories import git, make_repository
from wakeline.contracts.base import Refused
from wakeline.services.kit.git import git_problem
from wakeline.services.workspace.git.checkout import delivery_problem, inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.local.bubblewrap import local_problem


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "repo", {"a": "a", "pkg/b": "b"}, branch="staging")


def identity(path):
    return inspect_repository(path, None).identity


def test_work_starts_from_the_users_head_or_the_named_base(repo):
    first = git(repo, "rev-parse", "HEAD")
    git(repo, "commit", "--allow-empty", "-m", "second")
    found = inspect_repository(repo / "pkg", None)
    assert (found.root, found.folder, found.base_name) == (str(repo), "pkg", "staging")
    assert inspect_repository(repo, "HEAD~").base_commit == first != found.base_commit
    git(repo, "switch", "--detach", first)
    assert inspect_repository(repo, None).base_commit == first


def test_uncommitted_changes_are_listed_and_the_index_is_not_refreshed(repo):
    (repo / "pkg/b").touch()
    (repo / "a").write_text("changed")
    (repo / "né w").write_text("new")
    index = (repo / ".git/index").read_bytes()
    assert inspect_repository(repo, None).uncommitted == ("a", "né w")
    assert (repo / ".git/index").read_bytes() == index


@pytest.mark.parametrize(
    ("place", "base", "words"),
    [
        ("missing", None, "is not a folder"),
        (".", None, "not in a git repository"),
        ("repo", "nope", "is not a branch, tag or commit"),
        ("repo", "--all", "is not a branch, tag or commit"),
        ("repo/.git", None, "is a bare repository or a git folder"),
    ],
)
def test_bad_input_gets_one_clear_line(repo, place, base, words):
    with pytest.raises(Refused, match=words) as refused:
        inspect_repository(repo.parent / place, base)
    assert "\n" not in refused.value.detail


def test_a_partial_clone_that_lacks_files_of_the_base_is_refused_and_fetches_nothing(repo, tmp_path):
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--sparse", "--filter=blob:none", f"file://{repo}", "partial")
    with pytest.raises(Refused, match=r"lacks some files of HEAD.*`git archive"):
        inspect_repository(tmp_path / "partial", None)
    git(tmp_path / "partial", "archive", "HEAD")
    assert inspect_repository(tmp_path / "partial", None).uncommitted == ()


def test_a_file_that_is_lost_from_the_history_stops_nothing_unless_the_base_has_it(repo, tmp_path):
    lost = git(repo, "rev-parse", "HEAD:a").strip()
    git(repo, "rm", "-q", "a")
    git(repo, "commit", "-m", "second")
    (repo / ".git/objects" / lost[:2] / lost[2:]).unlink()

    clone = Clone(tmp_path / "cache", inspect_repository(repo, None))
    clone.prepare()

    assert list(clone.entries(clone.repository.base_tree)) == ["pkg/b"]
    with pytest.raises(Refused, match="lacks some files"):
        inspect_repository(repo, "HEAD~")


def test_a_repository_that_could_not_take_the_branch_is_named(repo, monkeypatch):
    found = inspect_repository(repo, None)
    assert delivery_problem(found) is None
    # No mode keeps root from writing.
    monkeypatch.setattr("os.access", lambda *_: False)
    assert f"cannot write to {repo}/.git/objects" in delivery_problem(found)


def test_clones_worktrees_and_shallow_clones_share_an_identity(repo, tmp_path):
    git(repo, "commit", "--allow-empty", "-m", "second")
    git(tmp_path, "clone", repo, "clone")
    git(tmp_path, "clone", "--depth=1", f"file://{tmp_path}/clone", "shallow")
    git(repo, "worktree", "add", tmp_path / "tree")
    assert {identity(tmp_path / name) for name in ("clone", "shallow", "tree")} == {identity(repo)}


def test_each_way_to_write_an_address_gives_one_identity(repo):
    git(repo, "remote", "add", "origin", "git@example.com:team/app.git")
    first = identity(repo)
    git(repo, "remote", "set-url", "origin", "https://me:word@example.com/team/app")
    assert identity(repo) == first
    git(repo, "remote", "set-url", "origin", "https://example.com/team/other")
    assert identity(repo) != first


def test_unrelated_repositories_differ_even_with_one_first_commit_or_none(repo, tmp_path):
    git(tmp_path, "clone", repo, "templated")
    git(tmp_path / "templated", "remote", "remove", "origin")
    empty = [make_repository(tmp_path / name, {}) for name in ("one", "two")]
    assert len(set(map(identity, [repo, tmp_path / "templated", *empty]))) == 4


def test_missing_and_broken_programs_are_named_with_their_fix(tmp_path, monkeypatch):
    assert (git_problem(), local_problem(confined=True)) == (None, None)
    (tmp_path / "bash").symlink_to("/bin/bash")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt-get install git" in git_problem()
    assert "apt-get install bubblewrap" in local_problem(confined=True)
    assert local_problem(confined=False) is None
    for name, script in {"git": "echo git version 2.34.1", "bwrap": "echo no namespaces >&2; exit 1"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    assert "2.34.1 is too old" in git_problem()
    assert "(no namespaces)" in local_problem(confined=True)
