import asyncio
import re

import pytest

from tests.gateway.story import ENDED, envelopes, note, resumed, started
from tests.support.waiting import eventually
from wakeline.cli.terminal import watch
from wakeline.cli.terminal.timeline import progress_line
from wakeline.contracts import memory
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.progress import CommandUnderway
from wakeline.contracts.session import SessionSuspended
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.gateway.views import session
from wakeline.launcher.home import Home
from wakeline.launcher.wiring import download_notice

BASE = "0" * 40
STOP = SessionSuspended(cause="pause", reason="")


def narrate(event, repository):
    return progress_line(envelopes(event)[0], repository)


class Feed:
    """A connection whose feed gives these events, and then stays quiet."""

    def __init__(self, history):
        self.client, self._history = self, history

    async def feed(self, **_):
        for envelope in self._history[1:]:
            yield envelope
        await asyncio.Event().wait()

    async def session(self, _):
        return session.fold(self._history).view


def checked(name, tree, **more):
    result = CommandResult(command="true", exit_code=0, seconds=0, output="")
    return ChecksCompleted(check_id=name, tree=tree, test=result, lint=None, **more)


async def test_the_base_is_told_of_once_a_cached_result_says_so_and_a_long_check_is_not_silent(capsys, monkeypatch):
    monkeypatch.setattr(watch, "REMINDER_SECONDS", 0.01)
    slow = CommandUnderway(work_id="d", command="npm ci", seconds=3)
    first, *rest = envelopes(
        started(), checked("a", BASE), checked("b", BASE), checked("c", "1" * 40, cached=True), slow
    )
    watching = watch.SessionWatch(
        Feed([first, *rest]), session.fold([first]).view, asyncio.Event(), asks=frozenset(), as_json=False
    )
    printed = []

    def has_reminded():
        printed.extend(capsys.readouterr().err.splitlines())
        return any(re.fullmatch(r"Running for \d+ s: npm ci", line) for line in printed)

    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(watching.run())
        await eventually(has_reminded)
        running.cancel()

    assert [line for line in printed if line.startswith("Tests")] == [
        "Tests pass at the base (exit 0)",
        "Tests pass on tree 111111111111 (exit 0, cached from an earlier session)",
    ]


@pytest.mark.parametrize(
    ("rest", "status", "trouble"),
    [
        ([ENDED], "ended", None),
        ([resumed()], "running", watch.TAKEN_OVER),
        ([STOP, resumed()], "running", watch.TAKEN_OVER),
    ],
)
async def test_a_watch_ends_with_the_gateways_view_or_when_another_command_takes_over(capsys, rest, status, trouble):
    history = envelopes(started(), note("Hello"), *rest)
    watching = watch.SessionWatch(
        Feed(history), session.fold(history[:1]).view, asyncio.Event(), asks=frozenset(), as_json=False
    )

    await watching.run()

    assert (watching.session.status, watching.trouble) == (status, trouble)
    assert "Message from test: Hello" in capsys.readouterr().err


def test_a_base_on_which_nothing_passes_and_a_lint_that_cannot_run_are_pointed_out():
    test = CommandResult(command="pytest", exit_code=4, seconds=0, output="")
    lint = CommandResult(command="ruff", exit_code=127, seconds=0, output="", cannot_run="ruff: not found")
    words, _ = narrate(ChecksCompleted(check_id="a", tree=BASE, test=test, lint=lint), started().repository)
    assert "wakeline doctor --repo" in words and words.endswith("checks nothing: ruff: not found")

    parts = (lint, lint.model_copy(update={"command": "ruff format"}), test.model_copy(update={"command": "mypy"}))
    several = lint.model_copy(update={"parts": parts})
    words, _ = narrate(ChecksCompleted(check_id="a", tree=BASE, test=test, lint=several), started().repository)
    assert words.endswith("output. Part of the lint cannot run, so it checks nothing: ruff: not found")


def test_a_download_is_announced_until_the_model_is_there(home, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "Hugging Face" in download_notice(Home.from_environment())

    model = tmp_path / "wakeline/models/models--Xenova--all-MiniLM-L6-v2/snapshots/a/onnx/model_quantized.onnx"
    model.parent.mkdir(parents=True)
    model.touch()
    assert download_notice(Home.from_environment()) is None


def test_learning_is_told_of_only_when_there_is_news():
    which = {"memory_id": "m", "task_id": "T1"}
    curated = memory.PlaybookCurated(**which, project="p", insights=(), related=(), changes=())
    added = memory.BulletChange(action="add", bullet_id="b", section="coding_style", text="Use tabs.")
    events = [
        memory.MemorySaved(**which, project="p", memory_type="error_fix", content="Pin\nnumpy.", by="a"),
        curated,
        curated.model_copy(update={"changes": (added, added)}),
        curated.model_copy(update={"problem": "the budget is spent"}),
        memory.MemoryFailed(**which, error="OSError"),
        memory.LearningEnded(cause="finished"),
        memory.LearningEnded(cause="time"),
    ]

    assert [line[0] for event in events if (line := narrate(event, None))] == [
        "T1: saved a memory (error fix): Pin numpy.",
        "T1: playbook: 2 added",
        "T1: nothing for the playbook: the budget is spent",
        "T1: memory could not learn from it: OSError",
        "Learning was cut short: memory.learn_seconds ran out",
    ]
