"""The smallest correct client of each format. `follow` adds a streamed reply and its calls' results to the body."""

import base64
import io
import json
from dataclasses import dataclass

import httpx
from PIL import Image

from tests.support.providers import Anthropic, DeepSeek, Gemini, OpenAIChat, OpenAIResponses, OpenRouter
from tests.support.scripted_model import Answer

SYSTEM = "Be brief. " * 500
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "limit": {"type": "integer"}}}
READ = {"name": "Read", "parameters": SCHEMA}
TWO_CALLS = Answer("Looking.", [("Read", {"path": "a"}), ("Read", {"path": "b"})], thinking="Two files.")
GONE = object()
HTTP = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


def image(kind="PNG", side=2):
    Image.new("L", (side, 2)).save(file := io.BytesIO(), kind)
    return base64.b64encode(file.getvalue()).decode()


def events_of(reply):
    return [json.loads(line[5:]) for line in reply.text.splitlines() if line.startswith("data: {")]


def edit(value, edits):
    """Each key is a dotted path. What is there is replaced, removed by GONE, or passed through a function."""
    for path, change in edits.items():
        *parents, last = (int(step) if step.lstrip("-").isdigit() else step for step in path.split("."))
        holder = value
        for step in parents:
            holder = holder[step]
        if change is GONE:
            del holder[last]
        else:
            holder[last] = change(holder[last]) if callable(change) else change


@dataclass
class Client:
    server: object
    model: str

    def __post_init__(self):
        self.body, self.headers = self.first(), self.key_headers(self.server.key)

    def key_headers(self, key):
        return {"Authorization": f"Bearer {key}"}

    def post(self):
        return HTTP.post(self.server.url + self.path, json=self.body, headers=self.headers)

    def step(self):
        self.follow(events := events_of(self.post().raise_for_status()))
        return events


class MessagesClient(Client):
    path = "/v1/messages"

    def key_headers(self, key):
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def first(self):
        return {
            "model": self.model,
            "max_tokens": 32_000,
            "stream": True,
            "thinking": {"type": "adaptive", "display": "summarized"},
            "system": [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
            "tools": [{"name": "Read", "input_schema": dict(SCHEMA)}],
            "messages": [{"role": "user", "content": "Go"}],
        }

    def follow(self, events):
        blocks = [dict(event["content_block"]) for event in events if "content_block" in event]
        for event in (event for event in events if event["type"] == "content_block_delta"):
            (name,) = event["delta"].keys() - {"type"}
            blocks[event["index"]][name] = blocks[event["index"]].get(name, "") + event["delta"][name]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        for call in calls:
            call["input"] = json.loads(call.pop("partial_json"))
        results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "Read."} for call in calls]
        self.body["messages"] += [
            {"role": "assistant", "content": blocks},
            {"role": "user", "content": results or "On"},
        ]


class ResponsesClient(Client):
    path = "/responses"

    def first(self):
        return {
            "model": self.model,
            "stream": True,
            "store": False,
            "reasoning": {"effort": "medium", "summary": "auto"},
            "instructions": SYSTEM,
            "tools": [{"type": "function", **READ, "strict": False}],
            "input": [{"role": "user", "content": "Go"}],
        }

    def follow(self, events):
        items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
        ids = [item["call_id"] for item in items if "call_id" in item]
        self.body["input"] += items + [{"type": "function_call_output", "call_id": id, "output": "Read."} for id in ids]


class ChatClient(Client):
    path = "/chat/completions"

    def first(self):
        return {
            "model": self.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "tools": [{"type": "function", "function": dict(READ)}],
            "messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Go"}],
        }

    def follow(self, events):
        message, calls = {"role": "assistant"}, {}
        for delta in (choice["delta"] for event in events for choice in event["choices"]):
            for name in ("content", "reasoning_content", "reasoning_details"):
                if delta.get(name) is not None:
                    message[name] = message[name] + delta[name] if name in message else delta[name]
            for piece in delta.get("tool_calls", ()):
                call = calls.setdefault(piece["index"], piece)
                call["function"]["arguments"] += piece["function"]["arguments"]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Read."} for call in calls.values()]
        self.body["messages"] += [message | ({"tool_calls": list(calls.values())} if calls else {}), *results]


class GeminiClient(Client):
    @property
    def path(self):
        return f"/models/{self.model}:streamGenerateContent?alt=sse"

    def key_headers(self, key):
        return {"x-goog-api-key": key}

    def first(self):
        return {
            "system_instruction": {"parts": [{"text": SYSTEM}]},
            "generationConfig": {"thinkingConfig": {"includeThoughts": True}},
            "tools": [{"functionDeclarations": [dict(READ)]}],
            "contents": [{"role": "user", "parts": [{"text": "Go"}]}],
        }

    def follow(self, events):
        parts = [part for event in events for part in event["candidates"][0].get("content", {}).get("parts", ())]
        names = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        results = [{"functionResponse": {"name": name, "response": {"output": "Read."}}} for name in names]
        self.body["contents"] += [
            {"role": "model", "parts": parts},
            {"role": "user", "parts": results or [{"text": "On"}]},
        ]


CLIENTS = {
    Anthropic: (MessagesClient, "claude-sonnet-5-5"),
    OpenAIResponses: (ResponsesClient, "gpt-6.2-sol"),
    OpenAIChat: (ChatClient, "gpt-5.2"),
    DeepSeek: (ChatClient, "deepseek-v4-pro"),
    OpenRouter: (ChatClient, "anthropic/claude-sonnet-5.5"),
    Gemini: (GeminiClient, "gemini-3.1-pro-preview"),
}


def client_of(server, model=None):
    kind, usual = CLIENTS[type(server)]
    return kind(server, model or usual)
