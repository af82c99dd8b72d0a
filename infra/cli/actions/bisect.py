"""Finds the step that broke a command. This needs the repository and the store on this machine."""

import os
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen
from wakeline.cli.terminal.steps import show_step
from wakeline.cli.terminal.timeline import show_text
from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.settings import SandboxKind
from wakeline.contracts.workspace import CommandResult
from wakeline.launcher.config import load_config
from wakeline.launcher.history import bisection, steps
from wakeline.launcher.history.lineage import Lineage, Version
from wakeline.launcher.home import Home
from wakeline.launcher.wiring import with_secrets
from wakeline.services.workspace.git import locating
from wakeline.services.workspace.history.recorded_trees import RecordedTrees
from wakeline.services.workspace.sandboxes.choosing import sandbox_problem


async def bisect(
    prefix: str,
    command: str,
    task_id: str | None,
    sandbox: SandboxKind | None,
    repo: Path | None,
    *,
    every: bool,
    as_json: bool,
) -> int:
    screen = Screen()
    if not command.strip():
        raise Refused("invalid", "--test is empty; give a command that fails on the broken code")
    if problem := sandbox_problem(load_config(Home.from_environment()).confinement(sandbox)):
        raise Refused("setup", problem)
    async with connect() as connection, connection.log() as log:
        history = await log.history((await connection.find(prefix)).session_id)
        lineage = Lineage(history, "bisected")
        record.require("task", task_id, [task for _, task in record.with_tasks(history)])
        root = await locating.usable_root(log, connection.home.cache, history, repo)
        config, past = load_config(connection.home), RecordedTrees(log, connection.home.cache, history, root=root)
        chosen = with_secrets(connection.home, config.confinement(sandbox))
        async with past.bench(command, chosen, os.environ, config.allowed_hosts) as run:

            async def trial(version: Version) -> CommandResult:
                result = await run(version.tree)
                screen.note(f"seq {version.seq}: {_ending(result)}", "dim")
                return result

            finding = await bisection.bisect(lineage, trial, task_id=task_id, every=every)
    _show_bisection(finding, history, as_json=as_json)
    if finding.outcome == "found" and finding.version in lineage.rolled_back:
        screen.note("The guardian rolled this step back, so it is not in the work that was kept.", "yellow")
    return 0 if finding.outcome == "found" else 1


def _ending(result: CommandResult) -> str:
    if result.passed:
        return "passes"
    return "times out" if result.timed_out else f"exits with {result.exit_code}"


def _show_bisection(finding: bisection.Finding, history: record.History, *, as_json: bool) -> None:
    screen, version, result = Screen(), finding.version, finding.result
    step = steps.account_of(history, version.made_by) if version and finding.outcome == "found" else None
    if as_json:
        ran = result.model_dump(include={"exit_code", "timed_out", "output"}) if result else {}
        summary = {"outcome": finding.outcome, "is_first": finding.is_first, "runs": finding.runs, "seq": None}
        screen.json(summary | ran | (step.model_dump(mode="json") if step else {}))
    elif result is None:
        screen.result("Nothing fails: the command passes on the base and on every snapshot.")
    elif step is None:
        screen.result(f"The command already {_ending(result)} before the first step, so no step broke it.")
        show_text(screen, result.output)
    else:
        screen.result(f"The command {_ending(result)} after seq {step.seq}, and passes just before it.", "bold")
        show_text(screen, result.output)
        show_step(screen, step)
        if not finding.is_first:
            screen.result("Not every earlier step was tried. --every would also find a break that was repaired.", "dim")
