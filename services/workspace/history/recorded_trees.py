"""A recorded session's trees, outside any live session. Nothing here writes to the log."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.workspace import CommandResult
from wakeline.event_store.bases import imported_among
from wakeline.event_store.client import Log
from wakeline.services.kit.git import GitFailed
from wakeline.services.workspace.checks.checker import Checker
from wakeline.services.workspace.decisions import DECIDER
from wakeline.services.workspace.environments import preparation
from wakeline.services.workspace.environments.preparation import NotReady
from wakeline.services.workspace.environments.provision import Environments, visiting
from wakeline.services.workspace.git.clone import Clone, Entry
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.snapshots.bases import store_bases
from wakeline.services.workspace.snapshots.preparing import Gap, prepare_clone, refuse_to_run_with
from wakeline.services.workspace.snapshots.storage import restore_tree
from wakeline.services.workspace.workspace import Workspace


class RecordedTrees:
    def __init__(self, log: Log, cache: Path, history: Sequence[Envelope], *, root: str | None = None) -> None:
        """`root` is where the checkout is now. Only a sandbox needs one, once the base is in the store."""
        self._log = log
        self._state = DECIDER.fold(history)
        repository = self._state.session.start.repository
        self._recorded = Clone(cache.resolve(), repository, self._state.earlier)
        self.clone = Clone(cache.resolve(), repository.at(root), self._state.earlier)
        self._session_id = history[0].session_id
        self._gaps: list[Gap] | None = None

    async def restore(self, *trees: str) -> None:
        if self._gaps is None:
            await store_bases(self._log, self.clone)
            if self._recorded.path != self.clone.path and not await imported_among(self._log, [self._session_id]):
                await store_bases(self._log, self._recorded)
            self._gaps = await prepare_clone(self._log, self.clone)
        for tree in dict.fromkeys(trees):
            await restore_tree(self._log, self.clone, self._state.recipes, tree)

    async def write_out(self, tree: str, folder: Path) -> list[Gap]:
        """Gives the files that are left out, or hold what a purge left."""
        await self.restore(tree)
        entries, gaps = await asyncio.to_thread(self._entries_with_gaps, tree)
        try:
            await asyncio.to_thread(self.clone.check_out, entries, folder.absolute())
        except (OSError, GitFailed) as error:
            raise Refused("setup", f"cannot write to {folder}: {error}") from error
        return gaps

    def _entries_with_gaps(self, tree: str) -> tuple[dict[str, Entry], list[Gap]]:
        entries, met = self.clone.entries_with_submodules(tree), []
        for gap in self._gaps or ():
            if (entry := entries.get(gap.path)) and not self.clone.git.has(entry.id):
                del entries[gap.path]
                entries |= {gap.path: Entry(entry.mode, gap.stand_in)} if gap.stand_in else {}
                met.append(gap)
        return entries, met

    @asynccontextmanager
    async def sandbox(
        self, tree: str, chosen: Confinement, environ: Mapping[str, str], allowed_hosts: Sequence[str]
    ) -> AsyncIterator[tuple[Workspace, dict[str, str], NotReady | None]]:
        """A live sandbox on a tree, the variables for commands in it, and the failure of its set-up or services.

        `allowed_hosts` are today's, never the record's.
        """
        await self.restore(tree)
        commands, failure = self._state.session.commands, None
        async with self._visiting(chosen, environ, allowed_hosts) as (environments, workspace):
            try:
                await environments.open(workspace, tree, commands, for_agent=False)
            except NotReady as not_ready:
                failure = not_ready
            yield workspace, workspace.environ(preparation.variables(commands)), failure

    @asynccontextmanager
    async def bench(
        self, command: str, chosen: Confinement, environ: Mapping[str, str], allowed_hosts: Sequence[str]
    ) -> AsyncIterator[Callable[[str], Awaitable[CommandResult]]]:
        """Gives a way to run a command on a clean copy of any tree, as the session's checks were run."""
        await self.restore()
        commands, seconds = self._state.session.commands, chosen.limits.check_seconds
        async with self._visiting(chosen, environ, allowed_hosts) as (environments, workspace):
            checker = Checker(self._log, workspace, preparation.variables(commands), seconds)

            async def run(tree: str) -> CommandResult:
                await self.restore(tree)
                try:
                    await environments.open(workspace, tree, commands, for_agent=False)
                    return await checker.lint(command)
                except NotReady as failure:
                    if failure.refused:
                        # That says nothing about the tree, whose session may have been allowed the host.
                        raise Refused("setup", f"{failure} Add it to allowed_hosts in your config.toml.") from failure
                    return failure.in_place_of(command)
                finally:
                    await workspace.remove()

            yield run

    @asynccontextmanager
    async def _visiting(
        self, chosen: Confinement, environ: Mapping[str, str], allowed_hosts: Sequence[str]
    ) -> AsyncIterator[tuple[Environments, Workspace]]:
        refuse_to_run_with(self._gaps or ())
        async with visiting(self._log, self.clone, environ, chosen, allowed_hosts) as (environments, workspace):
            try:
                await environments.prepare(self._state.session.commands)
            except NotReady as failure:
                raise Refused("setup", str(failure)) from failure
            yield environments, workspace
