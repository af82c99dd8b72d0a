from tests.support.repositories import git, make_repository
from tests.support.waiting import eventually
from wakeline.services.kit.git import Git, git_problem
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.early_start import inspected, starting_early


async def test_an_early_inspection_is_used_once_and_runs_no_git_command_twice(tmp_path, monkeypatch):
    repo = make_repository(tmp_path / "repo", {"a.txt": "a\n"})
    Git.of_user(repo).run("remote", "add", "origin", "https://example.com/team/project.git")
    git_problem()
    monkeypatch.setattr(Clone, "prepare", lambda _: None)
    commands, start = [], Git.start
    monkeypatch.setattr(Git, "start", lambda git, *args, **how: commands.append(args) or start(git, *args, **how))
    asked = (str(repo), None, None)

    async with starting_early(tmp_path / "cache", *asked, uncommitted=False):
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
