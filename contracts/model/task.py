"""One task of a session, and how events change it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from wakeline.contracts import agent, board, conductor, coordination, guardian
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.concerns import ApprovingComment, CodersOutcome
from wakeline.contracts.conductor import Phase, ReturnCause, Takeover
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.gateway import Alignment, Comment, Spend
from wakeline.contracts.model.spend import NO_SPEND, add_charge
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.session import CancelRequested, CommandsCorrected, SessionForked

SETTLED: tuple[Phase, ...] = ("done", "failed", "cancelled")
# The other causes need no limit: a person's patience bounds them, or the number of tasks that can merge first.
REWORK_CAUSES: tuple[ReturnCause, ...] = ("checks", "peer", "planner")


@dataclass(frozen=True)
class Stop:
    """A coder's word that its task cannot be done."""

    seq: int
    outcome: CodersOutcome | None
    """None when it only handed in nothing new. The reasons are then what it left undone."""
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Task:
    spec: TaskSpec
    round: int
    """The number of the plan that it belongs to."""
    created_seq: int
    created: datetime
    updated: datetime
    """When its phase last changed."""
    phase: Phase = "pending"
    attempt: int = 1
    returns: int = 0
    """How often it went back to its coder, for any cause."""
    reworks: int = 0
    """The returns that count against `limits.reworks`."""
    note: str = ""
    """Why it went back, failed or was cancelled."""
    returned_for: ReturnCause | None = None
    """Why it last went back."""
    stop: Stop | None = None
    review_comments: tuple[ApprovingComment, ...] = ()
    cancelled_by: str | None = None
    """Set as soon as a person asks. The phase follows when the conductor acts on that."""
    duplicate_of: str | None = None
    parent_id: str | None = None
    """The task whose coder discovered it."""
    inherits: str | None = None
    """The tree of its parent's files, if it starts from those and not from the head."""
    is_direct: bool = False
    """It is a follow-up that no planner has seen."""
    kind_is_guessed: bool = False
    after: tuple[str, ...] = ()
    """While it is `ordered`, the tasks that it waits for."""
    promoted_at: int = 0
    """The `seq` at which a person asked for it to start next."""
    related: tuple[str, ...] = ()
    comments: tuple[Comment, ...] = ()
    model: str = ""
    workspace_id: str = ""
    agent_id: str = ""
    """The coder that it was last assigned to."""
    continues: str | None = None
    """The earlier coder whose conversation that one was to go on with."""
    coder_id: str = ""
    """The coder that last started. In the whole edit mode, each try is an agent of its own."""
    coders: tuple[str, ...] = ()
    """The agents that have worked on it since it was last assigned, with their subagents."""
    takeovers: tuple[Takeover, ...] = ()
    alignment: Alignment | None = None
    review_id: str = ""
    """The agent of its latest review."""
    base: str = ""
    """The tree that its work is measured against."""
    tree: str = ""
    """The tree that it last submitted. Once it is merged, the head that it made."""
    queued_at: int = 0
    """The `seq` at which it last passed a stage or was merged. It gives the order of the merge queue."""
    steps: int = 0
    """Model calls by its coders."""
    spend: Spend = NO_SPEND

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def is_active(self) -> bool:
        return self.phase != "pending" and self.phase not in SETTLED

    def awaits(self, submitted: TaskSubmitted) -> bool:
        """False for a submission that comes late, from an earlier attempt."""
        return (self.phase, self.attempt) == ("coding", submitted.attempt)

    def employs(self, agent_id: str) -> bool:
        """Whether this agent is one that works on the task in its present phase."""
        if self.phase == "coding":
            return agent_id in self.coders
        return self.phase in ("peer_review", "planner_review") and agent_id == self.review_id


Tasks = Mapping[str, Task]


def evolve_tasks(tasks: Tasks, envelope: Envelope, head: str) -> Tasks:
    """A task that the event does not change stays the same object, and so does the mapping if none changes."""
    match event := envelope.event:
        case agent.AgentEvent():
            task = tasks.get(event.task_id or "")
            return tasks if task is None or (after := _after_step(task, event)) is task else {**tasks, task.id: after}
        case conductor.TaskCreated():
            return {**tasks, event.task_id: _created(tasks, event, envelope)}
        case SessionForked():
            return {key: _forked(task) for key, task in tasks.items()}
        case CommandsCorrected():
            # The tries that were lost to the old commands are given back.
            return {key: task if task.phase in SETTLED else replace(task, reworks=0) for key, task in tasks.items()}
        case board.TaskLinked(kind="related") | board.TaskUnlinked(kind="related"):
            return {key: _related(task, event) for key, task in tasks.items()}
    if (task := tasks.get(getattr(event, "task_id", None) or "")) is None:
        return tasks
    if (after := _moved(task, envelope, head)).phase != task.phase:
        after = replace(after, updated=envelope.time, after=())
    return tasks if after is task else {**tasks, task.id: after}


def cancelled(task: Task, by: str) -> Task:
    return task if task.phase in SETTLED else replace(task, cancelled_by=by)


