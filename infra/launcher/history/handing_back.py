"""When a task's files can change hands, and what is recorded when they come back. No I/O."""

from collections import Counter
from collections.abc import Iterator, Sequence

from wakeline.contracts import record
from wakeline.contracts.agent import ModelFailed, ToolCompleted
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateWithdrawn
from wakeline.contracts.model.task import SETTLED, Task
from wakeline.contracts.workspace import FileDiff, FilesEdited, Snapshot
from wakeline.services.coder import decisions as coder
from wakeline.services.conductor.state.board import Board
from wakeline.services.kit.agents.state import Agent
from wakeline.services.kit.text import one_line

MAX_PATHS = 100
MAX_DIFF_CHARS = 9900
OVERTAKEN = "Error: this call was dropped, because a person has edited your files since. Their message follows."


def why_closed(board: Board, task: Task) -> str | None:
    """Why no edit can reach the task any more."""
    if task.phase in SETTLED:
        return f"{task.id} is already {task.phase}"
    if task.cancelled_by or board.session.cancelled_by:
        return f"{task.id} is cancelled"
    return "the session has ended" if board.session.ending else None


def is_at_rest(board: Board, task: Task) -> bool:
    """For a paused task of a live session. A merge that has begun goes on through a pause."""
    return task.phase != "merging" and not any(step.task_id == task.id for step in board.session.steps_under_way())


def edit_of(task: Task, snapshot: Snapshot, files: Sequence[tuple[FileDiff, str]], by: str) -> FilesEdited:
    """A file's diff is kept whole or left out, so that whatever is counted from it is right."""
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


def overtaken(history: record.History, task_id: str) -> list[Event]:
    """Ends what the coder had set out to do on the old files, which would otherwise write over the edit unread."""
    state = coder.DECIDER.fold(history)
    job = state.jobs[task_id]
    names = [*(invoked.subagent_id for invoked in job.subagents[-1:]), job.agent_id]
    dropped = [event for name in names if name in state.agents for event in _drop_step(state.agents[name])]
    questions = [gate for gate in state.session.gates.values() if (gate.kind, gate.task_id) == ("question", task_id)]
    return [*dropped, *(GateWithdrawn(gate_id=gate.gate_id) for gate in questions if dropped)]


def _only_awaits_an_answer(agent: Agent) -> bool:
    return bool(agent.open_call and agent.open_call.tool == "ask_user" and agent.answered + 1 == len(agent.calls))


def _drop_step(agent: Agent) -> Iterator[Event]:
    if request := agent.request:
        error = "The session stopped before the reply came."
        yield ModelFailed(**agent.speaker, step=request.step, model=request.model, kind="outage", error=error)
    elif not _only_awaits_an_answer(agent):
        for number, call in list(enumerate(agent.calls, 1))[agent.answered :]:
            call_id, tool = f"{agent.steps}.{number}", one_line(call.name, 64)
            yield ToolCompleted(**agent.speaker, call_id=call_id, tool=tool, output=OVERTAKEN, is_error=True)


def versions_seen(history: record.History, task: Task, events: Sequence[Event]) -> dict[str, int]:
    """Expected on the append, so that it fails if the session, the task or its agents have moved meanwhile."""
    session_id = history[-1].session_id
    versions = Counter(envelope.stream for envelope in history)
    streams = {"session", f"task/{task.id}", f"agent/{task.coder_id}", *(event.stream for event in events)}
    return {f"{session_id}/{stream}": versions[f"{session_id}/{stream}"] for stream in streams}
