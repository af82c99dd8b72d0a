"""What the folds of a session and of its tasks share."""

from typing import Any, TypeVar

from wakeline.contracts import agent
from wakeline.contracts.base import Event, Message
from wakeline.contracts.gateway import Spend
from wakeline.contracts.session import (
    SessionForked,
)

Part = TypeVar("Part", bound=Message)


def evolve_spend(spend: Spend, event: Event) -> Spend:
    if isinstance(event, SessionForked):
        return Spend()
    return _plus(spend, event) if isinstance(event, agent.ModelReplied) else spend


def _plus(spend: Spend, reply: agent.ModelReplied) -> Spend:
    known = round(spend.known_cost_usd + (reply.cost_usd or 0), 12)
    return Spend(
        model_calls=spend.model_calls + 1,
        input_tokens=spend.input_tokens + reply.usage.input_tokens,
        output_tokens=spend.output_tokens + reply.usage.output_tokens,
        cost_usd=None if spend.cost_usd is None or reply.cost_usd is None else known,
        known_cost_usd=known,
    )


def changed(part: Part, **changes: Any) -> Part:
    return part.model_copy(update=changes)
