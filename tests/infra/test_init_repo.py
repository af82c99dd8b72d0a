import pytest
from typer.testing import CliRunner

from tests.support.detection import commands, empty, package, workflow
from tests.support.repositories import make_repository
from wakeline.cli import app
from wakeline.launcher.config import RepositoryFile, load_config

FILES = {
    **empty("backend/pyproject.toml backend/test_a.py"),
    **package({"test": "jest", "lint": "eslint ."}, "frontend"),
    **workflow("""cd backend && TZ=UTC pytest -m "not slow" """),
}


@pytest.fixture
def file(tmp_path):
    return make_repository(tmp_path / "repo", FILES) / "wakeline.toml"


def init(file, *flags):
    return CliRunner().invoke(app, ["init", "--repo", str(file.parent), *flags])


def read_back(home, file):
    return load_config(home, RepositoryFile(str(file), file.read_text())).commands(None)


def test_the_file_gives_a_session_the_commands_that_were_found_and_says_why(home, file):
    (file.parent / "frontend/package.json").write_text('{"scripts": {"test:unit": "uncommitted"}}')

    assert init(file).exit_code == 0

    assert read_back(home, file) == commands(FILES) == commands(FILES, **dict(read_back(home, file)))
    assert "#: Tests in frontend/: `npm run test`, from frontend/package.json.\n" in file.read_text()
    assert not home.config.exists()


def test_only_force_touches_an_existing_file_and_it_keeps_the_other_settings(home, file):
    file.write_text(text := '# Ours.\ntest = "old"\nsetup = "make env"\n[env]\nTZ = "CET"\n')

    assert "already exists" in init(file).stdout
    assert file.read_text() == text

    assert init(file, "--force").exit_code == 0
    assert read_back(home, file) == commands(FILES, setup="make env", env={"TZ": "CET"})
    assert "# Ours." in (first := file.read_text())
    assert (init(file, "--force").exit_code, file.read_text()) == (0, first)


def test_force_spares_a_link_and_a_file_that_it_cannot_read(home, file):
    file.write_text("test = ")
    assert (init(file, "--force").exit_code, file.read_text()) == (2, "test = ")

    file.unlink()
    file.symlink_to("backend/pyproject.toml")
    assert (init(file, "--force").exit_code, file.read_text()) == (2, "")
