import asyncio

from tests.gateway.story import envelopes, started
from tests.support.waiting import eventually
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested, CommandResult
from wakeline.gateway import view
from wakeline.launcher.terminal import watch

BASE = "0" * 40


class Feed:
    """A connection whose feed gives these events, and then stays quiet."""

    def __init__(self, history):
        self.client, self._history = self, history

    async def follow(self, **_):
        for envelope in self._history:
            yield envelope
        await asyncio.Event().wait()


def checked(name, tree, **more):
    result = CommandResult(command="true", exit_code=0, seconds=0, output="")
    return ChecksCompleted(check_id=name, tree=tree, test=result, lint=None, **more)


async def test_the_base_is_told_of_once_a_cached_result_says_so_and_a_long_check_is_not_silent(capsys, monkeypatch):
    monkeypatch.setattr(watch, "REMINDER_SECONDS", 0.01)
    slow = ChecksRequested(check_id="d", tree="2" * 40, test="true")
    first, *rest = envelopes(
        started(), checked("a", BASE), checked("b", BASE), checked("c", "1" * 40, cached=True), slow
    )
    watching = watch.Watch(Feed(rest), view.fold(first, ()), asyncio.Event(), asks=frozenset(), as_json=False)
    printed = []

    def has_reminded():
        printed.extend(capsys.readouterr().err.splitlines())
        return any("still running" in line for line in printed)

    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(watching.run())
        await eventually(has_reminded)
        running.cancel()

    assert [line for line in printed if line.startswith("Tests")] == [
        "Tests pass at the base (exit 0)",
        "Tests pass on tree 111111111111 (exit 0, cached from an earlier session)",
    ]
