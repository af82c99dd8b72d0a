"""The workspace service's state, folded from the log, and the effects that are due."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from wakeline.contracts.agent import AgentStarted, ContextCompacted, ToolCompleted, ToolUse, UserMessage
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import (
    CommandsAdopted,
    DeliveryRequested,
    GateAnswered,
    GateOpened,
    GateWithdrawn,
    MergeRequested,
    TaskCreated,
    WorkspaceRequested,
)
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.findings import FindingsShared
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import UNOPENED, Session
from wakeline.contracts.network import HostsContacted
from wakeline.contracts.outside import ConversationStored, TurnStarted
from wakeline.contracts.pairing import Work, requested
from wakeline.contracts.progress import CommandUnderway
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import BaseMoved, Claim, CommandsCorrected, SeatTaken, SessionForked
from wakeline.contracts.workspace import (
    BranchDelivered,
    ChecksCompleted,
    ChecksRequested,
    ChecksUnderway,
    FileProblems,
    FilesEdited,
    MergePrepared,
    SandboxSpawned,
    Snapshot,
)
from wakeline.services.kit.decider import UNPAIRED, Decider
from wakeline.services.kit.failures import name_of_check_output
from wakeline.services.workspace.effects import Call, Check, Deliver, Effect, Merge, Prepare, Release, StoreBase
from wakeline.services.workspace.network.hosts import HostGates, echo_answers, evolve_gates
from wakeline.services.workspace.snapshots.placeholders import ANY_CLIP, shown_in
from wakeline.services.workspace.throwaways import Throwaways, evolve_throwaways

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class State:
    session: Session = UNOPENED
    earlier: tuple[Repository, ...] = ()
    """The bases that `sync` moved away from. Older trees are made from them."""
    former_roots: frozenset[str] = frozenset()
    """Where the repository was before it moved. Agents' conversations still have these paths."""
    is_under_way: bool = False
    """An agent has had a result from a workspace under the latest claim, so storing the base delays no start."""
    planned_setup: str | None = None
    """The set-up that a planner wrote for a new project."""
    snapshots: Mapping[str, Snapshot] = field(default_factory=dict)
    """The snapshot that makes each tree."""
    requested_at: Mapping[str, int] = field(default_factory=dict)
    """By workspace: the `seq` at which it was last told which tree to hold."""
    jobs: Mapping[str, int] = field(default_factory=dict)
    """By workspace: how many background jobs were asked for, which numbers them across restarts."""
    folders: Mapping[str, str] = field(default_factory=dict)
    """By agent: where its next command starts."""
    calls: Mapping[str, Call] = field(default_factory=dict)
    """Each agent's open tool call."""
    throwaways: Throwaways = field(default_factory=dict)
    checks: Mapping[str, Check | None] = field(default_factory=dict)
    """Each requested check by its id, or None once it has its result."""
    check_outputs: Mapping[str, str] = field(default_factory=dict)
    """The blobs of the checks' long outputs, by the names of their files."""
    merges: Mapping[str, Merge] = field(default_factory=dict)
    delivery: Deliver | None = None
    unsettled: Mapping[str | None, FileProblems] = field(default_factory=dict)
    """The lost and the broken files of each task."""
    shown: frozenset[str] = frozenset()
    """The placeholders that agents have read."""
    hosts: HostGates = field(default_factory=HostGates)
    earlier_approvals: int = 0
    """How many of the approved host gates are from before the latest claim."""
    seated: bool = False
    """A workspace process has taken its seat under the latest claim."""
    coders: int = 0
    """How many coder processes have taken the seat. An outside agent ends with the one that started it."""
    reported: frozenset[tuple[str, str]] = frozenset()
    """The agent and the id of each open call that an outside agent runs itself."""
    conversations: Mapping[str, tuple[ConversationStored, ...]] = field(default_factory=dict)
    """By outside agent: the events that make its stored conversation."""

    def can_restore(self, tree: str) -> bool:
        bases = (self.session.start.repository, *self.earlier)
        return tree in self.snapshots or any(tree == base.base_tree for base in bases)

    def sandbox_of(self, use: ToolUse) -> str:
        """Where a call runs: in its agent's throwaway sandbox if it has one, or else in the workspace."""
        own = self.throwaways.get(use.agent_id)
        return own.name if own and own.first_call else use.workspace_id or ""


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    """In the functions below, `state.session` is still the session before the event."""
    if (throwaways := evolve_throwaways(state.throwaways, envelope, session)) is not state.throwaways:
        state = replace(state, throwaways=throwaways)
    return replace(_evolve(state, envelope), session=session)


