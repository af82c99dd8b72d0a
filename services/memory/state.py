"""Memory's fold of one session: what happened in each running task, and the finished tasks still to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.contracts.agent import AgentStarted, FileEdited, ToolCompleted, ToolUse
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
from wakeline.contracts.session import SessionForked
from wakeline.services.kit.agents.state import AgentsState, evolve_agents
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.text import clip, one_line, subject_of
from wakeline.services.memory.knowledge.text_rules import task_type
from wakeline.services.memory.occasions import CommandErrors, correction

KEPT_CALLS = 80
KEPT_SETBACKS = 12
KEPT_NAMES = 40
MAX_REFLECTED = 12
"""How many of a session's tasks its one reflection covers."""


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
    occasions: tuple[str, ...] = ()
    """What happened that is worth a reflection, a sentence each."""
    warnings: tuple[str, ...] = ()
    """Those of them that other tasks could meet too. What was said to steer this one's coder is for it alone."""
    errors: CommandErrors = field(default_factory=CommandErrors)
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
    is_instructive: bool
    """It is to be reflected on."""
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
    reflections: Mapping[str, tuple[FinishedTask, ...]] = field(default_factory=dict)
    """By reflector, the tasks that it was shown."""
    unclaimed: tuple[str, ...] = ()
    """People's corrections of the whole session. The next task to end takes them as its own."""
    lesson_ids: Mapping[str, str] = field(default_factory=dict)
    """By agent, the id for the lesson of its latest save_memory call. A resume or a fork arrives at the same one."""
    is_awaited: bool = False
    """The session has its outcome, and waits only for memory."""

    @property
    def instructive(self) -> tuple[FinishedTask, ...]:
        """The tasks that wait for a reflector."""
        return tuple(each for each in self.finished.values() if each.is_instructive and not self.reflector_of(each))

    @property
    def warnings(self) -> list[str]:
        """For the session's later tasks, which start before the reflector has made bullets of them. Newest first."""
        merged = (each for each in self.instructive if each.record.outcome == "success")
        return [f"{each.task.id}: {text}" for each in merged for text in each.history.warnings][::-1]

    def reflector_of(self, done: FinishedTask) -> str | None:
        shown = self.reflections.items()
        return next((name for name, tasks in shown if any(each.memory_id == done.memory_id for each in tasks)), None)


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    state = evolve_agents(state, envelope, session)
    match event := envelope.event:
        case SessionForked() | LearningEnded():
            return replace(state, finished={}, reflections={}, is_awaited=False)
        case AgentStarted(role="memory"):
            own = tuple(each for each in state.finished.values() if each.reflector_id == event.agent_id)
            shown = own if event.task_id else state.instructive
            return replace(state, reflections={**state.reflections, event.agent_id: shown})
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
    if said := correction(event, session):
        state = _corrected(state, task, said)
    return _evolve_task(state, envelope, task) if task else state


def _corrected(state: State, task: Task | None, said: str) -> State:
    if task and (history := state.histories.get(task.id)):
        return replace(state, histories={**state.histories, task.id: _with_occasions(history, said)})
    return state if task and task.phase in SETTLED else replace(state, unclaimed=(*state.unclaimed, said))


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
    record, history = _record(task, history, envelope), _with_occasions(history, *state.unclaimed)
    memory_id = _memory_id(history.work_id, record.outcome)
    is_instructive = bool(history.occasions) and len(state.instructive) < MAX_REFLECTED
    done = FinishedTask(memory_id, task, history, record, state.session.head, is_instructive)
    return replace(state, finished={**state.finished, memory_id: done}, unclaimed=())


def _evolve_history(history: TaskHistory, envelope: Envelope, task: Task) -> TaskHistory:
    match event := envelope.event:
        case TaskSubmitted():
            return replace(history, summary=event.summary, work_id=envelope.id)
        case TaskReturned():
            reasons = (*history.return_reasons, one_line(f"Sent back ({event.cause}): {event.reasons}", 600))
            history = replace(history, return_reasons=reasons[-KEPT_SETBACKS:])
            return _with_warning(history, reasons[-1]) if event.cause in ("peer", "planner") else history
        case MemorySaved():
            return replace(history, lesson_ids=_with(history.lesson_ids, event.memory_id))
    return _after_coder_event(history, event) if getattr(event, "agent_id", None) in task.coders else history


def _after_coder_event(history: TaskHistory, event: Event) -> TaskHistory:
    match event:
        case MemoryPreloaded(shown=shown):
            both = {name: tuple(dict.fromkeys((*ids, *getattr(shown, name)))) for name, ids in history.shown}
            return replace(history, shown=Shown(**both))
        case ToolUse():
            subject = subject_of(event.input, 150)
            steps = _with(history.steps, f"Run {subject}") if event.tool == "Bash" else history.steps
            calls = {**history.open_calls, tool_call(event): f"{event.tool}({subject})"}
            tools, errors = _with(history.tools, event.tool), history.errors.after_use(event)
            return replace(history, open_calls=calls, steps=steps, tools=tools, errors=errors)
        case ToolCompleted():
            went_wrong = event.is_error or bool(event.exit_code)
            result = "failed: " + " ".join(clip_output(event.output, 400).split()) if went_wrong else "ok"
            calls = dict(history.open_calls)
            call = f"{calls.pop(tool_call(event), event.tool)} -> {result}"
            errors, overcome = history.errors.after_result(event)
            history = replace(history, open_calls=calls, calls=(*history.calls, call)[-KEPT_CALLS:], errors=errors)
            return _with_warning(_with_occasions(history, overcome), overcome) if overcome else history
        case FileEdited(path=path):
            return replace(history, files=_with(history.files, path), steps=_with(history.steps, f"Change {path}"))
    return history


def _with_occasions(history: TaskHistory, *said: str) -> TaskHistory:
    return replace(history, occasions=(*history.occasions, *said)[-KEPT_SETBACKS:])


def _with_warning(history: TaskHistory, text: str) -> TaskHistory:
    return replace(history, warnings=(*history.warnings, text)[-KEPT_SETBACKS:])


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
