"""What `doctor` says of git and the sandbox and, with `--repo`, of a repository's set-up, services and tests."""

from collections.abc import AsyncIterator, Mapping, Sequence

from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.project_commands import Commands
from wakeline.event_store.client import Log
from wakeline.services.kit.git import git_problem
from wakeline.services.kit.suite_output import advice_on, likely_cause
from wakeline.services.workspace.checks.checker import Checker, TreeCopy
from wakeline.services.workspace.environments import setup_commands
from wakeline.services.workspace.environments.environments import Environments, temporary_workspace
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import sandbox_problem
from wakeline.services.workspace.workspace import Workspace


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
    async with temporary_workspace(log, clone, environ, chosen, allowed_hosts) as (environments, workspace):
        async for diagnosis in _dry_run(environments, workspace, clone, brief.commands, chosen.limits.check_seconds):
            yield diagnosis
    if not brief.commands.test:
        yield Diagnosis("no test command was found, so a plan may propose one")


async def _dry_run(
    environments: Environments, workspace: Workspace, clone: Clone, commands: Commands, seconds: int
) -> AsyncIterator[Diagnosis]:
    """Run a session's first checks, and report each stage as it ends. Sessions reuse the set-up's layer."""
    tree, stage = clone.repository.base_tree, "image"
    try:
        await environments.prepare(commands)
        stage = "set-up"
        if (layer := await environments.layer(tree, commands)) and layer.from_sources:
            yield Diagnosis("set-up: it builds or copies the project's code, so it runs again for every tree")
        elif layer:
            yield Diagnosis("set-up: kept until a lock file, or a file that it opened, changes")
        stage = "services"
        await environments.start(workspace, tree, commands, layer, for_agent=False)
    except NotReady as failure:
        yield _of_failure(stage, failure)
        return
    if workspace.launch.notes:
        yield Diagnosis("environment", notes=workspace.launch.notes)
    for name in commands.services:
        yield Diagnosis(f"service {name}")
    checker = Checker(workspace.log, workspace, setup_commands.variables(commands), seconds, commands.test_report)

    async def renew() -> None:
        await workspace.remove()
        await environments.start(workspace, tree, commands, layer, for_agent=False)

    if commands.test:
        tested = await checker.test(commands.test, TreeCopy(clone, tree, renew), [])
        for part in tested.each_part:
            yield _of_command(f"tests {part.title}", part)
    for part in (await checker.lint(commands.lint)).each_part if commands.lint else ():
        if part.cannot_run is None:
            yield _of_command(f"lint {part.title}", part)
        else:
            yield Diagnosis(f"lint {part.title}", advice=f"it cannot run, so it checks nothing: {part.cannot_run}")


def _of_failure(stage: str, failure: NotReady) -> Diagnosis:
    hosts = ", ".join(f'"{host}"' for host in failure.refused)
    allow = f"A session would ask you. To allow it always, add {hosts} to allowed_hosts in your config.toml."
    return Diagnosis(stage, str(failure), failure.printed, allow if hosts else likely_cause(failure.printed) or "")


def _of_command(subject: str, result: CommandResult) -> Diagnosis:
    counts = ", ".join(f"{count} {status}" for status, count in (result.counts or {}).items() if count)
    if result.no_tests:
        return Diagnosis(f"{subject}: no test ran, so a session cannot be verified until it adds one")
    if result.passed:
        return Diagnosis(f"{subject}: {counts or 'passed'} in {result.seconds:.1f} s")
    problem = f"cannot run: {result.cannot_run}" if result.cannot_run else counts or f"exit code {result.exit_code}"
    problem = f"timed out after {result.seconds:.0f} s" if result.timed_out else problem
    return Diagnosis(subject, problem, result.output, advice_on(result) + result.never_ran)
