"""Answers a request for checks, from the cache of earlier passes or by running them in a fresh workspace."""

import asyncio
import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

from wakeline.contracts.base import Message, digest_of
from wakeline.contracts.check_results import Analysis
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested, ChecksUnderway
from wakeline.event_store.client import Log
from wakeline.services.kit.service import Context
from wakeline.services.workspace.checks.analysers import analyse
from wakeline.services.workspace.checks.checker import Checker, TreeCopy
from wakeline.services.workspace.checks.trial import starts_on_a_few_files
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.environments.setup_commands import NotReady, variables
from wakeline.services.workspace.folders import DAY_SECONDS
from wakeline.services.workspace.reads import Reads
from wakeline.services.workspace.session_resources import SessionResources


class _Pass(Message):
    checks: ChecksCompleted
    blobs: dict[str, str]
    """The texts of the blobs that `checks` refers to, by digest, since the store may lose them."""


class CheckCache:
    """Keeps passes on disk for a day, since a test can depend on the date. A failure is never reused."""

    def __init__(self, log: Log, folder: Path) -> None:
        self._log = log
        self._folder = folder

    @staticmethod
    def key(request: ChecksRequested, environment: str) -> str:
        """The key leaves out the run's number, so that a repeated run that fails can cancel the first run's pass."""
        asked = request.model_dump(mode="json", exclude={"check_id", "run", "mix"})
        return digest_of(json.dumps([version("wakeline"), asked, environment], sort_keys=True).encode())

    def drop_if_older(self, key: str, last_edit: Callable[[], float]) -> None:
        """Drops a pass from before the user's last edit. Blocking. `last_edit` is slow, so it is called lazily."""
        with suppress(OSError):
            status = (self._folder / key).stat()
            if status.st_size and status.st_mtime <= last_edit():
                (self._folder / key).unlink()

    async def find(self, key: str, request: ChecksRequested) -> ChecksCompleted | None:
        try:
            if request.run > 1 or _is_old(self._folder / key):
                return None
            kept = _Pass.model_validate_json((self._folder / key).read_bytes())
        except (OSError, ValueError):
            return None
        for digest, text in kept.blobs.items():
            if await self._log.put_text(text) != digest:
                return None
        return kept.checks.model_copy(update={**request.subject, "cached": True})

    async def store(self, key: str, checks: ChecksCompleted, *, is_base: bool) -> None:
        """Stores a pass. A failure leaves an empty file, so that a flaky check's later pass is not stored."""
        self._folder.mkdir(parents=True, exist_ok=True)
        place = self._folder / key
        analysis = checks.analysis
        # A missing linter must not cost a run of the base's tests in each session. The key can miss its installation,
        # so a change's own checks always try it, and the tester then asks for the base again.
        lint = [part for part in checks.lint_parts if part.whole_output or not (is_base and part.cannot_run)]
        passed = all(result.passed for result in (checks.test, *lint, checks.command) if result)
        if not passed or (analysis and not analysis.is_conclusive):
            place.write_bytes(b"")
        elif not place.exists() or _is_old(place):
            digests = [checks.test.results if checks.test else None, analysis.remarks if analysis else None]
            kept = _Pass(checks=checks, blobs={each: await self._log.get_text(each) for each in digests if each})
            draft = self._folder / uuid.uuid4().hex
            draft.write_text(kept.model_dump_json(), "utf-8")
            draft.replace(place)

    def prune(self) -> None:
        for place in self._folder.glob("*"):
            with suppress(OSError):
                if _is_old(place):
                    place.unlink()


def _is_old(place: Path) -> bool:
    return time.time() - place.stat().st_mtime > DAY_SECONDS


