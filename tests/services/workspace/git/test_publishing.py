from tests.support.repositories import make_repository
from wakeline.contracts.github import GitHubAccess
from wakeline.services.workspace.git.publishing import clone


def test_a_clone_goes_through_the_users_ssh_command(tmp_path, monkeypatch):
    make_repository(tmp_path / "origin", {"a.txt": "a"})
    monkeypatch.setenv("GIT_SSH_COMMAND", f"git upload-pack '{tmp_path / 'origin'}' #")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")

    folder, _ = clone(tmp_path, GitHubAccess(), "git@forge.invalid:team/project.git", None)

    assert (folder / "a.txt").read_text() == "a"
