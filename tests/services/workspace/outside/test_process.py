import pytest

from tests.services.workspace.outside.every_kind import lives_through_a_task


@pytest.mark.parametrize("kind", ["local", "none"])
async def test_an_agent_lives_through_a_task(bench, coder, kind):
    await lives_through_a_task(bench, coder, kind)
