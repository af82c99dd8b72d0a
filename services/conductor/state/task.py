"""One task on the board, folded from its events."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from wakeline.contracts.agent import (
    AgentStarted,
    FileEdited,
    ModelReplied,
    ModelRequested,
    SubagentInvoked,
    ToolCompleted,
    ToolUse,
    UserMessage,
)
from wakeline.contracts.base import Event
from wakeline.contracts.board import TaskPromoted
from wakeline.contracts.coder import TaskAbandoned, TaskSubmitted
from wakeline.contracts.conductor import (
    GateAnswered,
    JudgementRequested,
    MergeRequested,
    Phase,
    ReviewRequested,
    TaskAssigned,
    TaskCancelled,
    TaskCompleted,
    TaskFailed,
    TaskMoved,
    TaskReturned,
)
from wakeline.contracts.coordination import DiscoveryMade, TaskAmended, TaskOrdered
from wakeline.contracts.evidence import Evidence
from wakeline.contracts.guardian import AgentStuck, SteeringIssued
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.reviewer import ChecksJudged, Judgement, ReviewSubmitted
from wakeline.contracts.session import CancelRequested
from wakeline.contracts.workspace import ChecksCompleted, FilesEdited, LeftOut, MergePrepared, Unsettled
from wakeline.services.conductor.coordination.footprint import Footprint
from wakeline.services.conductor.coordination.likeness import Wording
from wakeline.services.kit.text import clip

SETTLED: tuple[Phase, ...] = ("done", "failed", "cancelled")
# The other causes are bounded without a count: by a person's patience, or by the number of tasks that can merge first.
COUNTED_RETURNS = ("checks", "peer", "planner")

News = TaskSubmitted | TaskAbandoned | ChecksJudged | ReviewSubmitted | GateAnswered | MergePrepared


@dataclass(frozen=True)
class Task:
    spec: TaskSpec
    round: int
    attempt: int = 1
    phase: Phase = "pending"
    news: News | None = None
    """The result of the current phase, until the conductor acts on it."""
    model: str = ""
    workspace_id: str = ""
    base: str = ""
    tree: str = ""
    onto: str = ""
    merged: str = ""
    """Its work merged with `onto`, while it is in the merge queue's batch."""
    is_judged: bool = False
    """The tester is at work on it."""
    verdict_is_near: bool = False
    """Its checks have failed, or its reviewer has decided, and only the verdict is still to be recorded."""
    must_merge_again: bool = False
    must_check_again: bool = False
    """The commands have been corrected since it was last judged."""
    is_reviewed: bool = False
    """Its work, as it is now, has passed every review by a model."""
    asked_for_proof: bool = False
    summary: str = ""
    judgement: Judgement | None = None
    review_id: str = ""
    reviews: int = 0
    unknown_verdicts: int = 0
    peer_comments: str = ""
    reworks: int = 0
    earlier: tuple[str, ...] = ()
    """Why reviewers and people sent it back."""
    coder_id: str = ""
    heard: int = 0
    outlived: int = 0
    """The messages that came before a `sync`. They are no reason to open it again."""
    accepted_by: str | None = None
    """The person who approved it as it was last judged, with any claim that was missing."""
    left_out: tuple[LeftOut, ...] = ()
    unsettled: Unsettled = field(default_factory=Unsettled)
    asked_to_settle: bool = False
    queued_at: int = 0
    promoted_at: int = 0
    """The `seq` at which a person asked for it to start next."""
    cancelled_by: str | None = None
    note: str = ""
    duplicate_of: str | None = None
    depth: int = 0
    """How many discoveries lie between it and a planned task."""
    inherits: str | None = None
    based_at: int = 0
    """The `seq` at which it got its base."""
    latest: str = ""
    """What its workspace holds now."""
    footprint: Footprint = field(default_factory=Footprint)
    after: tuple[str, ...] = ()
    """While it is `ordered`, the tasks that it waits for."""
    report: ToolUse | None = None
    """A discovery that its coder has reported, until it is answered."""
    coders: tuple[str, ...] = ()
    """The agents that have worked on it since it was last assigned."""
    alarm: SteeringIssued | AgentStuck | None = None
    """Why it is to be taken from its coder."""
    silences: int = 0

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def wording(self) -> Wording:
        return _wording(self.spec.title, self.spec.description)

    @property
    def is_active(self) -> bool:
        return self.phase != "pending" and self.phase not in SETTLED

    @property
    def evidence(self) -> Evidence | None:
        return self.judgement.evidence if self.judgement else None

    def employs(self, agent_id: str) -> bool:
        if self.phase == "coding":
            return agent_id == self.coder_id or agent_id.startswith(f"{self.coder_id}.sub")
        return self.phase in ("peer_review", "planner_review") and agent_id == self.review_id


_wording = lru_cache(maxsize=1024)(Wording.of)


def evolve_task(task: Task, event: Event, seq: int) -> Task:
    match event:
        case TaskAssigned():
            return _assigned(task, event, seq)
        case TaskAmended():
            return replace(task, spec=event.spec)
        case TaskPromoted():
            return replace(task, promoted_at=seq)
        case TaskOrdered():
            return replace(task, after=event.after, onto="")
        case TaskMoved():
            moved = replace(task, phase=event.phase, news=None, is_judged=False, must_merge_again=False)
            is_reviewed = task.is_reviewed or event.phase in ("awaiting_approval", "queued")
            return replace(moved, unknown_verdicts=0, queued_at=seq, is_reviewed=is_reviewed, verdict_is_near=False)
        case MergeRequested():
            return replace(task, onto=event.head, merged="")
        case JudgementRequested():
            return replace(
                task, news=None, is_judged=True, must_check_again=task.must_check_again and event.stage != "task"
            )
        case ReviewRequested():
            return replace(task, review_id=event.review_id, reviews=task.reviews + 1, news=None)
        case TaskReturned():
            return _returned(task, event, seq)
        case TaskCompleted():
            return replace(task, phase="done", news=None)
        case TaskFailed():
            return replace(task, phase="failed", news=None, note=event.reason)
        case TaskCancelled():
            return replace(task, phase="cancelled", news=None, note=event.reason, duplicate_of=event.duplicate_of)
        case CancelRequested() if task.phase not in SETTLED:
            return replace(task, cancelled_by=event.by)
        case SteeringIssued(kind="prioritize", cause=None):
            return replace(task, spec=task.spec.model_copy(update={"priority": "critical"}))
        case _:
            return _hear(_watch_coder(task, event), event)


