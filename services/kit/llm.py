"""Model calls through litellm: retries, failures by kind, replies as events, and prices."""

import asyncio
import os
import pickle
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic_core import from_json
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_before_delay, wait_exponential, wait_random

from wakeline.contracts.agent import (
    AUXILIARY,
    MAX_REPLY_BYTES,
    ModelFailed,
    ModelReplied,
    ModelRequested,
    ToolCall,
    Usage,
)
from wakeline.contracts.settings import Limits, Price, Settings
from wakeline.services.kit.agents.conversation import ChatMessage
from wakeline.services.kit.litellm_import import import_litellm
from wakeline.services.kit.llm_failures import kind_of, seconds_asked, words_of

DEFAULT_CONTEXT_WINDOW = 128_000
AUXILIARY_SECONDS = 120
AUXILIARY_OUTAGE_SECONDS = 2
_COMMON_PROVIDERS = ("anthropic", "deepseek", "gemini", "groq", "mistral", "openai", "openrouter", "xai")
"""Each needs only PROVIDER_API_KEY. With that set, a session can start while litellm is still being imported."""
_RETURNED_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning_items", "reasoning_details")
_backoff = wait_exponential(0.5, max=30) + wait_random(0, 0.5)


def model_problem(model: str) -> str | None:
    """Why a model cannot be called, as far as can be told without calling it."""
    provider, _, name = model.partition("/")
    if name and provider in _COMMON_PROVIDERS and os.environ.get(f"{provider.upper()}_API_KEY"):
        return _key_problem(provider)
    litellm = import_litellm()
    try:
        provider = litellm.get_llm_provider(model)[1]
    except litellm.BadRequestError:
        return f"the model {model!r} names no provider that litellm knows; write it as PROVIDER/NAME"
    # A cloud's own credentials come from files and roles too, so only a missing API key is certain to fail.
    keys = [key for key in litellm.validate_environment(model)["missing_keys"] if key.endswith("_API_KEY")]
    if keys and provider not in ("hosted_vllm", "lm_studio", "llamafile"):
        return f"{keys[-1]} is not set, and {model} needs it: export {keys[-1]}=..."
    return _key_problem(provider)


def _key_problem(provider: str) -> str | None:
    key = os.environ.get(name := f"{provider.upper()}_API_KEY", "")
    if not (key.isascii() and key.isprintable()):  # litellm would take the header that it cannot send for an outage.
        return f"{name} holds a character that no key has, such as a curly quote or a line break: set it again"
    return None


def is_priced(model: str, settings: Settings) -> bool:
    return model in settings.prices or _is_local(model) or _is_listed(model)


def longest_call(limits: Limits) -> float:
    """A call that takes longer is overdue. That happens when a reply trickles in, which no read timeout notices."""
    return limits.outage_seconds + limits.model_seconds


async def context_window(model: str, settings: Settings) -> int:
    if model in settings.context_windows:
        return settings.context_windows[model]
    return int((await asyncio.to_thread(_model_info, model)).get("max_input_tokens") or DEFAULT_CONTEXT_WINDOW)


async def complete(
    session_id: str, request: ModelRequested, messages: Sequence[ChatMessage], tools: Sequence[Any], settings: Settings
) -> ModelReplied | ModelFailed:
    limits = settings.limits
    if request.role in AUXILIARY:
        briefly = {"model_seconds": AUXILIARY_SECONDS, "outage_seconds": AUXILIARY_OUTAGE_SECONDS}
        limits = limits.model_copy(update={key: min(most, getattr(limits, key)) for key, most in briefly.items()})
    if not import_litellm.cache_info().currsize:
        await asyncio.to_thread(import_litellm)
    began = time.monotonic()
    try:
        # The guardian has this long to give an overdue coder's task to the other model.
        async with asyncio.timeout(longest_call(limits) + 4 * limits.heartbeat_seconds):
            response = await _ask(session_id, request, messages, tools, limits)
    except Exception as error:  # noqa: BLE001 - litellm's errors have no common base, and each is a recorded failure.
        return ModelFailed(
            agent_id=request.agent_id,
            task_id=request.task_id,
            step=request.step,
            model=request.model,
            kind=kind_of(error),
            error=words_of(error),
        )
    usage = _usage(response.usage)
    cost = await _cost(request.model, usage, response, settings.prices.get(request.model))
    return _reply(request, response, usage, cost, time.monotonic() - began)


async def _ask(
    session_id: str, request: ModelRequested, messages: Sequence[ChatMessage], tools: Sequence[Any], limits: Limits
) -> Any:
    headers = {"X-Wakeline-Session": session_id, "X-Wakeline-Role": request.role}
    if request.task_id:
        headers["X-Wakeline-Task"] = request.task_id

    async def attempt() -> Any:
        return await import_litellm().acompletion(
            model=request.model,
            messages=_copy(messages),
            tools=_copy(tools) or None,
            extra_headers=headers,
            timeout=limits.model_seconds,
            max_retries=0,
            drop_params=True,
            **_copy(request.parameters),
        )

    return await AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, Exception) and kind_of(error) == "outage"),
        wait=_wait,
        stop=stop_before_delay(limits.outage_seconds),
        reraise=True,
    )(attempt)


