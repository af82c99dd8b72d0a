"""`wakeline replay`, `blame` and `bisect`: ways to look at a session's earlier steps."""

import json
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal import timeline
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.cli.terminal.timeline import show_step, show_verdicts
from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.settings import SandboxKind
from wakeline.contracts.workspace import CommandResult
from wakeline.launcher import this_machine


async def replay(prefix: str, until: int | None, task_id: str | None, agent_id: str | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        history = await connection.client.history((await connection.find(prefix)).session_id)
    events = list(record.with_tasks(history))
    record.require("task", task_id, [task for _, task in events])
    record.require("agent", agent_id, [envelope.data.get("agent_id") for envelope in history])
    for envelope, task in events:
        if until is not None and envelope.seq > until:
            break
        if task_id not in (None, task) or agent_id not in (None, envelope.data.get("agent_id")):
            continue
        if as_json:
            screen.json(envelope.model_dump(mode="json"))
        else:
            timeline.show(screen, envelope, task)


async def request(prefix: str, seq: int, *, as_json: bool) -> None:
    async with connect() as connection:
        sent = await connection.client.model_request((await connection.find(prefix)).session_id, seq)
    print(json.dumps(sent.model_dump(mode="json"), indent=None if as_json else 2))


async def check(prefix: str, until: int | None, *, as_json: bool) -> int:
    screen = Screen()
    async with connect() as connection:
        result = await connection.client.check_replay((await connection.find(prefix)).session_id, until)
    if as_json:
        screen.json(result.model_dump(mode="json"))
    elif found := result.divergence:
        screen.result(f"The first divergence is at seq {found.seq}, in the {found.service} service.", "bold red")
        screen.result(f"  recorded: {found.recorded}\n  today:    {found.today}")
    else:
        screen.result(f"No divergence in {result.events:,} events: today's code decides as was recorded.", "green")
    return 1 if result.divergence else 0


async def blame(place: str, repo: Path, rev: str | None, *, as_json: bool) -> int:
    file, _, number = place.rpartition(":")
    if not file or not (number.isascii() and number.isdigit() and len(number) < 12 and int(number) > 0):
        raise Refused("invalid", f"{place[:200]!r} is not FILE:LINE, such as src/cart.py:12")
    async with connect() as connection:
        found = await this_machine.blame(connection.client, connection.secrets, repo, file, int(number), rev)
    screen = Screen()
    if as_json:
        step = found.step.model_dump(mode="json") if found.step else {}
        screen.json({"found": bool(step)} | found.model_dump(mode="json", exclude={"step"}) | step)
        return 0 if step else 1
    if found.rev != (rev or "HEAD"):
        words = "HEAD has no such line by Wakeline, so this is the newest delivered branch with the file."
        screen.result(words, "yellow")
    screen.result(f"{found.file}:{found.line} at {found.rev}", "bold")
    timeline.show_text(screen, found.text)
    if found.step is None:
        screen.result(one_line(found.reason or "", 1000))
        return 1
    screen.result(f"Commit:    {found.commit[:12]}, delivered by session {found.delivered_by}")
    show_step(screen, found.step, found.file)
    show_verdicts(screen, found.reviews, found.approvals)
    return 0


async def bisect(
    prefix: str,
    command: str,
    task_id: str | None,
    kind: SandboxKind | None,
    repo: Path | None,
    *,
    every: bool,
    as_json: bool,
) -> int:
    screen = Screen()
    if not command.strip():
        raise Refused("invalid", "--test is empty; give a command that fails on the broken code")

    def show_run(seq: int, result: CommandResult) -> None:
        screen.note(f"seq {seq}: {_ending(result)}", "dim")

    async with (
        connect() as connection,
        this_machine.recorded_sandboxes(connection.home, connection.host, connection.secrets, kind, repo) as sandboxes,
    ):
        session_id = (await connection.find(prefix)).session_id
        found = await sandboxes.bisect(session_id, command, show_run, task_id=task_id, every=every)
    _show_bisection(screen, found, as_json=as_json)
    if found.is_rolled_back:
        screen.note("The guardian rolled this step back, so it is not in the work that was kept.", "yellow")
    return 0 if found.step else 1


def _show_bisection(screen: Screen, found: "this_machine.Bisection", *, as_json: bool) -> None:
    step, result = found.step, found.result
    if as_json:
        ran = result.model_dump(include={"exit_code", "timed_out", "output"}) if result else {}
        summary = {"outcome": found.outcome, "is_first": found.is_first, "runs": found.runs, "seq": None}
        screen.json(summary | ran | (step.model_dump(mode="json") if step else {}))
    elif result is None:
        screen.result("Nothing fails: the command passes on the base and on every snapshot.")
    elif step is None:
        screen.result(f"The command already {_ending(result)} before the first step, so no step broke it.")
        timeline.show_text(screen, result.output)
    else:
        screen.result(f"The command {_ending(result)} after seq {step.seq}, and passes just before it.", "bold")
        timeline.show_text(screen, result.output)
        show_step(screen, step)
        if not found.is_first:
            screen.result("Not every earlier step was tried. --every would also find a break that was repaired.", "dim")


def _ending(result: CommandResult) -> str:
    if result.passed:
        return "passes"
    return "times out" if result.timed_out else f"exits with {result.exit_code}"
