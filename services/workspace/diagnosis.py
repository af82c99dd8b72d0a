"""What `doctor` says of git and the sandbox and, with `--repo`, of a repository's set-up, services and tests."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass

from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.settings import Commands
from wakeline.contracts.workspace import CommandResult
from wakeline.event_store.client import Log
from wakeline.services.kit.suite_output import advice_on, likely_cause
from wakeline.services.workspace.checks.checker import Checker, TreeCopy
from wakeline.services.workspace.environments import setup_commands
from wakeline.services.workspace.environments.environments import visiting
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.git.checkout import git_problem
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import sandbox_problem


@dataclass(frozen=True)
class _Stage:
    name: str
    result: Layer | CommandResult | NotReady | None = None
    notes: Sequence[str] = ()


def diagnose_programs(chosen: Confinement, configured: str) -> list[Diagnosis]:
    sandbox = "sandbox" if configured == "local" else f"sandbox ({configured})"
    return [Diagnosis("git", git_problem()), Diagnosis(sandbox, sandbox_problem(chosen))]


async def diagnose_repository(
    log: Log,
    clone: Clone,
    brief: BriefPrepared,
    environ: Mapping[str, str],
    chosen: Confinement,
    allowed_hosts: Sequence[str],
) -> AsyncIterator[Diagnosis]:
    repository = clone.repository
    left_out = f"; {len(repository.uncommitted)} uncommitted paths are left out" if repository.uncommitted else ""
    yield Diagnosis(f"repository {repository.root} at {repository.base_name}{left_out}", notes=brief.reasons)
    async for stage in _dry_run(log, clone, brief.commands, environ, chosen, allowed_hosts):
        yield _of_stage(stage)
    if not brief.commands.test:
        yield Diagnosis("no test command was found, so a plan may propose one")


def _of_stage(stage: _Stage) -> Diagnosis:
    match result := stage.result:
        case Layer(from_sources=True):
            return Diagnosis(f"{stage.name}: it builds or copies the project's code, so it runs again for every tree")
        case Layer():
            return Diagnosis(f"{stage.name}: kept until a lock file, or a file that it opened, changes")
        case NotReady() if result.refused:
            hosts = ", ".join(f'"{host}"' for host in result.refused)
            advice = f"A session would ask you. To allow it always, add {hosts} to allowed_hosts in your config.toml."
            return Diagnosis(stage.name, str(result), result.printed, advice)
        case NotReady():
            return Diagnosis(stage.name, str(result), result.printed, likely_cause(result.printed) or "")
        case CommandResult(cannot_run=str(cause)) if stage.name == "lint":
            return Diagnosis(f"lint {result.title}", advice=f"it cannot run, so it checks nothing: {cause}")
        case CommandResult():
            return _of_command(f"{stage.name} {result.title}", result)
        case None:
            return Diagnosis(stage.name, notes=stage.notes)


def _of_command(subject: str, result: CommandResult) -> Diagnosis:
    counts = ", ".join(f"{count} {status}" for status, count in (result.counts or {}).items() if count)
    if result.no_tests:
        return Diagnosis(f"{subject}: no test ran, so a session cannot be verified until it adds one")
    if result.passed:
        return Diagnosis(f"{subject}: {counts or 'passed'} in {result.seconds:.1f} s")
    problem = f"cannot run: {result.cannot_run}" if result.cannot_run else counts or f"exit code {result.exit_code}"
    problem = f"timed out after {result.seconds:.0f} s" if result.timed_out else problem
    return Diagnosis(subject, problem, result.output, advice_on(result) + result.never_ran)


async def _dry_run(
    log: Log,
    clone: Clone,
    commands: Commands,
    environ: Mapping[str, str],
    chosen: Confinement,
    allowed_hosts: Sequence[str],
) -> AsyncIterator[_Stage]:
    """Runs a session's first checks, and gives each stage as it ends. Sessions reuse the set-up's layer."""
    tree = clone.repository.base_tree
    async with visiting(log, clone, environ, chosen, allowed_hosts) as (environments, workspace):
        stage = "image"
        try:
            await environments.prepare(commands)
            stage = "set-up"
            if layer := await environments.layer(tree, commands):
                yield _Stage(stage, layer)
            stage = "services"
            await environments.start(workspace, tree, commands, layer, for_agent=False)
        except NotReady as failure:
            yield _Stage(stage, failure)
            return
        if workspace.launch.notes:
            yield _Stage("environment", notes=workspace.launch.notes)
        for name in commands.services:
            yield _Stage(f"service {name}")
        checker = Checker(
            log, workspace, setup_commands.variables(commands), chosen.limits.check_seconds, commands.test_report
        )

        async def renew() -> None:
            await workspace.remove()
            await environments.start(workspace, tree, commands, layer, for_agent=False)

        if commands.test:
            for part in (
                await checker.test(commands.test, TreeCopy(clone, tree, renew), lambda: asyncio.sleep(0))
            ).each_part:
                yield _Stage("tests", part)
        if commands.lint:
            for part in (await checker.lint(commands.lint)).each_part:
                yield _Stage("lint", part)
