"""Approved tasks join the head one at a time, and only as a tree that has passed the checks."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import MergeRequested, TaskCompleted, TaskMoved, WorkspaceReleased
from wakeline.contracts.reviewer import ChecksJudged
from wakeline.contracts.workspace import MergePrepared
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.naming import commit_message
from wakeline.services.conductor.pipeline import request_judgement, send_back
from wakeline.services.conductor.task import Task


def merge_next(board: Board) -> list[Event]:
    for task in board.tasks.values():
        if task.phase == "merging":
            return _continue(board, task)
    queue = [task for task in board.tasks.values() if task.phase == "queued" and not board.session.pause_of(task.id)]
    if not queue:
        return []
    task = min(queue, key=lambda task: task.queued_at)
    if task.base == board.head:
        return _complete(board, task, task.tree)
    return [
        TaskMoved(task_id=task.id, phase="merging"),
        MergeRequested(task_id=task.id, attempt=task.attempt, base=task.base, head=board.head, tree=task.tree),
    ]


def _continue(board: Board, task: Task) -> list[Event]:
    match news := task.news:
        case MergePrepared() if news.conflicts:
            reasons = f"Conflicts in: {', '.join(news.conflicts)}\n{news.notes}".strip()
            return send_back(board, task, "conflict", reasons, tree=news.tree, base=board.head)
        case MergePrepared():
            return request_judgement(board, task, "merge")
        case ChecksJudged() if news.judgement.passed:
            return _complete(board, task, task.merged)
        case ChecksJudged():
            return send_back(board, task, "merge_checks", news.judgement.summary, tree=task.merged, base=board.head)
        case _:
            return []


def _complete(board: Board, task: Task, tree: str) -> list[Event]:
    message = None if tree == board.head else commit_message(board.session.id, task.spec, task.summary)
    return [
        TaskCompleted(task_id=task.id, tree=tree, commit_message=message),
        WorkspaceReleased(workspace_id=task.workspace_id),
    ]
