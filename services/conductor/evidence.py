"""The session's evidence: Green and Kept from its base to its head, and each merged task's own claims."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import FinalJudgementRequested, GateWithdrawn
from wakeline.contracts.evidence import ClaimResult, Evidence, TaskChange, TaskEvidence
from wakeline.services.conductor.state.board import Board
from wakeline.services.conductor.state.task import TrackedTask


def ask_for_verdict(board: Board) -> list[Event]:
    """Nothing, if it has been asked for. Tasks that 0.1.0 judged get their experiments now."""
    changes = [
        TaskChange(task_id=task.id, before=task.base, after=task.tree) for task in _merged(board) if not task.evidence
    ]
    if board.session.start.repository.candidate:
        changes = [TaskChange(task_id=None, before=board.session.base, after=board.session.head)]
    request = FinalJudgementRequested(before=board.session.base, after=board.session.head, tasks=tuple(changes))
    if board.final and board.final.request == request:
        return []
    return [*(GateWithdrawn(gate_id=gate.gate_id) for gate in board.session.gates_of_kind("final")), request]


def of_session(board: Board) -> Evidence | None:
    final = board.verdict.judgement.evidence if board.verdict else None
    if final is None:
        return None
    earlier = [task.evidence for task in _merged(board) if task.evidence]
    tasks = [_as_accepted(board, each) for evidence in (*earlier, final) for each in evidence.tasks]
    reused = tuple(dict.fromkeys(run for evidence in (*earlier, final) for run in evidence.reused))
    kept = final.kept.accepted(_who_let_go(board, final.kept))
    return final.model_copy(update={"kept": kept, "reused": reused}).with_tasks(tasks)


def _merged(board: Board) -> list[TrackedTask]:
    return [task for task in board.tasks.values() if task.phase == "done"]


def _as_accepted(board: Board, evidence: TaskEvidence) -> TaskEvidence:
    by = board.tasks[evidence.task_id].accepted_by if evidence.task_id else None
    return evidence.model_copy(update={name: getattr(evidence, name).accepted(by) for name in ("shown", "connected")})


def _who_let_go(board: Board, kept: ClaimResult) -> str | None:
    """An earlier approval covers a test only while no task that nobody approved has changed an expectation."""
    answer = board.final.answer if board.final else None
    if answer and answer.approved and not answer.automatic:
        return answer.by
    is_unseen = any(
        task.evidence and task.evidence.kept.holds is False and not task.accepted_by for task in _merged(board)
    )
    people = [board.changed_tests.get(name) for name in kept.tests or [""]]
    return people[0] if all(people) and not is_unseen and kept.count == len(kept.tests) else None
