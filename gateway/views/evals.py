"""An eval's attempts, and the score of each set-up."""

from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import NormalDist

from wakeline.contracts.evaluation import Attempt, EvalTask, EvalView, Score, Skipped
from wakeline.contracts.gateway import BatchView
from wakeline.contracts.model.evaluation import Evaluation, is_lost

_Z = NormalDist().inv_cdf(0.975)


def eval_view(state: Evaluation, batch: BatchView) -> EvalView:
    tasks = state.tasks
    attempts = [_attempt(state, batch, task.commit, setup) for task in tasks for setup in state.setups]
    return EvalView(
        eval_id=batch.batch_id,
        repo=state.request.repo,
        started=batch.opened,
        setups=tuple(state.setups),
        is_finished=state.is_finished,
        stop=batch.reason if batch.stop and not state.is_finished else None,
        wanted=state.request.last,
        budget_usd=batch.terms.budget_usd or 0,
        cost_usd=batch.cost_usd,
        scores=tuple(scores(state.setups, attempts)),
        tasks=tuple(tasks),
        attempts=tuple(attempts),
        skipped=tuple(_skipped(state)),
    )


def scores(setups: Sequence[str], attempts: Sequence[Attempt]) -> list[Score]:
    """A task counts only if every set-up has a verdict for it."""
    left_out = {each.commit for each in attempts if not each.is_scored}
    counted = [each for each in attempts if each.commit not in left_out]
    return [_score(setup, [each for each in counted if each.setup == setup], len(left_out)) for setup in setups]


def wilson_interval(solved: int, tasks: int) -> tuple[float, float]:
    """At 95%. Unlike the normal approximation, it stays honest with few tasks, and at none or all solved."""
    if not tasks:
        return 0, 1
    middle, spread = solved + _Z**2 / 2, _Z * sqrt(solved * (tasks - solved) / tasks + _Z**2 / 4)
    low, high = (round(abs(middle + sign * spread) / (tasks + _Z**2), 4) for sign in (-1, 1))
    return low, high


def _score(setup: str, attempts: Sequence[Attempt], left_out: int) -> Score:
    solved, costs = sum(each.verdict == "solved" for each in attempts), [each.cost_usd for each in attempts]
    cost = None if None in costs else round(sum(filter(None, costs)), 12)
    return Score(
        setup=setup,
        tasks=len(attempts),
        solved=solved,
        share=solved / len(attempts) if attempts else None,
        interval=wilson_interval(solved, len(attempts)),
        verified=sum(each.outcome == "verified" for each in attempts),
        wrongly_verified=sum(each.is_wrongly_verified for each in attempts),
        cost_usd=cost,
        cost_per_solved_usd=cost / solved if solved and cost is not None else None,
        seconds_per_solved=sum(each.seconds for each in attempts) / solved if solved else None,
        left_out=left_out,
    )


def _attempt(state: Evaluation, batch: BatchView, commit: str, setup: str) -> Attempt:
    if scored := state.scored.get((commit, setup)):
        return scored
    if (latest := state.latest(commit, setup)) is None:
        return Attempt(commit=commit, setup=setup)
    item_id = state.items("attempt", commit, setup)[-1].id
    made = next(item for item in batch.items if item.item_id == item_id)
    reason = latest.stop.reason if latest.stop and is_lost(latest) else batch.reason if batch.stop else None
    return Attempt(
        commit=commit,
        setup=setup,
        verdict="pending" if reason is None else "not_run",
        reason=reason or "",
        session_id=made.session_id,
        cost_usd=made.cost_usd,
    )


def _skipped(state: Evaluation) -> Iterator[Skipped]:
    """As far as the search has come."""
    lacking = state.request.last
    for each in state.commits:
        if isinstance(found := state.checked.get(each.commit, each), Skipped):
            yield found
        elif not isinstance(found, EvalTask) or not (lacking := lacking - 1):
            return
