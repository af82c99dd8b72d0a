"""Ollama's own API, the only one of its APIs that takes a context size.

It is called directly, because litellm's route to it blocks the event loop to ask about the model.
"""

import json
import os
import re
from collections.abc import AsyncIterator

import httpx2

from wakeline.contracts.agent import Usage
from wakeline.contracts.models import ModelTraits
from wakeline.services.kit.agents.conversation import ChatMessage
from wakeline.services.kit.models.apis import direct
from wakeline.services.kit.models.call import (
    DraftCall,
    Json,
    ModelCall,
    ReplyDraft,
    merged,
    present,
    with_images_after_results,
)
from wakeline.services.kit.models.endpoint import NO_KEY, ModelEndpoint
from wakeline.services.kit.models.failures import ProviderError

DEFAULT_URL = "http://localhost:11434"
MAX_DEFAULT_WINDOW = 32_768
"""The server sets memory aside for the whole window, and a model's own is often more than a machine has."""
SHOW_SECONDS = 3
_OUTSIDE_OPTIONS = ("keep_alive", "think", "format")


async def ask(call: ModelCall, draft: ReplyDraft) -> None:
    # Servers older than `truncate` would cut the prompt, and say nothing.
    if (tokens := call.estimated_tokens) > call.context_window:
        raise ProviderError(
            f"the prompt has about {tokens:,} tokens, and the context {call.context_window:,}", kind="context"
        )
    url, headers = _url(call.endpoint, "chat"), _authorization(call.endpoint) | dict(call.headers)
    async with direct.post(url, request(call), headers) as response:
        async for line in _lines(response):
            _read(json.loads(line), draft)


def request(call: ModelCall) -> Json:
    names = {
        each["id"]: each["function"]["name"] for message in call.messages for each in message.get("tool_calls", ())
    }
    messages = [_message(message, names) for message in with_images_after_results(call.messages)]
    extra = call.endpoint.parameters.extra
    body = present(
        model=call.endpoint.model.partition("/")[2],
        messages=[{"role": "system", "content": call.system}, *messages],
        tools=call.tools or None,
        think=False if call.effort == "none" else call.effort,
        options=present(num_ctx=call.context_window, num_predict=call.max_tokens),
        truncate=False,
        shift=False,
        stream=call.streams,
    )
    options = {name: value for name, value in extra.items() if name not in _OUTSIDE_OPTIONS}
    return merged(body, {name: extra[name] for name in extra.keys() - options.keys()} | {"options": options})


def show(endpoint: ModelEndpoint) -> Json:
    """What the server says of the model, or its `error`. This blocks."""
    headers = _authorization(endpoint) | endpoint.parameters.filled_headers(os.environ)
    asked = {"model": endpoint.model.partition("/")[2]}
    try:
        shown: Json = httpx2.post(_url(endpoint, "show"), json=asked, headers=headers, timeout=SHOW_SECONDS).json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        return {"error": f"no Ollama server answers: {error}"}
    return shown


def traits_of(endpoint: ModelEndpoint) -> ModelTraits:
    """A server that does not answer gets the defaults. The first call then says what is wrong."""
    shown = show(endpoint)
    trained = [size for name, size in shown.get("model_info", {}).items() if name.endswith(".context_length")]
    in_modelfile = [int(size) for size in re.findall(r"(?m)^num_ctx\s+(\d+)", shown.get("parameters", ""))]
    can = shown.get("capabilities", ())
    window = min([*trained, max([MAX_DEFAULT_WINDOW, *in_modelfile])])
    return ModelTraits(context_window=window, reasons="thinking" in can, sees="vision" in can)


def _url(endpoint: ModelEndpoint, route: str) -> str:
    base = endpoint.base_url or DEFAULT_URL
    return f"{re.sub(r'(/v1|/api(/chat|/generate)?)?/*$', '', base, count=1)}/api/{route}"


def _authorization(endpoint: ModelEndpoint) -> dict[str, str]:
    key = endpoint.api_key or os.environ.get("OLLAMA_API_KEY")
    return {"Authorization": f"Bearer {key}"} if key and key != NO_KEY else {}


def _message(message: ChatMessage, names: dict[str, str]) -> Json:
    calls = [
        {"id": each["id"], "function": each["function"] | {"arguments": json.loads(each["function"]["arguments"])}}
        for each in message.get("tool_calls", ())
    ]
    return present(
        role=message["role"],
        content=message["content"] or "",
        thinking=message.get("reasoning_content"),
        images=[image["data"] for image in message.get("images", ())] or None,
        tool_calls=calls or None,
        tool_call_id=message.get("tool_call_id"),
        tool_name=names.get(message.get("tool_call_id", "")),
    )


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """The library's own lines also end at characters that JSON leaves unescaped, such as U+0085."""
    rest = b""
    async for received in response.aiter_bytes():
        *lines, rest = (rest + received).split(b"\n")
        for line in filter(bytes.strip, lines):
            yield line
    if rest.strip():
        yield rest


def _read(chunk: Json, draft: ReplyDraft) -> None:
    if chunk.get("error"):
        raise ProviderError.from_body(chunk["error"])
    message = chunk.get("message", {})
    draft.add("thinking", message.get("thinking"))
    draft.add("text", message.get("content"))
    for each in message.get("tool_calls") or ():
        arguments = json.dumps(each["function"].get("arguments") or {}, ensure_ascii=False)
        draft.calls.append(DraftCall(each.get("id", ""), each["function"].get("name", ""), arguments))
        draft.add("other", arguments)
    if chunk.get("done"):
        draft.usage = Usage(
            input_tokens=chunk.get("prompt_eval_count", 0),
            output_tokens=chunk.get("eval_count", 0),
            cache_read_tokens=chunk.get("prompt_eval_cached_count", 0),
        )
        draft.fields |= {"reasoning_content": draft.thinking} if draft.thinking else {}
        draft.stop = "length" if chunk.get("done_reason") == "length" else "done"
