"""What OpenAI's two formats share: the key, the errors, and what each generation of models takes."""

import re

from tests.support.providers.provider import Provider, Refusal, image_in, require, version_in

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
LARGEST_IMAGE = 20 * 1024 * 1024


def fields_of(sdk_type):
    return " ".join(sdk_type.__annotations__)


def is_reasoning_model(model):
    return bool(re.match(r"gpt-[5-9]|o\d", model))


def reasons(model, effort):
    if not is_reasoning_model(model):
        return False
    return effort != "none" if effort else not (5, 1) <= version_in(model) <= (5, 4)


def _efforts(model):
    version = version_in(model)
    always_reasons = "astra" in model or (version >= (6, 1) and "sol" in model)
    taken = {
        "none": version >= (5, 1) and not always_reasons,
        "minimal": version == (5, 0),
        "xhigh": version >= (5, 2),
        "max": version >= (6, 0),
    }
    return ["low", "medium", "high", *(effort for effort in taken if taken[effort])]


def supported(condition, param, advice=""):
    message = f"Unsupported parameter: '{param}' is not supported with this model.{advice}"
    require(condition, message, param=param, code="unsupported_parameter")


def check_length(text, where, longest):
    message = f"Invalid '{where}': string too long. Expected a string with maximum length {longest}."
    require(len(text) <= longest, message, param=where, code="string_above_max_length")


def check_value(value, where, allowed):
    message = f"Invalid value: '{value}'. Supported values are: {', '.join(map(repr, allowed))}."
    require(value in allowed, message, param=where, code="invalid_value")


def check_type(value, where, kind, described):
    message = f"Invalid type for '{where}': expected {described}."
    require(isinstance(value, kind), message, param=where, code="invalid_type")


def check_image(url, where):
    check_type(url, where, str, "an image URL")
    found = re.fullmatch(r"data:image/\w+;base64,(.*)", url)
    readable = found and len(found[1]) * 3 // 4 <= LARGEST_IMAGE and image_in(found[1])[0] in IMAGE_TYPES
    require(
        readable, "The image data you provided does not represent a valid image.", param=where, code="invalid_value"
    )


def check_function(function, where):
    name, schema = function["name"], function.get("parameters") or {}
    message = f"Invalid '{where}.name': string does not match pattern '^[a-zA-Z0-9_-]+$'."
    require(re.fullmatch("[a-zA-Z0-9_-]+", name), message, param=f"{where}.name", code="invalid_value")
    closed = schema.get("additionalProperties") is False
    require(
        not function.get("strict") or (closed and set(schema.get("required", ())) == set(schema.get("properties", ()))),
        f"Invalid schema for function '{name}': 'additionalProperties' must be false, and 'required' must name every "
        "key in properties.",
        param=f"{where}.parameters",
        code="invalid_function_parameters",
    )


def check_options(body, effort, effort_param, cache_lifetimes):
    model = body["model"]
    if effort:
        supported(is_reasoning_model(model), effort_param)
        message = f"Unsupported value: '{effort_param}' does not support '{effort}' with this model."
        require(effort in _efforts(model), message, param=effort_param, code="unsupported_value")
    for name in ("temperature", "top_p"):
        supported(body.get(name) in (None, 1) or not reasons(model, effort), name)
    check_length(body.get("prompt_cache_key") or "", "prompt_cache_key", 64)
    if options := body.get("prompt_cache_options"):
        supported(version_in(model) >= (5, 6), "prompt_cache_options")
        check_value(options.get("ttl", "30m"), "prompt_cache_options.ttl", cache_lifetimes)
    if retention := body.get("prompt_cache_retention"):
        check_value(
            retention, "prompt_cache_retention", ["24h"] if version_in(model) >= (5, 5) else ["in_memory", "24h"]
        )
    message = "The 'stream_options' parameter is only allowed when 'stream' is enabled."
    require(body.get("stream") or not body.get("stream_options"), message, param="stream_options")


def cache_details(model, usage):
    """Writing to the cache is counted from gpt-5.6 on."""
    counts_writes = is_reasoning_model(model) and version_in(model) >= (5, 6)
    return {"cached_tokens": usage.read, "cache_write_tokens": usage.written if counts_writes else 0}


class OpenAI(Provider):
    variables = "OPENAI"
    retired = frozenset({"gpt-5", "gpt-5-mini", "gpt-5-nano", "gpt-5-pro", "gpt-5-codex"})

    def check_key(self, request):
        given = request.headers.get("Authorization")
        require(given, "You didn't provide an API key.", 401)
        require(given == f"Bearer {self.key}", "Incorrect API key provided.", 401, code="invalid_api_key")

    def not_found(self, model):
        return Refusal(
            f"The model `{model}` does not exist or you do not have access to it.", 404, code="model_not_found"
        )

    def missing(self, where):
        return Refusal(f"Missing required parameter: '{where}'.", param=where, code="missing_required_parameter")

    def unknown(self, where):
        return Refusal(f"Unknown parameter: '{where}'.", param=where, code="unknown_parameter")

    def error_body(self, refusal):
        kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
        return {"error": {"message": refusal.message, "type": kind, "param": None, "code": None, **refusal.detail}}
