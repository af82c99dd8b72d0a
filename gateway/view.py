"""A session as people see it: a pure fold over its events."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeVar

from wakeline.contracts import agent, conductor
from wakeline.contracts.base import Event, Message
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import AgentView, SessionSummary, SessionView, Spend, TaskView
from wakeline.contracts.session import (
    CancelRequested,
    Claim,
    PauseLifted,
    PauseRequested,
    RunImported,
    SessionEnded,
    SessionForked,
    SessionStarted,
    SessionSuspended,
)

Summary = TypeVar("Summary", bound=SessionSummary)
Part = TypeVar("Part", bound=Message)

ACTIVITY_CHARS = 200
TELLING_INPUTS = ("command", "file_path", "pattern", "query", "description", "question", "id")


def begin(first: Envelope) -> SessionSummary:
    event = first.event
    if isinstance(event, RunImported):
        return SessionSummary(
            session_id=first.session_id,
            goal=event.goal,
            started=first.time,
            status="imported",
            imported_from=event.agent,
        )
    if not isinstance(event, SessionStarted | SessionForked):
        raise ValueError(f"a session cannot begin with {first.type}")
    return SessionSummary(
        session_id=first.session_id,
        goal=event.goal,
        repository=event.repository,
        started=first.time,
        worker=event.worker,
        epoch=event.epoch,
        parent_id=event.parent_id if isinstance(event, SessionForked) else None,
    )


def fold(first: Envelope, rest: Iterable[Envelope]) -> SessionView:
    return reduce(evolve, rest, SessionView(**dict(begin(first)), seq=first.seq))


def evolve(view: SessionView, envelope: Envelope) -> SessionView:
    event = envelope.event
    agents = _agents(view.agents, event)
    return _with(
        evolve_life(view, envelope),
        seq=envelope.seq,
        tasks=_tasks(view.tasks, envelope),
        agents=_idle(agents) if view.status == "imported" else agents,
        gates=_gates(view.gates, event),
        pauses=_pauses(view.pauses, event),
        spend=_spend(view.spend, event),
    )


def evolve_life(session: Summary, envelope: Envelope) -> Summary:
    if session.status == "imported":
        return session
    match event := envelope.event:
        case SessionForked():
            return _with(session, **dict(begin(envelope)))
        case Claim():
            return _with(session, status="running", suspension=None, worker=event.worker, epoch=event.epoch)
        case SessionSuspended() if session.ending is None:
            return _with(session, status="waiting", suspension=event)
        case SessionEnded():
            return _with(session, status="ended", suspension=None, ending=event)
    return session


def interrupted(session: Summary) -> Summary:
    if isinstance(session, SessionView):
        return _with(session, status="interrupted", agents=_idle(session.agents))
    return _with(session, status="interrupted")


def describe_call(call: agent.ToolUse) -> str:
    subject = next((str(call.input[name]) for name in TELLING_INPUTS if name in call.input), "")
    return " ".join(f"{call.tool} {subject[:ACTIVITY_CHARS]}".split())


def _tasks(tasks: tuple[TaskView, ...], envelope: Envelope) -> tuple[TaskView, ...]:
    event, session_id = envelope.event, envelope.session_id
    if isinstance(event, conductor.TaskCreated):
        created = TaskView(
            **event.spec.model_dump(exclude={"id"}),
            **_names(session_id, event.task_id),
            created=envelope.time,
            updated=envelope.time,
        )
        return (*(task for task in tasks if task.task_id != event.task_id), created)
    if isinstance(event, SessionForked):
        return tuple(_with(task, **_names(session_id, task.task_id), spend=Spend()) for task in tasks)
    task_id = getattr(event, "task_id", None)
    return tuple(_timed(task, envelope) if task.task_id == task_id else task for task in tasks)


def _names(session_id: str, task_id: str) -> dict[str, Any]:
    return {"id": f"{session_id}.{task_id}", "session_id": session_id, "task_id": task_id}


def _timed(task: TaskView, envelope: Envelope) -> TaskView:
    after = _task(task, envelope.event)
    return after if after.phase == task.phase else _with(after, updated=envelope.time)


def _task(task: TaskView, event: Event) -> TaskView:
    match event:
        case conductor.TaskAssigned():
            return _with(task, phase="coding", model=event.model, workspace_id=event.workspace_id)
        case CancelRequested():
            return _with(task, cancelled_by=event.by)
        case conductor.TaskMoved():
            return _with(task, phase=event.phase, note="")
        case conductor.TaskReturned():
            return _with(task, phase="coding", reworks=task.reworks + 1, note=event.reasons)
        case conductor.TaskCompleted():
            return _with(task, phase="done", note="")
        case conductor.TaskFailed():
            return _with(task, phase="failed", note=event.reason)
        case conductor.TaskCancelled():
            return _with(task, phase="cancelled", note=event.reason)
        case agent.ModelReplied():
            return _with(task, steps=task.steps + (event.role == "coder"), spend=_spend(task.spend, event))
    return task


def _agents(agents: tuple[AgentView, ...], event: Event) -> tuple[AgentView, ...]:
    activity: str | None
    match event:
        case agent.AgentStarted():
            started = AgentView(agent_id=event.agent_id, task_id=event.task_id, role=event.role, model=event.model)
            return (*(one for one in agents if one.agent_id != event.agent_id), started)
        case SessionSuspended() | SessionEnded() | Claim():
            return _idle(agents)
        case conductor.TaskFailed() | conductor.TaskCancelled() | conductor.TaskCompleted():
            return tuple(_with(one, activity=None) if one.task_id == event.task_id else one for one in agents)
        case agent.ModelRequested():
            activity = "thinking"
        case agent.ToolUse():
            activity = describe_call(event)
        case agent.ModelReplied() | agent.ModelFailed() | agent.ToolCompleted():
            activity = None
        case _:
            return agents
    return tuple(_with(one, activity=activity) if one.agent_id == event.agent_id else one for one in agents)


def _idle(agents: tuple[AgentView, ...]) -> tuple[AgentView, ...]:
    return tuple(_with(one, activity=None) for one in agents)


def _gates(gates: tuple[conductor.GateOpened, ...], event: Event) -> tuple[conductor.GateOpened, ...]:
    match event:
        case conductor.GateOpened():
            return (*gates, event)
        case conductor.GateAnswered() | conductor.GateWithdrawn():
            return tuple(gate for gate in gates if gate.gate_id != event.gate_id)
        case SessionEnded():
            return ()
    return gates


def _pauses(pauses: tuple[PauseRequested, ...], event: Event) -> tuple[PauseRequested, ...]:
    match event:
        case PauseRequested():
            return (*pauses, event)
        case PauseLifted():
            return tuple(pause for pause in pauses if event.task_id not in (None, pause.task_id))
        case Claim() | SessionEnded():
            return ()
    return pauses


def _spend(spend: Spend, event: Event) -> Spend:
    if isinstance(event, SessionForked):
        return Spend()
    return _plus(spend, event) if isinstance(event, agent.ModelReplied) else spend


def _plus(spend: Spend, reply: agent.ModelReplied) -> Spend:
    known = round(spend.known_cost_usd + (reply.cost_usd or 0), 12)
    return Spend(
        model_calls=spend.model_calls + 1,
        input_tokens=spend.input_tokens + reply.usage.input_tokens,
        output_tokens=spend.output_tokens + reply.usage.output_tokens,
        cost_usd=None if spend.cost_usd is None or reply.cost_usd is None else known,
        known_cost_usd=known,
    )


def _with(part: Part, **changes: Any) -> Part:
    return part.model_copy(update=changes)
