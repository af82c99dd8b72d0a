"""An eval's attempts, and the score of each set-up."""

from collections.abc import Iterator, Sequence
from math import comb, sqrt
from statistics import NormalDist

from wakeline.contracts.evaluation import Attempt, EvalTask, EvalView, Score, Skipped
from wakeline.contracts.gateway import BatchView
from wakeline.contracts.model.evaluation import Evaluation, is_lost
from wakeline.gateway.views.wording import counted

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
        comparisons=tuple(comparisons(attempts)),
        tasks=tuple(tasks),
        attempts=tuple(attempts),
        skipped=tuple(_skipped(state)),
    )


def scores(setups: Sequence[str], attempts: Sequence[Attempt]) -> list[Score]:
    shared, tasks = _on_shared_tasks(attempts), len({each.commit for each in attempts})
    return [_score(setup, its := shared.get(setup, []), tasks - len(its)) for setup in setups]


def comparisons(attempts: Sequence[Attempt]) -> Iterator[str]:
    """By an exact sign test. The leader is picked from the results, so the 5% is shared among all pairs."""
    solved = {
        setup: {each.commit for each in its if each.verdict == "solved"}
        for setup, its in _on_shared_tasks(attempts).items()
    }
    if not any(solved.values()):
        return
    leader, *others = sorted(solved, key=lambda setup: -len(solved[setup]))
    for other in others:
        won, lost = len(solved[leader] - solved[other]), len(solved[other] - solved[leader])
        chance = 2 * sum(comb(won + lost, few) for few in range(lost + 1)) / 2 ** (won + lost)
        lead = "Chance is unlikely to explain that" if chance * comb(len(solved), 2) < 0.05 else "That may be chance"
        if won:
            yield f"“{leader}” beat “{other}” on {counted(won, 'task')}, and lost on {lost}. {lead}."
        else:
            yield f"“{leader}” and “{other}” solved the same tasks."


def wilson_interval(solved: int, tasks: int) -> tuple[float, float]:
    """At 95%. Unlike the normal approximation, it stays honest with few tasks, and at none or all solved."""
    if not tasks:
        return 0, 1
    middle, spread = solved + _Z**2 / 2, _Z * sqrt(solved * (tasks - solved) / tasks + _Z**2 / 4)
    low, high = (round(abs(middle + sign * spread) / (tasks + _Z**2), 4) for sign in (-1, 1))
    return low, high


def _on_shared_tasks(attempts: Sequence[Attempt]) -> dict[str, list[Attempt]]:
    """By set-up. One with no verdict at all, such as a misspelt model, is left out, or no task would count."""
    working = {each.setup for each in attempts if each.is_scored}
    left_out = {each.commit for each in attempts if each.setup in working and not each.is_scored}
    shared: dict[str, list[Attempt]] = {}
    for each in attempts:
        if each.setup in working and each.commit not in left_out:
            shared.setdefault(each.setup, []).append(each)
    return shared


def _score(setup: str, attempts: Sequence[Attempt], left_out: int) -> Score:
    solved, costs = sum(each.verdict == "solved" for each in attempts), [each.cost_usd for each in attempts]
    cost = None if None in costs else round(sum(filter(None, costs)), 12)
    verified = [each for each in attempts if each.outcome == "verified"]
    wrong = sum(each.is_wrongly_verified for each in verified)
    return Score(
        setup=setup,
        tasks=len(attempts),
        solved=solved,
        share=solved / len(attempts) if attempts else None,
        interval=wilson_interval(solved, len(attempts)),
        verified=len(verified),
        wrongly_verified=wrong,
        wrongly_verified_interval=wilson_interval(wrong, len(verified)),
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
