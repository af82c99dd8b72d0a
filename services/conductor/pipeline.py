"""A task's way from its coder to the merge queue: checks, peer review, the planner's gate and the human gate."""

from wakeline.contracts import conductor
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskAbandoned, TaskSubmitted
from wakeline.contracts.evidence import Evidence
from wakeline.contracts.model.task import REWORK_CAUSES, Stop
from wakeline.contracts.reviewer import ChecksJudged, Judgement, ReviewStage, ReviewSubmitted
from wakeline.contracts.settings import Settings
from wakeline.contracts.workspace import MergePrepared
from wakeline.services.conductor import counterexamples
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.gate_concerns import with_concerns
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.failures import clip_output

MAX_UNKNOWN_VERDICTS = 2
STEPS_TO_SETTLE = 4


def advance(board: Board, task: TrackedTask) -> list[Event]:
    settings = board.session.settings
    if task.phase != "coding" and has_unread_messages(board, task) and not _has_reasons_coming(task, settings):
        return send_back(board, task, "message", "")
    match result := task.result:
        case TaskAbandoned():
            return fail(board, task, f"Its coder stopped: {result.reason}.")
        case TaskSubmitted() if task.dispute:
            return check(board, task)
        case ChecksJudged() | ReviewSubmitted() if counterexamples.failing(task):
            return _refute(board, task, result)
        case TaskSubmitted() if task.stop:
            return _accept_stop(board, task, task.stop)
        case TaskSubmitted() | ChecksJudged() if _can_settle_files(board, task):
            return send_back(board, task, "files", "\n".join(task.unsettled.lines))
        case TaskSubmitted() if settings.restarts_each_try and task.tree == task.base:
            return send_back(board, task, "checks", task.summary)
        case TaskSubmitted():
            return check(board, task)
        case ChecksJudged(stage="task") if not result.judgement.passed:
            harmful = settings.restarts_each_try and bool(result.judgement.broken)
            return send_back(board, task, "checks", result.judgement.summary, tree=task.base if harmful else None)
        case ChecksJudged(stage="task") if _lacks_proof(task, result, settings):
            return send_back(board, task, "proof", "\n".join(result.judgement.gaps))
        case ChecksJudged(stage="task"):
            needs_review = settings.model_reviews and not task.is_reviewed
            return _review(board, task, "peer") if needs_review else _ask_a_person(board, task)
        case ReviewSubmitted(verdict="unknown"):
            return [] if is_stalled(task) else [_review_request(board, task, result.stage)]
        case ReviewSubmitted(verdict="rework"):
            return send_back(board, task, result.stage, _points(result))
        case ReviewSubmitted(verdict="approve", stage="peer") if _needs_planners_gate(board, task):
            return _review(board, task, "planner")
        case ReviewSubmitted(verdict="approve"):
            return _ask_a_person(board, task)
        case conductor.GateAnswered(approved=True):
            return [conductor.TaskMoved(task_id=task.id, phase="queued")]
        case conductor.GateAnswered():
            return send_back(board, task, "person", result.comment or "They gave no reason.")
    return []


def _accept_stop(board: Board, task: TrackedTask, stop: Stop) -> list[Event]:
    """Nothing is checked or tried again. Only a person's word that the coder has not read yet could change its mind."""
    if has_unread_messages(board, task):
        return send_back(board, task, "message", "")
    reasons = " ".join(stop.reasons)
    if stop.outcome is None:
        account = f" (Its summary: {task.summary})" if task.summary.strip() else ""
        return fail(board, task, f"Its coder handed in nothing new, and left this undone: {reasons}{account}")
    why = "a test contradicts the goal" if stop.outcome == "test_contradicts_goal" else "it cannot be done as asked"
    return fail(board, task, f"Its coder says that {why}: {reasons}")


def _needs_planners_gate(board: Board, task: TrackedTask) -> bool:
    """The gate has something to add only to a plan of several tasks, a rework, or a reviewer's concern."""
    is_one_of_several = sum(each.round == task.round for each in board.tasks.values()) > 1
    is_doubted = any(each.kind == "doubt" for each in board.session.concerns.about(task.id))
    return is_one_of_several or is_doubted or bool(task.reworks or task.earlier)


