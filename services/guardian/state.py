"""The guardian's fold: a watch on each task that has a coder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wakeline.contracts.agent import AgentEvent
from wakeline.contracts.conductor import TaskAssigned
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.guardian import SteeringIssued, Tally, TrackRecordRead
from wakeline.services.guardian import trajectory
from wakeline.services.guardian.signals import Remit
from wakeline.services.guardian.watch import Watch, assign, evolve_watch, sighted
from wakeline.services.kit.agents.crew import Crew, evolve_crew
from wakeline.services.kit.session import Session


@dataclass(frozen=True)
class State:
    crew: Crew = field(default_factory=lambda: Crew("guardian"))
    watches: Mapping[str, Watch] = field(default_factory=dict)
    early: tuple[Envelope, ...] = ()
    """People's interventions for tasks that have yet to start."""
    issued: int = 0
    record: tuple[Tally, ...] | None = None


def evolve(state: State, envelope: Envelope) -> State:
    state = replace(state, crew=evolve_crew(state.crew, envelope))
    event = envelope.event
    task_id: str = getattr(event, "task_id", None) or ""
    if isinstance(event, TrackRecordRead):
        return replace(state, record=event.tallies)
    if isinstance(event, TaskAssigned):
        return _assigned(state, event, envelope)
    if isinstance(event, SteeringIssued):
        early = state.early if task_id in state.watches else (*state.early, envelope)
        state = replace(state, early=early, issued=state.issued + (event.cause is not None))
    if (watch := state.watches.get(task_id)) is None:
        return state
    return replace(state, watches={**state.watches, task_id: _evolve(watch, state.crew.session, envelope)})


def _assigned(state: State, assigned: TaskAssigned, envelope: Envelope) -> State:
    watch = assign(state.watches.get(assigned.task_id), assigned, envelope.time)
    for early in state.early:
        if early.data["task_id"] == assigned.task_id:
            watch = evolve_watch(watch, early.event, envelope.time)
    later = tuple(early for early in state.early if early.data["task_id"] != assigned.task_id)
    return replace(state, watches={**state.watches, assigned.task_id: watch}, early=later)


def _evolve(watch: Watch, session: Session, envelope: Envelope) -> Watch:
    event = envelope.event
    watch = evolve_watch(watch, event, envelope.time)
    coder = watch.assigned.agent_id
    if isinstance(event, AgentEvent) and (event.agent_id == coder or event.agent_id.startswith(f"{coder}.sub")):
        watch = replace(watch, trajectory=trajectory.follow(watch.trajectory, event))
    if watch.trajectory.unseen and envelope.seq == envelope.append_end:
        followed, sighting = trajectory.look(watch.trajectory, _remit(watch, session))
        watch = sighted(replace(watch, trajectory=followed), sighting, envelope.time)
    return watch


def _remit(watch: Watch, session: Session) -> Remit:
    spec, folder = watch.assigned.spec, session.start.repository.folder
    files = (*spec.files, *(f"{folder}/{path}" for path in spec.files if folder))
    text = "\n".join([spec.title, spec.description, *spec.acceptance])
    constraints = session.steerings.peoples_constraints(watch.assigned.task_id)
    return Remit(files, constraints, text, session.commands.test, session.sides)
