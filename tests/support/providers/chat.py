"""Chat completions, as OpenAI, DeepSeek and OpenRouter serve them."""

from dataclasses import replace

from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from tests.support import chat_stream
from tests.support.chat_stream import event, halves
from tests.support.providers import openai_rules as rules
from tests.support.providers.openai_rules import check_type, check_value
from tests.support.providers.provider import Refusal, opaque, parts_of, require, thinking_of, version_in
from tests.support.scripted_model import Reply, completion, text_of

MESSAGE_FIELDS = {
    "system": ("content", "name"),
    "developer": ("content", "name"),
    "user": ("content", "name"),
    "assistant": ("", "content name refusal tool_calls function_call audio annotations"),
    "tool": ("content tool_call_id", "name"),
}
OUTPUT_LIMIT = 128_000


class OpenAIChat(rules.OpenAI):
    """Stricter than OpenAI in one way: like several compatible servers, it refuses unknown fields in a message."""

    route = "/v1/chat/completions"
    roles = tuple(MESSAGE_FIELDS)
    more_fields = ""
    """What a message or one of its parts may hold besides OpenAI's fields."""

    def too_long(self, tokens):
        message = (
            f"This model's maximum context length is {self.context_window} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages."
        )
        return Refusal(message, param="messages", code="context_length_exceeded")

    def error_event(self, refusal):
        return event(self.error_body(refusal))

    def check(self, request):
        self.check_options(request.body)
        for at, tool in enumerate(request.body.get("tools") or ()):
            self.check_fields(tool, f"tools[{at}]", "type function", self.more_fields)
            rules.check_function(tool["function"], f"tools[{at}].function")
        for at, message in enumerate(request.body["messages"]):
            self._check_message(message, f"messages[{at}]")
            if message["role"] == "assistant":
                self.check_reasoning(request, message)
        _check_pairs(request.body["messages"])

    def check_options(self, body):
        model, effort = body["model"], body.get("reasoning_effort")
        self.check_fields(body, "", "model messages", rules.fields_of(CompletionCreateParamsStreaming))
        rules.check_options(body, effort, "reasoning_effort", ["30m"])
        require(body.get("tools") != [], "Invalid 'tools': empty array.", param="tools", code="empty_array")
        if not rules.is_reasoning_model(model):
            return
        rules.supported("max_tokens" not in body, "max_tokens", " Use 'max_completion_tokens' instead.")
        require(
            (body.get("max_completion_tokens") or 0) <= OUTPUT_LIMIT,
            f"max_tokens is too large. This model supports at most {OUTPUT_LIMIT} completion tokens.",
            param="max_tokens",
        )
        version = version_in(model)
        require(
            not body.get("tools") or effort == "none" or version < ((5, 4) if effort else (5, 6)),
            f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. To use "
            "function tools, use /v1/responses or set reasoning_effort to 'none'.",
            param="reasoning_effort",
        )
        for at, message in enumerate(body["messages"]):
            for call in message.get("tool_calls") or ():
                rules.check_length(call.get("id", ""), f"messages[{at}].tool_calls.id", 40)

    def _check_message(self, message, where):
        check_value(message.get("role"), f"{where}.role", self.roles)
        required, optional = MESSAGE_FIELDS[message["role"]]
        self.check_fields(message, where, f"role {required}", f"{optional} {self.more_fields}")
        require(message.get("tool_calls") != [], f"Invalid '{where}.tool_calls': empty array.", code="empty_array")
        if not message.get("tool_calls"):
            check_type(message.get("content"), f"{where}.content", str | list, "a string or an array")
        for at, call in enumerate(message.get("tool_calls") or ()):
            self.check_fields(call, f"{where}.tool_calls[{at}]", "id type function", "index")
            check_type(
                call["function"].get("arguments"), f"{where}.tool_calls[{at}].function.arguments", str, "a string"
            )
        for at, part in enumerate(parts_of(message.get("content"))):
            path = f"{where}.content[{at}]"
            check_value(part.get("type"), f"{path}.type", ["text", "image_url"])
            self.check_fields(part, path, f"type {part['type']}", f"prompt_cache_breakpoint {self.more_fields}")
            if part["type"] == "image_url":
                only_users = f"Invalid '{where}'. Image URLs are only allowed for messages with role 'user'."
                require(message["role"] == "user", only_users, param=where, code="invalid_value")
                check_type(part["image_url"], f"{path}.image_url", dict, "an object")
                rules.check_image(part["image_url"].get("url"), f"{path}.image_url.url")

    def check_reasoning(self, request, message):
        """OpenAI shows no reasoning in this format, so none comes back."""

    def as_chat(self, body):
        return {"messages": body["messages"], "tools": [tool["function"] for tool in body.get("tools") or ()]}

    def respond(self, request, answer):
        reply = self.completion(request, answer, rules.reasons(request.model, request.body.get("reasoning_effort")))
        return self.send(request, answer, reply)

    def completion(self, request, answer, reasons, **message_fields):
        usage = self.usage(request, answer, reasons=reasons)
        counts = {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.output,
            "prompt_tokens_details": rules.cache_details(request.model, usage),
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        }
        fields = message_fields | answer.message_fields
        return completion(request, replace(answer, thinking=None, usage=counts, message_fields=fields))

    def send(self, request, answer, reply):
        if not request.body.get("stream"):
            return Reply.plain(answer, reply)
        return self.streamed(answer, self.stream(request, reply), 1)

    def stream(self, request, reply):
        return chat_stream.stream(reply, include_usage=(request.body.get("stream_options") or {}).get("include_usage"))


