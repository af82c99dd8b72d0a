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
    return _plus(spend, charge) if (charge := agent.charge_of(event)) else spend


def _plus(spend: Spend, charge: agent.Charge) -> Spend:
    known = round(spend.known_cost_usd + (charge.cost_usd or 0), 12)
    return Spend(
        model_calls=spend.model_calls + 1,
        input_tokens=spend.input_tokens + charge.usage.input_tokens,
        output_tokens=spend.output_tokens + charge.usage.output_tokens,
        cost_usd=None if spend.cost_usd is None or charge.cost_usd is None else known,
        known_cost_usd=known,
        assumed_cost_usd=round(spend.assumed_cost_usd + charge.assumed_usd, 12),
    )


def changed(part: Part, **changes: Any) -> Part:
    return part.model_copy(update=changes)
