import pytest

from tests.services.workspace.episodes import deliver, lose_the_cache
from tests.support.repositories import git, make_repository, plant
from wakeline.contracts.base import Refused
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.git import uncommitted
from wakeline.services.workspace.git.checkout import inspect_repository

SECRET = "sk-0123456789"


def included(repo):
    found = inspect_repository(repo, None)
    return uncommitted.pack_up(found, Secrets([SECRET]), repo / "home", uncommitted=True, to_send=False).repository


def files_of(repo):
    return {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}


async def test_the_changes_are_the_base_and_reach_the_repository_only_with_the_branch(bench):
    repo = make_repository(bench.repo, {"both": "0\n", "gone": "", "same": "", ".gitignore": "*.log\n"})
    git(repo, "config", "core.autocrlf", "true")
    git(repo, "config", "core.splitIndex", "true")
    plant(repo, {"both": "staged\n", "forced.log": ""})
    git(repo, "add", "--force", "both", "forced.log")
    plant(repo, {"both": "unstaged\r\n", "new/-é\n": "", "ignored.log": ""})
    (repo / "gone").unlink()
    before, bench.include_uncommitted = files_of(repo), True
    await bench.start()
    result = await bench.bash("git status --short; echo agent >> both")
    await lose_the_cache(bench)
    assert files_of(repo) == before

    await deliver(bench, result.tree)

    assert result.output == "(no output)\n[Exit code 0]"
    assert bench.repository.included.paths == ("both", "forced.log", "gone", "new/-é\n")
    assert git(repo, "log", "--format=%s", "x").split("\n") == ["x", "chore: include uncommitted changes", "Start"]
    assert [git(repo, "show", f"{commit}:both") for commit in ("x~", "x")] == ["unstaged", "unstaged\nagent"]
    git(repo, "fsck", "--strict")


def test_what_was_only_left_unignored_stays_out_and_is_listed(tmp_path):
    repo = make_repository(tmp_path, {})
    strays = [".env", "a.pem", "env/pyvenv.cfg", "home/store/log", "node_modules/a", "work/secrets.yaml"]
    plant(repo, dict.fromkeys(strays, SECRET) | dict.fromkeys([".env.example", "staged.pem", "work/secrets.py"], ""))
    plant(repo, {".env~": "", ".env_prod": "", "deploy": "-----BEGIN OPENSSH PRIVATE KEY-----\n"})
    make_repository(repo / "nested", {"a": ""})
    git(repo, "add", "staged.pem")

    found = included(repo)

    assert (found.included.parent, found.included.paths) == (None, (".env.example", "staged.pem", "work/secrets.py"))
    assert found.uncommitted == (
        *(".env", ".env_prod", ".env~", "a.pem", "deploy"),
        *("env/", "home/", "nested/", "node_modules/", "work/secrets.yaml"),
    )


def test_a_sparse_checkout_keeps_the_files_that_it_does_not_show(tmp_path):
    repo = make_repository(tmp_path, {"a": "", "hidden/b": ""})
    git(repo, "sparse-checkout", "set", "--sparse-index")
    assert included(repo) == inspect_repository(repo, None)
    plant(repo, {"a": "changed", "outside/c": ""})
    assert included(repo).included.paths == ("a", "outside/c")


def test_a_secret_too_many_bytes_or_an_unfinished_merge_is_refused(tmp_path, monkeypatch):
    repo = make_repository(tmp_path, {"a": "a"})
    plant(repo, {"a": f"key = {SECRET}"})
    with pytest.raises(Refused, match=r"^a holds the value of one of your secret variables"):
        included(repo)
    monkeypatch.setattr(uncommitted, "MAX_PACK_BYTES", 5)
    with pytest.raises(Refused, match=r"have 19 bytes, and the limit is 5; .* such as a$"):
        included(repo)

    git(repo, "stash")
    git(repo, "merge", "--no-commit", "--no-ff", "stash")
    with pytest.raises(Refused, match="a merge is in progress"):
        included(repo)
