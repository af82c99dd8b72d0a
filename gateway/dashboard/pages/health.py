"""The health page, with its chart of alignment over time, and the agents of the running sessions."""

from collections.abc import Sequence
from typing import NamedTuple

from starlette.responses import Response

from wakeline.contracts.agent import AUXILIARY
from wakeline.contracts.gateway import AgentView, SessionView
from wakeline.contracts.health import AlignmentPoint, HealthQuery
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.rest.sessions import get_health
from wakeline.gateway.views.sessions import all_with_liveness
from wakeline.gateway.views.standing import STOPPED

STATES = ("stuck", *STOPPED, "active", "failed", "idle")
SERIES = 5
"""As many as the chart has colours."""


class Dot(NamedTuple):
    x: float
    y: int
    """Both are percentages of the plot, from its top left."""
    point: AlignmentPoint


async def health(context: PageContext) -> Response:
    found = await get_health(context.gateway, context.query(HealthQuery))
    sessions = await context.menu_of_sessions(found.session_id)
    return await context.page("health.html", health=found, sessions=sessions, series=plot(found.alignment_history))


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


async def agents(context: PageContext) -> Response:
    query = context.query(HealthQuery)
    health = await get_health(context.gateway, query)
    sessions = await context.menu_of_sessions(query.session_id)
    current = await all_with_liveness(context.gateway.log, sessions)
    shown = [each for each in current.values() if each.status == "running"] or sessions[:1]
    names = [query.session_id] if query.session_id else [each.session_id for each in shown]
    stuck = {(each.session_id, each.agent_id) for each in health.trajectories if each.is_stuck}
    crews = []
    for name in names:
        session, details = await context.session(name)
        # The guardian starts an agent for each assessment, and those would bury the rest.
        working = [agent for agent in session.agents if agent.activity or agent.role not in AUXILIARY]
        crew = [(agent, _state(session, agent, stuck)) for agent in working]
        crews.append((session, details, sorted(crew, key=lambda pair: STATES.index(pair[1]))))
    return await context.page("agents.html", query=query, sessions=sessions, crews=crews, health=health)


def _state(session: SessionView, agent: AgentView, stuck: set[tuple[str, str]]) -> str:
    if (session.session_id, agent.agent_id) in stuck:
        return "stuck"
    for task in session.tasks:
        was_replaced = any(agent.agent_id in takeover.retired for takeover in task.takeovers)
        if was_replaced or (task.agent_id, task.phase) == (agent.agent_id, "failed"):
            return "failed"
        if task.agent_id == agent.agent_id and task.label in STOPPED:
            return task.label
    return "active" if agent.activity else "idle"


PAGES = (PageRoute("/health", "read", health), PageRoute("/agents", "read", agents))
