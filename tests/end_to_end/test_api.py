import asyncio
import os
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path

from tests.support.crew import Crew, finish, write
from tests.support.scripted_model import call
from wakeline.contracts import gateway as api
from wakeline.gateway.client import Client

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/drive.py"


def test_the_api_page_shows_the_example_that_is_tested():
    assert EXAMPLE.read_text().split('"""\n\n', 1)[1] in (ROOT / "docs/api.md").read_text()


async def test_a_session_is_driven_and_forked_once_over_rest_and_the_feed_alone(world):
    world.project()
    world.script(Crew({"T1": [call("ask_user", question="Tabs?"), write("NOTES.md", "x\n"), finish()]}))
    up = world.spawn("up", "--port", "0")
    variables = dict(word.split("=", 1) for word in up.stdout.readline().split()[1:])

    command = [sys.executable, EXAMPLE, "Write notes", world.repo]
    driven = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=180, check=False
    )

    assert driven.returncode == 0, driven.stderr
    session_id, outcome, branch = driven.stdout.split()
    assert (outcome, world.git("show", f"{branch}:NOTES.md")) == ("verified", "x")
    assert world.asked("T1")[1].last == "You decide."
    async with Client.connect(variables["WAKELINE_URL"], variables["WAKELINE_TOKEN"]) as client:
        (sandbox,) = (await client.sandboxes(api.SandboxQuery(status="completed"))).sandboxes
        history = (await client.sandbox_events(sandbox.id, api.HistoryQuery(limit=1000))).events
        assert {"SANDBOX_SPAWNED", "agent.file_edited", "TASK_COMPLETED"} <= {each.type for each in history}

        last_gate = [each.seq async for each in client.events(session_id=session_id, types=["GATE_OPENED"])][-1]
        forks = await asyncio.gather(*(client.fork(session_id, api.NewFork(at=last_gate), key="k") for _ in "abc"))
        fork = forks[0]
        assert [one.session_id for one in await client.sessions(limit=9)] == [fork.session_id, session_id]
        assert (forks, fork.parent_id) == ([fork] * 3, session_id)

        (waiting,) = (await client.approvals(api.Listing())).gates
        await client.answer(waiting.session_id, waiting.gate.gate_id, api.Answer(approved=True))
        async with aclosing(client.follow(session_id=fork.session_id, types=["SESSION_ENDED"])) as feed:
            assert (await anext(feed)).event.outcome == "verified"
        assert (await client.session(fork.session_id)).spend.model_calls == 0
