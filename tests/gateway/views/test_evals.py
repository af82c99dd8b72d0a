import pytest

from wakeline.contracts.evaluation import Attempt
from wakeline.gateway.views.evals import comparisons, scores, wilson_interval


def attempt(digit, setup, verdict, **more):
    return Attempt(commit=digit * 40, setup=setup, verdict=verdict, **{"cost_usd": 1, "seconds": 10} | more)


@pytest.mark.parametrize(
    ("solved", "tasks", "interval"),
    [(0, 0, (0, 1)), (0, 20, (0, 0.1611)), (29, 29, (0.883, 1)), (81, 263, (0.2553, 0.3662))],
)
def test_the_interval_is_wilsons(solved, tasks, interval):
    assert wilson_interval(solved, tasks) == interval


def test_set_ups_are_compared_on_the_same_tasks_and_pay_for_their_failures():
    a, b = scores(
        ["a", "b"],
        [
            attempt("1", "a", "solved", outcome="verified"),
            attempt("1", "b", "solved", cost_usd=None),
            attempt("2", "a", "unsolved", outcome="verified"),
            attempt("2", "b", "unsolved", outcome="unverified"),
            attempt("3", "a", "solved"),
            attempt("3", "b", "not_run"),
        ],
    )
    assert (a.tasks, a.solved, a.share, a.left_out) == (b.tasks, b.solved, b.share, b.left_out) == (2, 1, 0.5, 1)
    assert (a.cost_per_solved_usd, a.seconds_per_solved, b.cost_per_solved_usd) == (2, 20, None)
    assert (a.verified, a.wrongly_verified, b.wrongly_verified) == (2, 1, 0)
    assert a.wrongly_verified_interval == wilson_interval(1, 2)


def test_a_set_up_that_never_ran_costs_the_others_no_task():
    a, b = scores(["a", "b"], [attempt("1", "a", "solved"), attempt("1", "b", "not_run")])
    assert (a.share, a.left_out, b.share, b.left_out) == (1, 0, None, 1)


@pytest.mark.parametrize(
    ("results", "told"),
    [
        (["111111", "000000"], "“a” beat “b” on 6 tasks, and lost on 0. Chance is unlikely to explain that."),
        (["000001", "111111"], "“b” beat “a” on 5 tasks, and lost on 0. That may be chance."),
        (["11111110", "00000001"], "“a” beat “b” on 7 tasks, and lost on 1. That may be chance."),
        (["111111", "000000", "000000"], "“a” beat “b” on 6 tasks, and lost on 0. That may be chance."),
        (["101", "10-"], "“a” and “b” solved the same tasks."),
        (["00", "00"], None),
        (["11"], None),
    ],
)
def test_a_lead_is_told_with_whether_chance_explains_it(results, told):
    verdicts, rows = {"1": "solved", "0": "unsolved", "-": "not_run"}, dict(zip("abc", results, strict=False))
    attempts = [attempt(str(n), setup, verdicts[mark]) for setup, row in rows.items() for n, mark in enumerate(row)]
    assert next(comparisons(attempts), None) == told
