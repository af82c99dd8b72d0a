import fcntl
import os
import shutil
from pathlib import Path

import pytest

PLACE = Path("/tmp/wakeline-format")


@pytest.fixture
def place():
    """A session records its repository's path, so a pinned one has the same path on every machine. Runs take turns."""
    turn = os.open(PLACE.with_suffix(".lock"), os.O_RDONLY | os.O_CREAT, 0o644)
    fcntl.flock(turn, fcntl.LOCK_EX)
    shutil.rmtree(PLACE, ignore_errors=True)
    PLACE.mkdir()
    yield PLACE
    shutil.rmtree(PLACE, ignore_errors=True)
    os.close(turn)
