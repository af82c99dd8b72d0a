"""Lays out an eval's chart: each set-up's share of tasks solved, with its interval, against its cost for a task."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.contracts.evaluation import Score

PRICED_WIDTH = 75
"""The part of the width that has the cost's scale, when some set-ups have no price and need a place beside it."""
CROWDED = 4
"""Points whose costs are closer than this part of the width are moved apart, so that neither hides the other."""
NUDGE_PIXELS = 19


class Point(NamedTuple):
    """Places are percentages of the plot, from its top left."""

    number: int
    score: Score
    x: float
    y: float
    top: float
    bottom: float
    nudge: int = 0


class Chart(NamedTuple):
    points: list[Point]
    ticks: list[tuple[float, str]]


def lay_out(scores: Sequence[Score]) -> Chart:
    scored = [(number, score) for number, score in enumerate(scores, 1) if score.tasks]
    costs = {number: score.cost_usd / score.tasks for number, score in scored if score.cost_usd is not None}
    is_any_unpriced = len(costs) < len(scored)
    width, unpriced_place = PRICED_WIDTH if is_any_unpriced else 100, 100 if costs else 50
    scale = _scale(max(costs.values())) if costs else []

    def place(cost: float | None) -> float:
        return unpriced_place if cost is None else round(width * cost / scale[-1], 2)

    points = [
        Point(number, score, place(costs.get(number)), _height(score.share or 0), *_ends(score))
        for number, score in scored
    ]
    ticks = [(place(cost), f"${cost:,.{max(2, -math.floor(math.log10(scale[1])))}f}") for cost in scale]
    ticks += [(unpriced_place, "No price")] if is_any_unpriced else []
    return Chart(_apart(sorted(points, key=lambda point: point.x)), ticks)


def _scale(highest: float) -> list[float]:
    """From zero to past `highest`, in up to four round steps."""
    rough = (highest or 0.01) / 4
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * n for n in range(max(math.ceil(round(highest / step, 6)), 1) + 1)]


def _height(share: float) -> float:
    return round(100 * (1 - share), 2)


def _ends(score: Score) -> tuple[float, float]:
    low, high = score.interval
    return _height(high), _height(low)


def _apart(points: Sequence[Point]) -> list[Point]:
    crowds: list[list[Point]] = []
    for point in points:
        if not crowds or point.x - crowds[-1][0].x >= CROWDED:
            crowds.append([])
        crowds[-1].append(point)
    return [
        point._replace(nudge=NUDGE_PIXELS * (place if crowd[0].x < 50 else place + 1 - len(crowd)))
        for crowd in crowds
        for place, point in enumerate(crowd)
    ]
