"""The workspace service's handler for one session: it performs the effects that are due, and answers requests."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, assert_never

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.base import Event, Message, Request
from wakeline.contracts.outside import Agents
from wakeline.contracts.preview import FetchPreview, ListPorts, ReadPreviewBody
from wakeline.contracts.progress import CommandUnderway
from wakeline.contracts.session import needs_its_base
from wakeline.contracts.settings import Containers, Limits
from wakeline.contracts.split import SplitChange
from wakeline.contracts.store import Blob
from wakeline.contracts.trees import ListBlobs, ListFiles, ReadBlobs, ReadDiff, ReadFiles
from wakeline.contracts.workspace import SandboxSpawned
from wakeline.services.kit import background
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.text import clip
from wakeline.services.workspace import folders
from wakeline.services.workspace.checks.handler import CheckCache, ChecksHandler
from wakeline.services.workspace.decisions import DECIDER, State
from wakeline.services.workspace.effects import Call, Check, Deliver, Effect, Merge, Prepare, Release, StoreBase
from wakeline.services.workspace.environments import setup_commands
from wakeline.services.workspace.environments.environments import AskForHosts
from wakeline.services.workspace.environments.manifests.inference import is_manifest
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.git.delivery import deliver, pack_delivery, withhold
from wakeline.services.workspace.git.merges import merge
from wakeline.services.workspace.network.previews import PreviewRelay
from wakeline.services.workspace.network.traffic import Origin
from wakeline.services.workspace.reads import Reads
from wakeline.services.workspace.sandboxes.confinement import DEFAULT_KIND, Confinement
from wakeline.services.workspace.sandboxes.progress import report_slow_commands
from wakeline.services.workspace.session_resources import SessionResources
from wakeline.services.workspace.snapshots import missed_writes
from wakeline.services.workspace.snapshots.clone_setup import upload_in_use
from wakeline.services.workspace.tools import calls, web_fetch
from wakeline.services.workspace.tools.throwaway_calls import ThrowawayCalls
from wakeline.services.workspace.workspace import StepChanges, Workspace

if TYPE_CHECKING:
    from wakeline.services.workspace.outside.installation import AgentCommand
    from wakeline.services.workspace.outside.serving import OutsideAgents


def workspace_service(
    cache: Path, environ: Mapping[str, str], own: Confinement | None = None, agents: Agents = dict
) -> Service[State, Effect]:
    """`own` is this machine's sandbox, for sessions that leave the choice to a remote workspace."""
    own = own or Confinement(DEFAULT_KIND, Limits(), Containers())
    places = cache.resolve(), cache.parent.resolve()
    return Service("workspace", DECIDER, partial(_open_handler, *places, environ, own, agents), runs_tools=True)


@asynccontextmanager
async def _open_handler(
    cache: Path, home: Path, environ: Mapping[str, str], own: Confinement, agents: Agents, context: Context[State]
) -> AsyncIterator[Perform[Effect]]:
    resources = SessionResources(cache, home, environ, own, context)
    check_cache = CheckCache(context.log, cache / "passes")
    reads, previews = Reads(context, resources), PreviewRelay(resources.live_sandbox)
    answers: dict[type[Request[Any]], Callable[[Any], Awaitable[Message]]] = {
        ListFiles: reads.list_files,
        ReadFiles: reads.read_files,
        ListBlobs: reads.list_blobs,
        ReadBlobs: reads.read_blobs,
        ReadDiff: reads.read_diff,
        SplitChange: reads.split,
        ListPorts: previews.list_ports,
        FetchPreview: previews.fetch,
        ReadPreviewBody: previews.read_body,
    }

    async def answer(request: Request[Any]) -> Message:
        with resources.repairing_on_failure():
            return await answers[type(request)](request)

    async with AsyncExitStack() as stack:
        await asyncio.to_thread(folders.free_leftovers, cache)
        stack.enter_context(folders.occupied(resources.folder))
        stack.enter_context(upload_in_use(resources.clone, resources.settings.limits.retention_days))
        resources.permissions.mark_open_gates()
        stack.push_async_callback(asyncio.to_thread, check_cache.prune)
        stack.push_async_callback(resources.close)
        stack.push_async_callback(background.stop, asyncio.create_task(resources.traffic.keep_recording()))
        if not context.state().session.is_briefed:
            stack.push_async_callback(background.stop, asyncio.create_task(resources.prepare_early()))
        for kind in answers:
            await stack.enter_async_context(context.log.bus.serve(kind, answer, session_id=context.session_id))
        handler = _Handler(context, resources, ChecksHandler(context, resources, check_cache, reads))
        if resources.settings.agents:
            await stack.enter_async_context(handler.serving_outside_agents(agents))
        yield handler.perform
        if needs_its_base(context.state().session.ending):
            await resources.store_base()


