from tests.support.repositories import make_repository
from wakeline.services.kit.git import Git, git_problem
from wakeline.services.workspace.git.early_inspection import inspected, inspecting_early


def test_an_early_inspection_is_used_once_and_runs_no_git_command_twice(tmp_path, monkeypatch):
    repo = make_repository(tmp_path / "repo", {"a.txt": "a\n"})
    Git.of_user(repo).run("remote", "add", "origin", "https://example.com/team/project.git")
    git_problem()
    commands, start = [], Git.start
    monkeypatch.setattr(Git, "start", lambda git, *args, **how: commands.append(args) or start(git, *args, **how))
    asked = (str(repo), None, None)

    with inspecting_early(*asked, uncommitted=False):
        assert inspected(*asked, uncommitted=False).uncommitted == ()
        assert len(commands) == len(set(commands)) <= 14
        assert not any("--max-parents=0" in each for each in commands)

        (repo / "a.txt").write_text("changed\n")
        assert inspected(*asked, uncommitted=False).uncommitted == ("a.txt",)
