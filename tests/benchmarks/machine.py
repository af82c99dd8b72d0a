"""What the benchmarks of the store share: a throwaway home, its real host, and a coder's step."""

import asyncio
import fcntl
import json
import os
import tempfile
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support.world import World
from wakeline.contracts import agent
from wakeline.contracts.base import digest_of
from wakeline.contracts.envelope import JETSTREAM
from wakeline.contracts.store import RequireStream
from wakeline.event_store.bus import Bus
from wakeline.event_store.client import Log
from wakeline.gateway.client import Client
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address
from wakeline.launcher.hosting.election import ELECTION, Lock, use_host


@contextmanager
def throwaway_world():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for name in [name for name in os.environ if name.startswith("WAKELINE_")]:
            patch.delenv(name)
        world = World(Path(folder), patch, stack)
        stack.callback(outlast_host, world.home)
        yield world


def outlast_host(home):
    """The host holds the election lock until it ends."""
    if (store := Home(home).store).exists():
        with Lock(store / ELECTION) as election:
            fcntl.flock(election.descriptor, fcntl.LOCK_EX)


@dataclass(frozen=True)
class Host:
    address: Address
    log: Log
    client: Client
    process: psutil.Process

    def cpu_seconds(self):
        """Of the host, its NATS and its DuckDB."""
        return sum(sum(each.cpu_times()[:4]) for each in (self.process, *self.process.children(recursive=True)))

    async def until_relayed(self):
        """From its first call, the host keeps a stream, as it does for a user's consumer."""
        await self.log.ask(RequireStream())
        head = await self.log.head()
        while (await self.log.bus.jetstream.stream_info(JETSTREAM)).state.last_seq < head:
            await asyncio.sleep(0.05)


@asynccontextmanager
async def host_of(home):
    async with (
        use_host(Home(home)) as address,
        Bus.connect(address.bus) as bus,
        Client.connect(address.gateway_url, address.token) as client,
    ):
        process = psutil.Process(int((Home(home).host / "pid").read_text()))
        yield Host(address, Log(bus, address.secrets()), client, process)


def step(number):
    """The events of a coder's step that prints 2 KB and changes a file."""
    coder = {"agent_id": "coder-T1-1", "task_id": "T1"}
    asked = {**coder, "step": number, "role": "coder", "model": "openai/a"}
    called = {**coder, "call_id": f"{number}.0"}
    digests = [digest_of(f"{number}.{line}".encode()) for line in range(32)]
    command = f"sed -i 's/limit = {number}/limit = {number + 1}/' calc.py && pytest -v"
    call = agent.ToolCall(id=f"call_{digests[0][:24]}", name="Bash", arguments=json.dumps({"command": command}))
    output = "".join(
        f"tests/test_calc.py::test_total[{digest[:16]}] PASSED [{number % 100:3}%]\n" for digest in digests
    )
    diff = f"@@ -1,2 +1,2 @@\n-limit = {number}\n+limit = {number + 1}\n def add(a, b):\n"
    return [
        agent.ModelRequested(**asked, system=digests[0], tools=digests[1], messages=digests[2]),
        agent.ModelReplied(**asked, text="", tool_calls=(call,), usage=agent.Usage(), cost_usd=0.01, seconds=1),
        agent.ToolUse(**called, tool="Bash", input={"command": command}, workspace_id="T1"),
        agent.ToolCompleted(**called, tool="Bash", output=output, exit_code=0),
        agent.FileEdited(**called, path="calc.py", status="modified", added=1, removed=1, diff=diff),
    ]
