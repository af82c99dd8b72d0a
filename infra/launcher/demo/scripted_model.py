"""An OpenAI-compatible endpoint on loopback whose replies come from a Python function."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]

CHARACTERS_PER_TOKEN = 4


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


@dataclass(frozen=True)
class Asked:
    body: Json
    headers: Message
    """Looked up without regard to case."""
    arrived: float = 0
    """When its last byte came, by `time.monotonic`."""

    @property
    def session(self) -> str | None:
        return self.headers.get("X-Wakeline-Session")

    @property
    def role(self) -> str | None:
        return self.headers.get("X-Wakeline-Role")

    @property
    def task(self) -> str | None:
        return self.headers.get("X-Wakeline-Task")

    @property
    def model(self) -> str:
        """As sent, which is without litellm's `openai/` prefix."""
        return str(self.body["model"])

    @property
    def messages(self) -> list[Json]:
        return list(self.body["messages"])

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(tool["function"]["name"] for tool in self.body.get("tools") or ())

    @property
    def turn(self) -> int:
        """How many replies the conversation already holds."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def last(self) -> str:
        return text_of(self.messages[-1])

    @property
    def text(self) -> str:
        return "\n".join(map(text_of, self.messages))


@dataclass(frozen=True)
class Answer:
    text: str | None = None
    calls: Sequence[tuple[str, Json | str]] = ()
    """Tool names and arguments. A string is sent as it is, so it can be malformed."""
    finish_reason: str | None = None
    message_fields: Json = field(default_factory=dict)
    """Added to the assistant's message, such as `reasoning_content`."""
    usage: Json | None = None
    """Replaces the token counts that are estimated from the lengths of the request and the reply."""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    error: str | Json | None = None
    """The message, or the whole `error` object, that goes with a status other than 200."""
    drop: bool = False
    """Close the connection without a reply."""
    trickle: bool = False
    """Keep the connection alive with spaces, as some providers do, and never reply."""


Script = Callable[[Asked], Answer]


def say(text: str) -> Answer:
    return Answer(text=text)


def call(name: str, /, **arguments: Any) -> Answer:
    return Answer(calls=[(name, arguments)])


def tokens_in(value: object) -> int:
    return len(json.dumps(value)) // CHARACTERS_PER_TOKEN


def _tool_call(name: str, arguments: Json | str) -> Json:
    function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}


def _completion(asked: Asked, answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text, **answer.message_fields}
    if answer.calls:
        message["tool_calls"] = [_tool_call(name, arguments) for name, arguments in answer.calls]
    usage = answer.usage or {"prompt_tokens": tokens_in(asked.body), "completion_tokens": tokens_in(message)}
    finish_reason = answer.finish_reason or ("tool_calls" if answer.calls else "stop")
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 0,
        "model": asked.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"total_tokens": usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0), **usage},
    }


def _failure(answer: Answer) -> Json:
    if isinstance(answer.error, dict):
        return {"error": answer.error}
    return {"error": {"message": answer.error or f"scripted status {answer.status}", "type": "scripted_error"}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "_Server"

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # A client may be killed at any moment.
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body, arrived = self.rfile.read(length), time.monotonic()
        if len(body) < length:
            self.close_connection = True
        elif not self.path.endswith("/chat/completions"):
            self._send(Answer(status=HTTPStatus.NOT_FOUND), {"error": {"message": f"no route {self.path}"}})
        else:
            asked = Asked(json.loads(body), self.headers, arrived)
            answer, reply = self.server.reply_to(asked)
            if answer.drop:
                self.close_connection = True
            elif answer.trickle:
                self._trickle()
            else:
                self._send(answer, reply)

    def _trickle(self) -> None:
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        while True:
            self.wfile.write(b" ")
            time.sleep(0.1)

    def _send(self, answer: Answer, reply: Json) -> None:
        content = json.dumps(reply).encode()
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/json", **answer.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Asked] = []
        self.faults: list[BaseException] = []
        self.connections: set[socket.socket] = set()

    def reply_to(self, asked: Asked) -> tuple[Answer, Json]:
        self.requests.append(asked)
        try:
            answer = self.script(asked)
            return answer, _completion(asked, answer) if answer.status == HTTPStatus.OK else _failure(answer)
        except BaseException as fault:  # noqa: BLE001 - raised again in the owner's thread, when the model closes
            self.faults.append(fault)
            refusal = Answer(status=HTTPStatus.BAD_REQUEST, error=f"the script raised {fault!r}")
            return refusal, _failure(refusal)


class ScriptedModel:
    """Serves while it is open. The script runs in each request's own thread, so it may block."""

    def __init__(self, script: Script) -> None:
        self._server = _Server(script)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.requests = self._server.requests

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections.copy():
            with suppress(OSError):  # Its handler may have closed it since the copy.
                connection.shutdown(socket.SHUT_RDWR)
        if self._server.faults:
            raise self._server.faults[0]
