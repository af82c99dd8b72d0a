"""Puts the workspace service on a session: performs what is due, and answers reads."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import assert_never

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.preview import FetchPreview, ListPorts, ReadPreviewBody
from wakeline.contracts.settings import Commands, Containers, Limits, Settings
from wakeline.contracts.trees import (
    BlobIds,
    BlobTexts,
    FileList,
    FileTexts,
    ListBlobs,
    ListFiles,
    ReadBlobs,
    ReadDiff,
    ReadFiles,
)
from wakeline.contracts.workspace import (
    Analysis,
    ChecksCompleted,
    ChecksRequested,
    ChecksUnderway,
    Diff,
    SandboxSpawned,
)
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.workspace import calls, folders, preparation, reading, stand_in
from wakeline.services.workspace.analysers import analyse
from wakeline.services.workspace.checks import Checker, run_checks
from wakeline.services.workspace.clone import Clone
from wakeline.services.workspace.confinement import DEFAULT_KIND, Confinement
from wakeline.services.workspace.decisions import DECIDER, Call, Check, Deliver, Effect, Merge, Prepare, Release, State
from wakeline.services.workspace.delivery import deliver, pack_delivery
from wakeline.services.workspace.environments import Ask, Environments
from wakeline.services.workspace.git import printable
from wakeline.services.workspace.kinds import open_kind
from wakeline.services.workspace.merging import merge
from wakeline.services.workspace.output import line_by_line
from wakeline.services.workspace.passes import Passes
from wakeline.services.workspace.permissions import Permissions
from wakeline.services.workspace.preparation import NotReady, variables
from wakeline.services.workspace.previews import Previews
from wakeline.services.workspace.sandbox import Sandbox
from wakeline.services.workspace.snapshots import restore_tree
from wakeline.services.workspace.tools import Answer
from wakeline.services.workspace.workspace import Workspace

MAX_DIFF_FILES = 1000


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
    session = _Session(cache, home, environ, own, context)
    bus, address = context.log.bus, context.session_id
    async with AsyncExitStack() as stack:
        stack.enter_context(folders.occupied(session.folder))
        stack.enter_context(session.keeping_stand_in)
        session.permissions.witness_open_gates()
        stack.push_async_callback(session.leave)
        await stack.enter_async_context(bus.serve(ListFiles, session.list_files, session_id=address))
        await stack.enter_async_context(bus.serve(ReadFiles, session.read_files, session_id=address))
        await stack.enter_async_context(bus.serve(ListBlobs, session.list_blobs, session_id=address))
        await stack.enter_async_context(bus.serve(ReadBlobs, session.read_blobs, session_id=address))
        await stack.enter_async_context(bus.serve(ReadDiff, session.read_diff, session_id=address))
        previews = Previews(session.live_sandbox)
        await stack.enter_async_context(bus.serve(ListPorts, previews.list_ports, session_id=address))
        await stack.enter_async_context(bus.serve(FetchPreview, previews.fetch, session_id=address))
        await stack.enter_async_context(bus.serve(ReadPreviewBody, previews.read_body, session_id=address))
        yield session.perform


class _Session:
    def __init__(
        self, cache: Path, home: Path, environ: Mapping[str, str], own: Confinement, context: Context[State]
    ) -> None:
        repository = context.state().repository
        assert repository is not None, "a session's history starts with its repository"
        self.folder = cache / "sessions" / context.session_id
        self._context = context
        self._log = context.log
        self._secrets = line_by_line(context.log.secrets)
        self._clone = Clone(cache, repository, context.state().earlier)
        self.keeping_stand_in = stand_in.keeping(cache, repository, self._settings.limits.retention_days)
        asked = self._settings
        chosen = own
        if asked.sandbox != "remote":
            chosen = Confinement(asked.sandbox, asked.limits, asked.containers, asked.visible_files)
        self._kind = chosen.kind
        self._open_kind = partial(open_kind, chosen, self._clone, environ, home)
        self._environments: Environments | None = None
        self.permissions = Permissions(context, self.folder / ".gates")
        self._passes = Passes(context.log, cache / "passes")
        self._untold: dict[Workspace, str] = {}
        self._restoring = asyncio.Lock()
        self._checking = asyncio.Semaphore(self._settings.limits.parallel_checks)
        self._workspaces: dict[str, Workspace] = {}
        self._begun: set[int] = set()

    @property
    def _settings(self) -> Settings:
        settings = self._context.state().settings
        assert settings is not None
        return settings

    async def perform(self, effect: Effect) -> Sequence[Event]:
        match effect:
            case Prepare():
                return [await self._prepare(effect)]
            case Release():
                await self._release(effect.workspace_id)
                return []
            case Call():
                return await self._call(effect)
            case Check():
                return [await self._check(effect.request)]
            case Merge(request):
                await self._restore(request.base, request.head, request.tree)
                merged = await merge(self._log, self._clone, request)
                known = self._context.state().can_make(merged.tree)
                return [merged.model_copy(update={"snapshot": None}) if known else merged]
            case Deliver(request, seconds):
                await self._restore(*(commit.tree for commit in request.commits))
                if self._clone.repository.pack:
                    delivered, pack = await asyncio.to_thread(pack_delivery, self._clone, request, seconds)
                    await self._log.put(pack)
                    return [delivered]
                return [await asyncio.to_thread(deliver, self._clone, request, seconds)]
        assert_never(effect)

    async def _restore(self, *trees: str) -> Environments:
        """The clone is made on first use, so that a failure is recorded like that of any other effect."""
        async with self._restoring:
            if self._environments is None:
                await stand_in.prepare_clone(self._log, self._clone)
                kind, allowed = await asyncio.to_thread(self._open_kind), self.permissions.allowed
                limits = self._settings.limits
                self._environments = Environments(self._log, self._clone, kind, self.folder, limits, allowed)
            for tree in trees:
                await restore_tree(self._log, self._clone, self._context.state().recipes, tree)
            return self._environments

    async def _workspace(self, name: str) -> Workspace:
        environments = self._environments or await self._restore()
        if name not in self._workspaces:
            self._workspaces[name] = environments.workspace(_safe(name))
        return self._workspaces[name]

    async def _reset(self, name: str, tree: str, ask: Ask | None = None) -> None:
        """A set-up or a service that fails stops no agent, since its task may be to mend that."""
        state, workspace, environments = self._context.state(), self._workspaces[name], await self._restore(tree)
        self._untold.pop(workspace, None)
        await environments.prepare(state.commands, ask)
        if state.workspaces[name].task_id is None:
            await workspace.reset(tree)
            return
        try:
            await environments.open(workspace, tree, state.commands, for_agent=True, ask=ask)
        except NotReady as failure:
            self._untold[workspace] = f"[When this sandbox started, {failure}\n{failure.printed}]"

    async def _prepare(self, effect: Prepare) -> SandboxSpawned:
        workspace = await self._workspace(effect.workspace_id)
        async with workspace.lock:
            await self._reset(effect.workspace_id, effect.tree, self.permissions.ask_for_setup)
            await asyncio.to_thread(self._clone.write_tree, effect.tree, (), workspace.branch)
        return SandboxSpawned(
            workspace_id=effect.workspace_id,
            task_id=self._context.state().workspaces[effect.workspace_id].task_id,
            kind=self._kind,
            branch=workspace.branch,
            tree=effect.tree,
        )

    async def _release(self, name: str) -> None:
        workspace = await self._workspace(name)
        # Stopping comes before the lock, which a long command may hold.
        await workspace.stop()
        async with workspace.lock:
            await workspace.remove()

    async def _call(self, call: Call) -> Sequence[Event]:
        workspace = await self._workspace(call.workspace_id)
        async with workspace.lock:
            state = self._context.state()
            recorded = state.workspaces[call.workspace_id]
            if objection := calls.objection(call.use, recorded):
                return [calls.completed(call.use, Answer(objection, is_error=True), recorded.tree)]
            # The runner tries again when an effect fails, but a command that has begun must not run twice.
            retried = call.seq in self._begun
            if retried or not workspace.holds(recorded.tree):
                await self._reset(call.workspace_id, recorded.tree)
            if call.cut_off or (retried and call.use.tool == "Bash"):
                result = calls.completed(call.use, Answer(calls.INTERRUPTED, is_error=True), recorded.tree)
                return [result.model_copy(update={"interrupted": True})]
            self._begun.add(call.seq)
            limits, env = self._settings.limits, preparation.variables(state.commands)
            events = await calls.run_call(call.use, recorded, workspace, self._clone, self._secrets, limits, env)
            self._begun.remove(call.seq)
            events = calls.mentioning_setup(events, state.commands.setup, self._clone.repository.folder)
            return self._with_news(events, call.use, workspace) if call.use.tool in ("Bash", "Monitor") else events

    def _with_news(self, events: list[Event], use: ToolUse, workspace: Workspace) -> list[Event]:
        """Tell the agent what its sandbox lacks, and ask a person about the hosts that it was refused."""
        notes = [self._untold.pop(workspace)] if workspace in self._untold else []
        refused = workspace.take_refusals()
        command = str(use.input.get("command", "(a background job)"))
        succeeded = any(isinstance(event, ToolCompleted) and event.exit_code == 0 for event in events)
        gate = self.permissions.gate_for(use.task_id, refused, command, succeeded=succeeded)
        notes += [calls.refusal(refused.values(), asked=gate is not None)] if refused else []
        return [*calls.with_notes(events, notes), *([gate] if gate else [])]

    async def _check(self, request: ChecksRequested) -> ChecksCompleted:
        commands = self._context.state().commands
        analyser = request.analyser and request.analyser.command
        if not (subject := request.test or request.lint or analyser or commands.setup):
            return ChecksCompleted(**request.subject, test=None, lint=None)
        try:
            return await self._check_tree(request, await self._tree_to_check(request), commands)
        except NotReady as failure:
            result = failure.in_place_of(subject)
            if analyser:
                analysis = Analysis(result=result, broken=result.cannot_run)
                return ChecksCompleted(**request.subject, test=None, lint=None, analysis=analysis)
            return ChecksCompleted(**request.subject, test=result, lint=None)

    async def _check_tree(self, request: ChecksRequested, tree: str, commands: Commands) -> ChecksCompleted:
        environments, seconds = await self._restore(), self._settings.limits.check_seconds
        await environments.prepare(commands, self.permissions.ask_for_setup)
        layer = await environments.layer(tree, commands, self.permissions.ask_for_setup)
        description = await environments.describe(commands, layer)
        key = description and Passes.key(request, description)
        if key and (kept := await self._passes.find(key, request)):
            return kept
        workspace = await self._workspace(f"checks+{request.check_id}")
        underway = partial(self._context.record, [ChecksUnderway(**request.subject)])
        async with self._checking, workspace.lock:
            try:
                await workspace.remove()
                await environments.start(workspace, tree, commands, layer, for_agent=False)
                checker = Checker(self._log, workspace, variables(commands), seconds)
                checks = await run_checks(checker, request, underway)
                if request.analyser:
                    checks = checks.model_copy(update={"analysis": await analyse(checker, request.analyser)})
                if (
                    key
                    and not workspace.tried_the_network
                    and description == await environments.describe(commands, layer)
                ):
                    await self._passes.note(key, checks)
                return checks
            finally:
                await workspace.remove()

    async def _tree_to_check(self, request: ChecksRequested) -> str:
        await self._restore(request.tree)
        if request.tests_from is None:
            return request.tree
        await self._restore(request.tests_from)
        return await asyncio.to_thread(self._clone.graft, request.tree, request.tests_from, request.test_files)

    def live_sandbox(self, name: str) -> Sandbox | None:
        if self._kind == "none":
            raise Refused("unconfined", "there is no preview with --sandbox none, where the ports are the machine's")
        workspace = self._workspaces.get(name)
        return workspace.sandbox if workspace and workspace.is_live else None

    async def list_files(self, request: ListFiles) -> FileList:
        await self._restore(request.tree)
        paths = await asyncio.to_thread(self._clone.entries, request.tree)
        return FileList(paths=await self._log.put_text("".join(f"{printable(path)}\0" for path in paths)))

    async def read_files(self, request: ReadFiles) -> FileTexts:
        await self._restore(request.tree)
        return await asyncio.to_thread(
            reading.texts, self._clone, request.tree, request.paths, self._secrets, request.as_documents
        )

    async def list_blobs(self, request: ListBlobs) -> BlobIds:
        await self._restore(request.tree)
        return await asyncio.to_thread(reading.blob_ids, self._clone, request.tree, request.offset)

    async def read_blobs(self, request: ReadBlobs) -> BlobTexts:
        return await asyncio.to_thread(reading.blob_texts, self._clone, request.blobs, self._secrets)

    async def read_diff(self, request: ReadDiff) -> Diff:
        await self._restore(request.before, request.after)
        files = await asyncio.to_thread(reading.diff, self._clone, request.before, request.after, self._secrets)
        return Diff(
            files=tuple(file for file, _ in files[:MAX_DIFF_FILES]),
            file_count=len(files),
            patch=await self._log.put_text("".join(patch for _, patch in files)),
        )

    async def leave(self) -> None:
        await asyncio.gather(*(workspace.stop() for workspace in self._workspaces.values()))
        if self._environments:
            await asyncio.to_thread(self._environments.close)
        await asyncio.to_thread(self._passes.prune)
        if self._context.state().ended:
            await asyncio.to_thread(folders.remove_folder, self.folder)
        await asyncio.to_thread(folders.prune, self.folder.parent, self._settings.limits.retention_days, self.folder)


def _safe(name: str) -> str:
    """Dots can make a name that is no folder of its own, or no branch."""
    return name.replace(".", "%2E")
