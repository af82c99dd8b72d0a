"""The git wrapper: which variables git gets, its pipes, and a machine that has no git."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.repositories import make_repository
from tests.support.waiting import eventually
from wakeline.services.kit import background
from wakeline.services.kit.git import Git, GitFailed, lines
from wakeline.services.kit.git_cancellation import run_cancellable


def test_a_private_repository_gets_none_of_the_users_variables_and_a_checkout_none_of_a_hooks(tmp_path, monkeypatch):
    repo = make_repository(tmp_path / "repo", {"a": ""})
    monkeypatch.setenv("PROVIDER_KEY", "key")
    monkeypatch.setenv("GIT_INDEX_FILE", "elsewhere")
    show = ("-c", "alias.show-variables=!echo $PROVIDER_KEY/$GIT_INDEX_FILE", "show-variables")
    assert (Git.private(repo / ".git").text(*show), Git.of_user(repo).text(*show)) == ("/", "key/")


def test_a_relative_folder_is_found_from_the_current_one(tmp_path, monkeypatch):
    make_repository(tmp_path / "repo", {"a": ""})
    monkeypatch.chdir(tmp_path)
    assert Git.of_user(Path("repo")).records("ls-files", "-z") == ["a"]


def test_input_and_output_larger_than_a_pipe_do_not_block(tmp_path):
    with Git.temporary("sha1") as git, (tmp_path / "output").open("w+b") as file:
        blob = git.text("hash-object", "-w", "--stdin", stdin=b"content")
        git.write_to(file, "cat-file", "--batch=%(objectsize)", stdin=lines([blob] * 10_000))
        assert file.read() == b"7\ncontent\n" * 10_000
        with pytest.raises(GitFailed, match="no-such-option"):
            git.write_to(file, "cat-file", "--no-such-option", stdin=lines([blob] * 10_000))


def test_git_is_stopped_when_its_caller_is():
    with pytest.raises(SystemExit), Git.temporary("sha1") as git, git.start("cat-file", "--batch") as process:
        raise SystemExit
    assert process.returncode == -signal.SIGTERM


async def test_cancelled_work_ends_its_git_and_does_not_go_on_as_if_git_had_failed(tmp_path):
    git, (endless, _), happened = Git.private(make_repository(tmp_path, {"a": ""}) / ".git"), os.pipe(), []

    def work():
        try:
            with suppress(GitFailed), os.fdopen(endless, "rb") as stdin:
                happened.append("started")
                git.run("cat-file", "--batch", stdin=stdin)
            happened.append("went on")
        finally:
            happened.append("ended")

    working = asyncio.create_task(run_cancellable(work))
    await eventually(lambda: happened)
    await background.stop(working)

    await eventually(lambda: "ended" in happened)
    assert happened == ["started", "ended"]


def test_a_machine_with_no_git_gets_the_wrappers_own_error(tmp_path):
    code = "from pathlib import Path; from wakeline.services.kit.git import Git; Git.of_user(Path()).run('version')"
    tried = subprocess.run([sys.executable, "-c", code], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert "GitFailed: git cannot be started" in tried.stderr.splitlines()[-1]
