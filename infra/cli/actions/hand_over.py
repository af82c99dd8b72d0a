"""`wakeline diff`, `branch`, `sign` and `shell`: ways to get at a session's work."""

import asyncio
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.cli.terminal.timeline import DIFF_STYLES
from wakeline.contracts.history import BranchQuery, DiffQuery, MakeBranches, PatchedFile, UnmergedTask
from wakeline.contracts.settings import SandboxKind
from wakeline.gateway.views.wording import counted
from wakeline.launcher import this_machine
from wakeline.launcher.stop_signals import stop_requests

INTERRUPTED = 128 + signal.SIGINT


async def diff(prefix: str | None, task_id: str | None, repo: Path | None, *, stat: bool, as_json: bool) -> None:
    """Masks the patches itself: the gateway may not know this shell's secrets, and could mask just a part of one."""
    screen, is_piped = Screen(), not (stat or as_json or sys.stdout.isatty())
    query = DiffQuery(task_id=task_id, repo=repo and str(repo.absolute()))
    async with connect() as connection:
        if (await connection.caller()).may("admin"):
            query = query.model_copy(update={"patches": "binary" if is_piped else "unmasked"})
        elif is_piped:
            screen.note("An exact patch needs an admin token. This one is masked, and may not apply.", "yellow")
        found = await connection.client.diff((await connection.find(prefix)).session_id, query)
    for task in found.unmerged:
        _show_unmerged(screen, task)
    if not found.files:
        screen.note("No file has changed.")
    elif as_json:
        for file in found.files:
            patch = {} if stat else {"patch": connection.secrets.mask(file.patch)}
            screen.json(file.model_dump(exclude={"patch"}) | patch)
    elif stat:
        _show_counts(screen, found.files)
    elif query.patches == "binary":
        sys.stdout.buffer.write(found.binary_patch)
        sys.stdout.buffer.flush()
    else:
        for line in "".join(connection.secrets.mask(file.patch) for file in found.files).removesuffix("\n").split("\n"):
            style = "bold" if line.startswith("diff ") else DIFF_STYLES.get(line[:1], "")
            screen.result(line.removesuffix("\r"), style)


def _show_unmerged(screen: Screen, task: UnmergedTask) -> None:
    if task.included:
        screen.note(f"Included, but not merged yet: {task.task_id} ({task.phase.replace('_', ' ')}).", "dim")
        return
    why = f", which conflicts in {one_line(', '.join(task.conflicts), 300)}" if task.conflicts else f" ({task.phase})"
    screen.note(f"Left out: {task.task_id}{why}. --task {task.task_id} shows its work.", "yellow")


def _show_counts(screen: Screen, files: Sequence[PatchedFile]) -> None:
    for file in files:
        counts = "binary" if file.binary else f"+{file.added} -{file.removed}"
        screen.result(f"{file.status:8} {counts:>13}  {one_line(file.path, 4096)}")
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    screen.result(f"{counted(len(files), 'file')}, +{added} -{removed}", "bold")


async def branch(prefix: str, task_id: str | None, repo: Path | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        session = await connection.find(prefix)
        session_id, is_uploaded = session.session_id, session.repository and session.repository.pack
        query = BranchQuery(task_id=task_id, repo=str(repo.absolute()) if repo and not is_uploaded else None)
        if address := connection.address:
            # The commits are signed with this shell's agent and git config, which the home's host does not have.
            request = MakeBranches(**dict(query), session_id=session_id)
            made = await this_machine.answer_here(connection.home, address, connection.secrets, request)
        else:
            made = await connection.client.make_branches(session_id, query)
        if made.packs:
            made = await this_machine.receive_branches(session, made, repo, connection.client.get_pack)
    for each in made.branches:
        if each.unsigned:
            screen.note(f"The commits of {each.branch} are not signed: {each.unsigned}", "yellow")
        if as_json:
            where = {"branch": each.branch, "commit": each.commits[-1], "repo": made.repo}
            screen.json({"session_id": session_id, **where})
        else:
            screen.note(f"The work, as it stands and unverified, is on this branch of {made.repo}:")
            screen.result(each.branch)


async def sign(prefix: str, folder: Path | None, *, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.find(prefix)
    root, branch, tip = await asyncio.to_thread(this_machine.sign_delivery, session, folder)
    if as_json:
        Screen().json({"session_id": session.session_id, "branch": branch, "commit": tip, "repo": str(root)})
    else:
        Screen().result(f"Signed {branch}, which is now at {tip[:12]}.")


async def shell(prefix: str, seq: int, words: Sequence[str], kind: SandboxKind | None, repo: Path | None) -> int:
    """One word is a line for the shell, and several are a program and its arguments."""
    command = shlex.join(words) if len(words) > 1 else next(iter(words), None)
    with stop_requests() as stop:
        running = asyncio.create_task(_run_shell(prefix, seq, command, kind, repo))
        stopped = asyncio.create_task(stop.wait())
        await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if running.cancel():
            await asyncio.wait([running])
            return INTERRUPTED
        return running.result()


async def _run_shell(prefix: str, seq: int, command: str | None, kind: SandboxKind | None, repo: Path | None) -> int:
    async with (
        connect() as connection,
        this_machine.recorded_sandboxes(connection.home, connection.host, connection.secrets, kind, repo) as sandboxes,
    ):
        return await sandboxes.shell((await connection.find(prefix)).session_id, seq, command, Screen().note)
