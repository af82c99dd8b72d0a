"""`doctor --repo`: a repository's set-up, services and tests in the sandbox, and what to do about a failure."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.contracts.workspace import CommandResult
from wakeline.launcher.config import load_config
from wakeline.launcher.wiring import brief_of, with_secrets
from wakeline.services.kit.suite_output import advice_on, likely_cause
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.environments.preparation import NotReady
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.history.dry_run import Stage, rehearse


@dataclass(frozen=True)
class Finding:
    subject: str
    problem: str | None = None
    output: str = ""
    advice: str = ""
    notes: Sequence[str] = ()


async def examine(folder: Path) -> AsyncIterator[Finding]:
    repository = await asyncio.to_thread(inspect_repository, folder, None)
    async with connect() as connection, connection.log() as log:
        config = load_config(connection.home, repository)
        clone = Clone(connection.home.cache.resolve(), repository)
        brief = await brief_of(clone, config.commands(None), log.secrets)
        commands = brief.commands
        left_out = f"; {len(repository.uncommitted)} uncommitted paths are left out" if repository.uncommitted else ""
        yield Finding(f"repository {repository.root} at {repository.base_name}{left_out}", notes=brief.reasons)
        chosen = with_secrets(connection.home, config.confinement())
        async for stage in rehearse(log, clone, commands, os.environ, chosen, config.allowed_hosts):
            yield _finding(stage)
        if not commands.test:
            yield Finding("no test command was found, so a plan may propose one")


def _finding(stage: Stage) -> Finding:
    match result := stage.result:
        case Layer(from_sources=True):
            return Finding(f"{stage.name}: it builds or copies the project's code, so it runs again for every tree")
        case Layer():
            return Finding(f"{stage.name}: kept until a lock file, or a file that it opened, changes")
        case NotReady() if result.refused:
            hosts = ", ".join(f'"{host}"' for host in result.refused)
            advice = f"A session would ask you. To allow it always, add {hosts} to allowed_hosts in your config.toml."
            return Finding(stage.name, str(result), result.printed, advice if "allow-list" in str(result) else "")
        case NotReady():
            return Finding(stage.name, str(result), result.printed, likely_cause(result.printed) or "")
        case CommandResult(cannot_run=str(cause)) if stage.name == "lint":
            return Finding(f"lint {result.title}", advice=f"it cannot run, so it checks nothing: {cause}")
        case CommandResult():
            return _of_command(f"{stage.name} {result.title}", result)
        case None:
            return Finding(stage.name, notes=stage.notes)


def _of_command(subject: str, result: CommandResult) -> Finding:
    counts = ", ".join(f"{count} {status}" for status, count in (result.counts or {}).items() if count)
    if result.no_tests:
        return Finding(f"{subject}: no test ran, so a session cannot be verified until it adds one")
    if result.passed:
        return Finding(f"{subject}: {counts or 'passed'} in {result.seconds:.1f} s")
    problem = f"cannot run: {result.cannot_run}" if result.cannot_run else counts or f"exit code {result.exit_code}"
    problem = f"timed out after {result.seconds:.0f} s" if result.timed_out else problem
    return Finding(subject, problem, result.output, advice_on(result) + result.never_ran)
