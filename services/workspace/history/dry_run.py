"""A session's first checks, stage by stage, with no session and no model."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass

from wakeline.contracts.settings import Commands
from wakeline.contracts.workspace import CommandResult
from wakeline.event_store.client import Log
from wakeline.services.workspace.checks.checker import Checker, TreeCopy
from wakeline.services.workspace.environments import preparation
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.environments.preparation import NotReady
from wakeline.services.workspace.environments.provision import visiting
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.sandboxes.confinement import Confinement


@dataclass(frozen=True)
class Stage:
    name: str
    result: Layer | CommandResult | NotReady | None = None
    notes: Sequence[str] = ()


async def rehearse(
    log: Log,
    clone: Clone,
    commands: Commands,
    environ: Mapping[str, str],
    chosen: Confinement,
    allowed_hosts: Sequence[str],
) -> AsyncIterator[Stage]:
    """Gives each stage as it ends. The layer that the set-up makes is kept for sessions."""
    tree = clone.repository.base_tree
    async with visiting(log, clone, environ, chosen, allowed_hosts) as (environments, workspace):
        stage = "image"
        try:
            await environments.prepare(commands)
            stage = "set-up"
            if layer := await environments.layer(tree, commands):
                yield Stage(stage, layer)
            stage = "services"
            await environments.start(workspace, tree, commands, layer, for_agent=False)
        except NotReady as failure:
            yield Stage(stage, failure)
            return
        if workspace.launch.notes:
            yield Stage("environment", notes=workspace.launch.notes)
        for name in commands.services:
            yield Stage(f"service {name}")
        checker = Checker(
            log, workspace, preparation.variables(commands), chosen.limits.check_seconds, commands.test_report
        )

        async def renew() -> None:
            await workspace.remove()
            await environments.start(workspace, tree, commands, layer, for_agent=False)

        if commands.test:
            for part in (
                await checker.test(commands.test, TreeCopy(clone, tree, renew), lambda: asyncio.sleep(0))
            ).each_part:
                yield Stage("tests", part)
        if commands.lint:
            for part in (await checker.lint(commands.lint)).each_part:
                yield Stage("lint", part)
