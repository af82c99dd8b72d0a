"""Answers a request for checks: from an earlier session's pass, or in a workspace made for it."""

import asyncio
from functools import partial

from wakeline.contracts.settings import Commands
from wakeline.contracts.workspace import (
    Analysis,
    ChecksCompleted,
    ChecksRequested,
    ChecksUnderway,
)
from wakeline.services.kit.service import Context
from wakeline.services.workspace.checks.analysers import analyse
from wakeline.services.workspace.checks.check_cache import CheckCache
from wakeline.services.workspace.checks.checker import Checker, TreeCopy, run_checks
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.environments.setup_commands import NotReady, variables
from wakeline.services.workspace.reads import Reads
from wakeline.services.workspace.session_resources import SessionResources


class Checking:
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
        environments, seconds = await self._resources.restore(), self._resources.settings.limits.check_seconds
        await environments.prepare(commands, self._resources.permissions.ask_for_setup)
        is_mixed = request.mix is not None and tree != request.mix.after
        layer = await environments.layer(tree, commands, self._resources.permissions.ask_for_setup, is_mixed=is_mixed)
        description = await environments.describe(commands, layer)
        key = description and CheckCache.key(request, description)
        if key and tree != self._resources.clone.repository.base_tree:
            # A stale pass of the base verifies nothing, so the start of a session need not wait for this.
            await asyncio.to_thread(self._passes.drop_if_older, key, environments.last_edit)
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
                checks = await run_checks(checker, TreeCopy(self._resources.clone, tree, renew), request, underway)
                if request.analyser:
                    checks = checks.model_copy(update={"analysis": await analyse(checker, request.analyser)})
                if workspace.sandbox.was_frozen:
                    return checks.model_copy(update={"frozen": True})
                was_offline = not workspace.tried_the_network
                if key and was_offline and description == await environments.describe(commands, layer):
                    await self._passes.note(key, checks)
                return checks
            finally:
                await workspace.remove()

    async def _tree_to_check(self, request: ChecksRequested) -> str:
        if request.mix is None:
            await self._resources.restore(request.tree)
        else:
            await self._reads.split(request.mix)
            if not await asyncio.to_thread(self._resources.clone.has, request.tree):
                raise NotReady("the change is now split in another way, so this run is not needed", "")
        return request.tree
