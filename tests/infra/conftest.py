import pytest

from wakeline.launcher.home import Home


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKELINE_HOME", str(tmp_path / "my hôme"))
    home = Home.from_environment()
    home.path.mkdir()
    return home
