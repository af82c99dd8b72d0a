"""Approved tasks are merged one onto another and tested as a batch. A batch that fails is halved to find the cause."""

from collections.abc import Sequence

from wakeline.contracts import conductor
from wakeline.contracts.base import Event
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.reviewer import ChecksJudged
from wakeline.contracts.workspace import MergePrepared
from wakeline.services.conductor import counterexamples
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.follow_ups import spec_as_judged
from wakeline.services.conductor.pipeline import cancel, return_conflict, send_back
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.commit_messages import commit_message


def merge_next(board: Board) -> list[Event]:
    batch = _in_order(board.in_phase("merging"))
    if events := _merge_again(board) or _requeue_stale(board, batch):
        return events
    if any(task.is_judged or not task.merged for task in batch):
        return []
    for count, task in enumerate(batch, 1):
        if isinstance(task.result, ChecksJudged):
            return _act_on_verdict(board, batch[:count], task.result)
    if batch and isinstance(merge := batch[-1].result, MergePrepared) and merge.conflicts:
        # It conflicts with the tasks before it only if they turn out to pass.
        return [_judge(board, batch[:-1])] if batch[:-1] else return_conflict(board, batch[0], merge)
    return _extend(board, batch) or ([_judge(board, batch)] if batch else [])


def _in_order(tasks: list[TrackedTask]) -> list[TrackedTask]:
    return sorted(tasks, key=lambda task: task.queued_at)


def _merge_again(board: Board) -> list[Event]:
    """After a `sync`, merged tasks rejoin the queue in their old order, with a workspace in case of a conflict."""
    events: list[Event] = []
    for task in _in_order([task for task in board.tasks.values() if task.must_merge_again]):
        events.append(conductor.WorkspaceRequested(workspace_id=task.workspace_id, task_id=task.id, tree=task.tree))
        events.append(conductor.TaskMoved(task_id=task.id, phase="queued"))
    return events


def _requeue_stale(board: Board, batch: Sequence[TrackedTask]) -> list[Event]:
    """Tasks that were merged onto one that has since left the batch."""
    tree = board.session.head
    for place, task in enumerate(batch):
        if task.onto != tree:
            return [conductor.TaskMoved(task_id=orphan.id, phase="queued") for orphan in batch[place:]]
        tree = task.merged
    return []


def _extend(board: Board, batch: Sequence[TrackedTask]) -> list[Event]:
    if len(batch) >= board.session.settings.limits.merge_batch:
        return []
    for task in _in_order(board.in_phase("queued")):
        missing = board.unmerged_dependencies(task)
        if any(dependency.phase in SETTLED for dependency in missing):
            return cancel(board, task, "A task that it needs was not merged.")
        if missing or board.session.pause_of(task.id):
            continue
        if not batch and task.base == board.session.head:
            return _complete(board, task, board.session.head, task.tree)
        onto = batch[-1].merged if batch else board.session.head
        merge = conductor.MergeRequested(
            task_id=task.id, attempt=task.attempt, base=task.base, head=onto, tree=task.tree
        )
        return [conductor.TaskMoved(task_id=task.id, phase="merging"), merge]
    return []


def _judge(board: Board, tasks: Sequence[TrackedTask]) -> conductor.JudgementRequested:
    last = tasks[-1]
    return conductor.JudgementRequested(
        task_id=last.id,
        attempt=last.attempt,
        stage="merge",
        before=board.session.head,
        after=last.merged,
        must_pass=tuple(name for task in tasks for name in task.spec.must_pass),
        counterexamples=counterexamples.for_merge(board, tasks),
    )


def _act_on_verdict(board: Board, tasks: Sequence[TrackedTask], judged: ChecksJudged) -> list[Event]:
    if judged.judgement.passed:
        return [event for task in tasks for event in _complete(board, task, task.onto, task.merged)]
    if len(tasks) > 1:
        return [_judge(board, tasks[: len(tasks) // 2])]
    return send_back(
        board, tasks[0], "merge_checks", judged.judgement.summary, tree=tasks[0].merged, base=board.session.head
    )


def _complete(board: Board, task: TrackedTask, onto: str, tree: str) -> list[Event]:
    session, diff = board.session, task.judgement and task.judgement.diff
    paths = [file.path for file in diff.files] if diff else []
    repository, spec = session.start.repository, spec_as_judged(task)
    message = None if tree == onto else commit_message(session.id, spec, task.summary, repository, paths)
    return [
        conductor.TaskCompleted(task_id=task.id, tree=tree, commit_message=message),
        conductor.WorkspaceReleased(workspace_id=task.workspace_id),
    ]
