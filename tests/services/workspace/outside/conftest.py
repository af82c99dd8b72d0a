import pytest

from tests.services.workspace.outside.hosting import Coder


@pytest.fixture
async def coder(bench, tmp_path):
    coder = Coder(bench, tmp_path)
    yield coder
    await coder.close()
