"""Gemini's generateContent and streamGenerateContent."""

import base64
import json
import re
from urllib.parse import parse_qs, urlsplit

from tests.support.chat_stream import event, halves
from tests.support.providers.provider import (
    Provider,
    Refusal,
    as_object,
    chat_call,
    image_in,
    image_part,
    new_id,
    opaque,
    require,
    text_part,
    thinking_of,
    version_in,
)
from tests.support.scripted_model import Answer, Reply

MESSAGES = {
    "request": "contents:content systemInstruction:content tools:tool generationConfig:config toolConfig "
    "safetySettings cachedContent model serviceTier store",
    "content": "role parts:part",
    "part": "text thought thoughtSignature inlineData:blob functionCall:call functionResponse:result mediaResolution",
    "blob": "mimeType data displayName",
    "call": "id name args",
    "result": "id name response parts:resultPart",
    "resultPart": "inlineData:blob",
    "tool": "functionDeclarations:function",
    "function": "name description parameters:schema parametersJsonSchema response responseJsonSchema behavior",
    "schema": "type format title description nullable enum items:schema maxItems minItems properties required "
    "minProperties maxProperties minLength maxLength pattern example anyOf:schema propertyOrdering default minimum "
    "maximum",
    "config": "thinkingConfig:thinking maxOutputTokens temperature topP topK candidateCount stopSequences seed "
    "presencePenalty frequencyPenalty responseMimeType responseSchema responseJsonSchema responseModalities "
    "mediaResolution",
    "thinking": "includeThoughts thinkingBudget thinkingLevel",
}
"""The fields of each kind of object. After a colon is the kind of object that the field holds."""
STATUSES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
FINISH_REASONS = {"length": "MAX_TOKENS", "content_filter": "PROHIBITED_CONTENT"}
DUMMIES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
DUMMY_SIGNATURES = {*DUMMIES, *(base64.b64encode(dummy.encode()).decode() for dummy in DUMMIES)}
SIGNATURE_LENGTH = 40_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif")
NO_QUOTA = Answer(
    status=429,
    error={
        "message": "You exceeded your current quota, please check your plan and billing details.\n* Quota exceeded for "
        "metric: generativelanguage.googleapis.com/generate_content_free_tier_requests, limit: 0, model: "
        "gemini-3.1-pro\nPlease retry in 25.4s.",
        "details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "25s"}],
    },
)
"""What a free key gets from a model with no free tier, however long it waits."""


