import pytest

from wakeline.contracts.evaluation import Score
from wakeline.gateway.dashboard.score_chart import lay_out


def score(cost, tasks=10):
    counts = {"tasks": tasks, "solved": 8, "verified": 0, "wrongly_verified": 0, "left_out": 0}
    rates = {"share": 0.8, "interval": (0.49, 0.94), "cost_per_solved_usd": None, "seconds_per_solved": None}
    return Score(setup="a", cost_usd=cost, wrongly_verified_interval=(0, 1), **counts, **rates)


@pytest.mark.parametrize(
    ("costs", "places", "ticks"),
    [
        ([15, 6], [(2, 40, 0), (1, 100, 0)], ["$0.00", "$0.50", "$1.00", "$1.50"]),
        ([0.03], [(1, 100, 0)], ["$0.000", "$0.001", "$0.002", "$0.003"]),
        ([0, 0], [(1, 0, 0), (2, 0, 19)], ["$0.000", "$0.005"]),
        ([40, 40], [(1, 100, -19), (2, 100, 0)], ["$0.00", "$1.00", "$2.00", "$3.00", "$4.00"]),
        ([None, 20], [(2, 75, 0), (1, 100, 0)], ["$0.00", "$0.50", "$1.00", "$1.50", "$2.00", "No price"]),
        ([None], [(1, 50, 0)], ["No price"]),
    ],
)
def test_a_set_up_lies_at_its_cost_for_a_task_and_hides_no_other(costs, places, ticks):
    chart = lay_out([*map(score, costs), score(0, tasks=0)])

    assert [(point.number, point.x, point.nudge) for point in chart.points] == places
    assert [words for _, words in chart.ticks] == ticks
    assert {(point.top, point.y, point.bottom) for point in chart.points} == {(6, 20, 51)}