class ChecksHandler:
    def __init__(self, context: Context[State], resources: SessionResources, passes: CheckCache, reads: Reads) -> None:
        self._context = context
        self._log = context.log
        self._resources = resources
        self._passes = passes
        self._reads = reads
        self._slots = asyncio.Semaphore(resources.settings.limits.parallel_checks)

    async def run(self, request: ChecksRequested) -> ChecksCompleted:
        commands = self._context.state().session.commands
        analyser = request.analyser and request.analyser.command
        if not (subject := request.test or request.lint or analyser or request.command or commands.setup):
            return ChecksCompleted(**request.subject, test=None, lint=None)
        try:
            if await self._would_delay_planning(request) and await self._seems_to_start(request.test, commands):
                await self._context.record([ChecksUnderway(**request.subject, is_preparing=True)])
            return await self._check_tree(request, await self._tree_to_check(request), commands)
        except NotReady as failure:
            result = failure.in_place_of(subject)
            if request.command:
                return ChecksCompleted(**request.subject, test=None, lint=None, command=result)
            if analyser:
                analysis = Analysis(result=result, broken=result.cannot_run)
                return ChecksCompleted(**request.subject, test=None, lint=None, analysis=analysis)
            return ChecksCompleted(**request.subject, test=result, lint=None)

    async def _would_delay_planning(self, request: ChecksRequested) -> bool:
        """Whether only the writing of a large tree lies between now and the first run of the tests."""
        session = self._context.state().session
        is_first = request == session.base_check and not (session.workspaces or session.start.repository.candidate)
        needs_more = session.commands.setup or session.commands.services
        return is_first and not needs_more and await asyncio.to_thread(self._resources.clone.has_large_base)

    async def _seems_to_start(self, test: str | None, commands: Commands) -> bool:
        if test is None:
            return True
        environments = await self._resources.restore()
        if not environments.provider.confined:
            return False  # A trial that is cut off could leave a lock or a server in the way of the real run.
        await environments.prepare(commands, self._resources.permissions.ask_for_setup)
        workspace = await self._resources.workspace("checks+trial")
        checker = Checker(self._log, workspace, variables(commands), self._resources.settings.limits.check_seconds)
        async with workspace.lock:
            try:
                return await starts_on_a_few_files(test, checker, self._resources.clone)
            finally:
                await self._resources.discard(workspace)

    async def _check_tree(self, request: ChecksRequested, tree: str, commands: Commands) -> ChecksCompleted:
        environments, seconds = await self._resources.restore(), self._resources.settings.limits.check_seconds
        await environments.prepare(commands, self._resources.permissions.ask_for_setup)
        is_mixed = request.mix is not None and tree != request.mix.after
        layer = await environments.layer(tree, commands, self._resources.permissions.ask_for_setup, is_mixed=is_mixed)
        description = await environments.describe(commands, layer)
        key = description and CheckCache.key(request, description)
        is_base = tree == self._resources.clone.repository.base_tree
        # A stale pass of the base verifies nothing, and a repeated run reuses none, so neither need wait for this.
        if key and request.run == 1 and not is_base:
            await asyncio.to_thread(self._passes.drop_if_older, key, environments.provider.last_edit)
        if key and (kept := await self._passes.find(key, request)):
            return kept
        workspace = await self._resources.workspace(f"checks+{request.check_id}")
        underway = partial(self._context.record, [ChecksUnderway(**request.subject)])

        async def renew() -> None:
            await workspace.remove()
            await environments.start(workspace, tree, commands, layer, for_agent=False, is_mixed=is_mixed)

        async with self._slots, workspace.lock:
            try:
                await renew()
                checker = Checker(self._log, workspace, variables(commands), seconds, commands.test_report)
                checks = await checker.run(request, TreeCopy(self._resources.clone, tree, renew), underway)
                if request.analyser:
                    checks = checks.model_copy(update={"analysis": await analyse(checker, request.analyser)})
                if request.command:
                    ran = await checker.command(request.command, self._resources.settings.limits.command_seconds)
                    checks = checks.model_copy(update={"command": ran})
                if workspace.sandbox.was_frozen:
                    return checks.model_copy(update={"frozen": True})
                if key and not workspace.tried_the_network:
                    afterwards, _ = await asyncio.gather(environments.describe(commands, layer), workspace.stop())
                    if afterwards == description:
                        await self._passes.store(key, checks, is_base=is_base)
                return checks
            finally:
                await self._resources.discard(workspace)

    async def _tree_to_check(self, request: ChecksRequested) -> str:
        if request.mix is None:
            await self._resources.restore(request.tree)
        else:
            await self._reads.split(request.mix)
            if not await asyncio.to_thread(self._resources.clone.has, request.tree):
                raise NotReady("the change is now split in another way, so this run is not needed", "")
        return request.tree
