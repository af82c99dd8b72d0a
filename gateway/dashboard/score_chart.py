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
    unpriced = [number for number, _ in scored if number not in costs]
    width = 100 if not unpriced else PRICED_WIDTH if costs else 0
    scale = _scale(max(costs.values())) if costs else []
    places = {number: width * cost / scale[-1] for number, cost in costs.items()}
    places |= {number: width + (100 - width) * n / (len(unpriced) + 1) for n, number in enumerate(unpriced, 1)}
    points = (
        Point(number, score, round(places[number], 2), *map(_height, (score.share or 0, *score.interval[::-1])))
        for number, score in scored
    )
    decimals = max(2, -math.floor(math.log10(scale[1]))) if scale else 0
    ticks = [(round(width * cost / scale[-1], 2), f"${cost:,.{decimals}f}") for cost in scale]
    return Chart(
        _apart(sorted(points, key=lambda point: point.x)), ticks + [(50 + width / 2, "No price")] * bool(unpriced)
    )


def _scale(highest: float) -> list[float]:
    """From zero to past `highest`, in up to four round steps."""
    rough = (highest or 0.01) / 4
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * n for n in range(max(math.ceil(round(highest / step, 6)), 1) + 1)]


def _height(share: float) -> float:
    return round(100 * (1 - share), 2)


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
