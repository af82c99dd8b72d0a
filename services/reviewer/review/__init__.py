"""Peer review: another coder's model reads a change and gives a verdict.

The planner's gate is the same kind of review with another prompt, so the rules for both are in `kit.agents.reviews`.
"""

from pathlib import Path

from wakeline.contracts.base import Event
from wakeline.services.kit.agents.effects import AgentEffects
from wakeline.services.kit.agents.reviews import StartReview
from wakeline.services.kit.agents.state import AgentCall
from wakeline.services.kit.service import Context
from wakeline.services.reviewer.decisions import State


class PeerReview:
    def __init__(self, context: Context[State]) -> None:
        self._state = context.state
        self._effects = AgentEffects(context, Path(__file__).parent / "prompts")

    async def perform(self, effect: StartReview | AgentCall) -> list[Event]:
        if isinstance(effect, StartReview):
            return await self._effects.start_review(self._state().reviews[effect.task_id])
        return await self._effects.call(effect)