def _evolve(state: State, envelope: Envelope) -> State:
    match event := envelope.event:
        case ToolUse(workspace_id=str(workspace_id), reported=False):
            return _called(state, event, workspace_id, envelope.seq)
        case ToolCompleted():
            return _completed(state, event)
        case AgentStarted(continues=str(earlier)) if earlier in state.folders:
            return replace(state, folders={**state.folders, event.agent_id: state.folders[earlier]})
        case ContextCompacted() if event.result_chars:
            return _shown(state, {ANY_CLIP})
        case UserMessage():
            return _shown(state, shown_in(event.text))
        case FindingsShared():
            return _shown(state, shown_in("".join(part for part in event.parts if isinstance(part, str))))
        case TurnStarted():
            return state if state.is_under_way else replace(state, is_under_way=True)
        case SessionForked():
            # An open command has not run in the fork's files, and the parent's delivery is not the fork's.
            calls = {key: replace(call, cut_off=False) for key, call in state.calls.items()}
            return _claimed(replace(state, calls=calls, hosts=HostGates(state.hosts.count), delivery=None), event)
        case Claim() if state.session.opened:
            return _claimed(_cut_off(state), event)
        case SeatTaken(service="workspace"):
            return _cut_off(state) if state.seated else replace(state, seated=True)
        case BaseMoved():
            return replace(state, earlier=(*state.earlier, state.session.start.repository))
        case GateOpened() | GateAnswered() | GateWithdrawn():
            return replace(state, hosts=evolve_gates(state.hosts, event, state.session.gates_of_kind("host")))
        case CommandsAdopted():
            return replace(state, planned_setup=event.setup)
        case CommandsCorrected():
            return replace(state, checks={})
        case WorkspaceRequested() | FilesEdited():
            state = replace(state, requested_at={**state.requested_at, event.workspace_id: envelope.seq})
            return _with_snapshot(state, event.snapshot) if isinstance(event, FilesEdited) else state
        case SandboxSpawned():
            return _spawned(state, event)
    return _evolve_outside(state, event) or _evolve_requests(state, envelope)


def _evolve_outside(state: State, event: Event) -> State | None:
    match event:
        case ToolUse(reported=True):
            return replace(state, reported=state.reported | {(event.agent_id, event.call_id)})
        case SeatTaken(service="coder"):
            return replace(state, coders=state.coders + 1)
        case ConversationStored():
            stores = (*state.conversations.get(event.builds_on or "", ()), event)
            return replace(state, conversations={**state.conversations, event.agent_id: stores})
    return None


def _evolve_requests(state: State, envelope: Envelope) -> State:
    match event := envelope.event:
        case TaskCreated():
            return replace(state, unsettled=_without(state.unsettled, event.task_id))
        case ChecksRequested() if event.check_id not in state.checks:
            return replace(state, checks={**state.checks, event.check_id: Check(event)})
        case ChecksCompleted():
            blobs = (part.whole_output for each in (event.test, event.lint) if each for part in each.each_part)
            outputs = {**state.check_outputs, **{name_of_check_output(blob): blob for blob in blobs if blob}}
            return replace(state, checks={**state.checks, event.check_id: None}, check_outputs=outputs)
        case MergeRequested():
            return replace(state, merges={**state.merges, _merge_key(event): Merge(event)})
        case MergePrepared():
            return _with_snapshot(replace(state, merges=_without(state.merges, _merge_key(event))), event.snapshot)
        case DeliveryRequested():
            return replace(state, delivery=Deliver(event, int(envelope.time.timestamp())))
        case BranchDelivered():
            return replace(state, delivery=None)
    return state


