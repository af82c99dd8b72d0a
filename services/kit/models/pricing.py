"""What a call cost, or else what it is taken to have cost, so that a limit on money always has a figure to count."""

from typing import TypedDict

from wakeline.contracts.agent import Usage
from wakeline.contracts.settings import CEILING_PRICE, Price
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN
from wakeline.services.kit.models.call import ModelCall, ReplyDraft
from wakeline.services.kit.models.endpoint import Endpoint
from wakeline.services.kit.models.litellm_import import import_litellm


class Bill(TypedDict):
    usage: Usage
    cost_usd: float | None
    assumed_usd: float


def bill(call: ModelCall, draft: ReplyDraft, price: Price | None) -> Bill:
    counted, written = draft.usage or Usage(), draft.chars // CHARS_PER_TOKEN
    if counted.input_tokens and draft.stop in (None, "size"):  # The count of the output comes last.
        counted = counted.model_copy(update={"output_tokens": max(counted.output_tokens, written)})
    if draft.reported_usd is not None:
        return Bill(usage=counted, cost_usd=draft.reported_usd, assumed_usd=0)
    is_counted = bool(counted.input_tokens or counted.output_tokens)
    usage = counted if is_counted else Usage(input_tokens=call.estimated_tokens, output_tokens=written)
    usd = at_price(usage, price) if price else listed_cost(call.endpoint, usage, draft.long_cache_tokens)
    if usd is not None and (is_counted or usd == 0):
        return Bill(usage=counted, cost_usd=usd, assumed_usd=0)
    return Bill(usage=counted, cost_usd=None, assumed_usd=at_price(usage, CEILING_PRICE) if usd is None else usd)


def at_price(usage: Usage, price: Price) -> float:
    uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    return (
        uncached * price.input
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6


def listed_cost(endpoint: Endpoint, usage: Usage, long_cache_tokens: int = 0) -> float | None:
    listing = endpoint.listing
    if endpoint.api == "ollama":
        return 0
    if not listing.is_priced:
        return None
    litellm, written = import_litellm(), usage.cache_write_tokens
    lives = {"ephemeral_5m_input_tokens": written - long_cache_tokens, "ephemeral_1h_input_tokens": long_cache_tokens}
    counts = litellm.Usage(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
        prompt_tokens_details={
            "cached_tokens": usage.cache_read_tokens,
            "cache_creation_tokens": written,
            "cache_creation_token_details": lives if long_cache_tokens else None,
        },
    )
    try:
        costs = litellm.cost_per_token(model=listing.key, custom_llm_provider=listing.provider, usage_object=counts)
    except Exception:  # noqa: BLE001 - litellm raises a bare Exception for a model that it cannot price.
        return None
    return float(sum(costs)) or None
