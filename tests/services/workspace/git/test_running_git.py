import os

import pytest

from tests.support.repositories import git, make_repository
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git.running_git import RunningGit

CONTENT = os.urandom(300_000)


@pytest.fixture
def reading(tmp_path):
    make_repository(tmp_path, {"a": CONTENT})
    return RunningGit(Git.private(tmp_path / ".git"), "cat-file", "--batch=%(objecttype)")


def test_one_git_answers_until_it_ends_and_then_another_does(reading, tmp_path):
    asked, processes = f"{git(tmp_path, 'rev-parse', 'HEAD:a')}\n".encode(), set()
    for _ in range(2):
        assert reading.ask(asked) == b"blob\n%s\n" % CONTENT and reading.ask(b"none\n") == b"none missing\n"
        processes.add(reading._process)
    (process,) = processes
    process.kill()
    assert reading.ask(b"none\n") == reading.ask(b"none\n") == b"none missing\n"

    process = reading._process
    reading.close()
    assert process.returncode is not None


def test_a_pack_that_came_after_git_started_is_read(reading, tmp_path):
    reading.ask(b"none\n")
    process = reading._process
    (tmp_path / "b").write_text("later")
    git(tmp_path, "add", "b")
    git(tmp_path, "repack", "-adq")
    assert reading.ask(f"{git(tmp_path, 'rev-parse', ':b')}\n".encode()) == b"blob\nlater\n"
    assert reading._process is process


def test_a_request_that_is_longer_than_a_pipe_is_answered(reading):
    assert reading.ask(f"{'0' * 40}\n".encode() * 5000).count(b"missing") == 5000


def test_a_failure_has_gits_own_reason(tmp_path):
    with pytest.raises(GitFailed, match="not a git repository"):
        RunningGit(Git.private(tmp_path), "cat-file", "--batch").ask(b"HEAD\n")
