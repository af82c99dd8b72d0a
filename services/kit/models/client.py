"""Makes a recorded request: in the model's own format, streamed, and retried while that costs nothing."""

import asyncio
import os
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wakeline.contracts.agent import AUXILIARY, ModelFailed, ModelReplied, ModelRequested, Option
from wakeline.contracts.base import digest_of
from wakeline.contracts.settings import Limits, Settings
from wakeline.event_store.retry import retry
from wakeline.services.kit.agents.conversation import CACHE_MARKS, ChatMessage
from wakeline.services.kit.models.apis import chat, gemini, messages, ollama, responses
from wakeline.services.kit.models.call import Json, Listener, ModelCall, Piece, ReplyDraft, TooLong
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.failures import (
    ProviderError,
    Silent,
    advice_for,
    kind_of,
    options_blamed,
    seconds_asked,
    words_of,
)
from wakeline.services.kit.models.litellm_import import import_litellm_after, litellm_imported
from wakeline.services.kit.models.parameters import Api, Parameters
from wakeline.services.kit.models.reply import (
    REQUEST_FIELDS,
    bill,
    has_listed_price,
    reply_of,
    separate_thinking,
    storable,
)

AUXILIARY_SECONDS = 120
AUXILIARY_OUTAGE_SECONDS = 2
SENDING_SECONDS = 0.1
"""litellm is imported for its prices while the model writes, once the first request has had this long to leave."""
_APIS: dict[Api, Callable[[ModelCall, ReplyDraft], Awaitable[None]]] = {
    "messages": messages.ask,
    "responses": responses.ask,
    "gemini": gemini.ask,
    "chat": chat.ask,
    "ollama": ollama.ask,
}


@dataclass(frozen=True)
class Prompt:
    system: str
    messages: Sequence[ChatMessage]
    tools: Sequence[Json]


@dataclass(frozen=True)
class CallResult:
    result: ModelReplied | ModelFailed
    thinking: str = ""


class ModelClient:
    """Calls models for one session, and remembers which optional parts of a request each has refused."""

    def __init__(self, session_id: str, parameters: Parameters) -> None:
        self._session_id = session_id
        self._parameters = parameters
        self._declined: dict[tuple[str, str], frozenset[Option]] = {}
        """By agent and model, the options that a server refused, which are not sent again."""

    async def complete(
        self, request: ModelRequested, prompt: Prompt, settings: Settings, listener: Listener = lambda *_: None
    ) -> CallResult:
        endpoint = ModelEndpoint.of(request.model, self._parameters)
        which = request.model_dump(include=REQUEST_FIELDS)
        if problem := config_problem(endpoint, settings):
            return CallResult(ModelFailed(**which, kind="setup", error=problem))
        price = settings.prices.get(request.model)
        if endpoint.needs_litellm:
            await litellm_imported()
        limits, began = limits_for(request, settings.limits), time.monotonic()
        attempts = _Attempts(
            self._call(endpoint, request, prompt, settings), listener, _required(request, endpoint, settings)
        )
        if is_priced_by_litellm := price is None and has_listed_price(endpoint):
            import_litellm_after(SENDING_SECONDS)
        failure = await attempts.run(limits.outage_seconds)
        call, draft, seconds = attempts.call, attempts.draft, time.monotonic() - began
        if is_priced_by_litellm:
            await litellm_imported()
        self._declined[request.agent_id, request.model] = call.declined
        if failure is None:
            separate_thinking(draft)
            reply = reply_of(request, call, draft, bill(call, draft, price), seconds)
            return CallResult(reply, storable(draft.thinking).strip())
        kind = kind_of(failure)
        billed: Any = bill(call, draft, price) if attempts.may_be_billed else {}
        failed = ModelFailed(
            **which,
            kind="interrupted" if kind == "outage" and billed else kind,
            error=f"{words_of(failure)}. {advice}" if (advice := advice_for(failure, endpoint)) else words_of(failure),
            retry_after=min(seconds_asked(failure), 3600),
            **billed,
        )
        return CallResult(failed)

    def _call(self, endpoint: ModelEndpoint, request: ModelRequested, prompt: Prompt, settings: Settings) -> ModelCall:
        given: Json = request.parameters
        traits = settings.traits_of(request.model)
        headers = attribution_headers(self._session_id, request.role, request.task_id)
        call = ModelCall(
            endpoint=endpoint,
            system=prompt.system,
            messages=prompt.messages,
            tools=prompt.tools,
            context_window=traits.context_window,
            max_tokens=given.get("max_tokens", traits.max_output_tokens),
            effort=given.get("effort"),
            cache=given.get("cache"),
            # Writing to the cache costs extra, and these roles ask only once.
            marks_cache=CACHE_MARKS in given and request.role not in AUXILIARY,
            cache_key=_cache_key(request, prompt),
            headers=headers | endpoint.parameters.filled_headers(os.environ),
            silence_seconds=limits_for(request, settings.limits).model_seconds,
        )
        return _without(call, self._declined.get((request.agent_id, request.model), frozenset()))


