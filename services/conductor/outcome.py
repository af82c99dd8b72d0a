"""How a session ends, and why. It is `verified` only if the evidence for its final tree and each task's holds."""

from collections.abc import Iterator, Sequence

from wakeline.contracts.base import Event
from wakeline.contracts.bases import lost_base, not_signed
from wakeline.contracts.conductor import DeliveryRequested, FinalJudgementRequested
from wakeline.contracts.evidence import ClaimResult, Evidence, TaskChange, TaskEvidence
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted
from wakeline.contracts.reviewer import NO_PROOF, FinalJudged, Proof
from wakeline.contracts.session import Outcome, SessionEnded
from wakeline.contracts.workspace import BranchDelivered, LeftOut
from wakeline.services.conductor import corrections, counterexamples
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.commit_messages import branch_name
from wakeline.services.kit.text import one_line

WITHHELD = "Later commits were hidden from this session, and nothing was added to your repository."


def refusal(board: Board) -> SessionEnded | None:
    """A fault in the set-up, found while nothing has been spent."""
    test = None if board.planned_early else board.session.base_test
    if board.session.start.repository.candidate and test and test.cannot_run:
        test = board.verdict.test if board.verdict else None  # The branch may bring the project's first tests.
    failure = board.model_failure
    if board.has_spent:
        return None
    if test and test.cannot_run:
        cause = test.cannot_run.rstrip(".")
        reason = (
            f"the test command `{test.command}` cannot run in the sandbox: {cause}. "
            "Install the project's dependencies in your checkout or activate its virtualenv, or name another command "
            "with --test. `wakeline doctor --repo DIR` shows more"
        )
    elif failure and failure.kind != "outage" and not board.session.steps_under_way():
        reason = f"{failure.model} cannot be used: {failure.error}"
    else:
        return None
    return SessionEnded(outcome="refused", reasons=(reason,))


def conclude(board: Board) -> list[Event]:
    if board.session.start.repository.candidate:
        return [SessionEnded(outcome="failed", reasons=tuple(_shortfalls(board)))]
    if not board.has_changes:
        reasons = _shortfalls(board) or ["No task changed any file.", *_accounts(board)]
        more = (*counterexamples.notes(board), *lost_files(board), *_left_out(board, is_loss=False))
        return [SessionEnded(outcome="failed", reasons=_stops_first(board, [*reasons, *more]))]
    match board.session.delivery:
        case None if earlier := board.session.extends:
            return [DeliveryRequested(branch=earlier.name, commits=board.session.commits, extends=earlier.tips)]
        case None:
            branch = branch_name(board.session.start.goal, board.session.started_at)
            return [DeliveryRequested(branch=branch, commits=board.session.commits)]
        case BranchDelivered() if board.verdict is None and not board.session.cancelled_by:
            return ask_for_verdict(board)
        case BranchDelivered() as delivered:
            notes = (
                *counterexamples.notes(board),
                *_reviews(board),
                *_broken_files(board),
                *_left_out(board, is_loss=False),
                *_proposals(board),
                *corrections.unapproved(board),
                *_renaming(board, delivered),
                *lost_base(delivered.new_start, delivered.branch),
                *([not_signed(board.session.id)] if delivered.unsigned else []),
                *([WITHHELD] if delivered.withheld else []),
            )
            made = None if delivered.withheld else delivered.branch
            ending = judged(board, delivered.commits[-1], made, notes, _shortfalls(board))
            return [ending.model_copy(update={"unsigned": delivered.unsigned, "new_start": delivered.new_start})]
    return []


def unfinished(board: Board) -> list[TrackedTask]:
    """The tasks that the goal still needs: those of its latest plan that are not merged. A repair is not counted."""
    planned = [task for task in board.tasks.values() if not _is_repair(board, task)]
    latest = max((task.round for task in planned), default=0)
    return [task for task in planned if task.round == latest and not _is_covered(task)]


def _is_covered(task: TrackedTask) -> bool:
    return task.phase == "done" or task.duplicate_of is not None


def _is_repair(board: Board, task: TrackedTask) -> bool:
    return board.rounds[task.round - 1].request.reason == "red_suite"


