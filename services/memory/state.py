"""Memory's fold of one session: the tasks under way, and those that it has yet to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.conductor import (
    TaskAssigned,
    TaskCancelled,
    TaskCompleted,
    TaskCreated,
    TaskFailed,
    WorkspaceRequested,
)
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.memory import (
    LearningAwaited,
    LearningEnded,
    MemoryFailed,
    PlaybookCurated,
    TaskRecord,
    TaskRemembered,
)
from wakeline.contracts.model.session import Session
from wakeline.contracts.session import BaseMoved, SessionForked, SessionStarted
from wakeline.contracts.workspace import FilesEdited
from wakeline.services.kit.agents.state import AgentsState, evolve_agents
from wakeline.services.memory import trail as trails
from wakeline.services.memory.trail import Trail, short_id


@dataclass(frozen=True)
class Study:
    """A task that has its outcome."""

    memory_id: str
    trail: Trail
    record: TaskRecord
    tree: str
    """The merged work when it ended."""
    is_remembered: bool = False

    @property
    def task_id(self) -> str:
        return self.trail.assigned.task_id

    @property
    def reflector_id(self) -> str:
        return f"{self.task_id}.reflector{self.trail.assigned.attempt}"


@dataclass(frozen=True)
class State(AgentsState):
    SERVICE = "memory"

    head: str = ""
    trees: Mapping[str, str] = field(default_factory=dict)
    """What each workspace holds."""
    unstarted: frozenset[str] = frozenset()
    trails: Mapping[str, Trail] = field(default_factory=dict)
    studies: Mapping[str, Study] = field(default_factory=dict)
    saving: Mapping[str, str] = field(default_factory=dict)
    """By agent, the id for the lesson of its latest save_memory call. A resume or a fork arrives at the same one."""
    is_awaited: bool = False


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    state = evolve_agents(state, envelope, session)
    match event := envelope.event:
        case SessionStarted() | BaseMoved():
            return replace(state, head=event.repository.base_tree)
        case SessionForked():
            return replace(state, studies={}, is_awaited=False)
        case LearningAwaited():
            return replace(state, is_awaited=True)
        case LearningEnded():
            return replace(state, studies={}, is_awaited=False)
        case TaskRemembered() if study := state.studies.get(event.memory_id):
            return replace(state, studies={**state.studies, study.memory_id: replace(study, is_remembered=True)})
        case PlaybookCurated() | MemoryFailed():
            return replace(state, studies={key: each for key, each in state.studies.items() if key != event.memory_id})
        case WorkspaceRequested():
            return replace(state, trees={**state.trees, event.workspace_id: event.tree})
        case FilesEdited():
            return replace(state, trees={**state.trees, event.workspace_id: event.snapshot.tree})
        case ToolCompleted(workspace_id=str(workspace_id), tree=str(tree)):
            state = replace(state, trees={**state.trees, workspace_id: tree})
        case ToolUse(tool="save_memory"):
            state = replace(state, saving={**state.saving, event.agent_id: short_id(envelope.id)})
    return _evolve_task(state, envelope)


def _evolve_task(state: State, envelope: Envelope) -> State:
    event = envelope.event
    task_id: str = getattr(event, "task_id", None) or ""
    trail = state.trails.get(task_id)
    match event:
        case TaskCreated():
            return replace(state, unstarted=state.unstarted | {task_id})
        case TaskAssigned() if trail is None:
            trail = Trail(event, envelope.time, envelope.id)
            state = replace(state, unstarted=state.unstarted - {task_id})
        case TaskCompleted():
            return _settled(replace(state, head=event.tree), task_id, envelope, failure=None)
        case TaskFailed():
            return _settled(state, task_id, envelope, failure=event.reason)
        case TaskCancelled():
            return _without(state, task_id)
    return replace(state, trails={**state.trails, task_id: trails.follow(trail, envelope)}) if trail else state


def _settled(state: State, task_id: str, envelope: Envelope, failure: str | None) -> State:
    """A task that a sync merges again has no trail, and teaches nothing new."""
    if (trail := state.trails.get(task_id)) is None:
        return _without(state, task_id)
    record = trails.record(trail, envelope.session_id, failure, envelope.time)
    study = Study(short_id(trail.work, record.outcome), trail, record, state.head)
    return replace(_without(state, task_id), studies={**state.studies, study.memory_id: study})


def _without(state: State, task_id: str) -> State:
    others = {key: trail for key, trail in state.trails.items() if key != task_id}
    return replace(state, trails=others, unstarted=state.unstarted - {task_id})
