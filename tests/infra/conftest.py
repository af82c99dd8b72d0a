import os

import pytest

from wakeline.launcher.home import Home


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder of its own, with none of the caller's settings."""
    for name in [name for name in os.environ if name.startswith("WAKELINE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WAKELINE_HOME", str(tmp_path / "my hôme"))
    home = Home.from_environment()
    home.path.mkdir()
    return home
