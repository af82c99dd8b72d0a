"""The agents that one service runs in a session."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from wakeline.contracts.agent import AgentEvent, AgentStarted, ProfileAdopted
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import Claim, SeatTaken, SessionForked
from wakeline.contracts.tools import MEMORY_TOOLS
from wakeline.services.kit.agents.agent import Agent, begin, evolve_agent, resumed
from wakeline.services.kit.session import UNOPENED, Session, evolve_session


@dataclass(frozen=True)
class CallModel:
    agent_id: str
    request: int


@dataclass(frozen=True)
class AskMemory:
    agent_id: str
    call_id: str


@dataclass(frozen=True)
class Crew:
    service: str
    session: Session = UNOPENED
    agents: Mapping[str, Agent] = field(default_factory=dict)
    moved: Mapping[str | None, int] = field(default_factory=dict)
    """By task, the `seq` of the last event of one of its agents."""

    def with_agent(self, agent: Agent) -> "Crew":
        return replace(self, agents={**self.agents, agent.id: agent})

    def place_in_line(self, task_id: str | None) -> int:
        """Whoever has waited longest is served first, so that no agent starves on a machine that cannot keep up."""
        return self.moved.get(task_id, 0)

    def model_calls(self, agent_ids: Iterable[str]) -> list[CallModel]:
        agents = (self.agents[agent_id] for agent_id in agent_ids if agent_id in self.agents)
        return [CallModel(agent.id, agent.requests) for agent in agents if agent.request]

    def calls(self, agent_ids: Iterable[str]) -> list[CallModel | AskMemory]:
        """What these agents wait for that their own service has to fetch."""
        known = [agent_id for agent_id in agent_ids if agent_id in self.agents]
        uses = filter(None, (self.agents[agent_id].open_call for agent_id in known))
        asked = [AskMemory(use.agent_id, use.call_id) for use in uses if use.tool in MEMORY_TOOLS]
        return [*self.model_calls(known), *asked]


def evolve_crew(crew: Crew, envelope: Envelope) -> Crew:
    crew = replace(crew, session=evolve_session(crew.session, envelope))
    match event := envelope.event:
        case AgentStarted() if envelope.source == crew.service:
            return crew.with_agent(replace(begin(event), swaps=crew.session.swaps))
        case ProfileAdopted() if agent := crew.agents.get(event.agent_id):
            return crew.with_agent(replace(resumed(agent, crew.session.settings), swaps=crew.session.swaps))
        case AgentEvent() if agent := crew.agents.get(event.agent_id):
            agents = {**crew.agents, agent.id: evolve_agent(agent, event)}
            return replace(crew, agents=agents, moved={**crew.moved, event.task_id: envelope.seq})
        case Claim():
            agents = {agent.id: resumed(_cut_short(agent), event.settings) for agent in crew.agents.values()}
            if isinstance(event, SessionForked):
                # A request that had no reply is made anew, so that a message to the fork is read first.
                agents = {agent.id: replace(agent, request=None, lost_calls=0) for agent in agents.values()}
            return replace(crew, agents=agents)
        case SeatTaken() if event.service == crew.service:
            # A seat is also taken after each claim, which has counted the call.
            agents = {agent.id: agent if agent.lost_calls else _cut_short(agent) for agent in crew.agents.values()}
            return replace(crew, agents=agents)
        case _:
            return crew


def _cut_short(agent: Agent) -> Agent:
    return replace(agent, lost_calls=agent.lost_calls + 1) if agent.request else agent