def _created(tasks: Tasks, event: conductor.TaskCreated, envelope: Envelope) -> Task:
    replaced = tasks.get(event.task_id)
    return Task(
        event.spec,
        event.round,
        created_seq=envelope.seq,
        created=envelope.time,
        updated=envelope.time,
        attempt=replaced.attempt + 1 if replaced else 1,
        parent_id=event.parent_id,
        inherits=event.inherits,
        is_direct=event.direct,
        kind_is_guessed=event.kind_is_guessed,
        related=tuple(key for key, task in tasks.items() if event.task_id in task.related),
    )


def _forked(task: Task) -> Task:
    """A fork does not inherit a cancellation that is yet to be acted on."""
    return replace(task, spend=NO_SPEND, cancelled_by=task.cancelled_by if task.phase in SETTLED else None)


def _related(task: Task, event: board.TaskLinked | board.TaskUnlinked) -> Task:
    if (other := {event.task_id: event.other_id, event.other_id: event.task_id}.get(task.id)) is None:
        return task
    rest = tuple(name for name in task.related if name != other)
    return replace(task, related=(*rest, other) if isinstance(event, board.TaskLinked) else rest)


def _after_step(task: Task, event: Event) -> Task:
    match event:
        case agent.ModelReplied():
            return replace(task, steps=task.steps + (event.role == "coder"), spend=add_charge(task.spend, event))
        case agent.ModelFailed():
            return replace(task, spend=add_charge(task.spend, event))
        case agent.AgentStarted(role="coder", parent_id=None):
            return replace(task, coder_id=event.agent_id, coders=tuple(dict.fromkeys((*task.coders, event.agent_id))))
        case agent.SubagentInvoked():
            return replace(task, coders=(*task.coders, event.subagent_id))
    return task


def _moved(task: Task, envelope: Envelope, head: str) -> Task:
    """Folds the events that move a task through its phases, and passes on the others."""
    match event := envelope.event:
        case conductor.TaskAssigned():
            return _assigned(task, event)
        case TaskSubmitted() if task.awaits(event):
            return replace(task, tree=event.tree, stop=_stop(task, event, envelope.seq), review_comments=())
        case ReviewSubmitted(verdict="approve") if event.comments.strip():
            comment = ApprovingComment(by=event.by, text=event.comments.strip())
            return replace(task, review_comments=(*task.review_comments, comment))
        case conductor.TaskMoved():
            return replace(task, phase=event.phase, note="", stop=None, queued_at=envelope.seq)
        case conductor.ReviewRequested():
            return replace(task, review_id=event.review_id)
        case conductor.TaskReturned():
            task = replace(task, returns=task.returns + 1, reworks=task.reworks + (event.cause in REWORK_CAUSES))
            task = replace(task, returned_for=event.cause, stop=None)
            return replace(task, phase="coding", attempt=event.attempt, base=event.base, note=event.reasons)
        case conductor.TaskCompleted():
            # What it added to the head is what `sync` merges again.
            return replace(task, phase="done", note="", base=head, tree=event.tree, queued_at=envelope.seq)
        case conductor.TaskFailed():
            return replace(task, phase="failed", note=event.reason)
        case conductor.TaskCancelled():
            return replace(task, phase="cancelled", note=event.reason, duplicate_of=event.duplicate_of)
    return _amended(task, envelope)


def _stop(task: Task, event: TaskSubmitted, seq: int) -> Stop | None:
    """A coder stops by its `outcome`. With none, it stops by handing in nothing new, and saying what is undone."""
    if event.outcome is None:
        has_nothing_new = event.tree == task.base or (event.tree == task.tree and task.returned_for in REWORK_CAUSES)
        return Stop(seq, None, event.left_undone) if has_nothing_new and event.left_undone else None
    if event.outcome == "done":
        return None
    reason = event.summary.strip()
    return Stop(seq, event.outcome, (reason,) if reason else event.left_undone)


def _assigned(task: Task, event: conductor.TaskAssigned) -> Task:
    return replace(
        task,
        phase="coding",
        attempt=event.attempt,
        model=event.model,
        workspace_id=event.workspace_id,
        agent_id=event.agent_id,
        continues=event.continues,
        coders=(event.agent_id,),
        base=task.base if event.takeover else event.tree,
        takeovers=(*task.takeovers, event.takeover) if event.takeover else task.takeovers,
        alignment=None,
    )


def _amended(task: Task, envelope: Envelope) -> Task:
    """Folds what people and the guardian add to a task without moving it."""
    match event := envelope.event:
        case CancelRequested():
            return cancelled(task, event.by)
        case coordination.TaskAmended():
            return replace(task, spec=event.spec)
        case coordination.TaskOrdered():
            return replace(task, after=event.after)
        case board.TaskPromoted():
            return replace(task, promoted_at=envelope.seq)
        case board.TaskCommented() | guardian.AlignmentAssessed() if envelope.is_newer_version:
            return task  # The model keeps these only for display, so they must not stop an older service.
        case board.TaskCommented():
            return replace(task, comments=(*task.comments, Comment(time=envelope.time, by=event.by, text=event.text)))
        case guardian.SteeringIssued(kind="prioritize", cause=None):
            return replace(task, spec=task.spec.model_copy(update={"priority": "critical"}))
        case guardian.AlignmentAssessed() if event.agent_id == task.agent_id:
            alignment = Alignment(time=envelope.time, score=event.score, band=event.band, reasons=event.reasons)
            return replace(task, alignment=alignment)
    return task
