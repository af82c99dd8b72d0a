"""Starts the coder of a follow-up that no planner has seen, on an earlier coder's conversation if there is one."""

from dataclasses import replace
from typing import Any

from wakeline.contracts.base import Event
from wakeline.contracts.trees import ReadDiff
from wakeline.services.coder.state import CodingTask, State
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.effects import AgentEffects, AgentSpec
from wakeline.services.kit.service import Context

MAX_INSTRUCTIONS_SHARE = 0.5
"""Compaction never removes instructions. A conversation in which they fill more of the window is left behind."""


async def start(
    context: Context[State], effects: AgentEffects, job: CodingTask, spec: AgentSpec, values: dict[str, Any]
) -> list[Event]:
    state = context.state()
    earlier, changed = conversation_to_continue(state, job), list[str]()
    if earlier:
        spec = replace(spec, continues=earlier, topic="")
        if earlier.tree and earlier.tree != job.tree:
            diff = await context.ask(ReadDiff(session_id=state.session.id, before=earlier.tree, after=job.tree))
            changed = [file.path for file in diff.files]
    values |= {"continues": earlier is not None, "changed": changed, "may_plan": state.session.settings.model_plans}
    return await effects.start(spec, "follow_up", **values)


def conversation_to_continue(state: State, job: CodingTask) -> Agent | None:
    earlier = state.agents.get(job.assigned.continues or "")
    if earlier is None or not earlier.between_steps:
        return None
    if earlier.start.outside != state.session.settings.outside_coder(job.assigned.model):
        return None
    instructions = sum(entry.tokens for entry in earlier.conversation.entries if entry.step is None)
    return earlier if earlier.start.prefix_tokens + instructions <= earlier.window * MAX_INSTRUCTIONS_SHARE else None
