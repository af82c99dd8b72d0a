"""What the servers share: the order of the checks, their records, and how tokens are counted and cached."""

import base64
import io
import json
import re
import secrets
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate
from urllib.parse import urlsplit

from PIL import Image

from tests.support.scripted_model import Answer, Asked, Reply, ScriptedModel, text_of, tokens_in

KEY = "sk-provider-7be2a41c90d35f68"
THINKING = "Let me work out the next step."
REASONING_TOKENS = 40
"""What a reply's reasoning is billed at, whatever is shown of it."""
IMAGE_TOKENS = 1000
SHORTEST_CACHED_PROMPT = 1024


class Refusal(Exception):
    def __init__(self, message, status=400, **detail):
        super().__init__(message)
        self.message, self.status, self.detail = message, status, detail


def require(condition, message, status=400, **detail):
    if not condition:
        raise Refusal(message, status, **detail)


def new_id(prefix):
    return prefix + secrets.token_hex(12)


def opaque(length=400):
    return base64.b64encode(secrets.token_bytes(length * 3 // 4)).decode()


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def as_object(arguments):
    """None for arguments that a script made malformed."""
    try:
        return json.loads(as_json(arguments))
    except ValueError:
        return None


def version_in(model):
    """As (major, minor). A name with no version counts as newer than all."""
    found = re.search(r"-(\d)(?:[.-](\d)(?!\d))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (99, 0)


def image_in(data):
    """The media type and the longest side of an image in base64, or two Nones."""
    try:
        image = Image.open(io.BytesIO(base64.b64decode(data, validate=True)))
    except (ValueError, OSError):
        return None, None
    return image.get_format_mimetype(), max(image.size)


def text_part(text):
    return {"type": "text", "text": text}


def image_part(media_type, data):
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}


def parts_of(content):
    return [text_part(content)] if isinstance(content, str) else content or []


def images_of(message):
    return [part["image_url"]["url"] for part in parts_of(message.get("content")) if part["type"] == "image_url"]


def size_of(message):
    """Signatures and encrypted reasoning count for nothing, and an image does not count by its bytes."""
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    return tokens_in([text_of(message), calls]) + IMAGE_TOKENS * len(images_of(message))


def chat_call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": as_json(arguments)}}


@dataclass(frozen=True)
class Request(Asked):
    path: str = ""
    chat: dict = field(default_factory=dict)
    """The model, and once they have passed the checks the messages and tools, as chat completions has them."""

    @property
    def model(self):
        return self.chat["model"]

    @property
    def messages(self):
        return self.chat["messages"]

    @property
    def tools(self):
        return tuple(tool["name"] for tool in self.chat["tools"])

    @property
    def images(self):
        """As data URLs."""
        return [url for message in self.messages for url in images_of(message)]

    @property
    def pieces(self):
        """The parts of the prompt in order, each with its tokens."""
        tools = self.chat["tools"]
        return [(tools, tokens_in(tools)), *((message, size_of(message)) for message in self.messages)]

    @property
    def tokens(self):
        return sum(size for _, size in self.pieces)


@dataclass(frozen=True)
class Usage:
    prompt: int
    """With the tokens that were read from the cache or written to it."""
    read: int
    written: int
    output: int
    """With the reasoning."""
    reasoning: int


class Provider(ScriptedModel):
    """A subclass gives `check_key`, `check`, `as_chat`, `respond`, `error_body`, `error_event` and the errors."""

    base_path = "/v1"
    route = ""
    variables = ""
    retired = frozenset()

    def __init__(self, script, *, key=KEY, context_window=1_000_000):
        super().__init__(script)
        self.url = self.origin + self.base_path
        self.key, self.context_window = key, context_window
        self.refusals, self.altered = [], []
        self._given = defaultdict(list)
        self._cache = set()
        self._declined = []

    @property
    def environment(self):
        return {f"{self.variables}_API_BASE": self.url, f"{self.variables}_API_KEY": self.key}

    def reply(self, path, asked):
        route = re.fullmatch(self.route, urlsplit(path).path)
        model = (route and route.groupdict().get("model")) or asked.body.get("model", "")
        request = Request(asked.body, asked.headers, asked.arrived, path, {"model": model, "messages": [], "tools": []})
        self.requests.append(request)
        try:
            require(route, f"Not found: POST {path}", 404)
            self.check_key(request)
            if re.sub(r"-(\d{8}|\d{4}-\d\d-\d\d)$", "", model) in self.retired:
                raise self.not_found(model)
            self.check(request)
            request.chat.update(self.as_chat(request.body))
            if request.tokens > self.context_window:
                raise self.too_long(request.tokens)
        except Refusal as refusal:
            self.refusals.append(refusal.message)
            return self.refuse(request, refusal)
        answer = self._answer(request)
        if answer.status != 200:
            return Reply.plain(answer, self.error_body(scripted_error(answer, answer.status)))
        return self.respond(request, answer)

    def refuse(self, request, refusal):
        return Reply.plain(Answer(status=refusal.status), self.error_body(refusal))

    def _answer(self, request):
        said = [(message["role"], text_of(message)) for message in request.messages]
        for model, declined, answer in self._declined:
            if model == request.model and all(_begins(said, at, *entry) for at, entry in enumerate(declined)):
                self.refusals.append("The conversation still holds the turn that was declined.")
                return answer
        answer = self.script(request)
        if answer.finish_reason == "content_filter":
            self._declined.append((request.model, said, Answer(finish_reason="content_filter", error=answer.error)))
        return answer

    def streamed(self, answer, events, midway):
        error = self.error_event(scripted_error(answer, 500))
        return Reply.streamed(answer, b"".join(events[:midway]), b"".join(events[midway:]), error)

    def check_fields(self, value, where, required="", optional=""):
        for name in required.split():
            if value.get(name) is None:
                raise self.missing(f"{where}.{name}".lstrip("."))
        for name in value.keys() - {*required.split(), *optional.split()}:
            raise self.unknown(f"{where}.{name}".lstrip("."))

    def gave(self, request, key, reply):
        self._given[request.model, key].append(reply)

    def given(self, request, key):
        return self._given.get((request.model, key), [])

    def got_back(self, request, key, reply):
        """Whether it is as this model gave it. So is a reply that this model never gave."""
        given = self.given(request, key)
        if given and reply not in given:
            self.altered.append({"given": given[-1], "returned": reply})
        return not given or reply in given

    def usage(self, request, answer, *, reasons, pieces=None, marks=None):
        """The prompt is cached up to each piece whose index is in `marks`, and with no `marks` up to every piece."""
        reasoning = REASONING_TOKENS if reasons else 0
        if answer.usage:
            output = answer.usage.get("completion_tokens", 0)
            return Usage(answer.usage.get("prompt_tokens", 0), 0, 0, output, min(reasoning, output))
        pieces = pieces or request.pieces
        marks = range(len(pieces)) if marks is None else marks
        sizes = list(accumulate(size for _, size in pieces))
        texts = (json.dumps(piece, sort_keys=True) for piece, _ in pieces)
        keys = list(accumulate(texts, lambda key, text: hash((key, text)), initial=request.model))[1:]
        marks = [at for at in marks if sizes[at] >= SHORTEST_CACHED_PROMPT]
        reach = max(marks, default=-1) + 1
        read = max((sizes[at] for at in range(reach) if keys[at] in self._cache), default=0)
        self._cache.update(keys[at] for at in marks)
        written = sizes[reach - 1] - read if marks else 0
        return Usage(sizes[-1], read, written, tokens_in([answer.text, answer.calls]) + reasoning, reasoning)


def _begins(said, at, role, text):
    """Some formats join a further message of the user's to the one before it."""
    return at < len(said) and said[at][0] == role and said[at][1].startswith(text)


def scripted_error(answer, status):
    detail = dict(answer.error) if isinstance(answer.error, dict) else {"message": answer.error}
    refusal = Refusal(detail.pop("message", None) or f"scripted status {status}", status)
    refusal.detail = detail
    return refusal


def thinking_of(answer):
    return THINKING if answer.thinking is None else answer.thinking
