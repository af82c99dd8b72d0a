"""Keeps an agent's calls within the user's limits: on one reply's length, and on what calls at once can spend."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from wakeline.contracts.agent import Usage
from wakeline.contracts.model.session import Session
from wakeline.contracts.model.spend import Counts
from wakeline.contracts.settings import CEILING_PRICE, Price
from wakeline.services.coder.outside.proxy.admission import Format
from wakeline.services.kit.models.apis.messages import SMALLEST_BUDGET
from wakeline.services.kit.models.call import Json
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.reply import at_price, listed_cost

MOST_OUTPUT_TOKENS = 128_000
"""Of a reply whose request sets no limit."""
_OUTPUT_LIMITS: dict[Format, tuple[str, ...]] = {
    "messages": ("max_tokens",),
    "responses": ("max_output_tokens",),
    "chat": ("max_completion_tokens", "max_tokens"),
    "gemini": ("maxOutputTokens", "max_output_tokens"),
}


def limit_output(format: Format, body: Json, most: int | None) -> int:
    """Lowers the body's limit on its reply to `most`, and gives the limit that then holds."""
    holder = body
    if format == "gemini":
        config = body.pop("generation_config", None) or body.get("generationConfig")
        holder = body["generationConfig"] = config if isinstance(config, dict) else {}
    name = next(filter(holder.get, _OUTPUT_LIMITS[format]), _OUTPUT_LIMITS[format][0])
    asked = holder.get(name)
    if isinstance(asked, int) and 0 < asked <= (most or asked):
        return asked
    if most is None:
        return MOST_OUTPUT_TOKENS
    holder[name] = most
    # Anthropic wants the budget for thinking to be under the limit.
    if isinstance(thinking := body.get("thinking"), dict) and isinstance(budget := thinking.get("budget_tokens"), int):
        thinking["budget_tokens"] = min(budget, max(most // 2, SMALLEST_BUDGET))
    return most


def most_used(endpoint: ModelEndpoint, price: Price | None, estimated_tokens: int, output_tokens: int) -> Counts:
    """The estimate of the request is doubled, since it may be low, and writing to a cache costs extra."""
    usage = Usage(input_tokens=2 * estimated_tokens, output_tokens=output_tokens)
    usd = at_price(usage, price) if price else listed_cost(endpoint, usage)
    tokens = usage.input_tokens + usage.output_tokens
    return Counts(usd=at_price(usage, CEILING_PRICE) if usd is None else usd, tokens=tokens, steps=1)


class Reservations:
    """A call waits for those in flight if they could use up a limit. So at most one call overruns it."""

    def __init__(self, session: Callable[[], Session], task_id: str | None) -> None:
        self._session, self._task_id = session, task_id
        self._in_flight: list[Counts] = []
        self._one_ended = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, most: Counts) -> AsyncIterator[None]:
        while self._in_flight and self._could_reach_a_limit(self._in_flight):
            self._one_ended.clear()
            await self._one_ended.wait()
        self._in_flight.append(most)
        try:
            yield
        finally:
            self._in_flight.remove(most)
            self._one_ended.set()

    def _could_reach_a_limit(self, calls: Sequence[Counts]) -> bool:
        session = self._session()
        meter = session.meter.after(calls, self._task_id)
        return meter.excess(session.settings, self._task_id, is_coder=True) is not None
