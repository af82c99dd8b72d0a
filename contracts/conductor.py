"""What the conductor decides: the board, the human gates, and what it asks the other services for."""

from typing import Any, Literal

from wakeline.contracts.base import Event, Message, ObjectId, TaskEvent
from wakeline.contracts.board import BOARD_STREAM
from wakeline.contracts.concerns import Concern
from wakeline.contracts.evidence import Evidence, TaskChange
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.reviewer import CheckStage, Judgement, ReviewStage
from wakeline.contracts.workspace import Diff

Phase = Literal[
    "pending",
    "coding",
    "ordered",
    "checking",
    "peer_review",
    "planner_review",
    "awaiting_approval",
    "queued",
    "merging",
    "done",
    "failed",
    "cancelled",
]
PlanReason = Literal["goal", "rejected", "task_failed", "red_suite", "result_rejected", "follow_up", "question"]
ReturnCause = Literal["files", "checks", "proof", "peer", "planner", "person", "message", "conflict", "merge_checks"]
GateKind = Literal["plan", "task", "final", "question", "host", "counterexample"]
PASSED_BY_YES: tuple[GateKind, ...] = ("plan", "task", "final")


class BoardEntry(Message):
    task_id: str
    title: str
    phase: Phase
    note: str = ""


class PlanRequested(Event, wire="PLAN_REQUESTED"):
    """The planner is to plan the goal, or what is left of it."""

    round: int
    reason: PlanReason
    feedback: str = ""
    board: tuple[BoardEntry, ...] = ()
    workspace_id: str


class TaskCreated(TaskEvent, wire="TASK_CREATED"):
    """A task joins the board as `pending`. It replaces a failed or cancelled task of the same id."""

    spec: TaskSpec
    round: int
    parent_id: str | None = None
    """The task whose coder discovered it."""
    inherits: ObjectId | None = None
    """Its parent's files, when it starts from those. It then runs beside its parent, and is merged after it."""
    direct: bool = False
    """It is a follow-up that no planner has seen, and the only task of its round."""
    kind_is_guessed: bool = False
    """Its kind was read from the follow-up's words."""


class Takeover(Message):
    cause: Literal["rollback", "stuck"]
    retired: tuple[str, ...]
    """The agents that had the task."""


class TaskAssigned(TaskEvent, wire="TASK_ASSIGNED"):
    """A coder is to start a task, from the merged work so far. The task is now `coding`."""

    agent_id: str
    attempt: int
    """Rises each time that a coder gets the task, and is never used twice for one task id."""
    spec: TaskSpec
    model: str
    workspace_id: str
    tree: ObjectId
    board: tuple[BoardEntry, ...] = ()
    takeover: Takeover | None = None
    """Set when the task is taken from another coder. `tree` then holds the part of its work that is kept."""
    continues: str | None = None
    """For a direct follow-up: the earlier coder whose conversation is to go on."""

    @property
    def retires(self) -> tuple[str, ...]:
        return self.takeover.retired if self.takeover else ()


class TaskMoved(TaskEvent, wire="TASK_MOVED"):
    """A submitted task passed one stage, and is in the next."""

    phase: Phase


class TaskReturned(TaskEvent, wire="TASK_RETURNED"):
    """A task goes back to its coder, with the reasons. It is `coding` again."""

    attempt: int
    cause: ReturnCause
    reasons: str
    base: ObjectId
    """The tree that its work is now measured against."""
    tree: ObjectId
    """What its workspace now holds."""


class TaskCompleted(TaskEvent, wire="TASK_COMPLETED"):
    """A task is merged, and `tree` is the new head. It is now `done`."""

    tree: ObjectId
    commit_message: str | None
    """None when the task left the head as it was."""


class TaskFailed(TaskEvent, wire="TASK_FAILED"):
    """A task will not be merged. Its work stays in the log."""

    reason: str


class TaskCancelled(TaskEvent, wire="TASK_CANCELLED"):
    """A task was dropped, by a person, by a new plan, or because another task does its work."""

    reason: str
    duplicate_of: str | None = None

    @property
    def depends_on_streams(self) -> tuple[str, ...]:
        """What depends on a duplicate is handed on with it, so no new link may be missed."""
        return (BOARD_STREAM,) if self.duplicate_of else ()


class WorkspaceEvent(Event):
    STREAM = "workspace/{event.workspace_id}"

    workspace_id: str


