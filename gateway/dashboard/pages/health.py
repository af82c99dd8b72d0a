"""How supervision is going, with a chart of alignment over time."""

from collections.abc import Sequence
from typing import NamedTuple

from starlette.responses import Response

from wakeline.contracts.health import AlignmentPoint, HealthQuery
from wakeline.gateway.dashboard.page import Page, Visit
from wakeline.gateway.rest.sessions import get_health

SERIES = 5
"""As many as the chart has colours."""


class Dot(NamedTuple):
    x: float
    y: int
    """Both are percentages of the plot, from its top left."""
    point: AlignmentPoint


async def health(visit: Visit) -> Response:
    found = await get_health(visit.gateway, visit.query(HealthQuery))
    boards = await visit.boards()
    return await visit.page("health.html", health=found, sessions=boards, series=plot(found.alignment_history))


def plot(points: Sequence[AlignmentPoint]) -> list[list[Dot]]:
    """A line for each of the tasks that were assessed last. An assessment with no score has no dot."""
    scored = [point for point in points if point.score is not None]
    tasks = sorted(list(dict.fromkeys((point.session_id, point.task_id) for point in reversed(scored)))[:SERIES])
    shown = [point for point in scored if (point.session_id, point.task_id) in tasks]
    lines: dict[tuple[str, str], list[Dot]] = {task: [] for task in tasks}
    for point in shown:
        span = shown[-1].time - shown[0].time
        x = round(100 * ((point.time - shown[0].time) / span), 2) if span else 50
        lines[point.session_id, point.task_id].append(Dot(x, 100 - (point.score or 0), point))
    return list(lines.values())


PAGES = (Page("/health", health),)
