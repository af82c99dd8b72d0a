"""A task of the shared model, with what only the conductor needs to know about its way to the merge."""

from dataclasses import dataclass, field
from functools import lru_cache

from wakeline.contracts import agent, conductor
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskAbandoned, TaskSubmitted
from wakeline.contracts.coordination import DiscoveryMade, TaskOrdered
from wakeline.contracts.evidence import Evidence
from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import AgentStuck, SteeringIssued
from wakeline.contracts.model.task import SETTLED, Task
from wakeline.contracts.reviewer import ChecksJudged, Judgement, ReviewSubmitted
from wakeline.contracts.workspace import ChecksCompleted, FileProblems, LeftOut, MergePrepared
from wakeline.services.conductor.coordination.comparison import EditedLines, Keywords
from wakeline.services.kit.failures import clip_output

Result = TaskSubmitted | TaskAbandoned | ChecksJudged | ReviewSubmitted | conductor.GateAnswered | MergePrepared


@dataclass(frozen=True)
class TrackedTask(Task):
    """The fields of `Task` are copied from the model after each event. The conductor never sets them."""

    result: Result | None = None
    """The result of the current phase, until the conductor acts on it."""
    onto: str = ""
    """The head that it was last asked to be merged with."""
    merged: str = ""
    """Its work merged with `onto`, while it is in the merge queue's batch."""
    is_judged: bool = False
    """A judgement of its checks has been requested."""
    verdict_is_due: bool = False
    """Its checks have failed, or its reviewer has decided, and only the verdict is still to be recorded."""
    must_merge_again: bool = False
    must_check_again: bool = False
    """The commands have been corrected since it was last judged."""
    is_reviewed: bool = False
    """Its work, as it is now, has passed every review by a model."""
    asked_for_proof: bool = False
    refuted: str = ""
    """The last of its trees on which a counterexample failed."""
    dispute: str = ""
    """Why its coder handed that tree in again, until a person has answered."""
    refusal: conductor.GateAnswered | None = None
    """A person's no to waiving that counterexample, until the conductor acts on it."""
    summary: str = ""
    judgement: Judgement | None = None
    reviews: int = 0
    unknown_verdicts: int = 0
    peer_comments: str = ""
    earlier: tuple[str, ...] = ()
    """Why reviewers and people sent it back."""
    messages_read: int = 0
    messages_before_sync: int = 0
    """How many messages came before a `sync`. Those do not send it back to its coder."""
    accepted_by: str | None = None
    """The person who approved it as it was last judged, with any claim that was missing."""
    left_out: tuple[LeftOut, ...] = ()
    unsettled: FileProblems = field(default_factory=FileProblems)
    asked_to_settle: bool = False
    depth: int = 0
    """How many discoveries lie between it and a planned task."""
    based_at: int = 0
    """The `seq` at which it got its base."""
    edited: EditedLines = field(default_factory=EditedLines)
    report: agent.ToolUse | None = None
    """A discovery that its coder has reported, until it is answered."""
    takeover_cause: SteeringIssued | AgentStuck | None = None
    """Why it is to be taken from its coder."""
    silences: int = 0

    @property
    def keywords(self) -> Keywords:
        return _keywords(self.spec.title, self.spec.description)

    @property
    def evidence(self) -> Evidence | None:
        return self.judgement.evidence if self.judgement else None


_keywords = lru_cache(maxsize=1024)(Keywords.of)


def evolve_task(task: TrackedTask, event: Event, seq: int) -> TrackedTask:
    """Updates the conductor's own fields. Those of `Task` still have their values from before the event."""
    match event:
        case conductor.TaskAssigned():
            return replace(task, based_at=task.based_at if event.takeover else seq, takeover_cause=None, report=None)
        case TaskOrdered():
            return replace(task, onto="")
        case conductor.TaskMoved():
            moved = replace(task, result=None, is_judged=False, must_merge_again=False, verdict_is_due=False)
            is_reviewed = task.is_reviewed or event.phase in ("awaiting_approval", "queued")
            return replace(moved, unknown_verdicts=0, is_reviewed=is_reviewed, refusal=None)
        case conductor.MergeRequested():
            return replace(task, onto=event.head, merged="")
        case conductor.JudgementRequested():
            return replace(
                task, result=None, is_judged=True, must_check_again=task.must_check_again and event.stage != "task"
            )
        case conductor.ReviewRequested():
            return replace(task, reviews=task.reviews + 1, result=None)
        case conductor.TaskReturned():
            return _returned(task, event, seq)
        case conductor.TaskCompleted() | conductor.TaskFailed() | conductor.TaskCancelled():
            return replace(task, result=None)
    return _with_result(_with_dispute(_after_coder(task, event), event), event)


