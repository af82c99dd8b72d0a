"""An OpenAI-compatible endpoint on loopback whose replies come from a Python function."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self

from tests.support import chat_stream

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
    """Added to the assistant's message."""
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
    thinking: str | None = None
    hold: threading.Event | None = None
    """A stream waits for it midway: after the thinking and the first half of the text, or of the first call."""
    interruption: Literal["stall", "cut", "end", "error"] | None = None
    """What a stream does midway: fall silent, lose its connection, end as if it were whole, or send `error`."""


@dataclass(frozen=True)
class Reply:
    """An answer on the wire."""

    answer: Answer
    start: bytes
    """The whole body, or a stream up to its midway point."""
    rest: bytes | None = None
    """Only a stream has one."""
    content_type: str = "application/json"

    @classmethod
    def plain(cls, answer: Answer, body: object) -> Self:
        return cls(answer, json.dumps(body).encode())

    @classmethod
    def streamed(cls, answer: Answer, start: bytes, rest: bytes, error: bytes) -> Self:
        ending = {"error": error, "end": b""}.get(answer.interruption or "", rest)
        return cls(answer, start, ending, "text/event-stream")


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


def completion(asked: Asked, answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text, **answer.message_fields}
    if answer.thinking is not None:
        message["reasoning_content"] = answer.thinking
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


def _chunk(content: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(content), content) if content else b""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # The headers and the body leave in one write.
    server: "_Server"

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # A client may be killed at any moment.
            super().handle()
        self.server.connections.discard(self.connection)

    def finish(self) -> None:
        with suppress(ConnectionError):  # Closing writes what is left in the buffer.
            super().finish()

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body, arrived = self.rfile.read(length), time.monotonic()
        if len(body) < length:
            self.close_connection = True
            return
        reply = self.server.reply_to(self.path, Asked(json.loads(body), self.headers, arrived))
        if reply.answer.drop:
            self.close_connection = True
        elif reply.answer.trickle:
            self._trickle()
        elif reply.rest is None:
            self._send_headers(reply, {"Content-Length": str(len(reply.start))})
            self.wfile.write(reply.start)
        else:
            self._send_headers(reply, {"Transfer-Encoding": "chunked"})
            self._stream(reply.answer, reply.start, reply.rest)

    def _trickle(self) -> None:
        self.send_response(HTTPStatus.OK)
        self.end_headers()
        while True:
            self.wfile.write(b" ")
            self.wfile.flush()
            time.sleep(0.1)

    def _send_headers(self, reply: Reply, framing: Mapping[str, str]) -> None:
        self.send_response(reply.answer.status)
        for name, value in {"Content-Type": reply.content_type, **reply.answer.headers, **framing}.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, answer: Answer, start: bytes, rest: bytes) -> None:
        self.wfile.write(_chunk(start))
        if answer.hold:
            self.wfile.flush()
            answer.hold.wait()
        if answer.interruption == "stall":
            self.wfile.flush()
            self.rfile.read()  # Returns when either side closes the connection.
        if answer.interruption in ("stall", "cut"):
            self.close_connection = True
        else:
            self.wfile.write(_chunk(rest) + b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, reply: Callable[[str, Asked], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply = reply
        self.faults: list[BaseException] = []
        self.connections: set[socket.socket] = set()

    def reply_to(self, path: str, asked: Asked) -> Reply:
        try:
            return self.reply(path, asked)
        except BaseException as fault:  # noqa: BLE001 - raised again in the owner's thread, when the model closes
            self.faults.append(fault)
            refusal = Answer(status=HTTPStatus.BAD_REQUEST, error=f"the script raised {fault!r}")
            return Reply.plain(refusal, _failure(refusal))


class ScriptedModel:
    """Serves while it is open. The script runs in each request's own thread, so it may block."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.requests: list[Asked] = []
        self._server = _Server(self.reply)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True)
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

    def reply(self, path: str, asked: Asked) -> Reply:
        if not path.endswith("/chat/completions"):
            return Reply.plain(Answer(status=HTTPStatus.NOT_FOUND), {"error": {"message": f"no route {path}"}})
        self.requests.append(asked)
        answer = self.script(asked)
        if answer.status != HTTPStatus.OK:
            return Reply.plain(answer, _failure(answer))
        if not asked.body.get("stream"):
            return Reply.plain(answer, completion(asked, answer))
        options = asked.body.get("stream_options") or {}
        start, rest = chat_stream.stream(completion(asked, answer), include_usage=bool(options.get("include_usage")))
        error = _failure(replace(answer, status=HTTPStatus.INTERNAL_SERVER_ERROR))
        return Reply.streamed(answer, start, rest, chat_stream.event(error))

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
