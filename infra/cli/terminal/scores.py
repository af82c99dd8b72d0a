"""An eval in the terminal: its progress, each attempt, and the scores."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from wakeline.cli.terminal.rows import aligned
from wakeline.cli.terminal.screen import Line, Screen, one_line
from wakeline.contracts.base import Event
from wakeline.contracts.evaluation import (
    SKIP_CAUSES,
    Attempt,
    EvalAttemptScored,
    EvalCommitSkipped,
    EvalTaskFound,
    EvalView,
    PastCommit,
    Score,
    Skipped,
)
from wakeline.gateway.views.wording import counted, dollars, duration, spaced

_STYLES = {"solved": "green", "unsolved": "red", "not_run": "yellow", "pending": "dim"}


def progress(event: Event) -> Line | None:
    match event:
        case EvalTaskFound(task=task):
            return f"Task {_named(task)}", ""
        case EvalCommitSkipped(skipped=skipped):
            return f"Passed over {_skip(skipped)}", "dim"
        case EvalAttemptScored(attempt=attempt):
            return f"{attempt.commit[:7]}, {attempt.setup}: {_verdict(attempt)}", _STYLES[attempt.verdict]
    return None


def last_line(view: EvalView) -> dict[str, Any]:
    """`solved` and `wrongly_verified` add up the set-ups' scores."""
    return view.model_dump(mode="json", exclude={"tasks"}) | {
        "tasks": len(view.tasks),
        "solved": sum(score.solved for score in view.scores),
        "wrongly_verified": sum(score.wrongly_verified for score in view.scores),
        "commits": [task.model_dump(mode="json", exclude={"answer_key"}) for task in view.tasks],
    }


def show(view: EvalView, screen: Screen) -> None:
    for text, style in _lines(view):
        screen.result(text, style)


def _lines(view: EvalView) -> Iterator[Line]:
    found = counted(len(view.tasks), "task") + f" of the {view.wanted} wanted" * (len(view.tasks) < view.wanted)
    spent = "an unknown amount" if view.cost_usd is None else dollars(view.cost_usd)
    yield f"{view.eval_id}: {found} from {view.repo}. It spent {spent} of {dollars(view.budget_usd)}.", "bold"
    yield from _passed_over(view)
    for task in view.tasks:
        yield f"\n{_named(task)}", ""
        for attempt in (each for each in view.attempts if each.commit == task.commit):
            yield f"  {attempt.setup}: {_verdict(attempt)}", _STYLES[attempt.verdict]
            if attempt.session_id:
                cost = f"{_money(attempt.cost_usd)}, {duration(attempt.seconds)}: " if attempt.is_scored else ""
                yield f"    {cost}wakeline replay {attempt.session_id}", "dim"
    if view.tasks:
        heads = ("Set-up", "Solved", "95% interval", "Cost per solved", "Time per solved", "Wrongly verified")
        yield "", ""
        yield from ((line, "") for line in aligned([heads, *map(_row, view.scores)], [False] + [True] * 5))
    yield from ((sentence, "") for sentence in view.comparisons)
    if left_out := min(score.left_out for score in view.scores):
        yield f"\nThe scores leave out {counted(left_out, 'task')} that not every set-up has finished.", "yellow"
    if view.stop:
        yield one_line(view.stop, 500), "yellow"
    if not view.is_finished:
        yield f"To go on: wakeline eval {view.eval_id} --resume [--budget USD]", "yellow"


def _passed_over(view: EvalView) -> Iterator[Line]:
    if view.skipped:
        yield f"Passed over {counted(len(view.skipped), 'commit')}:", "dim"
    for cause, count in Counter(each.cause for each in view.skipped).most_common():
        newest = next(each for each in view.skipped if each.cause == cause)
        yield f"  {count:>3}  {'like ' * (count > 1)}{_skip(newest)}", "dim"


def _row(score: Score) -> tuple[str, ...]:
    if score.share is None:
        return score.setup, *["-"] * 5
    wrong = "{} of {} ({:.0%} to {:.0%})".format(
        score.wrongly_verified, score.verified, *score.wrongly_verified_interval
    )
    return (
        score.setup,
        f"{score.solved} of {score.tasks} ({score.share:.0%})",
        "{:.0%} to {:.0%}".format(*score.interval),
        _money(score.cost_per_solved_usd) if score.solved else "-",
        "-" if score.seconds_per_solved is None else duration(score.seconds_per_solved),
        wrong if score.verified else "-",
    )


def _verdict(attempt: Attempt) -> str:
    if attempt.verdict in ("solved", "pending"):
        return attempt.verdict
    return f"{spaced(attempt.verdict)}{', yet verified' * attempt.is_wrongly_verified}. {one_line(attempt.reason, 200)}"


def _money(usd: float | None) -> str:
    return "unknown" if usd is None else dollars(usd)


def _named(commit: PastCommit) -> str:
    return f"{commit.commit[:7]} {one_line(commit.subject)}"


def _skip(skipped: Skipped) -> str:
    detail = f": {one_line(skipped.detail, 300)}" if skipped.detail else "."
    return f"{skipped.commit[:7]}, which {SKIP_CAUSES[skipped.cause]}{detail}"
