"""Which counterexamples a tree must pass, and the gate at which a person can waive one."""

from collections.abc import Iterable, Sequence

from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.model.counterexamples import Counterexample
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.reviewer import ChecksJudged, ReviewSubmitted
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.gate_concerns import with_concerns
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.text import clip, one_line

MAX_SHOWN = 10
TO_THE_CODER = (
    "The task cannot pass until the counterexample does. Mend the defect, and not just this input. If the command "
    "itself is wrong, change no file, and give the reason in left_undone: a person then decides."
)
CHOICE = "Approve to waive: the work then goes on, and can be verified, with this failing. Reject to have it mended."


def binding(board: Board) -> tuple[str, ...]:
    """All that no person has waived. The final tree must pass them."""
    return _commands(board.session.counterexamples)


def for_task(board: Board, task: TrackedTask) -> tuple[str, ...]:
    """Its own, and those of the merged work that it builds on.

    The last open task also gets those of the tasks that its plan replaced. One that failed beside it is not its work.
    """
    if task.base != board.session.head:
        return _of_tasks(board, [task])
    others = [each for each in board.tasks.values() if each.id != task.id]
    is_last = all(each.phase in SETTLED for each in others)
    inherited = (each for each in others if each.phase == "done" or (is_last and each.round < task.round))
    return _of_tasks(board, [task, *inherited])


def for_merge(board: Board, batch: Sequence[TrackedTask]) -> tuple[str, ...]:
    return _of_tasks(board, [*batch, *board.in_phase("done")])


def _of_tasks(board: Board, tasks: Sequence[TrackedTask]) -> tuple[str, ...]:
    names = {task.id for task in tasks}
    return _commands(each for each in board.session.counterexamples if each.review.task_id in names)


def _commands(found: Iterable[Counterexample]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.command for each in found if not each.waiver))


def failing(task: TrackedTask) -> tuple[str, ...]:
    """The counterexamples for which the task's present stage has turned it down."""
    match result := task.result:
        case ChecksJudged(stage="task"):
            return result.judgement.counterexamples
        case ReviewSubmitted() if result.counterexample:
            return (result.counterexample.command,)
    return ()


def task_gate(board: Board, task: TrackedTask, reasons: str) -> GateOpened:
    if task.dispute:
        return gate(board, task.id, failing(task), f"Its coder disputes it: {task.dispute}", reasons)
    return gate(board, task.id, failing(task), "The task has no reworks left.", reasons)


def gate(board: Board, task_id: str | None, commands: tuple[str, ...], cause: str, reasons: str) -> GateOpened:
    reviews = {each.command: each.review for each in board.session.counterexamples if each.command in commands}
    said = (
        f"The reviewer of {review.task_id} said: {clip(review.comments, 4000)}"
        for review in list(reviews.values())[:MAX_SHOWN]
        if review.comments and review.comments not in reasons
    )
    what = f"{len(commands)} counterexamples" if commands[1:] else "a counterexample"
    waiver = GateOpened(
        gate_id=f"waiver{board.waivers_asked + 1}",
        kind="counterexample",
        task_id=task_id,
        title=f"Waive {what} that {task_id or 'the merged work'} fails",
        text="\n\n".join([clip(cause, 4000), *said, clip_output(reasons, 30_000), CHOICE]),
        counterexamples=commands,
    )
    return with_concerns(waiver, board.session)


def waivers(board: Board) -> list[str]:
    waived = ((each, each.waiver) for each in board.session.counterexamples if each.waiver)
    return [one_line(f"{answer.by} waived the {_name(each)}. {answer.comment}", 1000) for each, answer in waived]


def notes(board: Board) -> list[str]:
    """For the summary: what became of each."""
    standing = (each for each in board.session.counterexamples if not each.waiver)
    return [*waivers(board), *(f"The {_name(each)}, {_fate(board, each.command)}." for each in standing)]


def _fate(board: Board, command: str) -> str:
    if not (board.verdict and board.verdict.judgement.passed):
        return "still stands"
    if command in board.verdict.judgement.met_by_tests:
        return "now passes, but only with the changes to test files"
    return "now passes"


def _name(each: Counterexample) -> str:
    return f"counterexample to {each.review.task_id}, `{one_line(each.command, 200)}`"
