"""Goes back to a session's files. These need the repository and the store on this machine."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.settings import SandboxKind
from wakeline.contracts.workspace import CommandResult
from wakeline.gateway.client import Client
from wakeline.launcher.config import load_config
from wakeline.launcher.connection import connect
from wakeline.launcher.history import bisection, record, steps
from wakeline.launcher.history.blame import Authorship, Tracer
from wakeline.launcher.history.commits import Commits, Line
from wakeline.launcher.history.lineage import Lineage, Version, files_at
from wakeline.launcher.home import Home
from wakeline.launcher.terminal import findings
from wakeline.launcher.terminal.screen import Screen, one_line
from wakeline.launcher.terminal.timeline import show_text
from wakeline.services.workspace.kinds import sandbox_problem
from wakeline.services.workspace.past import Past


async def checkout(prefix: str, seq: int, folder: Path, *, as_json: bool) -> None:
    _require_room(folder)
    async with connect() as connection, connection.log() as log:
        session_id = (await connection.find(prefix)).session_id
        history = await log.history(session_id)
        tree, what = files_at(history, seq)
        await Past(log, connection.home.cache, record.through(history, seq)).write_out(tree, folder)
    if as_json:
        Screen().json({"session_id": session_id, "seq": seq, "tree": tree, "folder": str(folder.absolute())})
    else:
        Screen().result(f"Wrote {what}, as it was after event {seq}, to {folder}")


def _require_room(folder: Path) -> None:
    try:
        if os.path.lexists(folder) and any(folder.iterdir()):
            raise Refused("conflict", f"{folder} is not empty; name a new or empty folder")
    except OSError as error:
        raise Refused("invalid", f"cannot use {folder} as a folder: {error.strerror}") from error


@dataclass(frozen=True)
class _Blamed:
    rev: str
    text: str
    authorship: Authorship


async def blame(place: str, repo: Path, rev: str | None, *, as_json: bool) -> int:
    commits = Commits(repo)
    path, number = _locate(place, repo, commits.root)
    if rev is not None and commits.resolve(rev) is None:
        raise Refused("not_found", f"{rev!r} is not a branch, tag or commit of {commits.root}")
    async with connect() as connection, connection.log() as log:
        tracer = Tracer(log, connection.home.cache, commits)

        async def look(name: str) -> _Blamed | None:
            commit = commits.resolve(name)
            content = commits.content(commit, path) if commit else None
            lines = content.removesuffix(b"\n").split(b"\n") if content else []
            if commit is None or number > len(lines):
                return None
            text = connection.secrets.mask(lines[number - 1].decode(errors="replace").removesuffix("\r"))
            return _Blamed(name, text, await tracer.trace(Line(commit, path, number)))

        found = await look(rev or "HEAD")
        branch = None
        if rev is None and not (found and found.authorship.step):
            branch = await _newest_branch(connection.client, commits, path)
        if branch and (there := await look(branch)) and (there.authorship.step or not found):
            found = there
    if found is None:
        raise Refused(
            "not_found", f"there is no line {number} of {path} at {rev or 'HEAD'}{f' or {branch}' if branch else ''}"
        )
    _show_blame(found, path, number, is_fallback=found.rev == branch, as_json=as_json)
    return 0 if found.authorship.step else 1


def _locate(place: str, repo: Path, root: Path) -> tuple[str, int]:
    name, _, number = place.rpartition(":")
    if not name or not (number.isascii() and number.isdigit() and len(number) < 12 and int(number) > 0):
        raise Refused("invalid", f"{place[:200]!r} is not FILE:LINE, such as src/cart.py:12")
    given = repo / name
    path = given.parent.resolve() / given.name
    if not path.is_relative_to(root):
        raise Refused("invalid", f"{name} is outside the repository {root}")
    return path.relative_to(root).as_posix(), int(number)


async def _newest_branch(client: Client, commits: Commits, path: str) -> str | None:
    for session in await client.sessions(limit=sys.maxsize):
        ending = session.ending
        if ending and ending.branch and ending.commit and commits.resolve(ending.commit):
            tip = commits.resolve(f"refs/heads/{ending.branch}")
            if tip and commits.content(tip, path) is not None:
                return ending.branch
    return None


def _show_blame(found: _Blamed, path: str, number: int, *, is_fallback: bool, as_json: bool) -> None:
    screen, authorship = Screen(), found.authorship
    if as_json:
        place = {"file": path, "line": number, "rev": found.rev, "text": found.text}
        step = authorship.step.model_dump(mode="json") if authorship.step else {}
        screen.json(place | {"found": bool(step)} | authorship.model_dump(mode="json", exclude={"step"}) | step)
        return
    if is_fallback:
        screen.result(
            "HEAD has no such line by Wakeline, so this is the newest delivered branch with the file.", "yellow"
        )
    screen.result(f"{path}:{number} at {found.rev}", "bold")
    show_text(screen, found.text)
    if authorship.step is None:
        screen.result(one_line(authorship.reason or "", 1000))
        return
    screen.result(f"Commit:    {authorship.commit[:12]}, delivered by session {authorship.delivered_by}")
    findings.show_step(screen, authorship.step, path)
    findings.show_verdicts(screen, authorship.reviews, authorship.approvals)


async def bisect(
    prefix: str, command: str, task_id: str | None, sandbox: SandboxKind | None, *, every: bool, as_json: bool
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
        config, past = load_config(connection.home), Past(log, connection.home.cache, history)
        async with past.bench(command, config.confinement(sandbox), os.environ, config.allowed_hosts) as run:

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
    return "passes" if result.passed else "times out" if result.timed_out else f"exits with {result.exit_code}"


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
        findings.show_step(screen, step)
        if not finding.is_first:
            screen.result("Not every earlier step was tried. --every would also find a break that was repaired.", "dim")