class WorkspaceRequested(WorkspaceEvent, wire="WORKSPACE_REQUESTED"):
    """A workspace is to hold `tree`. One that exists is reset to it."""

    task_id: str | None
    tree: ObjectId


class WorkspaceReleased(WorkspaceEvent, wire="WORKSPACE_RELEASED"):
    """A workspace's processes and folder can go. The log still has its files at every step."""


class JudgementRequested(TaskEvent, wire="JUDGEMENT_REQUESTED"):
    """The tester is to check two trees, and compare them."""

    attempt: int
    stage: CheckStage
    before: ObjectId
    after: ObjectId
    must_pass: tuple[str, ...] = ()
    last_attempt: bool = False
    counterexamples: tuple[str, ...] = ()
    """The reviewers' commands that must pass on `after`."""


class FinalJudgementRequested(Event, wire="FINAL_JUDGEMENT_REQUESTED"):
    """The tester is to run the whole suite on the merged work, and compare it with the base."""

    before: ObjectId
    after: ObjectId
    tasks: tuple[TaskChange, ...] = ()
    """Those whose own claims have not been tried."""
    counterexamples: tuple[str, ...] = ()
    delivered: ObjectId | None = None
    """For a follow-up: the tree that was delivered before it."""


class CommandsAdopted(Event, wire="COMMANDS_ADOPTED"):
    """The repository had no test command, and takes those of an approved plan."""

    test: str
    setup: str | None


class ReviewRequested(TaskEvent, wire="REVIEW_REQUESTED"):
    """A model is to review a task that passed its checks: another coder's model, or the planner's."""

    review_id: str
    stage: ReviewStage
    model: str
    workspace_id: str
    spec: TaskSpec
    summary: str
    """The coder's own account."""
    judgement: Judgement
    earlier: tuple[str, ...] = ()
    """Why the task was sent back before."""
    peer_comments: str = ""


class MergeRequested(Event, wire="MERGE_REQUESTED"):
    """The task at the front of the merge queue is to be merged with `head`: the merged work, with its batch so far."""

    STREAM = "merges"

    task_id: str
    attempt: int
    base: ObjectId
    head: ObjectId
    tree: ObjectId


class PlannedCommit(Message):
    tree: ObjectId
    message: str
    seconds: int | None = None
    """The time of a commit that was delivered before. With it, the commit keeps its id."""


class DeliveryRequested(Event, wire="DELIVERY_REQUESTED"):
    """These commits are to go on top of the base, as a new branch. A name that is taken gets a suffix."""

    branch: str
    commits: tuple[PlannedCommit, ...]
    extends: tuple[ObjectId, ...] = ()
    """For a follow-up: the tips that were delivered before. A branch that is still at one is moved forward."""


class GateEvent(Event):
    STREAM = "gate/{event.gate_id}"

    gate_id: str


class GateOpened(GateEvent, wire="GATE_OPENED", version=2):
    """A person is asked. An id is never used twice, so an answer cannot apply to a newer plan or diff."""

    kind: GateKind
    task_id: str | None = None
    title: str
    text: str
    tasks: tuple[TaskSpec, ...] = ()
    diff: Diff | None = None
    flags: tuple[str, ...] = ()
    concerns: tuple[Concern, ...] = ()
    """Those that stand: a task's own, or the session's. A follow-up leaves out those of the work delivered before."""
    evidence: Evidence | None = None
    """For a task's change or the final one. A person's approval accepts its missing claims, but for Green."""
    hosts: tuple[str, ...] = ()
    """For a `host` gate: what approval adds to the session's allow-list."""
    for_packages: bool = False
    """For a `host` gate: an installer asked, in a project with no `setup`. The checks stay offline."""
    asker: str | None = None
    """For a `host` gate: the agent whose call was refused. It alone is told the answer."""
    by_guardian: bool = False
    """For a question: the guardian has stopped the task's coder. A "no" cancels the task."""
    counterexamples: tuple[str, ...] = ()
    """For a `counterexample` gate: the commands that a person's approval waives."""

    @classmethod
    def upcast(cls, version: int, data: dict[str, Any]) -> dict[str, Any]:
        """Version 2 added the kind `counterexample`."""
        return data


class GateAnswered(GateEvent, wire="GATE_ANSWERED"):
    """For a question, the answer is in `comment`."""

    approved: bool
    comment: str = ""
    by: str
    automatic: bool = False
    """It was `--yes` that passed the gate, and no person looked."""


class GateWithdrawn(GateEvent, wire="GATE_WITHDRAWN"):
    """What the gate asked about has changed or gone."""
