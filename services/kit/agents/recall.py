"""What an agent's service asks of memory. Each wait is bounded, and each failure is only something to tell."""

from dataclasses import dataclass

from wakeline.contracts.agent import AgentStarted, ToolCompleted
from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.memory import MemoryPreloaded, Shown
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.recall import AskPreload, UseMemory
from wakeline.event_store.client import Log
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.loop import completed
from wakeline.services.kit.session import Session
from wakeline.services.kit.text import one_line

TOOL_SECONDS = 30
WINDOW_SHARE = 16
TOPIC_CHARS = 4000


@dataclass(frozen=True)
class Topic:
    text: str
    with_code_map: bool

    @classmethod
    def of(cls, spec: TaskSpec, *, with_code_map: bool) -> "Topic":
        return cls("\n".join((spec.title, " ".join(spec.files), spec.description, *spec.acceptance)), with_code_map)


async def preload(
    log: Log, session: Session, agent: AgentStarted, topic: Topic | None
) -> tuple[str, list[MemoryPreloaded]]:
    """The text for the end of the agent's first message, and the event that records it."""
    settings = session.settings.memory
    if not (topic and settings and settings.preload_tokens):
        return "", []
    request = AskPreload(
        session_id=session.id,
        about=topic.text[:TOPIC_CHARS],
        with_code_map=topic.with_code_map,
        tokens=min(settings.preload_tokens, agent.context_window // WINDOW_SHARE),
        seconds=settings.preload_seconds,
    )
    try:
        given = await log.bus.ask(request, timeout=settings.preload_seconds)
    except (Refused, Unavailable) as error:
        return "", [MemoryPreloaded(agent_id=agent.agent_id, task_id=agent.task_id, shown=Shown(), problem=_why(error))]
    return given.text, [MemoryPreloaded(agent_id=agent.agent_id, task_id=agent.task_id, shown=given.shown)]


async def use(log: Log, session: Session, agent: Agent) -> ToolCompleted:
    call = agent.open_call
    assert call, "memory is asked only for a recorded call"
    try:
        request = UseMemory(session_id=session.id, use=call, workspace_id=agent.start.workspace_id)
        return completed(call, (await log.bus.ask(request, timeout=TOOL_SECONDS)).output)
    except (Refused, Unavailable) as error:
        return completed(call, f"Error: {_why(error)}. Go on without {call.tool}.", is_error=True)


def _why(error: Exception) -> str:
    return f"memory failed: {one_line(error.detail, 300)}" if isinstance(error, Refused) else "memory did not answer"
