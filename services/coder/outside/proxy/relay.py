"""One call to a provider. The reply is passed on as it comes, but its end waits until the call is charged."""

import asyncio
import json
from dataclasses import dataclass, replace
from typing import Any

import httpx2

from wakeline.contracts.model.spend import Counts
from wakeline.contracts.settings import Price
from wakeline.event_store.secrets import Secrets, each_text
from wakeline.services.coder.outside.proxy.admission import Format, NotAdmitted
from wakeline.services.coder.outside.proxy.exchange import MAX_BODY_BYTES, Exchange, as_event, as_json, read_at_most
from wakeline.services.coder.outside.proxy.reading import Reading
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN
from wakeline.services.kit.models.apis.streams import MAX_EVENT_BYTES
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.failures import ProviderError, Silent, kind_of, words_of
from wakeline.services.kit.models.reply import Bill, bill

MAX_STREAM_CHARS = 100_000_000
"""Each token comes in an event of a few hundred characters."""
LINGER_SECONDS = 10
"""How long a stream may stay open after the reply has ended."""
TOKENS_PER_SECOND = 50
"""What a model is assumed to have written until its reply broke off. Its reasoning is billed, shown or not."""
_PASSED_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")
_MENDABLE = (400, 404, 422)
"""An agent reads the words of such an error, and may ask again without what they name."""


@dataclass(frozen=True, repr=False)
class ProxiedCall:
    format: Format
    endpoint: ModelEndpoint
    request: httpx2.Request
    credentials: Secrets
    estimated_tokens: int
    most_used: Counts
    hides_usage: bool
    """A stream of chat completions ends with a count that the agent did not ask for."""


class Relay:
    def __init__(self, call: ProxiedCall, exchange: Exchange, silence_seconds: float) -> None:
        self.error: Exception | None = None
        self._call = call
        self._exchange = exchange
        self._silence_seconds = silence_seconds
        self._silence = asyncio.timeout(silence_seconds)
        self._reading = Reading(call.format, call.endpoint, lambda *_: self._allow(silence_seconds))
        self._may_be_billed = True
        self._status = 502
        self._headers: dict[str, str] = {}
        self._whole: Any = None
        self._last_events: list[bytes] = []

    @property
    def is_whole(self) -> bool:
        return self._reading.draft.stop is not None and self._reading.error is None

    async def run(self, client: httpx2.AsyncClient) -> None:
        try:
            async with self._silence:
                response = await client.send(self._call.request, stream=True, follow_redirects=False)
                try:
                    await self._read(response)
                finally:
                    await response.aclose()
        except TimeoutError:
            self.error = Silent(self._silence_seconds)
        except ProviderError as error:
            self.error = error
        except httpx2.HTTPError as error:
            self._may_be_billed = self._status == 200
            self.error = ProviderError(self._call.credentials.mask_known(str(error)))
        if self.is_whole:
            self.error = None
        else:
            self.error = self._reading.error or self.error or ProviderError("the reply ended before it was whole")

    def bill(self, price: Price | None, seconds: float) -> Bill | None:
        """None if the provider turned the request down, or never got it."""
        draft = self._reading.draft
        has_begun = draft.chars or (draft.usage and draft.usage.input_tokens)
        if not (has_begun or (self._may_be_billed and self._reading.error is None)):
            return None
        seen = bill(self._call, draft, price)
        if self._reading.is_over:
            return seen
        chars = max(draft.chars, int(seconds) * TOKENS_PER_SECOND * CHARS_PER_TOKEN)
        likely = bill(self._call, replace(draft, chars=chars), price)
        return seen | {"assumed_usd": (likely["cost_usd"] or 0) - (seen["cost_usd"] or 0) + likely["assumed_usd"]}

    async def finish(self, stop_status: int) -> None:
        """Gives the agent what was held back."""
        status, error = self._status, self.error
        if self._last_events:
            await self._exchange.stream(b"".join(self._last_events), is_last=True)
        elif error and kind_of(error) == "setup" and status not in (200, *_MENDABLE):
            # Agents would retry for minutes, and the provider's words for a bad key may quote a part of it.
            words = "The provider refused Wakeline's key." if status in (401, 403) else words_of(error)
            await self._exchange.fail(words, stop_status)
        elif self._whole is not None:
            await self._exchange.answer(self._whole, status, self._headers)
        elif error:
            await self._exchange.fail(words_of(error), status if status >= 400 else 502, self._headers)

    def _allow(self, seconds: float) -> None:
        if not self._silence.expired():
            self._silence.reschedule(asyncio.get_running_loop().time() + seconds)

    async def _read(self, response: httpx2.Response) -> None:
        status = self._status = 200 if response.is_success else response.status_code
        self._may_be_billed = response.is_success
        passed = {name: response.headers[name] for name in _PASSED_HEADERS if name in response.headers}
        self._headers = each_text(passed, self._call.credentials.mask_known)
        if 300 <= status < 400:
            raise NotAdmitted("follows no redirect, and the provider's address gave one: correct that address", status)
        if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
            await self._read_events(response)
            return
        content = await read_at_most(response.aiter_bytes(), MAX_BODY_BYTES)
        if content is None:
            self._reading.draft.chars = MAX_BODY_BYTES if response.is_success else 0
            raise ProviderError(f"the reply was over {MAX_BODY_BYTES:,} bytes")
        self._whole, text = self._without_credentials(content.decode(errors="replace"))
        if not response.is_success:
            raise ProviderError(text, status)
        if self._whole is None:
            raise ProviderError("the server sent no JSON: check its URL")
        self._reading.whole(self._whole)

    async def _read_events(self, response: httpx2.Response) -> None:
        chars = 0
        async for event in httpx2.EventSource(response, max_event_size=MAX_EVENT_BYTES):
            if (chars := chars + len(event.data)) > MAX_STREAM_CHARS:
                raise ProviderError(f"the reply was over {MAX_STREAM_CHARS:,} characters")
            data, text = self._without_credentials(event.data)
            self._reading.event(data)
            if self._call.hides_usage and isinstance(data, dict) and data.get("usage") and not data.get("choices"):
                continue
            passed = as_event(self._call.credentials.mask_known(event.event), text)
            if not self._reading.is_over:
                await self._exchange.stream(passed)
                continue
            if not self._last_events:
                self._allow(min(LINGER_SECONDS, self._silence_seconds))
            self._last_events.append(passed)

    def _without_credentials(self, text: str) -> tuple[Any, str]:
        """The JSON, if it is JSON, and its text. It is parsed first, since a key can be written with escapes."""
        try:
            data = each_text(json.loads(text), self._call.credentials.mask_known)
        except (ValueError, RecursionError):
            return None, self._call.credentials.mask_known(text)
        return data, as_json(data)
