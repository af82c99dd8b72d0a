"""One agent's log, for tests of what it does next."""

from tests.support.folding import DIGEST, Fold, started
from wakeline.contracts.agent import AgentStarted, ModelReplied, ToolCall, Usage, UserMessage
from wakeline.services.coder.state import State
from wakeline.services.kit.agents.loop import advance
from wakeline.services.kit.agents.state import evolve_agents

WHO = {"agent_id": "a", "task_id": "T1"}

TOOLS = (
    "Bash",
    "Read",
    "Glob",
    "Grep",
    "Monitor",
    "TodoWrite",
    "mcp__a__get-it",
    "submit_plan",
    "submit_review",
    "finish",
)


def beginning(window=100_000):
    prefix = {"system": DIGEST, "tools": DIGEST, "tool_names": TOOLS, "prefix_tokens": 100}
    start = AgentStarted(**WHO, role="coder", model="m", workspace_id="w", context_window=window, **prefix)
    log = Fold(evolve_agents, State())
    log.add(started(), start, UserMessage(**WHO, origin="task", text="THE TASK"), source="coder")
    return log


def reply(*calls, step=1, **fields):
    made = [ToolCall(id=f"call:{n}", name=name, arguments=given) for n, (name, given) in enumerate(calls)]
    spent = {"usage": Usage(), "cost_usd": 0, "seconds": 0}
    return ModelReplied(**WHO, step=step, role="coder", model="m", text="", tool_calls=made, **spent, **fields)


def next_step(log):
    return advance(log.state.agents["a"], log.state.session, 99)