def due(state: State) -> list[Effect]:
    session = state.session
    if session.revision and not session.is_briefed:
        # The commands have been corrected, and a sandbox that started now would get the old ones.
        return [state.delivery] if state.delivery else []
    released = {name for name, workspace in session.workspaces.items() if workspace.released}
    released |= {each.name for each in state.throwaways.values() if each.first_call and each.is_over}
    wanted = {name: workspace.requested for name, workspace in session.workspaces.items() if workspace.requested}
    # One call at a time in each workspace, so that each starts from the tree that the one before it recorded.
    calls: dict[str, Call] = {}
    for call in state.calls.values():
        if call.admitted or call.workspace_id in released:
            calls.setdefault(call.sandbox, call)
    return [
        *(Prepare(name, tree, state.requested_at[name]) for name, tree in wanted.items() if name not in calls),
        *map(Release, sorted(released)),
        *([StoreBase()] if state.is_under_way else []),
        *calls.values(),
        *(filter(None, state.checks.values()) if session.brief else ()),
        *state.merges.values(),
        *([state.delivery] if state.delivery else []),
    ]


def _merge_key(event: MergeRequested | MergePrepared) -> str:
    return f"{event.task_id}/{event.attempt}/{event.head}"


def _claimed(state: State, claim: Claim) -> State:
    repository = state.session.start.repository
    roots = (state.former_roots | {repository.root}) - {claim.relocated(repository).root}
    earlier = len(state.hosts.approved)
    return replace(state, former_roots=roots, is_under_way=False, seated=False, earlier_approvals=earlier)


def _cut_off(state: State) -> State:
    """The process that had the workspaces is gone, and may have started any command that is open."""
    calls = {key: replace(call, cut_off=call.admitted and call.use.tool == "Bash") for key, call in state.calls.items()}
    return replace(state, calls=calls)


def _spawned(state: State, event: SandboxSpawned) -> State:
    known = state.session.workspaces.get(event.workspace_id)
    if known is None or known.requested != event.tree:
        return state
    calls = {
        agent: replace(call, admitted=True) if call.workspace_id == event.workspace_id else call
        for agent, call in state.calls.items()
    }
    return replace(state, calls=calls)


def _called(state: State, use: ToolUse, workspace_id: str, seq: int) -> State:
    known, sandbox = state.session.workspaces.get(workspace_id), state.sandbox_of(use)
    if known and use.tool == "Bash" and use.input.get("run_in_background"):
        state = replace(state, jobs={**state.jobs, sandbox: state.jobs.get(sandbox, 0) + 1})
    call = Call(seq, workspace_id, sandbox, use, admitted=known is not None and known.requested is None)
    return replace(state, calls={**state.calls, use.agent_id: call})


def _completed(state: State, event: ToolCompleted) -> State:
    call = state.calls.get(event.agent_id)
    if call and call.use.call_id == event.call_id:
        state = replace(state, calls=_without(state.calls, event.agent_id), is_under_way=True)
    if (key := (event.agent_id, event.call_id)) in state.reported:
        state = replace(state, reported=state.reported - {key})
    if event.folder is not None and event.folder != state.folders.get(event.agent_id):
        state = replace(state, folders={**state.folders, event.agent_id: event.folder})
    if event.unsettled:
        state = replace(state, unsettled={**state.unsettled, event.task_id: event.unsettled})
    return _with_snapshot(_shown(state, shown_in(event.output)), event.snapshot)


def _shown(state: State, placeholders: set[str]) -> State:
    return state if placeholders <= state.shown else replace(state, shown=state.shown | placeholders)


def _with_snapshot(state: State, snapshot: Snapshot | None) -> State:
    """The first snapshot of a tree is kept, so that undoing a change makes no cycle."""
    if snapshot is None or state.can_restore(snapshot.tree):
        return state
    return replace(state, snapshots={**state.snapshots, snapshot.tree: snapshot})


def _without(mapping: Mapping[Key, Value], key: Key) -> dict[Key, Value]:
    return {other: value for other, value in mapping.items() if other != key}


def work_of(item: Effect | Event) -> Work | str | None:
    match item:
        case Call(use=request) | Check(request) | Merge(request) | Deliver(request):
            return requested(request)
        case Prepare():
            return Work("sandbox", item.workspace_id, tree=item.tree)
        case ChecksUnderway():
            return Work("checks", item.check_id)
        case CommandUnderway() | HostsContacted() | GateOpened(kind="host") | ConversationStored():
            return UNPAIRED
    return None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, lambda state: echo_answers(state.hosts), due, work_of)