def _copy(given: Any) -> Any:
    """litellm changes what it is given. On a long history, this is several times quicker than `deepcopy`."""
    return pickle.loads(pickle.dumps(given))


def _wait(state: RetryCallState) -> float:
    return max(seconds_asked(state.outcome.exception() if state.outcome else None), _backoff(state))


def _reply(request: ModelRequested, response: Any, usage: Usage, cost: float | None, seconds: float) -> ModelReplied:
    choice = response.choices[0].model_dump(warnings=False) if response.choices else {"message": {}}
    message = _valid(choice["message"])
    reply = ModelReplied(
        agent_id=request.agent_id,
        task_id=request.task_id,
        step=request.step,
        role=request.role,
        model=request.model,
        text=message.get("content") or "",
        tool_calls=_tool_calls(message.get("tool_calls") or (), request.step),
        provider_fields=_to_return(message),
        cut_off=choice.get("finish_reason") in ("length", "content_filter"),
        cut_by="filter" if choice.get("finish_reason") == "content_filter" else None,
        usage=usage,
        cost_usd=cost,
        seconds=round(seconds, 3),
    )
    if len(reply.model_dump_json().encode()) <= MAX_REPLY_BYTES:
        return reply
    return reply.model_copy(
        update={"text": reply.text[:2000], "tool_calls": (), "provider_fields": {}, "cut_off": True, "cut_by": "size"}
    )


def _to_return(message: Mapping[str, Any]) -> dict[str, Any]:
    """litellm files some of these under its own key, from where they never get back to the provider."""
    nested = message.get("provider_specific_fields") or {}
    fields = {name: message.get(name) or nested.get(name) for name in _RETURNED_FIELDS}
    fields["provider_specific_fields"] = {name: value for name, value in nested.items() if name not in fields}
    return {name: value for name, value in fields.items() if _has_content(value)}


def _tool_calls(calls: Sequence[Mapping[str, Any]], step: int) -> tuple[ToolCall, ...]:
    """Each gets an id of its own, or the provider could not tell their results apart."""
    standard = ("id", "type", "function", "custom", "index")
    made: dict[str, ToolCall] = {}
    for index, call in enumerate(calls):
        given, function = str(call.get("id") or ""), call.get("function") or call.get("custom") or {}
        call_id = given if given and given not in made else f"call_{step}_{index}"
        made[call_id] = ToolCall(
            id=call_id,
            name=function.get("name") or "",
            arguments=_encoded_once(function.get("arguments") or ""),
            provider_fields={key: value for key, value in call.items() if key not in standard and _has_content(value)},
        )
    return tuple(made.values())


def _encoded_once(arguments: str) -> str:
    """Some servers encode as JSON what is JSON already."""
    with suppress(ValueError):
        return str(from_json(arguments)) if arguments.startswith('"') else arguments
    return arguments


def _has_content(value: Any) -> bool:
    return any(value.values()) if isinstance(value, dict) else bool(value)


def _valid(value: Any) -> Any:
    """JSON can carry half of a surrogate pair, which UTF-8 cannot."""
    match value:
        case str():
            return value.encode(errors="replace").decode()
        case list():
            return [_valid(item) for item in value]
        case dict():
            return {key: _valid(item) for key, item in value.items()}
        case _:
            return value


def _usage(usage: Any) -> Usage:
    return Usage(
        input_tokens=max(usage.prompt_tokens or 0, 0),
        output_tokens=max(usage.completion_tokens or 0, 0),
        cache_read_tokens=getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0,
        cache_write_tokens=getattr(usage, "cache_creation_input_tokens", None) or 0,
    )


async def _cost(model: str, usage: Usage, response: Any, price: Price | None) -> float | None:
    if not (usage.input_tokens or usage.output_tokens or _is_local(model)):
        return None  # The provider did not count.
    if price:
        uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        return (
            uncached * price.input
            + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
            + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
            + usage.output_tokens * price.output
        ) / 1e6
    return await asyncio.to_thread(_listed_cost, model, response.usage)


def _listed_cost(model: str, usage: Any) -> float | None:
    if _is_local(model):
        return 0.0
    return float(sum(import_litellm().cost_per_token(model=model, usage_object=usage))) if _is_listed(model) else None


def _is_local(model: str) -> bool:
    return model.startswith(("ollama/", "ollama_chat/"))


def _is_listed(model: str) -> bool:
    """litellm answers 0 for some models that it has no price for."""
    return bool(_model_info(model).get("input_cost_per_token"))


@cache
def _model_info(model: str) -> Mapping[str, Any]:
    try:
        return dict(import_litellm().get_model_info(model))
    except Exception:  # noqa: BLE001 - litellm raises a bare Exception for a model that it does not list.
        return {}