def after_checks(task: TrackedTask, checks: ChecksCompleted) -> TrackedTask:
    is_its_own = (task.phase, checks.tree) in (("checking", task.tree), ("merging", task.merged)) and task.is_judged
    has_failed = any(result and not result.passed for result in (checks.test, checks.lint))
    return replace(task, verdict_is_due=True) if is_its_own and has_failed else task


def without_results(task: TrackedTask) -> TrackedTask:
    """Forgets the task's evidence after a correction. A merged task's claims are tested again on the final tree."""
    judgement = task.judgement and task.judgement.model_copy(update={"evidence": None})
    task = replace(task, judgement=judgement, accepted_by=None)
    return task if task.phase in SETTLED else replace(task, must_check_again=True, asked_for_proof=False)


def _after_coder(task: TrackedTask, event: Event) -> TrackedTask:
    is_at_work = task.phase == "coding" and task.result is None
    match event:
        case agent.AgentStarted(role="coder", parent_id=None):
            return replace(task, messages_read=event.messages_read)
        case agent.UserMessage() if event.origin in agent.MESSAGE_ORIGINS and event.agent_id == task.coder_id:
            return replace(task, messages_read=task.messages_read + 1)
        case agent.ToolCompleted(tree=str()) if event.agent_id in task.coders:
            return replace(task, left_out=event.left_out, unsettled=event.unsettled or task.unsettled)
        case agent.FileEdited():
            return replace(task, edited=task.edited.after(event))
        case agent.ToolUse(tool="report_discovery"):
            return replace(task, report=event)
        case DiscoveryMade():
            return replace(task, report=None)
        case SteeringIssued(level="rollback") if is_at_work:
            return replace(task, takeover_cause=event)
        case AgentStuck() if is_at_work and event.agent_id in task.coders:
            return replace(task, takeover_cause=event, silences=task.silences + 1)
        case TaskSubmitted() | TaskAbandoned():
            return replace(task, takeover_cause=None)
    return task


def _with_dispute(task: TrackedTask, event: Event) -> TrackedTask:
    match event:
        case ReviewSubmitted() if event.counterexample:
            return replace(task, refuted=task.tree)
        case ChecksJudged() if event.judgement.counterexamples:
            return replace(task, refuted=event.tree)
        case TaskSubmitted(attempt=task.attempt):
            reasons = event.left_undone if event.outcome is None else (event.summary, *event.left_undone)
            return replace(task, dispute=" ".join(reasons) if event.tree == task.refuted else "")
        case conductor.GateAnswered(approved=True) if task.phase != "awaiting_approval":
            return replace(task, refuted="", dispute="")
        case conductor.GateAnswered() if task.phase != "awaiting_approval":
            return replace(task, refusal=event)
    return task


def _with_result(task: TrackedTask, event: Event) -> TrackedTask:
    """Take in the result that the task waits for. One that comes late, for an earlier attempt, is ignored."""
    match task.phase, event:
        case "coding", TaskSubmitted(attempt=task.attempt) as result:
            return replace(task, result=result, summary=result.summary)
        case "coding", TaskAbandoned() as result:
            return replace(task, result=result)
        case "checking", ChecksJudged(stage="task", attempt=task.attempt) as result:
            return replace(task, result=result, judgement=result.judgement, accepted_by=None)
        case "merging", ChecksJudged(stage="merge", tree=task.merged) as result if task.is_judged:
            return replace(task, result=result, is_judged=False, verdict_is_due=False)
        case "peer_review" | "planner_review", ReviewSubmitted(review_id=task.review_id) as result:
            unknown = task.unknown_verdicts + (result.verdict == "unknown")
            comments = result.comments if result.stage == "peer" else task.peer_comments
            return replace(task, result=result, unknown_verdicts=unknown, peer_comments=comments)
        case "peer_review" | "planner_review", agent.ModelRequested(agent_id=task.review_id):
            return replace(task, verdict_is_due=False)
        case "peer_review" | "planner_review", agent.ModelReplied(agent_id=task.review_id) as reply:
            return replace(task, verdict_is_due=any(call.name == "submit_review" for call in reply.tool_calls))
        case "awaiting_approval", conductor.GateAnswered() as result:
            return replace(task, result=result)
        case "merging" | "ordered", MergePrepared(head=task.onto, attempt=task.attempt) as result:
            return replace(task, result=result, merged=result.tree)
    return task


def _returned(task: TrackedTask, returned: conductor.TaskReturned, seq: int) -> TrackedTask:
    by_a_reviewer = returned.cause in ("peer", "planner", "person")
    return replace(
        task,
        is_reviewed=False,
        refusal=None,
        result=None,
        based_at=task.based_at if returned.base == task.base else seq,
        asked_for_proof=task.asked_for_proof or returned.cause == "proof",
        asked_to_settle=task.asked_to_settle or returned.cause == "files",
        earlier=(*task.earlier, clip_output(returned.reasons, 4000))[-5:] if by_a_reviewer else task.earlier,
    )
