"""After the commands are corrected: the base is judged again, and no gate shows a result from before."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.planner import Correction
from wakeline.contracts.session import CommandsCorrected, NoticeIssued, SessionSuspended
from wakeline.services.conductor import pipeline
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.text import one_line

_RESTING_ON_CHECKS = ("checking", "awaiting_approval", "queued", "merging")


def with_withdrawals(board: Board, corrected: CommandsCorrected) -> list[Event]:
    return [*board.withdrawals("plan", "task", "final", "counterexample"), corrected]


def approved(board: Board, correction: Correction) -> CommandsCorrected:
    given = board.session.given
    changes = correction.model_dump(exclude_none=True) | {"env": given.env | correction.env}
    changes |= {"test_fast": {}} if correction.test else {}
    changed = tuple(name for name, value in changes.items() if value != getattr(given, name))
    commands = given.model_copy(update=changes)
    return CommandsCorrected(commands=commands, configured=board.session.configured, changed=changed)


def in_words(correction: Correction) -> list[str]:
    commands = correction.model_dump(exclude={"env"}, exclude_none=True)
    settings = commands | {f"env.{name}": value for name, value in correction.env.items()}
    return [f"{name} = {value}" for name, value in settings.items()]


def unapproved(board: Board) -> list[str]:
    """What the planner last proposed, if no person was there to approve it."""
    proposed = [each.correction for each in board.rounds if each.correction and each.adopted]
    opening = "Only a person can approve what the planner proposed for wakeline.toml, so it was not used"
    return [one_line(f"{opening}: {'; '.join(in_words(each))}", 1000) for each in proposed[-1:]]


def check_again(board: Board) -> list[Event] | None:
    """Reruns outdated checks, even under a pause or a WIP limit, so none reaches a merge. None when none is left."""
    if (events := _judge_base_again(board)) is not None:
        return events
    return next((pipeline.check(board, task) for task in stale_tasks(board)), None)


def stale_tasks(board: Board) -> list[TrackedTask]:
    """The tasks whose checks are outdated, except those that a person rejected, which go back to their coders."""
    stale = (task for task in board.tasks.values() if task.must_check_again and task.phase in _RESTING_ON_CHECKS)
    return [task for task in stale if not (isinstance(task.result, GateAnswered) and not task.result.approved)]


def _judge_base_again(board: Board) -> list[Event] | None:
    """Runs the new commands on the base, and tells the coders of them. None once the test command has started."""
    session = board.session
    if not session.is_briefed:
        return []
    if board.baseline is None:
        coding = (task for task in board.in_phase("coding") if task.result is None)
        named = {"test": session.commands.test, "lint": session.commands.lint, "set-up": session.commands.setup}
        text = "The checks have changed." + "".join(f"\n{name}: {it}" for name, it in named.items() if it)
        notices = (NoticeIssued(task_id=task.id, agent_id=task.coder_id, text=text) for task in coding)
        return [session.base_check, *notices]
    if board.baseline == session.base_check:
        return []
    return wait_for_correction(board) if board.base_has_run else None


def wait_for_correction(board: Board) -> list[Event] | None:
    """Stops a session whose test command cannot run, so that what was paid for is kept. None if it can run."""
    session = board.session
    if not (test := session.base_test) or not test.cannot_run:
        return None
    name = "corrected test command" if session.revision else "test command"
    reason = f"The {name} `{test.command}` cannot run: {test.cannot_run.rstrip('.')}."
    remedy = "Correct it with --test or in wakeline.toml, or install what it needs."
    return [] if session.steps_under_way() else [SessionSuspended(cause="checks", reason=f"{reason} {remedy}")]
