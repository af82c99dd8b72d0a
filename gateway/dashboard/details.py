"""What pages show of a session beyond its model: counts, reviews, test results and the latest activity. No I/O."""

from collections import Counter, defaultdict
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from wakeline.contracts import agent, coder, conductor, network, reviewer, workspace
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import Spend
from wakeline.contracts.model.session import UNOPENED, Session
from wakeline.contracts.model.spend import NO_SPEND, add_charge
from wakeline.gateway.views.narration import Narration, narrate
from wakeline.gateway.views.session import SessionState

ACTIVITY_LINES = 14


@dataclass(frozen=True)
class TaskDetails:
    events: int = 0
    tool_uses: int = 0
    file_edits: int = 0
    judged: reviewer.ChecksJudged | None = None
    reviews: tuple[reviewer.ReviewSubmitted, ...] = ()
    submissions: tuple[Envelope, ...] = ()
    commit_message: str | None = None


@dataclass(frozen=True)
class AgentDetails:
    workspace_id: str
    parent_id: str | None
    last_seen: datetime
    tool_uses: int = 0
    tool_errors: int = 0
    spend: Spend = NO_SPEND


@dataclass(frozen=True)
class Result:
    """The whole work, as a person was asked to approve it."""

    gate: conductor.GateOpened
    judged: reviewer.FinalJudged | None


class Contact(NamedTuple):
    task_id: str | None
    use: network.NetworkUse
    host: str | None
    port: int | None
    result: network.ConnectionResult


@dataclass
class SessionDetails:
    """Folded with a cached session, for the pages about its tasks, agents and sandboxes."""

    model: Session = UNOPENED
    tasks: defaultdict[str, TaskDetails] = field(default_factory=lambda: defaultdict(TaskDetails))
    agents: dict[str, AgentDetails] = field(default_factory=dict)
    sandboxes: dict[str, workspace.SandboxSpawned] = field(default_factory=dict)
    snapshots: Counter[str] = field(default_factory=Counter)
    """By workspace."""
    suites: dict[str, CommandResult] = field(default_factory=dict)
    """The latest run of the whole test command, by tree."""
    final: reviewer.FinalJudged | None = None
    results: dict[str, Result] = field(default_factory=dict)
    """By the id of each final gate, also once it is closed."""
    connections: Counter[Contact] = field(default_factory=Counter)
    activity: tuple[Narration, ...] = ()
    """Newest first."""

    @property
    def events_held(self) -> int:
        return len(self.suites) + len(self.connections) + len(self.activity)

    @property
    def tests(self) -> CommandResult | None:
        """The suite's result on the latest merged work that it has run on."""
        trees = (commit.tree for commit in reversed(self.model.commits))
        return next((self.suites[tree] for tree in trees if tree in self.suites), self.base_tests)

    @property
    def base_tests(self) -> CommandResult | None:
        return self.suites.get(self.model.base) if self.model.opened else None

    def contacts_of(self, task_id: str) -> list[tuple[Contact, int]]:
        """The task's own connections, and then those that belong to no task."""
        found = [each for each in self.connections.most_common() if each[0].task_id in (task_id, None)]
        return sorted(found, key=lambda each: (each[0].task_id is None, each[0].result))

    def is_released(self, workspace_id: str) -> bool:
        return workspace_id in self.model.workspaces and self.model.workspaces[workspace_id].released

    def snapshot(self) -> "SessionDetails":
        """A copy that no later event changes, since templates read it in another thread."""
        return SessionDetails(**{name: copy(part) for name, part in vars(self).items()})

    def add(self, envelope: Envelope, state: SessionState) -> None:
        self.model = state.model
        if (line := narrate(envelope)) and line.topic != "steps":
            cancelled = [envelope.session_id] if state.model.cancelled_by else []
            self.activity = (line.knowing(cancelled), *self.activity[: ACTIVITY_LINES - 1])
        if envelope.is_newer_version:
            return
        if task_id := envelope.data.get("task_id"):
            self.tasks[task_id] = _task_after(self.tasks[task_id], envelope)
        match event := envelope.event:
            case agent.AgentStarted():
                self.agents[event.agent_id] = AgentDetails(event.workspace_id, event.parent_id, envelope.time)
            case agent.AgentEvent() if event.agent_id in self.agents:
                self.agents[event.agent_id] = _agent_after(self.agents[event.agent_id], envelope)
        match event:
            case workspace.SandboxSpawned():
                self.sandboxes[event.workspace_id] = event
            case agent.ToolCompleted(snapshot=workspace.Snapshot(), workspace_id=str(workspace_id)):
                self.snapshots[workspace_id] += 1
            case workspace.ChecksCompleted(purpose="suite", test=CommandResult() as test):
                self.suites[event.tree] = test
            case reviewer.FinalJudged():
                self.final = event
            case conductor.GateOpened(kind="final"):
                self.results[event.gate_id] = Result(event, self.final)
            case network.HostsContacted():
                for each in event.hosts:
                    contact = Contact(event.task_id, event.use, each.host, each.port, each.result)
                    self.connections[contact] += each.connections


def _task_after(task: TaskDetails, envelope: Envelope) -> TaskDetails:
    task = replace(task, events=task.events + 1)
    match event := envelope.event:
        case conductor.TaskCreated():
            return TaskDetails(task.events, task.tool_uses, task.file_edits)
        case agent.ToolUse():
            return replace(task, tool_uses=task.tool_uses + 1)
        case agent.FileEdited():
            return replace(task, file_edits=task.file_edits + 1)
        case coder.TaskSubmitted():
            return replace(task, submissions=(*task.submissions, envelope))
        case reviewer.ChecksJudged(stage="task"):
            return replace(task, judged=event, reviews=())
        case reviewer.ReviewSubmitted():
            return replace(task, reviews=(*task.reviews, event))
        case conductor.TaskCompleted():
            return replace(task, commit_message=event.commit_message)
    return task


def _agent_after(details: AgentDetails, envelope: Envelope) -> AgentDetails:
    details = replace(details, last_seen=envelope.time, spend=add_charge(details.spend, envelope.event))
    if isinstance(result := envelope.event, agent.ToolCompleted):
        return replace(details, tool_uses=details.tool_uses + 1, tool_errors=details.tool_errors + result.is_error)
    return details
