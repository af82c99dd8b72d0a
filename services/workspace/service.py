"""Puts the workspace service on a session: performs what is due, and answers reads."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import assert_never

from wakeline.contracts.base import Event
from wakeline.contracts.settings import Settings
from wakeline.contracts.workspace import (
    ChecksCompleted,
    ChecksRequested,
    ChecksUnderway,
    Diff,
    FileList,
    FileTexts,
    ListFiles,
    ReadDiff,
    ReadFiles,
    SandboxSpawned,
)
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.workspace import calls, folders, reading
from wakeline.services.workspace.checks import Checker
from wakeline.services.workspace.clone import Clone
from wakeline.services.workspace.decisions import DECIDER, Call, Check, Deliver, Effect, Merge, Prepare, Release, State
from wakeline.services.workspace.delivery import deliver
from wakeline.services.workspace.git import printable
from wakeline.services.workspace.merging import merge
from wakeline.services.workspace.output import line_by_line
from wakeline.services.workspace.site import Site, Surroundings
from wakeline.services.workspace.snapshots import restore_tree
from wakeline.services.workspace.tools import Answer
from wakeline.services.workspace.workspace import Workspace

MAX_DIFF_FILES = 1000


def workspace_service(cache: Path, environ: Mapping[str, str]) -> Service[State, Effect]:
    return Service("workspace", DECIDER, partial(_attend, cache.resolve(), cache.parent.resolve(), environ))


@asynccontextmanager
async def _attend(
    cache: Path, home: Path, environ: Mapping[str, str], context: Context[State]
) -> AsyncIterator[Perform[Effect]]:
    session = _Session(cache, home, environ, context)
    bus, address = context.log.bus, context.session_id
    async with AsyncExitStack() as stack:
        stack.enter_context(folders.occupied(session.folder))
        stack.push_async_callback(session.leave)
        await stack.enter_async_context(bus.serve(ListFiles, session.list_files, session_id=address))
        await stack.enter_async_context(bus.serve(ReadFiles, session.read_files, session_id=address))
        await stack.enter_async_context(bus.serve(ReadDiff, session.read_diff, session_id=address))
        yield session.perform


class _Session:
    def __init__(self, cache: Path, home: Path, environ: Mapping[str, str], context: Context[State]) -> None:
        repository = context.state().repository
        assert repository is not None, "a session's history starts with its repository"
        self.folder = cache / "sessions" / context.session_id
        self._context = context
        self._log = context.log
        self._secrets = line_by_line(context.log.secrets)
        self._clone = Clone(cache, repository)
        self._survey = partial(Surroundings.find, self._clone, environ, home)
        self._surroundings: Surroundings | None = None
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
                return [await asyncio.to_thread(deliver, self._clone, request, seconds)]
        assert_never(effect)

    async def _restore(self, *trees: str) -> Surroundings:
        """The clone is made on first use, so that a failure is recorded like that of any other effect."""
        async with self._restoring:
            if self._surroundings is None:
                await asyncio.to_thread(self._clone.prepare)
                self._surroundings = await asyncio.to_thread(self._survey)
            for tree in trees:
                await restore_tree(self._log, self._clone, self._context.state().recipes, tree)
            return self._surroundings

    async def _workspace(self, name: str) -> Workspace:
        surroundings = self._surroundings or await self._restore()
        if name not in self._workspaces:
            safe = _safe(name)
            site = Site(self.folder / safe, self._clone, surroundings, self._settings.sandbox)
            self._workspaces[name] = Workspace(self._log, self._clone, site, f"{self._context.session_id}/{safe}")
        return self._workspaces[name]

    async def _reset(self, workspace: Workspace, tree: str) -> None:
        await self._restore(tree)
        await workspace.reset(tree)

    async def _prepare(self, effect: Prepare) -> SandboxSpawned:
        workspace = await self._workspace(effect.workspace_id)
        async with workspace.lock:
            await self._reset(workspace, effect.tree)
            await asyncio.to_thread(self._clone.write_tree, effect.tree, (), workspace.branch)
        return SandboxSpawned(
            workspace_id=effect.workspace_id,
            task_id=self._context.state().workspaces[effect.workspace_id].task_id,
            kind=self._settings.sandbox,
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
                await self._reset(workspace, recorded.tree)
            if call.cut_off or (retried and call.use.tool == "Bash"):
                result = calls.completed(call.use, Answer(calls.INTERRUPTED, is_error=True), recorded.tree)
                return [result.model_copy(update={"interrupted": True})]
            self._begun.add(call.seq)
            limits, env = self._settings.limits, state.commands.env
            events = await calls.run_call(call.use, recorded, workspace, self._clone, self._secrets, limits, env)
            self._begun.remove(call.seq)
            return events

    async def _check(self, request: ChecksRequested) -> ChecksCompleted:
        if not request.test and not request.lint:
            return ChecksCompleted(**request.subject, test=None, lint=None)
        env = self._context.state().commands.env
        workspace = await self._workspace(f"checks+{request.check_id}")
        checker = Checker(self._log, workspace, env, self._settings.limits.check_seconds)
        underway = partial(self._context.record, [ChecksUnderway(**request.subject)])
        async with self._checking, workspace.lock:
            try:
                await workspace.remove()
                await workspace.reset(await self._tree_to_check(request))
                is_proof = request.purpose == "proof"
                test = await checker.test(request.test, underway, keep_going=is_proof) if request.test else None
                lint = await checker.lint(request.lint) if request.lint else None
            finally:
                await workspace.remove()
        return ChecksCompleted(**request.subject, test=test, lint=lint)

    async def _tree_to_check(self, request: ChecksRequested) -> str:
        await self._restore(request.tree)
        if request.tests_from is None:
            return request.tree
        await self._restore(request.tests_from)
        return await asyncio.to_thread(self._clone.graft, request.tree, request.tests_from, request.test_files)

    async def list_files(self, request: ListFiles) -> FileList:
        await self._restore(request.tree)
        paths = await asyncio.to_thread(self._clone.entries, request.tree)
        return FileList(paths=await self._log.put_text("".join(f"{printable(path)}\0" for path in paths)))

    async def read_files(self, request: ReadFiles) -> FileTexts:
        await self._restore(request.tree)
        return await asyncio.to_thread(reading.texts, self._clone, request.tree, request.paths, self._secrets)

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
        if self._context.state().ended:
            await asyncio.to_thread(folders.remove_folder, self.folder)
        await asyncio.to_thread(folders.prune, self.folder.parent, self._settings.limits.retention_days, self.folder)


def _safe(name: str) -> str:
    """Dots can make a name that is no folder of its own, or no branch."""
    return name.replace(".", "%2E")
