"""A session as people see it: a pure fold over its events."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import TypeVar

from wakeline.contracts import agent, conductor, coordination, github
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import AgentView, SessionSummary, SessionView, Spend
from wakeline.contracts.models import ModelTraits
from wakeline.contracts.oversight import Budget, Discovery
from wakeline.contracts.session import (
    CancelRequested,
    Claim,
    CommandsCorrected,
    PauseLifted,
    PauseRequested,
    ProfileChanged,
    RunImported,
    SessionEnded,
    SessionForked,
    SessionStarted,
    SessionSuspended,
)
from wakeline.gateway.views.session.commands import evolve_running
from wakeline.gateway.views.session.parts import changed, evolve_spend
from wakeline.gateway.views.session.tasks import evolve_tasks

Summary = TypeVar("Summary", bound=SessionSummary)

SETTLED: tuple[conductor.Phase, ...] = ("done", "failed", "cancelled")
THINKING = "thinking"
"""The activity of an agent that waits for its model."""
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
    images = first.event.images if isinstance(first.event, SessionStarted) else ()
    return reduce(evolve, rest, _settings(SessionView(**dict(begin(first)), seq=first.seq, images=images), first.event))


def evolve(view: SessionView, envelope: Envelope) -> SessionView:
    event = envelope.event
    agents = _agents(view.agents, event)
    evolved = changed(
        evolve_life(view, envelope),
        seq=envelope.seq,
        tasks=evolve_tasks(view.tasks, envelope),
        agents=_idle(agents) if view.status == "imported" else agents,
        running=evolve_running(view.running, envelope),
        gates=_gates(view.gates, event),
        pauses=_pauses(view.pauses, event),
        spend=evolve_spend(view.spend, event),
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
            return changed(session, **dict(begin(envelope)))
        case Claim():
            moved = changed(session, repository=session.repository and event.relocated(session.repository))
            return changed(moved, status="running", suspension=None, worker=event.worker, epoch=event.epoch)
        case SessionSuspended() if session.ending is None:
            return changed(session, status="waiting", suspension=event)
        case SessionEnded():
            return changed(session, status="ended", suspension=None, ending=event)
    return session


def interrupted(session: Summary) -> Summary:
    if isinstance(session, SessionView):
        return changed(session, status="interrupted", agents=_idle(session.agents), running=())
    return changed(session, status="interrupted")


def discovery_of(session: SessionView, discovery_id: str) -> Discovery:
    found = {discovery.discovery_id: discovery for discovery in session.discoveries}
    if (discovery := found.get(discovery_id)) is None:
        known = ", ".join(found) or "none"
        raise Refused("not_found", f"there is no discovery {discovery_id[:100]!r}; the session has {known}")
    return discovery


def describe_call(call: agent.ToolUse) -> str:
    subject = next((str(call.input[name]) for name in TELLING_INPUTS if name in call.input), "")
    return " ".join(f"{call.tool} {subject[:ACTIVITY_CHARS]}".split())


def _agents(agents: tuple[AgentView, ...], event: Event) -> tuple[AgentView, ...]:
    activity: str | None
    match event:
        case agent.AgentStarted():
            started = AgentView(agent_id=event.agent_id, task_id=event.task_id, role=event.role, model=event.model)
            return (*(one for one in agents if one.agent_id != event.agent_id), started)
        case SessionSuspended() | SessionEnded() | Claim():
            return _idle(agents)
        case conductor.TaskFailed() | conductor.TaskCancelled() | conductor.TaskCompleted():
            return tuple(changed(one, activity=None) if one.task_id == event.task_id else one for one in agents)
        case conductor.TaskAssigned():
            return tuple(changed(one, activity=None) if one.agent_id in event.retires else one for one in agents)
        case agent.ModelRequested():
            activity = THINKING
        case agent.ToolUse():
            activity = describe_call(event)
        case agent.ModelReplied() | agent.ModelFailed() | agent.ToolCompleted():
            activity = None
        case _:
            return agents
    return tuple(changed(one, activity=activity) if one.agent_id == event.agent_id else one for one in agents)


def _idle(agents: tuple[AgentView, ...]) -> tuple[AgentView, ...]:
    return tuple(changed(one, activity=None) for one in agents)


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
            return tuple(
                changed(one, **accepted) if (one.discovery_id, one.status) == proposed else one for one in found
            )
        case conductor.TaskCreated(parent_id=str()):
            return tuple(changed(one, status="started") if one.discovery_id == event.task_id else one for one in found)
        case SessionForked():
            return tuple(changed(one, session_id=envelope.session_id) for one in found)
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
            view = changed(view, corrected=())
            return changed(
                view, budget=budget, edit_mode=settings.edit_mode, wip=wip, unpriced_models=_unpriced(settings.traits)
            )
        case CommandsCorrected():
            return changed(view, corrected=event.changed)
        case ProfileChanged():
            return changed(view, unpriced_models=_unpriced(event.traits))
        case agent.ModelReplied() | agent.ModelFailed() if view.budget:
            return changed(view, budget=_budget(view.budget.limit_usd, view.spend))
    return view


def _unpriced(traits: Mapping[str, ModelTraits]) -> tuple[str, ...]:
    return tuple(model for model, its in traits.items() if not its.is_priced)


def _published(view: SessionView, event: Event) -> SessionView:
    match event:
        case github.PullRequestPublished():
            return changed(view, pull_request=event)
        case github.IssueFiled():
            return changed(view, issues=(*view.issues, event))
        case SessionForked():
            return changed(view, pull_request=None)
    return view


def _budget(limit: float, spend: Spend) -> Budget:
    left = None if spend.cost_usd is None else max(round(limit - spend.cost_usd, 12), 0)
    return Budget(limit_usd=limit, left_usd=left)
