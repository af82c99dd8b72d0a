"""A session as its events have left it. `fold` builds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.contracts import session as life
from wakeline.contracts.agent import AgentStarted, ModelRequested, ToolUse
from wakeline.contracts.base import Refused
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.conductor import DeliveryRequested, GateAnswered, GateKind, GateOpened, PlannedCommit
from wakeline.contracts.coordination import CoherenceMeasured
from wakeline.contracts.gateway import Discovery, Spend, Status
from wakeline.contracts.github import IssueFiled, PullRequestLeft, PullRequestPublished, PullRequestWithheld
from wakeline.contracts.model.concerns import Concerns
from wakeline.contracts.model.counterexamples import Counterexamples
from wakeline.contracts.model.spend import NO_SPEND, Meter
from wakeline.contracts.model.steering import Steerings
from wakeline.contracts.model.task import SETTLED, Task, Tasks
from wakeline.contracts.outside import TurnStarted
from wakeline.contracts.planner import BriefPrepared, RequestRouted
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.settings import Settings
from wakeline.contracts.workspace import BranchDelivered, ChecksCompleted, ChecksRequested, FilesEdited

Step = ModelRequested | ToolUse | TurnStarted


@dataclass(frozen=True)
class WorkspaceState:
    task_id: str | None
    tree: str
    """The git tree of its files."""
    requested: str | None = None
    """The tree that the workspace is being set up with, or reset to. No call runs until that is done."""
    released: bool = False


@dataclass(frozen=True)
class Branch:
    name: str
    commits: tuple[PlannedCommit, ...]
    tips: tuple[str, ...]
    """The last commit of each delivery to it."""
    seq: int
    """That of its latest delivery."""


@dataclass(frozen=True)
class Session:
    id: str = ""
    seq: int = 0
    """The `seq` of the last event that was folded."""
    first: tuple[life.SessionStarted | life.SessionForked | life.RunImported, datetime] | None = None
    """The session's own first event, not an inherited one, and that event's time."""
    opened: tuple[life.SessionStarted, datetime] | None = None
    """SESSION_STARTED and its time. A fork has its first ancestor's. The repository in it is kept up to date."""
    claim: life.Claim | None = None
    """The latest start, resume or fork, with the settings as they are now. None for a run that another tool made."""
    profile_changes: int = 0
    """How often the profile has changed."""
    routing: RequestRouted | None = None
    follow_ups: tuple[life.FollowUpRequested, ...] = ()

    suspension: life.SessionSuspended | None = None
    ending: life.SessionEnded | None = None
    is_interrupted: bool = False
    """No event says this. The gateway sets it when the worker of a running session does not answer."""
    cancelled_by: str | None = None
    pauses: tuple[life.PauseRequested, ...] = ()
    gates: Mapping[str, GateOpened] = field(default_factory=dict)
    """The open gates by id, oldest first."""
    messages: tuple[life.MessageSent, ...] = ()
    """For agents to read: people's messages, and notes of their edits. A task is not done until its coder has."""
    hand_edits: tuple[FilesEdited, ...] = ()
    notices: tuple[life.NoticeIssued, ...] = ()
    """For agents to read: what Wakeline itself has to say."""
    remarks: tuple[tuple[GateOpened, GateAnswered], ...] = ()
    """The plans, questions and results that were answered in words. Every later agent reads these with the goal."""
    steerings: Steerings = field(default_factory=Steerings)

    given: Commands = field(default_factory=Commands)
    """The commands that people have chosen or approved. The brief adds those that are detected."""
    configured: Commands | None = None
    """What the config files said when they were last read."""
    revision: int = 0
    """How often the commands have been corrected."""
    corrected: tuple[str, ...] = ()
    """The settings that were corrected under the latest claim."""
    brief: BriefPrepared | None = None
    is_briefed: bool = False
    """True if there is a brief, and the commands have not been corrected since."""
    base_result: ChecksCompleted | None = None
    """The result of the first run of the commands on the base."""
    slowest_seconds: float = 0
    """The longest that a check or an agent's command has taken so far."""

    tasks: Tasks = field(default_factory=dict)
    concerns: Concerns = field(default_factory=Concerns)
    counterexamples: Counterexamples = ()
    head: str = ""
    """The tree of the work that is merged so far, or of the branch that is being checked."""
    commits: tuple[PlannedCommit, ...] = ()
    """One for each merged task that changed the head."""
    delivery: DeliveryRequested | BranchDelivered | None = None
    dated: tuple[PlannedCommit, ...] = ()
    """The commits of the last request for a delivery, with their times."""
    delivered: Branch | None = None
    """The branch that this session or an ancestor last delivered."""
    extends: Branch | None = None
    """The branch that this session adds to, if it is a follow-up."""
    workspaces: Mapping[str, WorkspaceState] = field(default_factory=dict)
    open_steps: Mapping[str, Step] = field(default_factory=dict)
    """By agent: the model call or the workspace's tool call that has no result, or an outside agent's whole turn. The
    guardian and memory have none."""
    discoveries: Mapping[str, Discovery] = field(default_factory=dict)
    coherence: CoherenceMeasured | None = None
    issues: tuple[IssueFiled, ...] = ()
    pull_request: PullRequestPublished | None = None
    unpushed: PullRequestWithheld | None = None
    unfollowed: PullRequestLeft | None = None
    spend: Spend = NO_SPEND
    """A fork counts only what it bought itself."""
    spend_by_role: Mapping[str, Spend] = field(default_factory=dict)
    meter: Meter = field(default_factory=Meter)

    @property
    def start(self) -> life.SessionStarted:
        assert self.opened, "every history begins with SESSION_STARTED"
        return self.opened[0]

    @property
    def started_at(self) -> datetime:
        assert self.opened, "every history begins with SESSION_STARTED"
        return self.opened[1]

    @property
    def status(self) -> Status:
        if self.claim is None:
            return "imported"
        if self.ending:
            return "ended"
        return "waiting" if self.suspension else "interrupted" if self.is_interrupted else "running"

    @property
    def is_closing(self) -> bool:
        """The session is cancelled or being delivered, so it takes on no more work."""
        return self.cancelled_by is not None or self.delivery is not None

    @property
    def requests(self) -> tuple[str, ...]:
        """The goal, and the person's own words in each follow-up."""
        return (self.start.goal, *(each.text for each in self.follow_ups))

    @property
    def wanted(self) -> str:
        return "\n".join(self.requests)

    @property
    def given_kind(self) -> CommitKind | None:
        """The kind of change that the person named for their latest request."""
        if not self.follow_ups:
            return self.start.kind
        return None if self.follow_ups[-1].kind_is_guessed else self.follow_ups[-1].kind

    @property
    def settings(self) -> Settings:
        return (self.claim or self.start).settings

    @property
    def intent(self) -> life.Intent | None:
        return (self.routing or self.start).intent

    @property
    def awaits_routing(self) -> bool:
        return self.start.intent is None and self.routing is None

    @property
    def commands(self) -> Commands:
        return (self.brief or self.start).commands

    @property
    def base(self) -> str:
        return self.start.repository.base_tree

    @property
    def base_check(self) -> ChecksRequested:
        """The first run of the commands. A session that tests another's work has no other."""
        commands, candidate = self.commands, self.start.repository.candidate
        if candidate and candidate.work_of:
            return ChecksRequested.of(tree=candidate.tree, test=commands.test, revision=self.revision)
        return ChecksRequested.of(tree=self.base, test=commands.test, lint=commands.lint, revision=self.revision)

    @property
    def base_test(self) -> CommandResult | None:
        return self.base_result.test if self.base_result else None

    def task(self, task_id: str) -> Task:
        """Looks up an id that a person gave, and refuses one that is unknown."""
        if (task := self.tasks.get(task_id)) is None:
            known = ", ".join(self.tasks) or "none yet"
            raise Refused("not_found", f"there is no task {task_id[:100]!r}; session {self.id} has {known}")
        return task

    def is_new(self, task: Task) -> bool:
        """False for a task from before the delivery that this session follows up."""
        return self.extends is None or task.created_seq > self.extends.seq

    def tree_of(self, task: Task) -> str:
        """What the task's coder will see in its next call. The head, for a task that has not started."""
        workspace = self.workspaces.get(task.workspace_id)
        return workspace.requested or workspace.tree if workspace else self.head

    def steps_left(self, task_id: str) -> int:
        """How many more model calls the task's coders may make."""
        return self.settings.limits.steps_per_task - self.meter.of(task_id).steps

    def steps_under_way(self) -> list[Step]:
        """The open steps, without a call that waits for its workspace or a step of a task that has moved on."""
        preparing = {name for name, workspace in self.workspaces.items() if workspace.requested}
        begun = (s for s in self.open_steps.values() if not (isinstance(s, ToolUse) and s.workspace_id in preparing))
        return [step for step in begun if step.task_id is None or self.tasks[step.task_id].employs(step.agent_id)]

    def is_in_a_turn(self, agent_id: str) -> bool:
        return isinstance(self.open_steps.get(agent_id), TurnStarted)

    def gates_of(self, task_id: str | None) -> list[GateOpened]:
        return [gate for gate in self.gates.values() if gate.task_id == task_id]

    def gates_of_kind(self, *kinds: GateKind) -> list[GateOpened]:
        return [gate for gate in self.gates.values() if gate.kind in kinds]

    def awaits_network(self, task_id: str | None) -> bool:
        return any(gate.kind == "host" for gate in self.gates_of(task_id))

    def holds(self, task_id: str | None) -> bool:
        """Whether a pause or a gate makes the task's agents wait for a person."""
        is_asked = any(gate.kind == "host" or gate.by_guardian for gate in self.gates_of(task_id))
        return is_asked or self.pause_of(task_id) is not None

    def pause_of(self, task_id: str | None) -> life.PauseRequested | None:
        """The pause that holds a task, or with None the whole session."""
        return next((pause for pause in self.pauses if pause.task_id in (None, task_id)), None)

    @property
    def paused_tasks(self) -> tuple[str, ...]:
        """Those that a person has paused on their own, and still wants. A resume leaves them so."""
        paused = {pause.task_id for pause in self.pauses if pause.cause == "pause"}
        wanted = (task.id for task in self.tasks.values() if task.phase not in SETTLED and not task.cancelled_by)
        return tuple(name for name in wanted if name in paused)

    def messages_for(self, task_id: str | None) -> list[life.MessageSent]:
        return [message for message in self.messages if message.task_id in (None, task_id)]

    def peoples_messages(self, task_id: str | None) -> list[life.MessageSent]:
        return [message for message in self.messages_for(task_id) if not message.is_edit_note]

    def notices_for(self, agent: AgentStarted) -> list[life.NoticeIssued]:
        is_coder = agent.role == "coder" and agent.parent_id is None
        readers = (agent.agent_id, None) if is_coder else (agent.agent_id,)
        return [notice for notice in self.notices if notice.task_id == agent.task_id and notice.agent_id in readers]

    def check_open(self, task_id: str | None = None) -> None:
        """Refuses a command to a session or a task that is over."""
        check_ours(self.id, self.status)
        if self.ending:
            raise Refused("conflict", f"session {self.id} has ended as {self.ending.outcome}")
        if task_id is not None and (phase := self.task(task_id).phase) in SETTLED:
            raise Refused("conflict", f"task {task_id} is already {phase}")

    def check_workable(self, task_id: str | None = None) -> None:
        """Like `check_open`, and also refuses a session that is closing and a task that is being cancelled."""
        self.check_open(task_id)
        if self.is_closing:
            raise Refused("conflict", f"session {self.id} is cancelled or being delivered")
        if task_id is not None and self.tasks[task_id].cancelled_by:
            raise Refused("conflict", f"task {task_id} is already cancelled")


UNOPENED = Session()


def check_ours(session_id: str, status: Status) -> None:
    if status == "imported":
        why = "it can be read, but not steered or continued"
        raise Refused("conflict", f"session {session_id} is another tool's run: {why}")


def gate_closed(gate_id: str) -> Refused:
    return Refused("conflict", f"gate {gate_id[:100]!r} is not open: it was answered or withdrawn, or never existed")