def _refute(board: Board, task: TrackedTask, result: ChecksJudged | ReviewSubmitted) -> list[Event]:
    """A counterexample fails. It may be at fault itself, so a person is asked before the work is lost to it."""
    reasons = result.judgement.summary if isinstance(result, ChecksJudged) else _points(result)
    if not set(counterexamples.failing(task)) <= set(counterexamples.binding(board)):
        return [*withdraw_gates(board, task), *check(board, task)]
    if task.refusal:
        return send_back(
            board, task, "person", f"They did not waive the counterexample. {task.refusal.comment}\n\n{reasons}"
        )
    has_reworks = task.reworks < board.session.settings.allowed_reworks
    if (has_reworks and not task.dispute) or has_unread_messages(board, task):
        cause: conductor.ReturnCause = "checks" if isinstance(result, ChecksJudged) else result.stage
        return send_back(board, task, cause, f"{reasons}\n\n{counterexamples.TO_THE_CODER}")
    return [] if board.session.gates_of(task.id) else [counterexamples.task_gate(board, task, reasons)]


def _points(review: ReviewSubmitted) -> str:
    points = [f"Not met: {entry.criterion} ({entry.evidence})" for entry in review.criteria if not entry.met]
    points += [f"A doubt, which does not block: {each}" for each in review.concerns]
    if review.counterexample:
        points.append(f"\nThis counterexample fails on a clean copy of the files:\n{review.counterexample.transcript}")
    elif review.refused_counterexample:
        points.append("The reviewer could not show this with a command that fails.")
    return "\n".join([review.comments, *points]).strip()


def _has_reasons_coming(task: TrackedTask, settings: Settings) -> bool:
    """The task is about to be sent back anyway. A person's message waits for that, so the coder gets both."""
    match result := task.result:
        case None:
            # A new agent begins with the tests' output, so they must have run.
            return task.verdict_is_due or (settings.restarts_each_try and task.phase == "checking")
        case ChecksJudged():
            return not result.judgement.passed or (result.stage == "task" and _lacks_proof(task, result, settings))
        case ReviewSubmitted():
            return result.verdict == "rework"
        case conductor.GateAnswered():
            return not result.approved
        case MergePrepared():
            return bool(result.conflicts)
    return False


def _can_settle_files(board: Board, task: TrackedTask) -> bool:
    """The coder gets one chance to fix left-out or unparsable files, unless it would run out of steps and fail."""
    restarts = board.session.settings.restarts_each_try
    if isinstance(task.result, ChecksJudged):
        is_time = restarts and task.result.stage == "task" and task.result.judgement.passed
    else:
        is_time = not restarts or task.tree == task.base  # The next try begins with the tests' output.
    steps_left = board.session.steps_left(task.id)
    return is_time and bool(task.unsettled.lines) and not task.asked_to_settle and steps_left >= STEPS_TO_SETTLE


def _lacks_proof(task: TrackedTask, judged: ChecksJudged, settings: Settings) -> bool:
    return bool(judged.judgement.gaps) and settings.coder_calls_tools and not task.asked_for_proof


def has_unread_messages(board: Board, task: TrackedTask) -> bool:
    session = board.session
    has_message = len(session.messages_for(task.id)) > max(task.messages_read, task.messages_before_sync)
    return has_message or bool(session.steerings.by_people(task.id))


def check(board: Board, task: TrackedTask) -> list[Event]:
    request = conductor.JudgementRequested(
        task_id=task.id,
        attempt=task.attempt,
        stage="task",
        before=task.base,
        after=task.tree,
        must_pass=task.spec.must_pass,
        counterexamples=counterexamples.for_task(board, task),
        last_attempt=task.reworks >= board.session.settings.allowed_reworks,
    )
    return [conductor.TaskMoved(task_id=task.id, phase="checking"), request]


def is_stalled(task: TrackedTask) -> bool:
    """The reviews gave no verdict. That is not the coder's fault, so the work is kept until `resume` asks again."""
    return task.unknown_verdicts >= MAX_UNKNOWN_VERDICTS


