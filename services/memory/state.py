"""Memory's fold of one session: what happened in each running task, and the finished tasks still to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.contracts.agent import FileEdited, ToolCompleted, ToolUse
from wakeline.contracts.base import Event, digest_of
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.conductor import TaskAssigned, TaskReturned
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.memory import (
    ExecutionDetails,
    LearningAwaited,
    LearningEnded,
    MemoryFailed,
    MemoryPreloaded,
    MemorySaved,
    PlaybookCurated,
    Shown,
    TaskRecord,
    TaskRemembered,
)
from wakeline.contracts.model.session import Session
from wakeline.contracts.model.task import SETTLED, Task
from wakeline.contracts.pairing import Work, tool_call
from wakeline.contracts.reviewer import ChecksJudged, ReviewSubmitted
from wakeline.contracts.session import SessionForked
from wakeline.services.kit.agents.state import AgentsState, evolve_agents
from wakeline.services.kit.text import clip, one_line
from wakeline.services.memory.knowledge.text_rules import task_type

KEPT_CALLS = 80
KEPT_VERDICTS = 12
KEPT_NAMES = 40


@dataclass(frozen=True)
class TaskHistory:
    """What the task's record and its reflector need, beyond what the session's model knows."""

    began: datetime
    attempt: int
    """At its last assignment."""
    work_id: str
    """The id of the event that last assigned or submitted it. A fork shares it until it does work of its own."""
    open_calls: dict[Work, str] = field(default_factory=dict)
    """Each running tool call, in a few words."""
    calls: tuple[str, ...] = ()
    """Each finished call, with its result."""
    steps: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    return_reasons: tuple[str, ...] = ()
    summary: str = ""
    shown: Shown = field(default_factory=Shown)
    lesson_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class FinishedTask:
    memory_id: str
    task: Task
    history: TaskHistory
    record: TaskRecord
    tree: str
    """The session's head when it ended."""
    is_remembered: bool = False

    @property
    def reflector_id(self) -> str:
        return f"{self.task.id}.reflector{self.history.attempt}"


@dataclass(frozen=True)
class State(AgentsState):
    SERVICE = "memory"

    histories: Mapping[str, TaskHistory] = field(default_factory=dict)
    """By the id of a running task."""
    finished: Mapping[str, FinishedTask] = field(default_factory=dict)
    """By memory id."""
    lesson_ids: Mapping[str, str] = field(default_factory=dict)
    """By agent, the id for the lesson of its latest save_memory call. A resume or a fork arrives at the same one."""
    is_awaited: bool = False
    """The session has its outcome, and waits only for memory."""


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    state = evolve_agents(state, envelope, session)
    match event := envelope.event:
        case SessionForked() | LearningEnded():
            return replace(state, finished={}, is_awaited=False)
        case LearningAwaited():
            return replace(state, is_awaited=True)
        case TaskRemembered() if done := state.finished.get(event.memory_id):
            return replace(state, finished={**state.finished, done.memory_id: replace(done, is_remembered=True)})
        case PlaybookCurated() | MemoryFailed():
            return replace(
                state, finished={key: each for key, each in state.finished.items() if key != event.memory_id}
            )
        case ToolUse(tool="save_memory"):
            state = replace(state, lesson_ids={**state.lesson_ids, event.agent_id: _memory_id(envelope.id)})
    task = session.tasks.get(getattr(event, "task_id", None) or "")
    return _evolve_task(state, envelope, task) if task else state


def _evolve_task(state: State, envelope: Envelope, task: Task) -> State:
    """A task that a sync merges again is not assigned, so it has no history and teaches nothing new."""
    history = state.histories.get(task.id)
    if isinstance(envelope.event, TaskAssigned):
        assignment = TaskHistory(envelope.time, task.attempt, envelope.id)
        history = replace(history, attempt=task.attempt, work_id=envelope.id) if history else assignment
    if history is None:
        return state
    if task.phase not in SETTLED:
        return replace(state, histories={**state.histories, task.id: _evolve_history(history, envelope, task)})
    state = replace(state, histories={key: each for key, each in state.histories.items() if key != task.id})
    if task.phase == "cancelled":
        return state
    record = _record(task, history, envelope)
    done = FinishedTask(_memory_id(history.work_id, record.outcome), task, history, record, state.session.head)
    return replace(state, finished={**state.finished, done.memory_id: done})