def judged(
    board: Board, commit: str, branch: str | None, notes: Sequence[str], shortfalls: Sequence[str] = ()
) -> SessionEnded:
    """The ending for a commit that has been judged. Its reasons list what is missing, and then what holds."""
    verdict, found = board.verdict, session_evidence(board)
    failures, doubts = [*shortfalls, *_breakage(verdict)], _doubts(board, found)
    outcome: Outcome = "failed" if failures else "unverified" if doubts else "verified"
    holding = [*(line for line in found.lines if line not in doubts), *found.remarks] if found else []
    names = ", ".join(board.flaky[:10]) + ", and more" * (len(board.flaky) > 10)
    flaky = [f"Flaky, and blamed on no task: {names}."] if names else []
    return SessionEnded(
        outcome=outcome,
        reasons=_stops_first(board, [*failures, *doubts, *holding, *flaky, *notes]),
        branch=branch,
        commit=commit,
        failing_tests=verdict.test.failing if verdict and verdict.test else (),
        failure_messages=verdict.test.messages if verdict and verdict.test else {},
        weakened=(found.kept.sentence,) if found and found.kept.is_gap else (),
        left_out=tuple(dict.fromkeys(path for each in _missing(board) if each.is_loss for path in each.paths))[:50],
        flaky=board.flaky[:50],
        proof=Proof.of(found.shown, verdict.judgement.fixed) if found and verdict else NO_PROOF,
        evidence=found,
    )


def _accounts(board: Board) -> list[str]:
    """What the coders said. With no commit to hold their words, nothing else would tell why they changed nothing."""
    tasks = [task for task in board.in_phase("done") if board.session.is_new(task) and task.summary.strip()]
    return [one_line(f"The coder of {task.id} said: {task.summary}", 1000) for task in tasks[:20]]


def _stops_first(board: Board, reasons: Sequence[str]) -> tuple[str, ...]:
    """A coder's word that a task of the latest plan cannot be done leads, whatever else went wrong."""
    latest = max((task.round for task in board.tasks.values()), default=0)
    stops = [_why_unmerged(board, task) for task in board.in_phase("failed") if task.stop and task.round == latest]
    return (*stops, *(reason for reason in reasons if reason not in stops))


def _why_unmerged(board: Board, task: TrackedTask) -> str:
    fate = f"{task.id} {'failed' if task.phase == 'failed' else 'was cancelled'}"
    opening = f"The repair {task.id} was not merged" if _is_repair(board, task) else fate
    return one_line(f"{opening}. {task.note}", 3000 if task.stop else 400)


def _renaming(board: Board, delivered: BranchDelivered) -> list[str]:
    if (earlier := board.session.extends) is None or earlier.name == delivered.branch:
        return []
    return [f"{earlier.name} has moved or is checked out, so it was left alone. The work is on {delivered.branch}."]


def _breakage(verdict: FinalJudged | None) -> list[str]:
    if verdict is None or verdict.judgement.passed:
        return []
    return [one_line(f"The final checks failed. {' '.join(verdict.judgement.faults)}", 1000)]


def _reviews(board: Board) -> Iterator[str]:
    settings = board.session.settings
    if not settings.coder_calls_tools:
        yield "No model reviewed the change: in the whole edit mode, the checks are the only judge."
    elif not settings.model_reviews:
        yield f"Under the profile {settings.profile_name} no model reviews, so the checks are the only judge."


def _missing(board: Board) -> Iterator[LeftOut]:
    """What the merged tasks were handed in without, unless a later plan's tasks delivered it."""
    for task in (task for task in board.tasks.values() if task.left_out and _is_covered(task)):
        later = (each for each in board.in_phase("done") if each.round > task.round)
        mended = {file.path for each in later if each.judgement for file in each.judgement.diff.files}
        yield from (each for each in task.left_out if len(mended.intersection(each.paths)) < each.count)


def _left_out(board: Board, *, is_loss: bool) -> list[str]:
    groups = _missing(board)
    opening = "These changes could not be delivered" if is_loss else "Left out of the branch"
    lines = (one_line(f"{opening}: {each.names} ({each.reason}).", 1000) for each in groups if each.is_loss == is_loss)
    return list(dict.fromkeys(lines))[:20]


def lost_files(board: Board) -> list[str]:
    return _left_out(board, is_loss=True)


def _broken_files(board: Board) -> list[str]:
    """Notes on files that no longer parse. That may be intended, as in a fixture, so it changes no outcome."""
    files = (each for task in board.in_phase("done") for each in task.unsettled.broken)
    return [one_line(f"{each.path} could be parsed before, and is now {each.fault}", 1000) for each in files][:20]


