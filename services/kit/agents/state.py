"""`AgentsState`, which holds all of one service's agents, and the effects that they wait for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Self, TypeVar

from wakeline.contracts import agent as transcript
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import UNOPENED, Session
from wakeline.contracts.session import Claim, SeatTaken, SessionForked
from wakeline.contracts.tools.table import tool_spec
from wakeline.services.kit.agents.agent import Agent, continuing, cut_short, evolve_agent, resumed


@dataclass(frozen=True)
class StartAgent:
    task_id: str | None
    agent_id: str


@dataclass(frozen=True)
class CallModel:
    IS_COSTLY = True  # Its reply would be paid for twice, so a process that is stopping waits for it.
    agent_id: str
    request: int


@dataclass(frozen=True)
class AskMemory:
    agent_id: str
    call_id: str


@dataclass(frozen=True)
class CallMcpServer:
    IS_COSTLY = True
    agent_id: str
    call_id: str


@dataclass(frozen=True)
class GiveGuidance:
    agent_id: str
    files: tuple[str, ...]


AgentCall = CallModel | AskMemory | CallMcpServer | GiveGuidance
_EFFECTS: dict[str, type[AskMemory | CallMcpServer]] = {"memory": AskMemory, "mcp": CallMcpServer}
"""By `ToolSpec.served_by`, for the tools whose results the agent's own service has to fetch."""


@dataclass(frozen=True)
class AgentsState:
    """The base of the `State` of each service that runs agents: the session, and that service's own agents."""

    SERVICE: ClassVar[str]

    session: Session = UNOPENED
    agents: Mapping[str, Agent] = field(default_factory=dict)
    last_seq: Mapping[str | None, int] = field(default_factory=dict)
    """By task, the `seq` of the last event of one of its agents."""

    def with_agent(self, agent: Agent) -> Self:
        return replace(self, agents={**self.agents, agent.id: agent})

    def place_in_line(self, task_id: str | None) -> int:
        """Whoever has waited longest is served first, so that no agent starves on a machine that cannot keep up."""
        return self.last_seq.get(task_id, 0)

    def calls(self, agent_ids: Iterable[str]) -> list[AgentCall]:
        """The effects that these agents wait for. An agent that has not started waits for none."""
        effects: list[AgentCall] = []
        for agent in filter(None, map(self.agents.get, agent_ids)):
            if agent.request:
                effects.append(CallModel(agent.id, agent.requests))
            elif agent.open_call and (effect := _EFFECTS.get(tool_spec(agent.open_call.tool).served_by)):
                effects.append(effect(agent.id, agent.open_call.call_id))
            elif agent.awaits_guidance and not self.session.holds(agent.start.task_id):
                effects.append(GiveGuidance(agent.id, agent.guidance.owed))
        return effects


AnyState = TypeVar("AnyState", bound=AgentsState)


def evolve_agents(state: AnyState, envelope: Envelope, session: Session) -> AnyState:
    state, changes = replace(state, session=session), session.profile_changes
    match event := envelope.event:
        case transcript.AgentStarted() if envelope.source == state.SERVICE:
            fresh = Agent(event, event.model, event.context_window, profile_changes=changes)
            earlier = state.agents.get(event.continues or "")
            return state.with_agent(continuing(fresh, earlier, session.settings) if earlier else fresh)
        case transcript.ProfileAdopted() if agent := state.agents.get(event.agent_id):
            return state.with_agent(replace(resumed(agent, session.settings), profile_changes=changes))
        case transcript.AgentEvent() if agent := state.agents.get(event.agent_id):
            agents = {**state.agents, agent.id: evolve_agent(_guided(agent, event, session), event)}
            return replace(state, agents=agents, last_seq={**state.last_seq, event.task_id: envelope.seq})
        case Claim():
            agents = {agent.id: resumed(cut_short(agent), event.settings) for agent in state.agents.values()}
            if isinstance(event, SessionForked):
                # A request that had no reply is made anew, so that a message to the fork is read first.
                agents = {agent.id: replace(agent, request=None, lost_calls=0) for agent in agents.values()}
            return replace(state, agents=agents)
        case SeatTaken() if event.service == state.SERVICE:
            # A seat is also taken after each claim, which has counted the call.
            agents = {agent.id: agent if agent.lost_calls else cut_short(agent) for agent in state.agents.values()}
            return replace(state, agents=agents)
    return state


def _guided(agent: Agent, event: transcript.AgentEvent, session: Session) -> Agent:
    if session.brief and session.brief.folder_guidance and session.settings.coder_calls_tools:
        return replace(agent, guidance=agent.guidance.after(event, session))
    return agent
