import os
from contextlib import ExitStack

import pytest

from tests.support.world import World


@pytest.fixture
def world(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WAKELINE_")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:
        yield World(tmp_path, monkeypatch, stack)
