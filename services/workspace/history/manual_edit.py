"""A manual edit: a person takes a paused task's files as a folder, and their changes are recorded when they resume."""

import asyncio
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from wakeline.contracts import record
from wakeline.contracts.agent import ModelFailed, ToolCompleted
from wakeline.contracts.base import Event, Message, ObjectId, Refused
from wakeline.contracts.conductor import GateWithdrawn
from wakeline.contracts.gateway import Recorded, SessionView, Steering
from wakeline.contracts.model.fold import evolve, fold
from wakeline.contracts.model.session import UNOPENED, Session, check_ours
from wakeline.contracts.model.task import SETTLED, Task
from wakeline.contracts.workspace import FileDiff, FilesEdited, Snapshot
from wakeline.event_store.client import Log
from wakeline.event_store.retry import poll
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.state import AgentsState, evolve_agents
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.git import queries
from wakeline.services.workspace.git.relocation import usable_root
from wakeline.services.workspace.history.edit_folder import store_edit, write_folder
from wakeline.services.workspace.history.recorded_trees import RecordedTrees, change_of

SOURCE = "person"
METADATA_SUFFIX = ".loan.json"
"""The suffix of the file beside each folder that holds its `ManualEdit`. Existing homes have it under this name."""
POLL_SECONDS = 0.5
NAMES_SHOWN = 10
MAX_PATHS = 100
MAX_DIFF_CHARS = 9900
DROPPED = "Error: this call was dropped, because a person has edited your files since. A note on that follows."


class ManualEdit(Message):
    """A folder that a person is editing. Moving it away, or deleting it, gives up the edit."""

    task_id: str
    workspace_id: str
    tree: ObjectId
    """What the folder held when it was made."""
    folder: Path

    def close(self, *, keep_folder: bool) -> None:
        # The metadata goes first. While it exists, a half-removed folder would look like an edit that deletes files.
        _metadata_file(self.folder).unlink(missing_ok=True)
        if not keep_folder:
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):
                self.folder.parent.rmdir()


def open_edits(session_folder: Path) -> list[ManualEdit]:
    edits = []
    for file in sorted(session_folder.glob(f"*{METADATA_SUFFIX}")):
        if (folder := file.with_name(file.name.removesuffix(METADATA_SUFFIX))).is_dir():
            try:
                edits.append(ManualEdit(**json.loads(file.read_bytes()), folder=folder))
            except (OSError, ValueError, TypeError) as error:
                raise Refused("damaged", f"{file} cannot be read; move {folder} away to go on without it") from error
    return edits


class SteeringClient(Protocol):
    async def session(self, session_id: str) -> SessionView: ...
    async def pause(self, session_id: str, steering: Steering) -> Recorded: ...


@dataclass(frozen=True)
class ManualEditor:
    """Starts and finishes one person's manual edits of one session."""

    log: Log
    cache: Path
    session_folder: Path
    client: SteeringClient
    session_id: str
    by: str
    inform: Callable[[str], None]
    warn: Callable[[str], None]

    async def start(self, task_id: str) -> tuple[Path | None, int]:
        """Pause the task, and give its folder, if it can have one, with the `seq` that the session has reached."""
        history, session = await self._wait_until_idle(task_id)
        task, seq = session.tasks[task_id], history[-1].seq
        edits = [edit for edit in open_edits(self.session_folder) if edit.task_id == task_id]
        if why := _why_closed(session, task):
            raise Refused("conflict", why + "".join(f"; your copy stays in {edit.folder}" for edit in edits))
        folder = next((edit.folder for edit in edits if edit.workspace_id == task.workspace_id), None)
        if not task.workspace_id:
            self.inform(f"{task_id} has not started, so it has no files to take over.")
        elif not session.settings.can_be_steered:
            self.inform("There is no folder: in the whole edit mode, the next try would write over your edit.")
        elif folder is None:
            folder, tree = _unused_folder(self.session_folder, task_id), session.tree_of(task)
            withheld = await write_folder(RecordedTrees(self.log, self.cache, history), tree, folder)
            edit = ManualEdit(task_id=task_id, workspace_id=task.workspace_id, tree=tree, folder=folder)
            _metadata_file(folder).write_text(edit.model_dump_json(exclude={"folder"}), encoding="utf-8")
            if withheld:
                self.warn(f"Left out, as git or an editor could run or follow them: {_names(withheld)}")
        return folder, seq

    async def finish(self, edit: ManualEdit, repo: str | None) -> None:
        """Record the edit. Its folder is removed only once all that the person put in it is in the log."""
        try:
            await poll(partial(self._try_to_finish, edit, repo), every=POLL_SECONDS)
        except Refused as refused:
            advice = f"It stays in {edit.folder}: mend it, or move it away, and resume again"
            detail = f"your edit of {edit.task_id} was not recorded: {refused.detail}. {advice}"
            raise Refused(refused.code, detail) from refused

    async def _try_to_finish(self, edit: ManualEdit, repo: str | None) -> bool:
        """Gives False, to be tried again, if the session recorded other events before the edit could be appended."""
        history, session = await self._wait_until_idle(edit.task_id)
        trees = RecordedTrees(self.log, self.cache, history, await usable_root(self.log, self.cache, history, repo))
        task = session.tasks[edit.task_id]
        if (why := _why_closed(session, task)) or task.workspace_id != edit.workspace_id:
            why = why or f"{task.id} has a new coder and a new workspace"
            self.warn(f"Nothing is handed back, as {why}. Your copy stays in {edit.folder}")
            edit.close(keep_folder=True)
            return True
        snapshot, ignored = await store_edit(self.log, trees, edit.folder, edit.tree, change_of(session, task)[1])
        if snapshot:
            files = await asyncio.to_thread(queries.diff, trees.clone, snapshot.parent, snapshot.tree, self.log.secrets)
            events = [*dropped_calls(history, task.id), files_edited(task, snapshot, files, self.by)]
            expected = _expected_versions(history, task, events)
            if not await self.log.try_append(self.session_id, SOURCE, events, expected=expected):
                return False
            self.inform(f"{task.id}: recorded your edit of {_names([file.path for file, _ in files])}")
        if ignored:
            self.warn(f"Ignored files are not handed back, and stay in {edit.folder}: {_names(ignored)}")
        edit.close(keep_folder=bool(ignored))
        return True

    async def _wait_until_idle(self, task_id: str) -> tuple[record.History, Session]:
        """Pause a running task, and wait for its step to end. A merge that has begun goes on through a pause."""
        has_announced = False
        while True:
            view = await self.client.session(self.session_id)
            check_ours(self.session_id, view.status)
            history = await self.log.history(self.session_id)
            session = fold(history)
            task = session.task(task_id)
            is_stopped = view.status != "running" and (session.claim or session.start).epoch == view.epoch
            if is_stopped or _why_closed(session, task):
                return history, session
            if not session.pause_of(task_id):
                await self._pause(task_id)
            elif task.phase != "merging" and all(step.task_id != task_id for step in session.steps_under_way()):
                return history, session
            else:
                if not has_announced:
                    self.inform(f"{task_id} is paused. Waiting for its current step to end.")
                has_announced = True
                await asyncio.sleep(POLL_SECONDS)

    async def _pause(self, task_id: str) -> None:
        try:
            await self.client.pause(self.session_id, Steering(task_id=task_id, by=self.by))
        except Refused as refused:
            # The session has just stopped, or the task has just ended. The next look shows which.
            if refused.code != "conflict":
                raise