class Gemini(Provider):
    base_path = "/v1beta"
    route = "/v1(beta|alpha)?/models/(?P<model>[^:/]+):(streamG|g)enerateContent"
    variables = "GEMINI"
    retired = frozenset({"gemini-2.0-flash", "gemini-2.5-flash", "gemini-2.5-pro", "gemini-3-pro-preview"})

    def __init__(self, script, **options):
        super().__init__(script, **options)
        self._signatures = set(DUMMY_SIGNATURES)

    def check_key(self, request):
        key = request.headers.get("x-goog-api-key") or _query(request, "key")
        require(key, "Method doesn't allow unregistered callers. Please use API Key.", 403)
        details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}]
        require(key == self.key, "API key not valid. Please pass a valid API key.", details=details)

    def not_found(self, model):
        return Refusal(f"models/{model} is not found for API version v1beta, or is not supported.", 404)

    def too_long(self, tokens):
        limit = self.context_window
        return Refusal(f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit}).")

    def error_body(self, refusal):
        status = STATUSES.get(refusal.status, "INTERNAL")
        return {"error": {"code": refusal.status, "message": refusal.message, "status": status, **refusal.detail}}

    def error_event(self, refusal):
        return _event(self.error_body(refusal))

    def check(self, request):
        body = _parsed(request.body)
        contents = body.get("contents")
        require(contents, "* GenerateContentRequest.contents: contents is not specified")
        _check_config(request.model, body.get("generationConfig", {}))
        for at, content in enumerate(contents):
            require(content.get("role", "user") in ("user", "model"), "Please use a valid role: user, model.")
            require(content.get("parts"), f"* GenerateContentRequest.contents[{at}].parts: must not be empty.")
            for index, part in enumerate(content["parts"]):
                _check_part(request.model, part, f"* GenerateContentRequest.contents[{at}].parts[{index}]")
        for part in body.get("systemInstruction", {}).get("parts", ()):
            require("text" in part, "* GenerateContentRequest.system_instruction: only text is supported.")
        _check_pairs(contents)
        self._check_signatures(request, contents)

    def _check_signatures(self, request, contents):
        """Only the first call of each step needs one, and only since the user last spoke."""
        spoke = [at for at, c in enumerate(contents) if c.get("role") != "model" and not _all(c, "functionResponse")]
        for at, content in enumerate(contents):
            require(set(_all(content, "thoughtSignature")) <= self._signatures, "Corrupted thought signature.")
            calls = [part for part in content["parts"] if "functionCall" in part]
            if calls and at > max(spoke, default=-1) and version_in(request.model) >= (3, 0):
                require(
                    calls[0].get("thoughtSignature"),
                    "Function call is missing a thought_signature in functionCall parts. Additional data, function "
                    f"call `default_api:{calls[0]['functionCall']['name']}` , position {at + 1}.",
                )
            if content.get("role") == "model":
                self.got_back(request, *_key_and_signatures(content))

    def as_chat(self, body):
        body = _parsed(body)
        system = body.get("systemInstruction")
        messages = [{"role": "system", "content": _chat_parts(system)}] if system else []
        for content in body["contents"]:
            for result in _all(content, "functionResponse"):
                said = [text_part(v if isinstance(v, str) else json.dumps(v)) for v in result["response"].values()]
                messages.append(
                    {"role": "tool", "tool_call_id": result.get("id"), "content": said + _chat_parts(result)}
                )
            calls = [chat_call(c.get("id"), c["name"], c.get("args", {})) for c in _all(content, "functionCall")]
            if calls or _chat_parts(content):
                role = "assistant" if content.get("role") == "model" else "user"
                messages.append({"role": role, "content": _chat_parts(content), "tool_calls": calls})
        tools = [function for tool in body.get("tools", ()) for function in tool.get("functionDeclarations", ())]
        return {"messages": messages, "tools": tools}

    def respond(self, request, answer):
        thinking = _parsed(request.body).get("generationConfig", {}).get("thinkingConfig", {})
        thoughts = [{"text": half, "thought": True} for half in halves(thinking_of(answer)) if half]
        thoughts = thoughts if thinking.get("includeThoughts") and answer.finish_reason != "content_filter" else []
        parts, reason = _parts_and_finish_reason(answer)
        self._signatures.update(_all({"parts": parts}, "thoughtSignature"))
        self.gave(request, *_key_and_signatures({"parts": parts}))
        usage = self.usage(request, answer, reasons=True)
        early = {"promptTokenCount": usage.prompt, "totalTokenCount": usage.prompt}
        counts = early | {
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.prompt + usage.output,
            **({"cachedContentTokenCount": usage.read} if usage.read else {}),
        }
        common = {"modelVersion": request.model, "responseId": new_id("")}

        def chunk(parts, counts, **ending):
            content = {"content": {"role": "model", "parts": parts}} if parts else {}
            return {"candidates": [{**content, **ending, "index": 0}], "usageMetadata": counts, **common}

        if ":stream" not in request.path:
            return Reply.plain(answer, chunk(thoughts + parts, counts, finishReason=reason))
        chunks = [chunk([part], early) for part in thoughts + parts[:-1]]
        chunks.append(chunk(parts[-1:], counts, finishReason=reason))
        if _query(request, "alt") != "sse":
            return Reply.plain(answer, chunks)
        return self.streamed(answer, list(map(_event, chunks)), min(len(thoughts) + 1, len(chunks) - 1))


def _event(data):
    return event(data).replace(b"\n", b"\r\n")


def _query(request, name):
    return parse_qs(urlsplit(request.path).query).get(name, [None])[0]


def _all(content, field):
    return [part[field] for part in content.get("parts", ()) if field in part]


def _parsed(value, kind="request", where=""):
    """With every field's name in camel case. The API takes snake case too."""
    if isinstance(value, list):
        return [_parsed(entry, kind, f"{where}[{at}]") for at, entry in enumerate(value)]
    require(isinstance(value, dict), f"Invalid value at '{where}'")
    fields, parsed = dict(field.partition(":")[::2] for field in MESSAGES[kind].split()), {}
    for given, held in value.items():
        name, path = re.sub("_(.)", lambda found: found[1].upper(), given), f"{where}.{given}".lstrip(".")
        unknown = f"Invalid JSON payload received. Unknown name \"{given}\" at '{where}'"
        require(name in fields, f"{unknown}: Cannot find field.")
        require(name != "type" or isinstance(held, str), f"{unknown}: Proto field is not repeating, cannot start list.")
        if name == "properties":
            parsed[name] = {key: _parsed(schema, "schema", f"{path}.{key}") for key, schema in held.items()}
        elif held is not None:
            parsed[name] = _parsed(held, fields[name], path) if fields[name] else held
    return parsed


