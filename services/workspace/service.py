"""Puts the workspace service on a session: performs what is due, and answers reads."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, assert_never

from wakeline.contracts.agent import FileEdited, ToolCompleted, ToolUse
from wakeline.contracts.base import Event, Message, Request
from wakeline.contracts.preview import FetchPreview, ListPorts, ReadPreviewBody
from wakeline.contracts.progress import CommandUnderway
from wakeline.contracts.settings import Containers, Limits
from wakeline.contracts.split import SplitChange
from wakeline.contracts.trees import (
    ListBlobs,
    ListFiles,
    ReadBlobs,
    ReadDiff,
    ReadFiles,
)
from wakeline.contracts.workspace import (
    SandboxSpawned,
)
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.text import clip
from wakeline.services.workspace import folders
from wakeline.services.workspace.checks.check_cache import CheckCache
from wakeline.services.workspace.checks.handler import Checking
from wakeline.services.workspace.decisions import DECIDER, State
from wakeline.services.workspace.effects import Call, Check, Deliver, Effect, Merge, Prepare, Release, StoreBase
from wakeline.services.workspace.environments import setup_commands
from wakeline.services.workspace.environments.environments import Ask
from wakeline.services.workspace.environments.manifests.inference import is_manifest
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.folders import free_leftovers
from wakeline.services.workspace.git import uploaded_repository
from wakeline.services.workspace.git.delivery import deliver, pack_delivery
from wakeline.services.workspace.git.merges import merge
from wakeline.services.workspace.network.previews import Previews
from wakeline.services.workspace.reads import Reads
from wakeline.services.workspace.sandboxes.confinement import DEFAULT_KIND, Confinement
from wakeline.services.workspace.sandboxes.progress import report_slow_commands
from wakeline.services.workspace.session_resources import SessionResources
from wakeline.services.workspace.tools import calls
from wakeline.services.workspace.workspace import Workspace

Asked = TypeVar("Asked", bound=Request[Any])


def workspace_service(
    cache: Path, environ: Mapping[str, str], own: Confinement | None = None
) -> Service[State, Effect]:
    """`own` is the sandbox of the sessions that leave the choice to a remote workspace."""
    own = own or Confinement(DEFAULT_KIND, Limits(), Containers())
    return Service("workspace", DECIDER, partial(_attend, cache.resolve(), cache.parent.resolve(), environ, own))


@asynccontextmanager
async def _attend(
    cache: Path, home: Path, environ: Mapping[str, str], own: Confinement, context: Context[State]
) -> AsyncIterator[Perform[Effect]]:
    resources = SessionResources(cache, home, environ, own, context)
    passes = CheckCache(context.log, cache / "passes")
    reads, previews = (
        Reads(context.log, resources, lambda: context.state().session.commands),
        Previews(resources.live_sandbox),
    )

    def serve(kind: type[Asked], answer: Callable[[Asked], Awaitable[Message]]) -> AbstractAsyncContextManager[None]:
        async def answer_or_mend(request: Asked) -> Message:
            with resources.mending_on_failure():
                return await answer(request)

        return context.log.bus.serve(kind, answer_or_mend, session_id=context.session_id)

    async with AsyncExitStack() as stack:
        await asyncio.to_thread(free_leftovers, cache)
        stack.enter_context(folders.occupied(resources.folder))
        stack.enter_context(
            uploaded_repository.keeping(cache, resources.clone.repository, resources.settings.limits.retention_days)
        )
        resources.permissions.witness_open_gates()
        stack.push_async_callback(asyncio.to_thread, passes.prune)
        stack.push_async_callback(resources.leave)
        await stack.enter_async_context(serve(ListFiles, reads.list_files))
        await stack.enter_async_context(serve(ReadFiles, reads.read_files))
        await stack.enter_async_context(serve(ListBlobs, reads.list_blobs))
        await stack.enter_async_context(serve(ReadBlobs, reads.read_blobs))
        await stack.enter_async_context(serve(ReadDiff, reads.read_diff))
        await stack.enter_async_context(serve(SplitChange, reads.split))
        await stack.enter_async_context(serve(ListPorts, previews.list_ports))
        await stack.enter_async_context(serve(FetchPreview, previews.fetch))
        await stack.enter_async_context(serve(ReadPreviewBody, previews.read_body))
        yield _Performer(context, resources, Checking(context, resources, passes, reads)).perform
        await resources.store_base()


class _Performer:
    def __init__(self, context: Context[State], resources: SessionResources, checking: Checking) -> None:
        self._context = context
        self._log = context.log
        self._resources = resources
        self._clone = resources.clone
        self._checking = checking
        self._secrets = context.log.secrets
        self._untold: dict[Workspace, str] = {}
        self._begun: set[int] = set()

    async def perform(self, effect: Effect) -> Sequence[Event]:
        with self._resources.mending_on_failure():
            return await self._perform(effect)

    async def _perform(self, effect: Effect) -> Sequence[Event]:
        match effect:
            case StoreBase():
                await self._resources.store_base()
                return []
            case Prepare():
                async with report_slow_commands(partial(self._tell_underway, effect.workspace_id)):
                    return [await self._prepare(effect)]
            case Release():
                await self._release(effect.workspace_id)
                return []
            case Call():
                return await self._call(effect)
            case Check():
                async with report_slow_commands(partial(self._tell_underway, effect.request.check_id)):
                    return [await self._checking.run(effect.request)]
            case Merge(request):
                await self._resources.restore(request.base, request.head, request.tree)
                merged = await merge(self._log, self._clone, request)
                known = self._context.state().can_make(merged.tree)
                return [merged.model_copy(update={"snapshot": None}) if known else merged]
            case Deliver(request, seconds):
                await self._resources.restore(*(commit.tree for commit in request.commits))
                await self._resources.store_base()
                if self._clone.repository.pack:
                    delivered, pack = await asyncio.to_thread(pack_delivery, self._clone, request, seconds)
                    await self._log.put(pack)
                    return [delivered]
                return [await asyncio.to_thread(deliver, self._clone, request, seconds)]
        assert_never(effect)

    async def _tell_underway(self, work_id: str, command: str, seconds: float) -> None:
        await self._context.record([CommandUnderway(work_id=work_id, command=clip(command, 2000), seconds=seconds)])

    async def _reset(self, name: str, tree: str, ask: Ask | None = None) -> None:
        """A set-up or a service that fails stops no agent, since its task may be to mend that."""
        state = self._context.state()
        environments = await self._resources.restore(tree)
        workspace = await self._resources.workspace(name)
        self._untold.pop(workspace, None)
        await environments.prepare(state.session.commands, ask)
        if state.session.workspaces[name].task_id is None:
            await workspace.reset(tree)
            return
        try:
            await environments.open(workspace, tree, state.session.commands, for_agent=True, ask=ask)
            if (before := state.session.workspaces[name].tree) != tree:
                await self._resources.restore(before)
                await environments.catch_up(workspace, before, tree, state.session.commands)
        except NotReady as failure:
            self._untold[workspace] = f"[When this sandbox started, {failure}\n{failure.printed}]"

    async def _prepare(self, effect: Prepare) -> SandboxSpawned:
        workspace = await self._resources.workspace(effect.workspace_id)
        async with workspace.lock:
            await self._reset(effect.workspace_id, effect.tree, self._resources.permissions.ask_for_setup)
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

    async def _call(self, call: Call) -> Sequence[Event]:
        workspace = await self._resources.workspace(call.workspace_id)
        async with workspace.lock:
            state = self._context.state()
            recorded = state.session.workspaces[call.workspace_id]
            if objection := calls.objection(call.use, recorded):
                return [call.use.result(objection, is_error=True, tree=recorded.tree)]
            # The runner tries again when an effect fails, but a command that has begun must not run twice.
            retried = call.seq in self._begun
            if retried or not workspace.holds(recorded.tree):
                await self._reset(call.workspace_id, recorded.tree)
            if call.cut_off or (retried and call.use.tool == "Bash"):
                return [call.use.result(calls.INTERRUPTED, is_error=True, interrupted=True, tree=recorded.tree)]
            self._begun.add(call.seq)
            limits, env = self._resources.settings.limits, setup_commands.variables(state.session.commands)
            use = calls.at_todays_root(call.use, state.former_roots, self._clone.repository.root)
            events = await calls.run_call(use, state, workspace, self._clone, self._secrets, limits, env)
            self._begun.remove(call.seq)
            events = calls.with_notes(events, calls.notes(use, state.former_roots, self._clone.repository.root))
            events = calls.mentioning_setup(events, state.session.commands.setup, self._clone.repository.folder)
            if call.use.tool in ("Write", "Edit") and await self._changes_dependencies(events, recorded.tree):
                events = calls.with_notes(events, [setup_commands.NOTE])
            return self._with_news(events, call.use, workspace) if call.use.tool in ("Bash", "Monitor") else events

    async def _changes_dependencies(self, events: list[Event], before: str) -> bool:
        result, *edits = events
        assert isinstance(result, ToolCompleted)
        if not result.snapshot or not any(isinstance(each, FileEdited) and is_manifest(each.path) for each in edits):
            return False
        trees, commands = (before, result.snapshot.tree), self._context.state().session.commands
        return bool(await asyncio.to_thread(setup_commands.installs_between, self._clone, *trees, commands))

    def _with_news(self, events: list[Event], use: ToolUse, workspace: Workspace) -> list[Event]:
        """Tell the agent what its sandbox lacks, and ask a person about the hosts that it was refused."""
        notes = [self._untold.pop(workspace)] if workspace in self._untold else []
        refused = workspace.take_refusals()
        command = str(use.input.get("command", "(a background job)"))
        succeeded = any(isinstance(event, ToolCompleted) and event.exit_code == 0 for event in events)
        gate = self._resources.permissions.gate_for(use.task_id, refused, command, succeeded=succeeded)
        notes += [calls.refusal(refused.values(), asked=gate is not None)] if refused else []
        return [*calls.with_notes(events, notes), *([gate] if gate else [])]