def files_edited(task: Task, snapshot: Snapshot, files: Sequence[tuple[FileDiff, str]], by: str) -> FilesEdited:
    """The event for an edit. Each file's diff is kept whole or left out, so that its line counts stay right."""
    patches, room = [], MAX_DIFF_CHARS
    for _, patch in files:
        if len(patch) <= room:
            patches.append(patch)
            room -= len(patch)
    left_out = len(files) - len(patches)
    heading = f"[Too long to show: the diffs of {left_out:,} of the {len(files):,} files.]\n" if left_out else ""
    return FilesEdited(
        task_id=task.id,
        workspace_id=task.workspace_id,
        snapshot=snapshot,
        paths=tuple(file.path for file, _ in files[:MAX_PATHS]),
        diff=heading + "".join(patches),
        by=by,
    )


class _Coders(AgentsState):
    SERVICE = "coder"


def dropped_calls(history: record.History, task_id: str) -> list[Event]:
    """Ends the calls that the coder planned on the old files, which would otherwise write over the edit unread."""
    coders, session = _Coders(), UNOPENED
    for envelope in history:
        session = evolve(session, envelope)
        coders = evolve_agents(coders, envelope, session)
    task = session.tasks[task_id]
    names = dict.fromkeys([task.coders[-1], task.agent_id])  # Its latest subagent comes first.
    dropped = [event for name in names if name in coders.agents for event in _drop_step(coders.agents[name])]
    questions = [gate for gate in session.gates_of(task_id) if gate.kind == "question" and dropped]
    return [*dropped, *(GateWithdrawn(gate_id=gate.gate_id) for gate in questions)]


def _drop_step(agent: Agent) -> Iterator[Event]:
    """Events that fail an agent's open model request or tool calls. A question that is its last call stays open."""
    if request := agent.request:
        error = "The session stopped before the reply came."
        yield ModelFailed(**agent.ids, step=request.step, model=request.model, kind="outage", error=error)
    elif not (agent.open_call and agent.open_call.tool == "ask_user" and agent.answered + 1 == len(agent.calls)):
        for number, call in list(enumerate(agent.calls, 1))[agent.answered :]:
            call_id, tool = f"{agent.steps}.{number}", one_line(call.name, 64)
            yield ToolCompleted(**agent.ids, call_id=call_id, tool=tool, output=DROPPED, is_error=True)


def _expected_versions(history: record.History, task: Task, events: Sequence[Event]) -> dict[str, int]:
    """Stream versions that make the append fail if the session, the task or its agents have new events."""
    session_id = history[-1].session_id
    versions = Counter(envelope.stream for envelope in history)
    streams = {"session", f"task/{task.id}", f"agent/{task.coder_id}", *(event.stream for event in events)}
    return {f"{session_id}/{stream}": versions[f"{session_id}/{stream}"] for stream in streams}


def _why_closed(session: Session, task: Task) -> str | None:
    """Why the task can no longer be edited, or None if it can."""
    if task.phase in SETTLED:
        return f"{task.id} is already {task.phase}"
    if task.cancelled_by or session.cancelled_by:
        return f"{task.id} is cancelled"
    return "the session has ended" if session.ending else None


def _unused_folder(session_folder: Path, task_id: str) -> Path:
    """A path for a task's edit. A folder that an earlier edit left behind is never used again."""
    name = quote(task_id, safe="").replace(".", "%2E")
    folders = (session_folder / (name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists() and not _metadata_file(folder).exists())


def _metadata_file(folder: Path) -> Path:
    return folder.with_name(folder.name + METADATA_SUFFIX)


def _names(paths: Sequence[str]) -> str:
    more = f", and {len(paths) - NAMES_SHOWN:,} more" if len(paths) > NAMES_SHOWN else ""
    return one_line(", ".join(paths[:NAMES_SHOWN]), 1000) + more