def _check_config(model, config):
    thinking, version = config.get("thinkingConfig", {}), version_in(model)
    both = {"thinkingBudget", "thinkingLevel"} <= thinking.keys()
    require(not both, "You can only set only one of thinking budget and thinking level.")
    if level := thinking.get("thinkingLevel", "").upper():
        require(version >= (3, 0), "Thinking level is not supported for this model.")
        levels = ["LOW", "MEDIUM", "HIGH", *(["MINIMAL"] if "flash" in model and version < (3, 7) else [])]
        require(level in levels, f"Thinking level {level} is not supported for this model.")
    off = thinking.get("thinkingBudget") == 0 and "pro" in model
    require(not off, "Budget 0 is invalid. This model only works in thinking mode.")
    require(
        config.get("maxOutputTokens", 1) in range(1, 65_537),
        "Unable to submit request because the supported range of maxOutputTokens is from 1 to 65537 (exclusive).",
    )


def _check_part(model, part, where):
    held = [name for name in ("text", "inlineData", "functionCall", "functionResponse") if name in part]
    filled = len(held) == 1 and (part[held[0]] or "thoughtSignature" in part)
    require(filled, f"{where}.data: required oneof field 'data' must have one initialized field")
    call, result = part.get("functionCall"), part.get("functionResponse")
    if named := call or result:
        require(named.get("name"), f"{where}.name: Name cannot be empty.")
        struct = call.get("args", {}) if call else result.get("response")
        require(isinstance(struct, dict), f"Invalid value at '{where}' (type.googleapis.com/google.protobuf.Struct)")
    nested = _all(result or {}, "inlineData")
    require(
        not nested or version_in(model) >= (3, 0), "Multimodal function responses are not supported for this model."
    )
    for image in [*_all({"parts": [part]}, "inlineData"), *nested]:
        require(image.get("mimeType") in IMAGE_TYPES, f"Unsupported MIME type: {image.get('mimeType')}")
        require(image_in(image.get("data", ""))[0], "Unable to process input image.")


def _check_pairs(contents):
    before = {"role": "model"}
    for content in [*contents, {}]:
        calls, results = _all(before, "functionCall"), _all(content, "functionResponse")
        require(
            before.get("role") != "model" or not _all(content, "functionCall"),
            "Please ensure that function call turn comes immediately after a user turn or after a function response "
            "turn.",
        )
        require(
            calls or not results,
            "Please ensure that function response turn comes immediately after a function call turn.",
        )
        require(
            sorted(call["name"] for call in calls) == sorted(result["name"] for result in results),
            "Please ensure that the number of function response parts is equal to the number of function call parts "
            "of the function call turn.",
        )
        before = content


def _chat_parts(content):
    return [
        text_part(part["text"]) if "text" in part else image_part(*map(part["inlineData"].get, ("mimeType", "data")))
        for part in content.get("parts", ())
        if "inlineData" in part or (part.get("text") and not part.get("thought"))
    ]


def _key_and_signatures(content):
    """What tells a reply from the others, and its signatures, each with whether it is on a call."""
    text = "".join(part["text"] for part in _chat_parts(content))
    calls = [(call["name"], call.get("args", {})) for call in _all(content, "functionCall")]
    signed = [(p["thoughtSignature"], "functionCall" in p) for p in content["parts"] if "thoughtSignature" in p]
    return json.dumps([text, calls], sort_keys=True), signed


def _parts_and_finish_reason(answer):
    """The signature is on the first call. With no call, it comes last, on a part with no text."""
    parts = [{"text": half} for half in halves(answer.text or "") if half]
    calls = [{"name": name, "args": as_object(arguments), "id": new_id("")} for name, arguments in answer.calls]
    if any(call["args"] is None for call in calls):
        return parts, "MALFORMED_FUNCTION_CALL"
    if answer.finish_reason != "content_filter":
        first, *others = [{"functionCall": call} for call in calls] or [{"text": ""}]
        parts += [first | {"thoughtSignature": opaque(SIGNATURE_LENGTH)}, *others]
    return parts, FINISH_REASONS.get(answer.finish_reason, "STOP")
