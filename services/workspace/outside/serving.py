"""Answers the coder service's requests about one session's outside agents, and ends those that it has left."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Protocol

from wakeline.contracts import agent_process as requests
from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.base import Done, Event, Message, Refused
from wakeline.contracts.outside import Agents
from wakeline.contracts.store import Blob
from wakeline.contracts.tools.table import tool_spec
from wakeline.services.kit.service import Context
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.outside import launching, steps
from wakeline.services.workspace.outside.installation import AgentCommand
from wakeline.services.workspace.outside.once import Once
from wakeline.services.workspace.outside.process import Process
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.sandboxes.sandbox import Declined, SandboxLost
from wakeline.services.workspace.session_resources import SessionResources
from wakeline.services.workspace.tools import calls
from wakeline.services.workspace.workspace import StepChanges, Workspace

TICK_SECONDS = 1
MAX_SILENT_TICKS = 30
"""Ticks are counted, and not seconds, so that a Wakeline that was suspended does not give up on itself."""
CALL_SECONDS = 3
"""How long closing waits for a call that is running in the same sandbox."""
_KINDS: tuple[type[requests.AgentRequest[Any]], ...] = (
    *(requests.LaunchAgent, requests.RecordAgentStep, requests.CloseAgent, requests.AcceptAgentStream),
    *(requests.ReadAgentStream, requests.WriteAgentStream, requests.MarkOwnProcesses, requests.RestAgent),
    *(requests.WakeAgent, requests.StoreConversation, requests.ReadLastWords, requests.ReadAgentFile),
    requests.WriteAgentFile,
)


class Handler(Protocol):
    """What outside agents share with the service's own calls."""

    async def reset(self, name: str, tree: str, *, agent: AgentCommand | None = None) -> None: ...

    async def with_notes(
        self, use: ToolUse, result: ToolCompleted, changes: StepChanges, workspace: Workspace, state: State
    ) -> list[Event | Blob]: ...


