import asyncio
import threading

from tests.support.repositories import git, make_repository
from tests.support.waiting import eventually
from wakeline.services.kit.git import Git, git_problem
from wakeline.services.workspace.folders import lock_file
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.early_start import inspected, starting_early


async def test_an_early_inspection_is_used_once_and_runs_no_git_command_twice(tmp_path, monkeypatch):
    repo = make_repository(tmp_path / "repo", {"a.txt": "a\n"})
    Git.of_user(repo).run("remote", "add", "origin", "https://example.com/team/project.git")
    git_problem()
    commands, start = [], Git.start
    monkeypatch.setattr(Git, "start", lambda git, *args, **how: commands.append(args) or start(git, *args, **how))
    asked = (str(repo), None, None)

    async with starting_early(None, *asked, uncommitted=False):
        assert inspected(*asked, uncommitted=False).uncommitted == ()
        assert len(commands) == len(set(commands)) <= 14
        assert not any("--max-parents=0" in each for each in commands)

        (repo / "a.txt").write_text("changed\n")
        assert inspected(*asked, uncommitted=False).uncommitted == ("a.txt",)


async def test_the_history_is_copied_before_a_session_asks_for_it(tmp_path):
    repo = make_repository(make_repository(tmp_path / "repo", {"a": "old"}), {"a": "new"})

    async with starting_early(tmp_path / "cache", str(repo), None, None, uncommitted=False):
        (base,) = await eventually(lambda: list(tmp_path.glob("cache/clones/*/refs/bases/*")))

    assert git(base.parents[2], "show", f"{base.name}~:a") == "old"


async def test_a_command_that_gives_up_does_not_wait_for_another_s_copy(tmp_path, monkeypatch):
    repo = make_repository(tmp_path / "repo", {"a": ""})
    clone, has_ended = Clone(tmp_path / "cache", inspect_repository(repo, None)), threading.Event()
    monkeypatch.setattr(Clone, "close", lambda _: has_ended.set())

    with lock_file(clone.path / "wakeline.lock"):
        async with starting_early(tmp_path / "cache", str(repo), None, None, uncommitted=False):
            await asyncio.to_thread(inspected, str(repo), None, None, uncommitted=False)
        await eventually(has_ended.is_set)