def send_back(
    board: Board,
    task: TrackedTask,
    cause: conductor.ReturnCause,
    reasons: str,
    *,
    tree: str | None = None,
    base: str | None = None,
) -> list[Event]:
    """Return a task to its coder, or fail it if it has been back too often. `tree` replaces its files."""
    is_last_try = task.reworks >= board.session.settings.allowed_reworks
    if cause in REWORK_CAUSES and is_last_try and not has_unread_messages(board, task):
        judge = {"checks": "the checks", "peer": "its reviewer", "planner": "the planner"}[cause]
        return fail(board, task, f"It was still turned down by {judge} at try {task.reworks + 1}. {reasons}")
    returned = conductor.TaskReturned(
        task_id=task.id,
        attempt=task.attempt + 1,
        cause=cause,
        reasons=clip_output(reasons, 30_000),
        base=base or task.base,
        tree=tree or task.tree,
    )
    reset = [conductor.WorkspaceRequested(workspace_id=task.workspace_id, task_id=task.id, tree=tree)] if tree else []
    return [*withdraw_gates(board, task), *reset, returned]


def return_conflict(board: Board, task: TrackedTask, merge: MergePrepared) -> list[Event]:
    reasons = f"Conflicts in: {', '.join(merge.conflicts)}\n{merge.notes}".strip()
    return send_back(board, task, "conflict", reasons, tree=merge.tree, base=merge.head)


def gate_flags(evidence: Evidence | None, judgement: Judgement) -> tuple[str, ...]:
    return (*(evidence.gaps if evidence else ()), *judgement.flags)


def fail(board: Board, task: TrackedTask, reason: str) -> list[Event]:
    return [conductor.TaskFailed(task_id=task.id, reason=clip_output(reason, 6000)), *_release(board, task)]


def cancel(board: Board, task: TrackedTask, reason: str, *, duplicate_of: str | None = None) -> list[Event]:
    return [conductor.TaskCancelled(task_id=task.id, reason=reason, duplicate_of=duplicate_of), *_release(board, task)]


def _release(board: Board, task: TrackedTask) -> list[Event]:
    released = [conductor.WorkspaceReleased(workspace_id=task.workspace_id)] if task.workspace_id else []
    return [*withdraw_gates(board, task), *released]


def withdraw_gates(board: Board, task: TrackedTask) -> list[Event]:
    return [conductor.GateWithdrawn(gate_id=gate.gate_id) for gate in board.session.gates_of(task.id)]


def _review(board: Board, task: TrackedTask, stage: ReviewStage) -> list[Event]:
    moved = conductor.TaskMoved(task_id=task.id, phase="peer_review" if stage == "peer" else "planner_review")
    return [moved, _review_request(board, task, stage)]


def _review_request(board: Board, task: TrackedTask, stage: ReviewStage) -> conductor.ReviewRequested:
    models = board.session.settings.models
    return conductor.ReviewRequested(
        task_id=task.id,
        review_id=f"{task.id}.review{task.reviews + 1}",
        stage=stage,
        model=models.reviewer_of(task.model) if stage == "peer" else models.for_planner(),
        workspace_id=task.workspace_id,
        spec=task.spec,
        summary=task.summary,
        judgement=_judgement(task),
        earlier=task.earlier,
        peer_comments=task.peer_comments if stage == "planner" else "",
    )


def _ask_a_person(board: Board, task: TrackedTask) -> list[Event]:
    judgement, gates, revision = _judgement(task), board.session.settings.gates, board.session.revision
    is_wanted = "task" in gates or ((judgement.weakened or judgement.flags) and "flagged" in gates)
    # From the queue, a task with stale results goes straight back to its checks.
    if task.must_check_again or not is_wanted:
        return [conductor.TaskMoved(task_id=task.id, phase="queued")]
    gate = conductor.GateOpened(
        gate_id=f"{task.id}.commit{task.attempt}" + (f".{revision + 1}" if revision else ""),
        kind="task",
        task_id=task.id,
        title=f"Commit {task.id}: {task.spec.title}",
        text=f"{task.summary}\n\n{judgement.summary}",
        diff=judgement.diff,
        flags=(*gate_flags(judgement.evidence, judgement), *counterexamples.waivers(board)),
        evidence=judgement.evidence,
    )
    return [conductor.TaskMoved(task_id=task.id, phase="awaiting_approval"), with_concerns(gate, board.session)]


def _judgement(task: TrackedTask) -> Judgement:
    assert task.judgement, "no stage comes before the checks"
    return task.judgement
