from tests.gateway.story import repository
from tests.support.repositories import git, make_repository, plant
from wakeline.contracts.github import GitHubAccess, PushBranch, Pushed
from wakeline.services.workspace.git.publishing import ci_files, clone


def test_a_clone_goes_through_the_users_ssh_command(tmp_path, monkeypatch):
    make_repository(tmp_path / "origin", {"a.txt": "a"})
    monkeypatch.setenv("GIT_SSH_COMMAND", f"git upload-pack '{tmp_path / 'origin'}' #")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")

    folder, _ = clone(tmp_path, GitHubAccess(), "git@forge.invalid:team/project.git", None)

    assert (folder / "a.txt").read_text() == "a"


def test_a_ci_file_counts_in_any_commit_that_is_not_pushed_yet(tmp_path):
    make_repository(tmp_path, {".ci/old": "a", ".ci/kept": "a"})

    def commit():
        git(tmp_path, "add", "--all")
        git(tmp_path, "commit", "--quiet", "--message", "More")
        return git(tmp_path, "rev-parse", "HEAD")

    checkout = repository(tmp_path).model_copy(update={"base_commit": git(tmp_path, "rev-parse", "HEAD")})
    plant(tmp_path, {".github/workflows/é x.yml": "b"})
    commit()
    git(tmp_path, "rm", "--quiet", "-r", ".github")
    undone = commit()
    git(tmp_path, "mv", ".ci/old", "moved")
    about = {"session_id": "s1", "access": GitHubAccess(), "repository": "acme/calc", "unsigned": False}
    request = PushBranch(**about, checkout=checkout, branch="main", local_branch="main", commit=commit())

    assert ci_files(request) == [".ci/old", ".github/workflows/é x.yml"]
    assert ci_files(request.model_copy(update={"published": (Pushed(branch="main", commit=undone),)})) == [".ci/old"]