def _proposals(board: Board) -> list[str]:
    return [
        f"Found, and not started: {made.discovery_id}, {one_line(made.title, 200)}" for made in board.proposals()[:20]
    ]


def _shortfalls(board: Board) -> list[str]:
    """Why the goal was not reached."""
    left = unfinished(board)
    asked = (each for each in board.rounds[-1:] if each.request.reason in ("result_rejected", "follow_up"))
    wants_more = any(not each.adopted for each in asked)
    if board.tasks and not left and not (wants_more and (board.session.cancelled_by or not board.has_changes)):
        return []
    if board.session.cancelled_by:
        return [f"{board.session.cancelled_by} cancelled the session."]
    reasons, last = [], board.rounds[-1]
    if isinstance(last.plan, PlanAbandoned):
        reasons.append(f"The planner made no plan: {last.plan.reason}.")
    elif isinstance(last.plan, PlanSubmitted) and not last.plan.tasks:
        view = "nothing to change" if last.request.reason == "follow_up" else "no other way"
        reasons.append(f"The planner sees {view}. {last.plan.summary}")
    elif last.answer and not last.answer.approved:
        reasons.append(f"{last.answer.by} rejected the plan. {last.answer.comment}")
    return [*(_why_unmerged(board, task) for task in left), *(one_line(reason, 400) for reason in reasons)]


def _doubts(board: Board, found: Evidence | None) -> list[str]:
    """Why the delivered commit is not shown to work."""
    repairs = [task for task in board.tasks.values() if _is_repair(board, task) and not _is_covered(task)]
    return [
        *(found.gaps if found else ["The session was cancelled before its final checks."]),
        *_old_failures(board),
        *lost_files(board),
        *(_why_unmerged(board, task) for task in repairs),
    ]


def _old_failures(board: Board) -> Iterator[str]:
    verdict = board.verdict
    if verdict and verdict.is_red and verdict.judgement.passed:
        yield "The suite has failures that this work did not cause."
        for last in board.rounds[-1:]:
            if last.request.reason == "red_suite" and isinstance(last.plan, PlanSubmitted) and not last.plan.tasks:
                yield one_line(f"The planner judged them to be unrelated to the goal. {last.plan.summary}", 400)


def ask_for_verdict(board: Board) -> list[Event]:
    """Requests the final judgement, unless that is done. It also covers tasks that 0.1.0 left without evidence."""
    untried = (task for task in board.in_phase("done") if not task.evidence)
    changes = [TaskChange(task_id=task.id, before=task.base, after=task.tree) for task in untried]
    if board.session.start.repository.candidate:
        changes = [TaskChange(task_id=None, before=board.session.base, after=board.session.head)]
    delivered = board.session.extends.commits[-1].tree if board.session.extends else None
    request = FinalJudgementRequested(
        before=board.session.base,
        after=board.session.head,
        tasks=tuple(changes),
        counterexamples=counterexamples.binding(board),
        delivered=delivered,
    )
    if board.final and board.final.request == request:
        return []
    return [*board.withdrawals("final"), request]


def session_evidence(board: Board) -> Evidence | None:
    final = board.verdict.judgement.evidence if board.verdict else None
    if final is None:
        return None
    earlier = [task.evidence for task in board.in_phase("done") if task.evidence]
    tasks = [_as_accepted(board, each) for evidence in (*earlier, final) for each in evidence.tasks]
    reused = tuple(dict.fromkeys(run for evidence in (*earlier, final) for run in evidence.reused))
    kept = final.kept.accepted(_who_accepted(board, final.kept))
    return final.model_copy(update={"kept": kept, "reused": reused}).with_tasks(tasks)


def _as_accepted(board: Board, evidence: TaskEvidence) -> TaskEvidence:
    by = board.tasks[evidence.task_id].accepted_by if evidence.task_id else None
    return evidence.model_copy(update={name: getattr(evidence, name).accepted(by) for name in ("shown", "connected")})


def _who_accepted(board: Board, kept: ClaimResult) -> str | None:
    """An earlier approval covers a test only while no task that nobody approved has changed an expectation."""
    answer = board.final.answer if board.final else None
    if answer and answer.approved and not answer.automatic:
        return answer.by
    is_unseen = any(
        task.evidence and task.evidence.kept.holds is False and not task.accepted_by for task in board.in_phase("done")
    )
    people = [board.changed_tests.get(name) for name in kept.tests or [""]]
    return people[0] if all(people) and not is_unseen and kept.count == len(kept.tests) else None