class _Handler:
    def __init__(self, context: Context[State], resources: SessionResources, checking: ChecksHandler) -> None:
        self._context = context
        self._log = context.log
        self._resources = resources
        self._clone = resources.clone
        self._checking = checking
        self._throwaway = ThrowawayCalls(context, resources)
        self._start_failures: dict[Workspace, str] = {}
        self._begun: set[int] = set()
        self._pages: web_fetch.KeptPages = {}
        self._outside: OutsideAgents | None = None

    def serving_outside_agents(self, agents: Agents) -> AbstractAsyncContextManager[None]:
        from wakeline.services.workspace.outside.serving import OutsideAgents

        self._outside = OutsideAgents(self._context, self._resources, agents, self)
        return self._outside.serving()

    async def perform(self, effect: Effect) -> Sequence[Event | Blob]:
        with self._resources.repairing_on_failure():
            result = await self._perform(effect)
        await self._resources.traffic.record()
        return result

    async def _perform(self, effect: Effect) -> Sequence[Event | Blob]:
        match effect:
            case StoreBase():
                await self._resources.store_base()
                return []
            case Prepare():
                async with report_slow_commands(partial(self._report_underway, effect.workspace_id)):
                    return [await self._prepare(effect)]
            case Release():
                await self._release(effect.workspace_id)
                return []
            case Call() if effect.use.tool == "WebFetch":
                state, permissions = self._context.state(), self._resources.permissions
                count = partial(self._resources.traffic.count, Origin(effect.sandbox, "web_fetch", effect.use.task_id))
                return await web_fetch.run(effect.use, state, permissions, count, self._log.secrets, self._pages)
            case Call() if effect.sandbox != effect.workspace_id:
                return [await self._throwaway.run(effect)]
            case Call():
                with self._resources.pace.step():
                    return await self._call(effect)
            case Check():
                async with report_slow_commands(partial(self._report_underway, effect.request.check_id)):
                    return [await self._checking.run(effect.request)]
            case Merge(request):
                await self._resources.restore(request.base, request.head, request.tree)
                merged = await merge(self._log, self._clone, request)
                known = self._context.state().can_restore(merged.tree)
                return [merged.model_copy(update={"snapshot": None}) if known else merged]
            case Deliver(request, seconds):
                await self._resources.restore(*(commit.tree for commit in request.commits))
                await self._resources.store_base()
                if self._clone.repository.hidden_future:
                    return [await asyncio.to_thread(withhold, self._clone, request, seconds)]
                if self._clone.repository.pack:
                    delivered, pack = await asyncio.to_thread(pack_delivery, self._clone, request, seconds)
                    await self._log.put(pack)
                    return [delivered]
                return [await asyncio.to_thread(deliver, self._clone, request, seconds)]
        assert_never(effect)

    async def _report_underway(self, work_id: str, command: str, seconds: float) -> None:
        await self._context.record([CommandUnderway(work_id=work_id, command=clip(command, 2000), seconds=seconds)])

    async def reset(
        self, name: str, tree: str, ask: AskForHosts | None = None, *, agent: "AgentCommand | None" = None
    ) -> None:
        """A set-up or a service that fails does not stop an agent, since its task may be to fix that."""
        state = self._context.state()
        environments = await self._resources.restore(tree)
        workspace = await self._resources.workspace(name)
        self._start_failures.pop(workspace, None)
        await environments.prepare(state.session.commands, ask)
        if state.session.workspaces[name].task_id is None:
            await workspace.reset(tree)
            return
        workspace.takes_snapshots = True
        try:
            await environments.open(workspace, tree, state.session.commands, for_agent=True, ask=ask, agent=agent)
            if (before := state.session.workspaces[name].tree) != tree:
                await self._resources.restore(before)
                await environments.catch_up(workspace, before, tree, state.session.commands)
        except NotReady as failure:
            self._start_failures[workspace] = calls.note_on_start(failure)
        if workspace.is_live:
            await missed_writes.put_back(workspace)

    async def _prepare(self, effect: Prepare) -> SandboxSpawned:
        workspace = await self._resources.workspace(effect.workspace_id)
        async with workspace.lock:
            await self.reset(effect.workspace_id, effect.tree, self._resources.permissions.ask_for_setup)
        return SandboxSpawned(
            workspace_id=effect.workspace_id,
            task_id=self._context.state().session.workspaces[effect.workspace_id].task_id,
            kind=self._resources.kind,
            branch=workspace.branch,
            tree=effect.tree,
        )

    async def _release(self, name: str) -> None:
        workspace = await self._resources.workspace(name)
        # Stopping comes before the lock, which a long command may hold.
        await workspace.stop()
        async with workspace.lock:
            await workspace.remove()

    async def _call(self, call: Call) -> Sequence[Event | Blob]:
        workspace = await self._resources.workspace(call.workspace_id)
        async with workspace.lock:
            state = self._context.state()
            recorded = state.session.workspaces[call.workspace_id]
            if objection := calls.objection(call.use, recorded):
                return [call.use.result(objection, is_error=True, tree=recorded.tree)]
            if self._outside:
                await self._outside.before_call(call.use)
            # The runner tries again when an effect fails, but a command that has begun must not run twice.
            retried = call.seq in self._begun
            if retried or not workspace.holds(recorded.tree):
                await self.reset(call.workspace_id, recorded.tree)
            if call.cut_off or (retried and call.use.tool == "Bash"):
                return [call.use.result(calls.INTERRUPTED, is_error=True, interrupted=True, tree=recorded.tree)]
            self._begun.add(call.seq)
            limits, env = self._resources.settings.limits, setup_commands.variables(state.session.commands)
            use = calls.with_current_root(call.use, state.former_roots, self._clone.repository.root)
            result, changes = await calls.run_call(use, state, workspace, self._clone, limits, workspace.environ(env))
            self._begun.remove(call.seq)
            if self._outside:
                self._outside.after_call(result)
            return await self.with_notes(use, result, changes, workspace, state)

    async def with_notes(
        self, use: ToolUse, result: ToolCompleted, changes: StepChanges, workspace: Workspace, state: State
    ) -> list[Event | Blob]:
        """Tell the agent what its sandbox lacks, and ask a person about the hosts that it was refused."""
        repository, commands = self._clone.repository, state.session.commands
        edits = calls.edit_events(use, changes.diffs)
        edited, gate = [edit.path for edit in edits], None
        notes = calls.notes_on_former_roots(use, state.former_roots, repository.root)
        notes += calls.notes_on_lock_files(edited, commands.setup, repository.folder)
        if use.tool in ("Write", "Edit") and result.snapshot and any(map(is_manifest, edited)):
            trees = result.snapshot.parent, result.snapshot.tree
            if await asyncio.to_thread(setup_commands.installs_between, self._clone, *trees, commands):
                notes.append(setup_commands.NOTE)
        elif use.tool in ("Bash", "Monitor"):
            notes += [self._start_failures.pop(workspace)] if workspace in self._start_failures else []
            notes += [calls.MOVE_INSTEAD] if calls.CROSS_DEVICE in result.output else []
            refused, command = workspace.take_refusals(), str(use.input.get("command", "(a background job)"))
            succeeded = result.exit_code == 0
            gate = self._resources.permissions.gate_for(use.task_id, refused, command, succeeded=succeeded)
            sequel = calls.ASKED if gate else calls.NO_NETWORK if repository.hidden_future else calls.NOT_ASKED
            notes += [calls.note_on_network(refused.values(), sequel)] if refused else []
        output = "\n".join([result.output, *notes])
        asked = [gate.model_copy(update={"asker": use.agent_id})] if gate else []
        return [result.model_copy(update={"output": output}), *edits, *asked, *changes.blobs]
