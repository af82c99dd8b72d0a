"""What the log says about a session's workspaces, and the work that is still owed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from wakeline.contracts.agent import ModelRequested, ToolCompleted, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import (
    CommandsAdopted,
    DeliveryRequested,
    GateAnswered,
    GateOpened,
    GateWithdrawn,
    MergeRequested,
    WorkspaceReleased,
    WorkspaceRequested,
)
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model.fold import adopting
from wakeline.contracts.model.session import Session
from wakeline.contracts.pairing import Work, requested
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.progress import CommandUnderway
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import (
    BaseMoved,
    Claim,
    CommandsCorrected,
    SeatTaken,
    SessionEnded,
    SessionForked,
    SessionStarted,
)
from wakeline.contracts.settings import Commands, Settings
from wakeline.contracts.workspace import (
    BranchDelivered,
    ChecksCompleted,
    ChecksRequested,
    ChecksUnderway,
    FilesEdited,
    MergePrepared,
    SandboxSpawned,
    Snapshot,
)
from wakeline.services.kit.decider import UNPAIRED, Decider
from wakeline.services.workspace.effects import Call, Check, Deliver, Effect, Merge, Prepare, Release, StoreBase
from wakeline.services.workspace.network.hosts import HostGates, echo_answers, evolve_gates
from wakeline.services.workspace.snapshots.notes import FileNotes, evolve_notes

Value = TypeVar("Value")


@dataclass(frozen=True)
class Recorded:
    """A workspace, as the log has it."""

    task_id: str | None
    tree: str
    pending: Prepare | None = None
    released: bool = False
    jobs: int = 0
    """How many background jobs were asked for, which numbers them across restarts."""


@dataclass(frozen=True)
class State:
    repository: Repository | None = None
    earlier: tuple[Repository, ...] = ()
    """The bases that `sync` moved away from. Older trees are made from them."""
    former_roots: frozenset[str] = frozenset()
    """Where the repository was before it moved. Agents' conversations still have these paths."""
    is_under_way: bool = False
    """A model has been asked under the latest claim, so storing the base no longer delays the start."""
    settings: Settings | None = None
    commands: Commands = field(default_factory=Commands)
    planned_setup: str | None = None
    """The set-up that a planner wrote for a new project."""
    briefed: bool = False
    awaits_brief: bool = False
    """The commands have been corrected, and a sandbox that started now would get the old ones."""
    ended: bool = False
    recipes: Mapping[str, Snapshot] = field(default_factory=dict)
    """By the tree that each makes."""
    workspaces: Mapping[str, Recorded] = field(default_factory=dict)
    calls: Mapping[str, Call] = field(default_factory=dict)
    """The open ones, by agent."""
    checks: Mapping[str, Check | None] = field(default_factory=dict)
    """By id. None once it has its result."""
    merges: Mapping[str, Merge] = field(default_factory=dict)
    delivery: Deliver | None = None
    files: FileNotes = field(default_factory=FileNotes)
    hosts: HostGates = field(default_factory=HostGates)
    earlier_approvals: int = 0
    """How many of the approved host gates are from before the latest claim."""
    seated: bool = False
    """A workspace process has taken its seat under the latest claim."""

    def can_make(self, tree: str) -> bool:
        return tree in self.recipes or any(base and tree == base.base_tree for base in (self.repository, *self.earlier))


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    files = evolve_notes(state.files, envelope.event)
    return _evolve(state if files is state.files else replace(state, files=files), envelope)


def _evolve(state: State, envelope: Envelope) -> State:
    match event := envelope.event:
        case SessionStarted():
            return replace(state, repository=event.repository, settings=event.settings, commands=event.commands)
        case SessionForked():
            # An open command has not run in the fork's files, and the parent's delivery is not the fork's.
            calls = {key: replace(call, cut_off=False) for key, call in state.calls.items()}
            hosts = HostGates(state.hosts.count, state.hosts.open)
            return _claimed(replace(state, calls=calls, hosts=hosts, delivery=None), event)
        case Claim():
            return _claimed(_cut_off(state), event)
        case SeatTaken(service="workspace"):
            return _cut_off(state) if state.seated else replace(state, seated=True)
        case BaseMoved() if state.repository:
            return replace(state, repository=event.repository, earlier=(*state.earlier, state.repository))
        case GateOpened() | GateAnswered() | GateWithdrawn():
            return replace(state, hosts=evolve_gates(state.hosts, event))
        case FilesEdited():
            return _edited(state, event, envelope.seq)
        case ModelRequested() if not state.is_under_way:
            return replace(state, is_under_way=True)
        case SessionEnded():
            return replace(state, ended=True)
        case BriefPrepared():
            return replace(state, commands=event.commands, briefed=True, awaits_brief=False)
        case CommandsAdopted():
            return replace(state, commands=adopting(state.commands, event), planned_setup=event.setup)
        case CommandsCorrected():
            return replace(state, awaits_brief=True, checks={})
        case WorkspaceRequested():
            return _requested(state, event, envelope.seq)
        case SandboxSpawned():
            return _spawned(state, event)
        case WorkspaceReleased() if event.workspace_id in state.workspaces:
            return _amend(state, event.workspace_id, released=True, pending=None)
        case ToolUse(workspace_id=str(workspace_id)):
            return _called(state, event, workspace_id, envelope.seq)
        case ToolCompleted():
            return _completed(state, event)
    return _evolve_requests(state, envelope)