def after_checks(task: Task, checks: ChecksCompleted) -> Task:
    is_its_own = (task.phase, checks.tree) in (("checking", task.tree), ("merging", task.merged)) and task.is_judged
    has_failed = any(result and not result.passed for result in (checks.test, checks.lint))
    return replace(task, verdict_is_near=True) if is_its_own and has_failed else task


def without_results(task: Task) -> Task:
    """A merged task's claims are tried again with the final tree. Tries lost to the old commands are given back."""
    judgement = task.judgement and task.judgement.model_copy(update={"evidence": None})
    task = replace(task, judgement=judgement, accepted_by=None)
    return task if task.phase in SETTLED else replace(task, must_check_again=True, reworks=0, asked_for_proof=False)


def _assigned(task: Task, assigned: TaskAssigned, seq: int) -> Task:
    if assigned.takeover is None:
        task = replace(task, base=assigned.tree, based_at=seq)
    task = replace(task, phase="coding", attempt=assigned.attempt, model=assigned.model, latest=assigned.tree)
    return replace(task, workspace_id=assigned.workspace_id, coders=(assigned.agent_id,), alarm=None, report=None)


def _watch_coder(task: Task, event: Event) -> Task:
    is_at_work = task.phase == "coding" and task.news is None
    match event:
        case AgentStarted(role="coder", parent_id=None):
            coders = tuple(dict.fromkeys((*task.coders, event.agent_id)))
            return replace(task, coder_id=event.agent_id, coders=coders, heard=0)
        case SubagentInvoked():
            return replace(task, coders=(*task.coders, event.subagent_id))
        case UserMessage(origin="person") if event.agent_id == task.coder_id:
            return replace(task, heard=task.heard + 1)
        case ToolCompleted(tree=str(tree)) if event.agent_id in task.coders:
            return replace(task, latest=tree, left_out=event.left_out, unsettled=event.unsettled or task.unsettled)
        case FilesEdited():
            return replace(task, latest=event.snapshot.tree)
        case FileEdited():
            return replace(task, footprint=task.footprint.after(event))
        case ToolUse(tool="report_discovery"):
            return replace(task, report=event)
        case DiscoveryMade():
            return replace(task, report=None)
        case SteeringIssued(level="rollback") if is_at_work:
            return replace(task, alarm=event)
        case AgentStuck() if is_at_work and event.agent_id in task.coders:
            return replace(task, alarm=event, silences=task.silences + 1)
        case TaskSubmitted() | TaskAbandoned():
            return replace(task, alarm=None)
        case _:
            return task


def _hear(task: Task, event: Event) -> Task:
    """Take in the result that the task waits for. One that comes late, for an earlier attempt, is ignored."""
    match task.phase, event:
        case "coding", TaskSubmitted() as news if news.attempt == task.attempt:
            return replace(task, news=news, tree=news.tree, summary=news.summary)
        case "coding", TaskAbandoned() as news:
            return replace(task, news=news)
        case "checking", ChecksJudged(stage="task") as news if news.attempt == task.attempt:
            return replace(task, news=news, judgement=news.judgement, accepted_by=None)
        case "merging", ChecksJudged(stage="merge") as news if task.is_judged and news.tree == task.merged:
            return replace(task, news=news, is_judged=False, verdict_is_near=False)
        case "peer_review" | "planner_review", ReviewSubmitted() as news if news.review_id == task.review_id:
            unknown = task.unknown_verdicts + (news.verdict == "unknown")
            comments = news.comments if news.stage == "peer" else task.peer_comments
            return replace(task, news=news, unknown_verdicts=unknown, peer_comments=comments)
        case "peer_review" | "planner_review", ModelRequested() as asked if asked.agent_id == task.review_id:
            return replace(task, verdict_is_near=False)
        case "peer_review" | "planner_review", ModelReplied() as reply if reply.agent_id == task.review_id:
            return replace(task, verdict_is_near=any(call.name == "submit_review" for call in reply.tool_calls))
        case "awaiting_approval", GateAnswered() as news:
            return replace(task, news=news)
        case "merging" | "ordered", MergePrepared() as news if (news.attempt, news.head) == (task.attempt, task.onto):
            return replace(task, news=news, merged=news.tree)
        case _:
            return task


def _returned(task: Task, returned: TaskReturned, seq: int) -> Task:
    by_a_reviewer = returned.cause in ("peer", "planner", "person")
    if returned.base != task.base:
        task = replace(task, based_at=seq)
    return replace(
        task,
        phase="coding",
        is_reviewed=False,
        latest=returned.tree,
        news=None,
        attempt=returned.attempt,
        base=returned.base,
        asked_for_proof=task.asked_for_proof or returned.cause == "proof",
        asked_to_settle=task.asked_to_settle or returned.cause == "files",
        reworks=task.reworks + (returned.cause in COUNTED_RETURNS),
        earlier=(*task.earlier, clip(returned.reasons, 4000))[-5:] if by_a_reviewer else task.earlier,
    )
