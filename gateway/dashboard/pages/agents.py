"""The agents of the running sessions, with their workspaces."""

from starlette.responses import Response

from wakeline.contracts.agent import AUXILIARY
from wakeline.contracts.gateway import AgentView, SessionView
from wakeline.contracts.health import HealthQuery
from wakeline.gateway.dashboard.page import Page, Visit
from wakeline.gateway.rest.sessions import get_health

STATES = ("stuck", "active", "failed", "idle")


async def agents(visit: Visit) -> Response:
    query = visit.query(HealthQuery)
    health = await get_health(visit.gateway, query)
    boards = await visit.boards()
    shown = [board for board in boards if board.status == "running"] or boards[:1]
    names = [query.session_id] if query.session_id else [board.session_id for board in shown]
    stuck = {(each.session_id, each.agent_id) for each in health.trajectories if each.is_stuck}
    crews = []
    for name in names:
        progress = await visit.progress(name)
        # The guardian starts an agent for each assessment, and those would bury the rest.
        working = [agent for agent in progress.session.agents if agent.activity or agent.role not in AUXILIARY]
        crew = [(agent, _state(progress.session, agent, stuck)) for agent in working]
        crews.append((progress, sorted(crew, key=lambda pair: STATES.index(pair[1]))))
    return await visit.page("agents.html", query=query, sessions=boards, crews=crews, health=health)


def _state(session: SessionView, agent: AgentView, stuck: set[tuple[str, str]]) -> str:
    if (session.session_id, agent.agent_id) in stuck:
        return "stuck"
    for task in session.tasks:
        was_replaced = any(agent.agent_id in takeover.retired for takeover in task.takeovers)
        if was_replaced or (task.agent_id, task.phase) == (agent.agent_id, "failed"):
            return "failed"
    return "active" if agent.activity else "idle"


PAGES = (Page("/agents", agents),)
