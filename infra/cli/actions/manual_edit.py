"""Lends a paused task's files to a person, and records what they made of them."""

import asyncio
from collections.abc import Sequence

from wakeline.cli.connection import Connection, person
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import Steering
from wakeline.contracts.model.session import check_ours
from wakeline.event_store.client import Log
from wakeline.launcher.history import handing_back
from wakeline.launcher.history.progress import Progress
from wakeline.launcher.loans import Loan, free_folder, loans_of
from wakeline.services.workspace.git import reading
from wakeline.services.workspace.git.locating import usable_root
from wakeline.services.workspace.history import manual_edit
from wakeline.services.workspace.history.recorded_trees import RecordedTrees

SOURCE = "person"
POLL_SECONDS = 0.5
NAMES_SHOWN = 10


async def take_over(connection: Connection, session_id: str, task_id: str, *, as_json: bool) -> None:
    screen = Screen()
    check_ours(session_id, (await connection.find(session_id)).status)
    async with connection.log() as log:
        history, progress = await _bring_to_rest(connection, log, session_id, task_id)
        task = progress.task(task_id)
        loans = [loan for loan in loans_of(connection.home, session_id) if loan.task_id == task_id]
        if why := handing_back.why_closed(progress.board, task):
            raise Refused("conflict", why + "".join(f"; your copy stays in {loan.folder}" for loan in loans))
        loan = next((loan for loan in loans if loan.workspace_id == task.workspace_id), None)
        if not task.workspace_id:
            screen.note(f"{task_id} has not started, so it has no files to take over.")
        elif not progress.board.session.settings.can_be_steered:
            screen.note("There is no folder: in the whole edit mode, the next try would write over your edit.")
        elif loan is None:
            folder, tree = free_folder(connection.home, session_id, task_id), progress.change(task)[1]
            withheld = await manual_edit.lend(RecordedTrees(log, connection.home.cache, history), tree, folder)
            loan = Loan(
                session_id=session_id, task_id=task_id, workspace_id=task.workspace_id, tree=tree, folder=folder
            )
            loan.save()
            if withheld:
                screen.note(f"Left out, as git or an editor could run or follow them: {_names(withheld)}", "yellow")
    if as_json:
        folder_name = str(loan.folder) if loan else None
        screen.json({"session_id": session_id, "seq": history[-1].seq, "task_id": task_id, "folder": folder_name})
    elif loan:
        screen.note(f"Edit the files of {task_id} in this folder, then run: wakeline resume {session_id}")
        screen.result(str(loan.folder))


async def hand_back(connection: Connection, loans: Sequence[Loan], repo: str | None) -> None:
    """A folder is removed only once all that a person put in it is in the log."""
    async with connection.log() as log:
        for loan in loans:
            try:
                while not await _try_hand_back(connection, log, loan, repo):
                    await asyncio.sleep(POLL_SECONDS)
            except Refused as refused:
                advice = f"It stays in {loan.folder}: mend it, or move it away, and resume again"
                detail = f"your edit of {loan.task_id} was not recorded: {refused.detail}. {advice}"
                raise Refused(refused.code, detail) from refused


async def _try_hand_back(connection: Connection, log: Log, loan: Loan, repo: str | None) -> bool:
    """False if the session moved before the edit was stored."""
    screen = Screen()
    history, progress = await _bring_to_rest(connection, log, loan.session_id, loan.task_id)
    root = await usable_root(log, connection.home.cache, history, repo)
    task, past = progress.task(loan.task_id), RecordedTrees(log, connection.home.cache, history, root=root)
    why = handing_back.why_closed(progress.board, task)
    if why or task.workspace_id != loan.workspace_id:
        why = why or f"{task.id} has a new coder and a new workspace"
        screen.note(f"Nothing is handed back, as {why}. Your copy stays in {loan.folder}", "yellow")
        loan.close(keep_folder=True)
        return True
    snapshot, ignored = await manual_edit.take_back(log, past, loan.folder, loan.tree, progress.change(task)[1])
    if snapshot:
        secrets = log.secrets
        files = await asyncio.to_thread(reading.diff, past.clone, snapshot.parent, snapshot.tree, secrets)
        edit = handing_back.edit_of(task, snapshot, files, person())
        events = [*handing_back.overtaken(history, task.id), edit]
        expected = handing_back.versions_seen(history, task, events)
        try:
            await log.append(loan.session_id, SOURCE, events, expected=expected)
        except Refused as refused:
            if refused.code == "conflict":
                return False
            raise
        screen.note(f"{task.id}: recorded your edit of {_names([file.path for file, _ in files])}")
    if ignored:
        screen.note(f"Ignored files are not handed back, and stay in {loan.folder}: {_names(ignored)}", "yellow")
    loan.close(keep_folder=bool(ignored))
    return True


async def _bring_to_rest(
    connection: Connection, log: Log, session_id: str, task_id: str
) -> tuple[record.History, Progress]:
    """Pause a live task, and wait for its step to end. Nothing moves in a session that has stopped."""
    has_said = False
    while True:
        session = await connection.find(session_id)
        history = await log.history(session_id)
        progress = Progress.of(history, "taken over")
        board, task = progress.board, progress.task(task_id)
        is_stopped = session.status != "running" and (board.session.claim or board.session.start).epoch == session.epoch
        if is_stopped or handing_back.why_closed(board, task):
            return history, progress
        if not board.session.pause_of(task_id):
            await _pause(connection, session_id, task_id)
        elif handing_back.is_at_rest(board, task):
            return history, progress
        else:
            if not has_said:
                Screen().note(f"{task_id} is paused. Waiting for its current step to end.")
            has_said = True
            await asyncio.sleep(POLL_SECONDS)


async def _pause(connection: Connection, session_id: str, task_id: str) -> None:
    try:
        await connection.client.pause(session_id, Steering(task_id=task_id, by=person()))
    except Refused as refused:
        # The session has just stopped, or the task has just ended. The next look shows which.
        if refused.code != "conflict":
            raise


def _names(paths: Sequence[str]) -> str:
    more = f", and {len(paths) - NAMES_SHOWN:,} more" if len(paths) > NAMES_SHOWN else ""
    return one_line(", ".join(paths[:NAMES_SHOWN]), 1000) + more
