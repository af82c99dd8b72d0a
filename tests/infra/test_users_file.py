"""A session that goes on reads the user's `wakeline.toml` again, and never an agent's."""

import pytest

from tests.support.repositories import git, make_repository
from wakeline.launcher.config import read_users_file
from wakeline.services.workspace.git.checkout import inspect_repository

BY_AN_AGENT = "chore: tidy\n\nWakeline-Session: s"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        pytest.param([("agent's", BY_AN_AGENT)], None, id="written by an agent"),
        pytest.param([(None, BY_AN_AGENT)], None, id="deleted by an agent"),
        pytest.param([("agent's", BY_AN_AGENT), ("mine", None)], "mine", id="edited since"),
        pytest.param([("agent's", BY_AN_AGENT), ("mine", "Mend it")], "mine", id="committed since"),
        pytest.param([("mine", "Mend it"), ("mine", BY_AN_AGENT)], "mine", id="left alone by an agent"),
    ],
)
def test_whose_file_it_is(tmp_path, edits, expected):
    repo = make_repository(tmp_path / "repo", {"wakeline.toml": "old"})
    repository = inspect_repository(repo, None)
    for text, message in edits:
        (repo / "wakeline.toml").write_text(text) if text else (repo / "wakeline.toml").unlink()
        if message:
            git(repo, "commit", "--quiet", "--all", "--allow-empty", "--message", message)

    file = read_users_file(repository)

    assert (file and file.text) == expected