class OutsideAgents:
    def __init__(self, context: Context[State], resources: SessionResources, agents: Agents, handler: Handler) -> None:
        self._context = context
        self._resources = resources
        self._agents = agents
        self._handler = handler
        self._processes: dict[str, Process] = {}
        """By workspace."""
        self._closed: set[str] = set()
        self._recorded: set[tuple[str, str]] = set()
        self._once = Once()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._close_streams)
            stack.callback(asyncio.create_task(self._watch()).cancel)
            stack.push_async_callback(self._once.aclose)
            for kind in _KINDS:
                serving = self._context.log.bus.serve(kind, self._answer, session_id=self._context.session_id)
                await stack.enter_async_context(serving)
            yield

    def _close_streams(self) -> None:
        for process in self._processes.values():
            process.streams.close()

    async def before_call(self, use: ToolUse) -> None:
        """An agent that has been left or replaced must not share a sandbox with a later call, or add to its files."""
        process = self._processes.get(use.workspace_id or "")
        is_replaced = process and use.agent_id != process.agent_id and not tool_spec(use.tool).read_only
        if process and (is_replaced or self._is_left(process)):
            await self._close(process)

    def after_call(self, result: ToolCompleted) -> None:
        if result.tool == "finish" and (process := self._processes.get(result.workspace_id or "")):
            process.has_handed_in |= not result.is_error

    async def _answer(self, request: requests.AgentRequest[Any]) -> Message:
        for process in self._processes.values():
            if isinstance(request, requests.ProcessRequest) and process.id == request.process_id:
                process.silent_ticks = 0
        return await self._once.answer(request, partial(self._carry_out, request))

    async def _carry_out(self, request: requests.AgentRequest[Any]) -> Message:
        match request:
            case requests.AcceptAgentStream():
                return requests.AgentStream(stream=await self._process(request).streams.accept())
            case requests.ReadAgentStream():
                return requests.AgentBytes(content=await self._process(request).streams.read(request.stream))
            case requests.WriteAgentStream():
                await self._process(request).streams.write(request.stream, request.content)
                return Done()
            case requests.CloseAgent():
                self._closed.add(request.process_id)
                await self._close_soon(self._process(request))
                return Done()
        await self._until(lambda state: state.session.seq >= request.seq)
        with self._resources.repairing_on_failure():
            if isinstance(request, requests.LaunchAgent):
                return await self._launch(request)
            if isinstance(request, requests.RecordAgentStep):
                return await self._record_step(request)
            assert isinstance(request, requests.ProcessRequest)
            async with self._between_calls(self._process(request).workspace_id):
                try:
                    return await self._use(self._process(request), request) or Done()
                except (SandboxLost, Declined) as error:
                    await self._close(self._process(request))
                    raise Refused(requests.GONE, f"the agent's sandbox was lost: {error}") from error

    async def _use(self, process: Process, request: requests.ProcessRequest[Any]) -> Message | None:
        match request:
            case requests.MarkOwnProcesses():
                await process.sandbox.ask("spare_agent")
            case requests.RestAgent():
                await process.rest()
            case requests.WakeAgent() if not self._holds_its_tree(process):
                raise Refused(requests.GONE, "the agent's files have changed")
            case requests.WakeAgent():
                await process.wake()
            case requests.StoreConversation():
                await self._store(process, self._context.record)
                return requests.Recorded(seq=self._context.state().session.seq)
            case requests.ReadLastWords():
                return requests.LastWords(text=await process.last_words())
            case requests.ReadAgentFile():
                return requests.AgentBytes(content=await process.read_file(request.path, request.offset))
            case requests.WriteAgentFile():
                await process.write_file(request.path, request.write_id, request.content, is_last=request.is_last)
        return None

    async def _launch(self, request: requests.LaunchAgent) -> requests.AgentLaunched:
        if (agent := (await asyncio.to_thread(self._agents)).get(request.name)) is None:
            raise Refused("setup", f"the workspace's config.toml has no [agents.{request.name}]")
        name, resources, secrets = request.workspace_id, self._resources, self._context.log.secrets
        command = AgentCommand(agent.command, agent.reads, agent.env, resources.environ, secrets, resources.home)
        async with self._between_calls(name) as workspace:
            if (recorded := self._context.state().session.workspaces[name]).released:
                raise Refused("setup", calls.CLOSED)
            if earlier := self._processes.get(name):
                await self._close(earlier)
            try:
                with resources.repairing_on_failure():
                    await self._handler.reset(name, recorded.tree, agent=command)
                process, launched = await launching.launch(request, agent, workspace, self._context.state())
            except (SandboxLost, Declined, NotReady, OSError) as error:
                await workspace.stop()
                raise Refused("setup", secrets.mask(str(error))) from error
            self._processes[name] = process
            return launched

    async def _record_step(self, request: requests.RecordAgentStep) -> requests.Recorded:
        use = request.use
        async with self._between_calls(use.workspace_id or ""):
            state, key = self._context.state(), (use.agent_id, use.call_id)
            if key not in self._recorded and (request.only_if_changed or key in state.reported):
                process = self._processes.get(use.workspace_id or "")
                if process and (self._is_left(process) or not self._holds_its_tree(process)):
                    await self._close(process)
                    process = None
                events = await self._step_events(request, process)
                await self._resources.traffic.record()

                async def record(stored: Sequence[Event]) -> None:
                    await self._context.record([*events, *stored])

                await (self._store(process, record) if process else record([]))
                self._recorded |= {key} if events else set()
        return requests.Recorded(seq=self._context.state().session.seq)

    async def _step_events(self, request: requests.RecordAgentStep, process: Process | None) -> list[Event | Blob]:
        use, state = request.use, self._context.state()
        tree = state.session.workspaces[use.workspace_id or ""].tree
        printed = output.plain(request.result.output.encode(errors="replace"), self._context.log.secrets)
        result = request.result.model_copy(update={"output": printed, "tree": tree, "snapshot": None})
        # After a read it may already be making its next edit, which that read would be blamed for.
        if process and not process.has_handed_in and not tool_spec(use.tool).read_only:
            try:
                taken, changes = await steps.take_in(use, result, request.share, process.workspace, state)
            except (SandboxLost, Declined) as error:
                await self._close(process)
                lost = f"{result.output}\n[{calls.SANDBOX_FAILED.format(error)}{calls.ROLLED_BACK}]"
                result = result.model_copy(update={"output": lost, "is_error": True})
            else:
                if taken.snapshot or not request.only_if_changed:
                    events = await self._handler.with_notes(use, taken, changes, process.workspace, state)
                    return [use, *events] if request.only_if_changed else events
        return [] if request.only_if_changed else [result]

    async def _store(self, process: Process, record: Callable[[Sequence[Event]], Awaitable[None]]) -> None:
        task_id = self._context.state().session.workspaces[process.workspace_id].task_id
        try:
            await process.conversation.store(process.agent_id, task_id, record)
        except (SandboxLost, Declined):
            await record([])

    @asynccontextmanager
    async def _between_calls(self, name: str) -> AsyncIterator[Workspace]:
        """Holds the workspace while it has no call open, since a call's result is recorded after its lock is free."""

        def is_idle(state: State) -> bool:
            known = state.session.workspaces.get(name)
            return bool(known and not known.requested and all(call.sandbox != name for call in state.calls.values()))

        while True:
            await self._until(is_idle)
            workspace = await self._resources.workspace(name)
            async with workspace.lock:
                if is_idle(self._context.state()):
                    yield workspace
                    return

    async def _until(self, holds: Callable[[State], bool]) -> None:
        while not holds(self._context.state()):
            await self._context.next_event()

    def _process(self, request: requests.ProcessRequest[Any]) -> Process:
        for process in self._processes.values():
            if process.id == request.process_id:
                return process
        raise Refused(requests.GONE, "the agent's process has ended")

    def _holds_its_tree(self, process: Process) -> bool:
        tree = self._context.state().session.workspaces[process.workspace_id].tree
        return process.sandbox.alive and process.workspace.holds(tree)

    def _is_left(self, process: Process) -> bool:
        """Whether the coder service that started it no longer drives it."""
        is_replaced = process.coder != self._context.state().coders
        return is_replaced or process.id in self._closed or process.silent_ticks > MAX_SILENT_TICKS

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for process in list(self._processes.values()):
                process.silent_ticks += 1
                if self._is_left(process) or not process.sandbox.alive:
                    with suppress(SandboxLost):
                        await self._close_soon(process)

    async def _close_soon(self, process: Process) -> None:
        session = self._context.state().session
        async with AsyncExitStack() as stack:
            # In a session that has stopped, whoever is recording keeps the lock.
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if session.suspension or session.ending else CALL_SECONDS):
                    await stack.enter_async_context(process.workspace.lock)
            await self._close(process)

    async def _close(self, process: Process) -> None:
        if self._processes.get(process.workspace_id) is process:
            del self._processes[process.workspace_id]
        await process.close()
