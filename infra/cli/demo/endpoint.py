"""An OpenAI-compatible endpoint on loopback, whose replies come from a Python function."""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

CHARACTERS_PER_TOKEN = 4

ChatMessage = dict[str, Any]


@dataclass(frozen=True)
class ChatRequest:
    role: str | None
    task: str | None
    tools: list[str]
    messages: list[ChatMessage]

    @property
    def turn(self) -> int:
        """How many replies the conversation already holds."""
        return sum(message["role"] == "assistant" for message in self.messages)

    def turns_since(self, words: str) -> int | None:
        """How many replies follow the first user's message that has these words. None if none has them."""
        for index, message in enumerate(self.messages):
            if message["role"] == "user" and words in str(message["content"]):
                return sum(later["role"] == "assistant" for later in self.messages[index:])
        return None


def call(name: str, /, **arguments: Any) -> ChatMessage:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "type": "function", "function": function}]}


@contextmanager
def serving(script: Callable[[ChatRequest], ChatMessage]) -> Iterator[str]:
    """Gives the address to use as `OPENAI_API_BASE`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            sent = self.rfile.read(int(self.headers["Content-Length"]))
            body, header = json.loads(sent), self.headers.get
            tools = [tool["function"]["name"] for tool in body.get("tools", ())]
            reply = script(ChatRequest(header("X-Wakeline-Role"), header("X-Wakeline-Task"), tools, body["messages"]))
            with suppress(ConnectionError):  # The session may have been interrupted.
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.write(_as_stream(reply, len(sent) // CHARACTERS_PER_TOKEN))

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _as_stream(reply: ChatMessage, input_tokens: int) -> bytes:
    if calls := [{**each, "id": f"call_{uuid.uuid4().hex}"} for each in reply.get("tool_calls", ())]:
        reply = {"tool_calls": calls}
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", **reply}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}]},
        {"usage": {"prompt_tokens": input_tokens, "completion_tokens": len(str(reply)) // CHARACTERS_PER_TOKEN}},
    ]
    events = [*(json.dumps({"id": "demo", "choices": [], **chunk}) for chunk in chunks), "[DONE]"]
    return "".join(f"data: {event}\n\n" for event in events).encode()