def _evolve_requests(state: State, envelope: Envelope) -> State:
    match event := envelope.event:
        case ChecksRequested() if event.check_id not in state.checks:
            return replace(state, checks={**state.checks, event.check_id: Check(event)})
        case ChecksCompleted():
            return replace(state, checks={**state.checks, event.check_id: None})
        case MergeRequested():
            return replace(state, merges={**state.merges, _merge_key(event): Merge(event)})
        case MergePrepared():
            return _learn(replace(state, merges=_without(state.merges, _merge_key(event))), event.snapshot)
        case DeliveryRequested():
            return replace(state, delivery=Deliver(event, int(envelope.time.timestamp())))
        case BranchDelivered():
            return replace(state, delivery=None)
    return state


def due(state: State) -> list[Effect]:
    if state.awaits_brief:
        return [state.delivery] if state.delivery else []
    released = {name for name, workspace in state.workspaces.items() if workspace.released}
    # One call at a time in each workspace, so that each starts from the tree that the one before it recorded.
    calls: dict[str, Call] = {}
    for call in state.calls.values():
        if call.admitted or call.workspace_id in released:
            calls.setdefault(call.workspace_id, call)
    return [
        *(each.pending for name, each in state.workspaces.items() if each.pending and name not in calls),
        *map(Release, sorted(released)),
        *([StoreBase()] if state.is_under_way else []),
        *calls.values(),
        *(filter(None, state.checks.values()) if state.briefed else ()),
        *state.merges.values(),
        *([state.delivery] if state.delivery else []),
    ]


def _merge_key(event: MergeRequested | MergePrepared) -> str:
    return f"{event.task_id}/{event.attempt}/{event.head}"


def _claimed(state: State, claim: Claim) -> State:
    earlier = len(state.hosts.approved)
    if state.repository and (moved := claim.relocated(state.repository)).root != state.repository.root:
        roots = (state.former_roots | {state.repository.root}) - {moved.root}
        state = replace(state, repository=moved, former_roots=roots)
    state = replace(state, settings=claim.settings, ended=False, is_under_way=False)
    return replace(state, seated=False, earlier_approvals=earlier)


def _cut_off(state: State) -> State:
    """Whoever had the workspaces is gone, and may have begun any command that is open."""
    calls = {key: replace(call, cut_off=call.admitted and call.use.tool == "Bash") for key, call in state.calls.items()}
    return replace(state, calls=calls)


def _requested(state: State, event: WorkspaceRequested, seq: int) -> State:
    known = state.workspaces.get(event.workspace_id, Recorded(event.task_id, event.tree))
    asked = replace(known, task_id=event.task_id, pending=Prepare(event.workspace_id, event.tree, seq), released=False)
    return replace(state, workspaces={**state.workspaces, event.workspace_id: asked})


def _spawned(state: State, event: SandboxSpawned) -> State:
    known = state.workspaces.get(event.workspace_id)
    if known is None or known.pending is None or known.pending.tree != event.tree:
        return state
    calls = {
        agent: replace(call, admitted=True) if call.workspace_id == event.workspace_id else call
        for agent, call in state.calls.items()
    }
    return _amend(replace(state, calls=calls), event.workspace_id, tree=event.tree, pending=None)


def _called(state: State, use: ToolUse, workspace_id: str, seq: int) -> State:
    known = state.workspaces.get(workspace_id)
    if known and use.tool == "Bash" and use.input.get("run_in_background"):
        state = _amend(state, workspace_id, jobs=known.jobs + 1)
    call = Call(seq, workspace_id, use, admitted=known is not None and known.pending is None)
    return replace(state, calls={**state.calls, use.agent_id: call})


def _completed(state: State, event: ToolCompleted) -> State:
    call = state.calls.get(event.agent_id)
    if call and call.use.call_id == event.call_id:
        state = replace(state, calls=_without(state.calls, event.agent_id))
    if event.snapshot and event.workspace_id and event.workspace_id in state.workspaces:
        state = _amend(state, event.workspace_id, tree=event.snapshot.tree)
    return _learn(state, event.snapshot)


def _edited(state: State, event: FilesEdited, seq: int) -> State:
    """The folder no longer holds the recorded tree, so the next call resets it."""
    tree = event.snapshot.tree
    pending = state.workspaces[event.workspace_id].pending and Prepare(event.workspace_id, tree, seq)
    return _learn(_amend(state, event.workspace_id, tree=tree, pending=pending), event.snapshot)


def _learn(state: State, snapshot: Snapshot | None) -> State:
    """The first recipe for a tree wins, so that undoing a change makes no cycle."""
    if snapshot is None or state.can_make(snapshot.tree):
        return state
    return replace(state, recipes={**state.recipes, snapshot.tree: snapshot})


def _amend(state: State, workspace_id: str, **fields: Any) -> State:
    amended = replace(state.workspaces[workspace_id], **fields)
    return replace(state, workspaces={**state.workspaces, workspace_id: amended})


def _without(mapping: Mapping[str, Value], key: str) -> dict[str, Value]:
    return {other: value for other, value in mapping.items() if other != key}


def work_of(item: Effect | Event) -> Work | str | None:
    match item:
        case Call(use=request) | Check(request) | Merge(request) | Deliver(request):
            return requested(request)
        case Prepare():
            return Work("sandbox", item.workspace_id, tree=item.tree)
        case ChecksUnderway():
            return Work("checks", item.check_id)
        case CommandUnderway() | GateOpened(kind="host"):
            return UNPAIRED
    return None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, lambda state: echo_answers(state.hosts), due, work_of)