class DeepSeek(OpenAIChat):
    route = "(/v1|/beta)?/chat/completions"
    variables = "DEEPSEEK"
    retired = frozenset({"deepseek-chat", "deepseek-reasoner"})
    roles = ("system", "user", "assistant", "tool")
    more_fields = "reasoning_content"

    def check_options(self, body):
        """It ignores the options that it does not know."""

    def check_reasoning(self, request, message):
        """Some of its models take an empty text for none, so that passes only where the model gave it."""
        if _thinks(request.body) and request.body.get("tools"):
            reasoning = message.get("reasoning_content")
            self.got_back(request, _key(message), reasoning)
            require(
                reasoning or reasoning in self.given(request, _key(message)),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
                code="invalid_request_error",
            )

    def respond(self, request, answer):
        reasoning = {"reasoning_content": thinking_of(answer)} if _thinks(request.body) else {}
        reply = self.completion(request, answer, bool(reasoning), **reasoning)
        if reasoning:
            self.gave(request, _key(reply["choices"][0]["message"]), thinking_of(answer))
        usage, hit = reply["usage"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        usage |= {"prompt_cache_hit_tokens": hit, "prompt_cache_miss_tokens": usage["prompt_tokens"] - hit}
        return self.send(request, answer, reply)


class OpenRouter(OpenAIChat):
    """Each reply reports `cost`, unless the answer's `usage` has its own.

    It stands for the strictest of the models behind it, which refuse a call that comes back without its reasoning.
    """

    base_path = "/api/v1"
    route = "/api/v1/chat/completions"
    variables = "OPENROUTER"
    retired = frozenset({"anthropic/claude-3.5-sonnet"})
    more_fields = "reasoning reasoning_content reasoning_details cache_control"

    def __init__(self, script, *, cost=0.0125, **options):
        super().__init__(script, **options)
        self.cost = cost
        self._details = []

    def not_found(self, model):
        return Refusal(f"No endpoints found for {model}.", 404)

    def too_long(self, tokens):
        limit = f"This endpoint's maximum context length is {self.context_window} tokens."
        return Refusal(f"{limit} However, you requested about {tokens} tokens.")

    def error_body(self, refusal):
        return {"error": {"message": refusal.message, "code": refusal.status}}

    def error_event(self, refusal):
        choice = {"index": 0, "delta": {"content": ""}, "finish_reason": "error"}
        return event({"object": "chat.completion.chunk", **self.error_body(refusal), "choices": [choice]})

    def check_options(self, body):
        check_type(body.get("reasoning", {}), "reasoning", dict, "an object")
        both = {"effort", "max_tokens"} <= body.get("reasoning", {}).keys()
        require(not both, 'Only one of "reasoning.effort" and "reasoning.max_tokens" can be specified')

    def check_reasoning(self, request, message):
        details = _joined(message.get("reasoning_details") or ())
        unchanged = self.got_back(request, _key(message), details)
        require(
            (request.model, details) in self._details if details else unchanged or not message.get("tool_calls"),
            "Provider returned error: reasoning_details must be passed back as they were generated.",
        )

    def respond(self, request, answer):
        details = [
            {
                "type": "reasoning.text",
                "text": thinking_of(answer),
                "signature": opaque(),
                "format": "unknown",
                "index": 0,
            },
            {"type": "reasoning.encrypted", "data": opaque(), "format": "unknown", "index": 1},
        ]
        reply = self.completion(request, answer, True, reasoning=thinking_of(answer), reasoning_details=details)
        reply["usage"] |= {"cost": (answer.usage or {}).get("cost", self.cost), "is_byok": False}
        self._details.append((request.model, details))
        self.gave(request, _key(reply["choices"][0]["message"]), details)
        return self.send(request, answer, reply)

    def stream(self, request, reply):
        """The reasoning comes in pieces with its signature last, and the usage comes unasked."""
        message = reply["choices"][0]["message"]
        (text, encrypted), _ = message.pop("reasoning_details"), message.pop("reasoning")
        piece = {name: text[name] for name in ("type", "format", "index")}
        deltas = [{"reasoning": half, "reasoning_details": [piece | {"text": half}]} for half in halves(text["text"])]
        deltas += [{"reasoning_details": [detail]} for detail in (piece | {"signature": text["signature"]}, encrypted)]
        reasoning = b"".join(chat_stream.chunk(reply, {"role": "assistant", "content": "", **d}) for d in deltas)
        start, rest = chat_stream.stream(reply, include_usage=True)
        keep_alive = b": OPENROUTER PROCESSING\n\n"
        return keep_alive + reasoning + start, keep_alive + rest


def _thinks(body):
    return (body.get("thinking") or {}).get("type") != "disabled"


def _key(message):
    return tuple(call["id"] for call in message.get("tool_calls") or ()) or text_of(message)


def _joined(details):
    """A client may send the streamed pieces back as they came, or joined."""
    joined = {}
    for piece in details:
        whole = joined.setdefault((piece.get("type"), piece.get("index")), {})
        whole |= piece | ({"text": whole.get("text", "") + piece["text"]} if "text" in piece else {})
    return list(joined.values())


def _check_pairs(messages):
    waiting = []
    for message in [*messages, {"role": "user"}]:
        if message["role"] == "tool":
            require(
                message["tool_call_id"] in waiting,
                "Invalid parameter: messages with role 'tool' must be a response to a preceding message with "
                "'tool_calls'.",
                param="messages",
            )
            waiting.remove(message["tool_call_id"])
        else:
            require(
                not waiting,
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}",
                param="messages",
            )
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
