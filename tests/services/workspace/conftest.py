import asyncio
import itertools
import os
from contextlib import suppress

import pytest

from tests.support.plain_machine import use_plain_machine
from tests.support.repositories import make_repository
from tests.support.waiting import eventually
from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.conductor import WorkspaceRequested
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.session import ServiceFailed, SessionResumed, SessionStarted
from wakeline.contracts.settings import Containers, Limits, Models, OutsideCoder, Settings
from wakeline.contracts.store import Lease
from wakeline.contracts.trees import ReadFiles
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested, SandboxSpawned
from wakeline.services.kit.runner import run_session
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.uncommitted import pack_up
from wakeline.services.workspace.service import workspace_service


class Bench:
    """The real workspace service on one session, with the test in the place of every other service."""

    def __init__(self, log, tmp_path):
        self.log = log
        self.id = "s1"
        self.repo = tmp_path / "my répo"
        self.cache = tmp_path / "wakeline-home" / "cache"
        self.environ = {**os.environ, "OPENAI_API_KEY": log.secrets.values[0]}
        self.containers = Containers()
        self.include_uncommitted = False
        self.hidden_future = False
        self.visible_files = ()
        self.agents = {}
        self.epoch = 0
        self.running = None
        self.steps = itertools.count(1)

    async def start(self, files=None, *, folder="", sandbox="local", limits=None, allowed=(), **commands):
        if files is not None:
            make_repository(self.repo, files)
        found = inspect_repository(self.repo / folder, None)
        self.repository = await self.take_in(found.model_copy(update={"hidden_future": self.hidden_future}))
        self.base = self.repository.base_tree
        self.settings = Settings(
            models=Models(default="m", agents=dict.fromkeys(self.agents, OutsideCoder(model="openai/agents"))),
            sandbox=sandbox,
            limits=limits or Limits(),
            allowed_hosts=allowed,
            visible_files=self.visible_files,
            containers=self.containers,
        )
        await self.claim(SessionStarted, goal="g", repository=self.repository, commands=Commands())
        self.commands = Commands(**commands)
        await self.say(BriefPrepared(stacks=(), commands=self.commands, guidance="", readme="", layout=""))
        await self.workspace("w", self.base)

    async def take_in(self, repository):
        home = self.cache.parent
        packed = pack_up(repository, self.log.secrets, home, uncommitted=self.include_uncommitted, to_send=False)
        for pack in packed.packs:
            await self.log.put(pack)
        return packed.repository

    async def claim(self, kind, **fields):
        self.epoch += 1
        await self.say(kind(worker="worker", epoch=self.epoch, settings=self.settings, **fields))
        lease = Lease(name=self.id, epoch=self.epoch, worker="worker")
        service = workspace_service(self.cache, self.environ, agents=lambda: self.agents)
        self.running = asyncio.create_task(run_session(self.log, lease, [service]))

    async def stop(self):
        if self.running:
            self.running.cancel()
            with suppress(asyncio.CancelledError):
                await self.running

    async def resume(self):
        await self.stop()
        await self.claim(SessionResumed)

    async def say(self, *events):
        return (await self.log.append(self.id, "test", events)).last_seq

    async def events(self, kind, after=0):
        found = [envelope.event async for envelope in self.log.read(session_id=self.id, after=after)]
        assert not [event for event in found if isinstance(event, ServiceFailed)]
        return [event for event in found if isinstance(event, kind)]

    async def first(self, kind, after=0):
        return (await eventually(lambda: self.events(kind, after)))[0]

    async def request(self, event, kind):
        return await self.first(kind, await self.say(event))

    async def workspace(self, name, tree, task_id="T1"):
        return await self.request(WorkspaceRequested(workspace_id=name, task_id=task_id, tree=tree), SandboxSpawned)

    def use(self, tool, workspace="w", **arguments):
        call_id = f"{next(self.steps)}.0"
        return ToolUse(
            agent_id=workspace, task_id="T1", call_id=call_id, tool=tool, input=arguments, workspace_id=workspace
        )

    async def call(self, tool, workspace="w", **arguments):
        return await self.request(self.use(tool, workspace, **arguments), ToolCompleted)

    async def bash(self, command, workspace="w", **arguments):
        return await self.call("Bash", workspace, command=command, **arguments)

    def checks_of(self, tree):
        return ChecksRequested.of(tree=tree, test=self.commands.test, lint=self.commands.lint)

    async def check(self, tree):
        return await self.request(self.checks_of(tree), ChecksCompleted)

    async def texts(self, tree, *paths):
        return (await self.log.bus.ask(ReadFiles(session_id=self.id, tree=tree, paths=paths), retry_seconds=10)).texts


@pytest.fixture
async def bench(log, tmp_path, monkeypatch):
    use_plain_machine(monkeypatch, tmp_path / "users-home")
    bench = Bench(log, tmp_path)
    yield bench
    await bench.stop()
