"""`wakeline replay`, `checkout`, `blame` and `bisect`: ways to look at a session's earlier steps."""

import json
import os
import shutil
import tarfile
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import IO

from wakeline.cli.connection import connect
from wakeline.cli.terminal import timeline
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.cli.terminal.timeline import show_step, show_verdicts
from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.history import ArchiveQuery, FilesAtEvent, ReadFilesAtEvent
from wakeline.contracts.settings import SandboxKind
from wakeline.gateway.views.standing import cancelled_sessions
from wakeline.launcher import this_machine

INCOMPLETE = 1


async def replay(prefix: str, until: int | None, task_id: str | None, agent_id: str | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        history = await connection.client.history((await connection.find(prefix)).session_id)
    events, cancelled = list(record.with_tasks(history)), cancelled_sessions(history)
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
            timeline.show(screen, envelope, task, cancelled)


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


async def checkout(prefix: str, seq: int, folder: Path, repo: Path | None, *, as_json: bool) -> int:
    _require_room(folder)
    query = ArchiveQuery(at=seq, repo=repo and str(repo.absolute()), masked=False)
    async with connect() as connection:
        session_id = (await connection.find(prefix)).session_id
        if address := connection.address:
            # Sending a large tree over the bus and through the gateway would double the command's CPU time.
            request = ReadFilesAtEvent(session_id=session_id, at=seq, repo=query.repo, as_archive=True)
            archive = await this_machine.answer_here(connection.home, address, connection.secrets, request)
        else:
            await connection.client.archive(session_id, query, archive := tempfile.TemporaryFile())  # noqa: SIM115
    try:
        with archive:
            files = unpack(archive, folder)
    except (OSError, ValueError, tarfile.TarError) as error:
        raise Refused("setup", f"cannot write to {folder}: {error}") from error
    for file in files.missing:
        result = "it is left out" if file.is_left_out else "it holds what the purge left"
        complain(f"{file.cause}, and your repository no longer has it, so {result}")
    if as_json:
        Screen().json({"session_id": session_id, "seq": seq, "tree": files.tree, "folder": str(folder.absolute())})
    else:
        Screen().result(f"Wrote {files.description}, as it was after event {seq}, to {folder}")
    return INCOMPLETE if any(file.is_left_out for file in files.missing) else 0


def unpack(archive: IO[bytes], folder: Path) -> FilesAtEvent:
    """Fill an empty folder. A link may point anywhere, so links are made last, and nothing is written through one.

    `tarfile`'s own filters would refuse such links, and Python 3.11.2 does not have them.
    """
    links: dict[str, str] = {}
    make_folder = cache(partial(os.makedirs, exist_ok=True))
    archive.seek(0)
    with tarfile.open(fileobj=archive, mode="r:") as tar:
        about = FilesAtEvent.model_validate_json(tar.pax_headers.get("comment", ""), extra="ignore")
        make_folder(folder)
        for member in tar:
            if member.name.startswith("/") or ".." in member.name.split("/"):
                raise ValueError(f"the archive has a path that leads out of it: {member.name!r}")
            if ".git" in member.name.lower().split("/"):
                continue  # git checks out no such path either, since it would obey a config there.
            path = f"{folder}/{member.name}"
            make_folder(path if member.isdir() else path.rpartition("/")[0])
            if member.issym():
                links[path] = member.linkname
            elif member.isreg() and not member.issparse() and (content := tar.extractfile(member)):
                mode = 0o777 if member.mode & 0o100 else 0o666
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                    shutil.copyfileobj(content, file)
            elif not member.isdir():
                raise ValueError(f"the archive has a kind of file that git cannot hold: {member.name!r}")
    for path, target in links.items():
        Path(path).symlink_to(target)
    return about


def _require_room(folder: Path) -> None:
    try:
        if os.path.lexists(folder) and any(folder.iterdir()):
            raise Refused("conflict", f"{folder} is not empty; name a new or empty folder")
    except OSError as error:
        raise Refused("invalid", f"cannot use {folder} as a folder: {error.strerror}") from error
