import asyncio

from wakeline.services.workspace.sandboxes import progress


async def test_only_a_command_that_is_slow_to_end_is_reported(monkeypatch):
    monkeypatch.setattr(progress, "SLOW_SECONDS", 0)
    told = asyncio.Queue()

    async with progress.report_slow_commands(lambda command, _: told.put(command)):
        progress.note_start("quick")
        progress.note_start("npm ci")
        assert await told.get() == "npm ci"
        progress.note_start("npm test")
        assert await told.get() == "npm test"
        progress.note_start("last and quick")
    progress.note_start("an agent's")

    assert told.empty()