def _evolve_history(history: TaskHistory, envelope: Envelope, task: Task) -> TaskHistory:
    match event := envelope.event:
        case TaskSubmitted():
            return replace(history, summary=event.summary, work_id=envelope.id)
        case TaskReturned():
            reasons = (*history.return_reasons, one_line(f"Sent back ({event.cause}): {event.reasons}", 600))
            return replace(history, return_reasons=reasons[-KEPT_VERDICTS:])
        case ChecksJudged(judgement=judgement):
            return _with_verdict(history, f"Checks {'passed' if judgement.passed else 'failed'}", judgement.summary)
        case ReviewSubmitted():
            return _with_verdict(history, f"Review by the {event.stage}: {event.verdict}", event.comments)
        case MemorySaved():
            return replace(history, lesson_ids=_with(history.lesson_ids, event.memory_id))
    return _after_coder_event(history, event) if getattr(event, "agent_id", None) in task.coders else history


def _after_coder_event(history: TaskHistory, event: Event) -> TaskHistory:
    match event:
        case MemoryPreloaded(shown=shown):
            both = {name: tuple(dict.fromkeys((*ids, *getattr(shown, name)))) for name, ids in history.shown}
            return replace(history, shown=Shown(**both))
        case ToolUse():
            subject = one_line(str(event.input.get("file_path") or next(iter(event.input.values()), "")), 150)
            steps = _with(history.steps, f"Run {subject}") if event.tool == "Bash" else history.steps
            calls = {**history.open_calls, tool_call(event): f"{event.tool}({subject})"}
            return replace(history, open_calls=calls, steps=steps, tools=_with(history.tools, event.tool))
        case ToolCompleted():
            went_wrong = event.is_error or bool(event.exit_code)
            result = "failed: " + " ".join(clip(event.output, 400).split()) if went_wrong else "ok"
            calls = dict(history.open_calls)
            call = f"{calls.pop(tool_call(event), event.tool)} -> {result}"
            return replace(history, open_calls=calls, calls=(*history.calls, call)[-KEPT_CALLS:])
        case FileEdited(path=path):
            return replace(history, files=_with(history.files, path), steps=_with(history.steps, f"Change {path}"))
    return history


def _with_verdict(history: TaskHistory, verdict: str, words: str) -> TaskHistory:
    return replace(history, verdicts=(*history.verdicts, f"{verdict}. {clip(words, 1500)}")[-KEPT_VERDICTS:])


def _with(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return names if name in names or len(names) >= KEPT_NAMES else (*names, name)


def _record(task: Task, history: TaskHistory, last: Envelope) -> TaskRecord:
    failure = [one_line(f"Failed: {task.note}", 600)] if task.phase == "failed" else []
    details = ExecutionDetails(
        tools_used=history.tools,
        files_modified=history.files,
        duration_seconds=max(round((last.time - history.began).total_seconds()), 0),
        retry_count=task.returns,
        steps=history.steps,
        errors=(*history.return_reasons, *failure),
    )
    return TaskRecord(
        task_id=f"{last.session_id}.{task.id}",
        description=clip(f"{task.spec.title}\n\n{task.spec.description}".strip(), 10_000),
        task_type=task_type(task.spec.title, task.spec.kind),
        agent_id=task.agent_id,
        outcome="failure" if failure else "success",
        learnings=clip(history.summary, 4000),
        details=details,
    )


def _memory_id(*parts: str) -> str:
    return "m" + digest_of("\0".join(parts).encode())[:15]
