"""A session as people see it: a pure fold over its events."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeVar

from wakeline.contracts import agent, board, conductor, coordination, github, guardian
from wakeline.contracts.base import Event, Message, Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import AgentView, Comment, SessionSummary, SessionView, Spend, TaskView
from wakeline.contracts.oversight import Alignment, Budget, Discovery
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

SETTLED: tuple[conductor.Phase, ...] = ("done", "failed", "cancelled")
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
    return reduce(evolve, rest, _settings(SessionView(**dict(begin(first)), seq=first.seq), first.event))


def evolve(view: SessionView, envelope: Envelope) -> SessionView:
    event = envelope.event
    agents = _agents(view.agents, event)
    evolved = _with(
        evolve_life(view, envelope),
        seq=envelope.seq,
        tasks=_tasks(view.tasks, envelope),
        agents=_idle(agents) if view.status == "imported" else agents,
        gates=_gates(view.gates, event),
        pauses=_pauses(view.pauses, event),
        spend=_spend(view.spend, event),
        coherence=event if isinstance(event, coordination.CoherenceMeasured) else view.coherence,
        discoveries=_discoveries(view.discoveries, envelope),
        is_closing=_is_closing(view.is_closing, event),
    )
    return _published(_settings(evolved, event), event)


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


def discovery_of(session: SessionView, discovery_id: str) -> Discovery:
    found = {discovery.discovery_id: discovery for discovery in session.discoveries}
    if (discovery := found.get(discovery_id)) is None:
        known = ", ".join(found) or "none"
        raise Refused("not_found", f"there is no discovery {discovery_id[:100]!r}; the session has {known}")
    return discovery


def describe_call(call: agent.ToolUse) -> str:
    subject = next((str(call.input[name]) for name in TELLING_INPUTS if name in call.input), "")
    return " ".join(f"{call.tool} {subject[:ACTIVITY_CHARS]}".split())


def _tasks(tasks: tuple[TaskView, ...], envelope: Envelope) -> tuple[TaskView, ...]:
    event, session_id = envelope.event, envelope.session_id
    if isinstance(event, conductor.TaskCreated):
        created = TaskView(
            **event.spec.model_dump(exclude={"id"}),
            **_names(session_id, event.task_id),
            parent_id=event.parent_id,
            inherits=event.inherits is not None,
            related=tuple(task.task_id for task in tasks if event.task_id in task.related),
            # A task that is planned anew keeps the constraints of its id.
            constraints=next((task.constraints for task in tasks if task.task_id == event.task_id), ()),
            created=envelope.time,
            updated=envelope.time,
        )
        return (*(task for task in tasks if task.task_id != event.task_id), created)
    if isinstance(event, SessionForked):
        return tuple(_with(task, **_names(session_id, task.task_id), spend=Spend()) for task in tasks)
    if isinstance(event, board.TaskLinked | board.TaskUnlinked) and event.kind == "related":
        return tuple(_related(task, event) for task in tasks)
    task_id = getattr(event, "task_id", None)
    return tuple(_timed(task, envelope) if task.task_id == task_id else task for task in tasks)


def _related(task: TaskView, event: board.TaskLinked | board.TaskUnlinked) -> TaskView:
    if (other := {event.task_id: event.other_id, event.other_id: event.task_id}.get(task.task_id)) is None:
        return task
    rest = tuple(name for name in task.related if name != other)
    return _with(task, related=(*rest, other) if isinstance(event, board.TaskLinked) else rest)


def _names(session_id: str, task_id: str) -> dict[str, Any]:
    return {"id": f"{session_id}.{task_id}", "session_id": session_id, "task_id": task_id}


def _timed(task: TaskView, envelope: Envelope) -> TaskView:
    after = _supervised(_task(task, envelope.event), envelope)
    return after if after.phase == task.phase else _with(after, updated=envelope.time, waits_for=())


def _supervised(task: TaskView, envelope: Envelope) -> TaskView:
    match event := envelope.event:
        case conductor.TaskAssigned():
            takeovers = (*task.takeovers, event.takeover) if event.takeover else task.takeovers
            return _with(task, agent_id=event.agent_id, takeovers=takeovers, alignment=None)
        case coordination.TaskAmended():
            return _with(task, **event.spec.model_dump(exclude={"id"}))
        case board.TaskPromoted():
            return _with(task, promoted=True)
        case board.TaskCommented():
            return _with(task, comments=(*task.comments, Comment(time=envelope.time, by=event.by, text=event.text)))
        case coordination.TaskOrdered():
            return _with(task, waits_for=event.after)
        case guardian.SteeringIssued(kind="add_constraint"):
            return _with(task, constraints=(*task.constraints, event.text))
        case guardian.SteeringIssued(kind="prioritize", cause=None):
            return _with(task, priority="critical")
        case guardian.AlignmentAssessed() if event.agent_id == task.agent_id:
            alignment = Alignment(time=envelope.time, score=event.score, band=event.band, reasons=event.reasons)
            return _with(task, alignment=alignment)
    return task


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
            return _with(task, phase="cancelled", note=event.reason, duplicate_of=event.duplicate_of)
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
        case conductor.TaskAssigned():
            return tuple(_with(one, activity=None) if one.agent_id in event.retires else one for one in agents)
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


def _discoveries(found: tuple[Discovery, ...], envelope: Envelope) -> tuple[Discovery, ...]:
    match event := envelope.event:
        case coordination.DiscoveryMade():
            place = envelope.model_dump(include={"seq", "time", "session_id"})
            return (*found, Discovery.model_validate(dict(event) | place | {"status": event.disposition}))
        case coordination.DiscoveryAccepted():
            proposed = (event.discovery_id, "proposed")
            accepted = {"status": "accepted", "accepted_by": event.by}
            return tuple(_with(one, **accepted) if (one.discovery_id, one.status) == proposed else one for one in found)
        case conductor.TaskCreated(parent_id=str()):
            return tuple(_with(one, status="started") if one.discovery_id == event.task_id else one for one in found)
        case SessionForked():
            return tuple(_with(one, session_id=envelope.session_id) for one in found)
    return found


def _is_closing(was_closing: bool, event: Event) -> bool:
    match event:
        case CancelRequested(task_id=None) | conductor.DeliveryRequested():
            return True
        case SessionForked():
            return False
    return was_closing


def _settings(view: SessionView, event: Event) -> SessionView:
    match event:
        case Claim(settings=settings):
            budget = _budget(settings.budget_usd or settings.limits.usd_per_session, view.spend)
            wip = {"coding": settings.limits.parallel_tasks} | settings.limits.wip
            return _with(view, budget=budget, edit_mode=settings.edit_mode, wip=wip)
        case agent.ModelReplied() if view.budget:
            return _with(view, budget=_budget(view.budget.limit_usd, view.spend))
    return view


def _published(view: SessionView, event: Event) -> SessionView:
    match event:
        case github.PullRequestPublished():
            return _with(view, pull_request=event)
        case github.IssueFiled():
            return _with(view, issues=(*view.issues, event))
        case SessionForked():
            return _with(view, pull_request=None)
    return view


def _budget(limit: float, spend: Spend) -> Budget:
    left = None if spend.cost_usd is None else max(round(limit - spend.cost_usd, 12), 0)
    return Budget(limit_usd=limit, left_usd=left)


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