def attribution_headers(session_id: str, role: str, task_id: str | None) -> dict[str, str]:
    headers = {"X-Wakeline-Session": session_id, "X-Wakeline-Role": role}
    return headers | ({"X-Wakeline-Task": task_id} if task_id else {})


def _cache_key(request: ModelRequested, prompt: Prompt) -> str:
    """Requests with one key reach one cache. So the key follows the text, which a fork or a follow-up keeps.

    Coders each get their own, since a key that is used too often overflows to servers that have not seen it.
    """
    opening = prompt.messages[:1] if request.role == "coder" else ()
    return digest_of(f"{request.system}{request.tools}{[each['content'] for each in opening]}".encode())[:32]


def config_problem(endpoint: ModelEndpoint, settings: Settings) -> str | None:
    """A service that runs by itself has a config and variables of its own, which nothing has checked."""
    if settings.traits_of(endpoint.model).has_own_address and not endpoint.parameters.base_url:
        return f'this process\'s config.toml lacks the base_url under [parameters."{endpoint.model}"]'
    return endpoint.missing_variable or endpoint.subscription_token or endpoint.unsendable_key


def limits_for(request: ModelRequested, limits: Limits) -> Limits:
    if request.role not in AUXILIARY:
        return limits
    briefly = {"model_seconds": AUXILIARY_SECONDS, "outage_seconds": AUXILIARY_OUTAGE_SECONDS}
    return limits.model_copy(update={key: min(most, getattr(limits, key)) for key, most in briefly.items()})


def _required(request: ModelRequested, endpoint: ModelEndpoint, settings: Settings) -> set[Option]:
    """A server that refuses what the user has set gives an error. Only our own defaults give way."""
    traits = settings.traits_of(request.model)
    is_set: dict[Option, object] = {
        # A role's effort is for the models that can follow it.
        "effort": traits.effort or (traits.reasons and settings.effort.get(request.role)),
        "limit": endpoint.parameters.max_output_tokens,
        "cache": endpoint.parameters.cache,
    }
    return {option for option, value in is_set.items() if value}


def _without(call: ModelCall, options: frozenset[Option]) -> ModelCall:
    return replace(
        call,
        declined=options,
        effort=None if "effort" in options else call.effort,
        max_tokens=None if "limit" in options else call.max_tokens,
    )


class _Attempts:
    """The tries at one call. `call` and `draft` are those of the last."""

    def __init__(self, call: ModelCall, listener: Listener, required: set[Option]) -> None:
        self.call = call
        self.draft = ReplyDraft(listener)
        self.may_be_billed = False
        self._listener = listener
        self._required = required

    async def run(self, outage_seconds: float) -> Exception | None:
        def is_free_to_retry(error: Exception) -> bool:
            return kind_of(error) == "outage" and not self.may_be_billed

        while True:
            try:
                await retry(self._try, on=Exception, only_if=is_free_to_retry, wait=_wait, seconds=outage_seconds)
            except Exception as error:  # noqa: BLE001 - litellm's errors have no common base, and each is recorded.
                blamed = [each for each in options_blamed(error) if self._can_go_without(each)]
                if self.may_be_billed or not blamed:
                    return error
                self.call = _without(self.call, self.call.declined | {blamed[0]})
            else:
                return None

    def _can_go_without(self, option: Option) -> bool:
        is_unused = option == "limit" and self.call.max_tokens is None
        return not is_unused and option not in self._required | self.call.declined

    async def _try(self) -> None:
        seconds, clock = self.call.silence_seconds, asyncio.get_running_loop()

        def on_piece(kind: Piece, piece: str) -> None:
            self.may_be_billed = True
            if not silence.expired():
                silence.reschedule(clock.time() + seconds)
            self._listener(kind, piece)

        self.draft = draft = ReplyDraft(on_piece)
        try:
            async with asyncio.timeout(seconds) as silence:
                await _APIS[self.call.endpoint.api](self.call, draft)
        except TooLong:
            draft.stop = "size"
        except TimeoutError as error:
            self.may_be_billed = True
            raise Silent(seconds) from error
        finally:
            self.may_be_billed |= draft.usage is not None and draft.usage.input_tokens > 0
        if draft.stop is None:
            is_begun = self.may_be_billed or self.call.endpoint.base_url is None
            raise ProviderError(
                "the reply ended before it was whole" if is_begun else "the server sent no reply: check its URL"
            )


def _wait(error: Exception, tries: int) -> float:
    """Exponential from half a second to 30, with jitter, or longer if the provider asks for that."""
    return max(seconds_asked(error), min(0.5 * 2.0 ** min(tries - 1, 6), 30) + random.uniform(0, 0.5))
