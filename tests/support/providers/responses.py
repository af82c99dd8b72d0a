"""OpenAI's Responses API."""

import json
from itertools import groupby, pairwise

from openai.types import responses as sdk
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from openai.types.responses.response_input_param import AdditionalTools, FunctionCallOutput
from openai.types.shared_params import Reasoning

from tests.support.chat_stream import event, halves
from tests.support.providers import openai_rules as rules
from tests.support.providers.openai_rules import check_type, check_value, fields_of
from tests.support.providers.provider import (
    Refusal,
    as_json,
    chat_call,
    new_id,
    opaque,
    parts_of,
    require,
    text_part,
    thinking_of,
)
from tests.support.scripted_model import Answer, Reply

ITEMS = {
    "message": ("role content", fields_of(sdk.ResponseOutputMessageParam), "msg"),
    "reasoning": ("summary", fields_of(sdk.ResponseReasoningItemParam), "rs"),
    "function_call": ("call_id name arguments", fields_of(sdk.ResponseFunctionToolCallParam), "fc"),
    "function_call_output": ("call_id output", fields_of(FunctionCallOutput), "fc"),
    "custom_tool_call": ("call_id name input", f"{fields_of(sdk.ResponseCustomToolCallParam)} status", "ctc"),
    "custom_tool_call_output": ("call_id output", fields_of(sdk.ResponseCustomToolCallOutputParam), "ctc"),
    "additional_tools": ("role tools", fields_of(AdditionalTools), "at"),
}
"""Of each kind of item: the fields it needs, the fields it may have, and how its id begins."""
CALLS = ("function_call", "custom_tool_call")
OUTPUTS = tuple(f"{kind}_output" for kind in CALLS)
TOOLS = {"function": sdk.FunctionToolParam, "custom": sdk.CustomToolParam, "namespace": sdk.NamespaceToolParam}
OF_CODEX = "client_metadata"
"""OpenAI's own agent sends this, though the SDK's types lack it."""
PARTS = {
    "input_text": ("text", fields_of(sdk.ResponseInputTextParam)),
    "input_image": ("image_url", fields_of(sdk.ResponseInputImageParam)),
    "output_text": ("text", fields_of(sdk.ResponseOutputTextParam)),
    "refusal": ("refusal", "type"),
}
FILLERS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class OpenAIResponses(rules.OpenAI):
    """An organisation that is not `verified` is refused summaries of the reasoning."""

    route = "/v1/responses"

    def __init__(self, script, *, verified=True, **options):
        super().__init__(script, **options)
        self.verified = verified
        self._encrypted, self._stored, self._reasoning_before = {}, set(), {}

    def too_long(self, tokens):
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        return Refusal(message, param="input", code="context_length_exceeded")

    def refuse(self, request, refusal):
        """A stream has begun by the time that its prompt is found too long."""
        if request.body.get("stream") and refusal.detail.get("code") == "context_length_exceeded":
            created = {"type": "response.created", "response": _response(request)}
            return Reply.streamed(Answer(), *_numbered([created]), self.error_event(refusal), b"")
        return super().refuse(request, refusal)

    def error_event(self, refusal):
        error = self.error_body(refusal)["error"]
        cause = {"code": error["code"] or "server_error", "message": error["message"]}
        failed = {"id": new_id("resp_"), "object": "response", "status": "failed", "error": cause, "output": []}
        return b"".join(_numbered([{"type": "error", "error": error}, {"type": "response.failed", "response": failed}]))

    def check(self, request):
        body, reasoning = request.body, request.body.get("reasoning") or {}
        self.check_fields(body, "", "model input", f"{fields_of(ResponseCreateParamsStreaming)} {OF_CODEX}")
        self.check_fields(reasoning, "reasoning", "", fields_of(Reasoning))
        self.check_fields(body.get("stream_options") or {}, "stream_options", "", "include_obfuscation")
        rules.check_options(body, reasoning.get("effort"), "reasoning.effort", ["30m", "12h"])
        require(
            self.verified or not reasoning.get("summary"),
            "Your organization must be verified to generate reasoning summaries.",
            param="reasoning.summary",
            code="unsupported_value",
        )
        require(
            rules.is_reasoning_model(request.model) or "reasoning.encrypted_content" not in (body.get("include") or ()),
            "Encrypted content is not supported with this model.",
            param="include",
        )
        message = "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
        require(body.get("max_output_tokens") not in range(16), message, param="max_output_tokens")
        self._check_tools(body.get("tools") or (), "tools")
        items = _items(body)
        for at, item in enumerate(items):
            self._check_item(item, f"input[{at}]")
        _check_pairs(items)
        self._check_reasoning(body, items)
        for is_reply, reply in groupby(items, _is_output):
            if is_reply:
                self.got_back(request, *_key_and_essence(list(reply)))

    def _check_tools(self, tools, path):
        for at, tool in enumerate(tools):
            where = f"{path}[{at}]"
            self.check_fields(tool, where, "type name", fields_of(TOOLS.get(tool.get("type"), sdk.FunctionToolParam)))
            rules.check_function(tool, where)
            self._check_tools(tool.get("tools", ()), f"{where}.tools")

    def _check_item(self, item, where):
        check_value(item["type"], f"{where}.type", ITEMS)
        required, optional, prefix = ITEMS[item["type"]]
        self.check_fields(item, where, required, optional)
        message = f"Invalid '{where}.id': '{item.get('id')}'. Expected an ID that begins with '{prefix}'."
        require(item.get("id") is None or item["id"].startswith(prefix), message, param=f"{where}.id")
        rules.check_length(item.get("call_id", ""), f"{where}.call_id", 64)
        if item["type"] == "function_call":
            check_type(item["arguments"], f"{where}.arguments", str, "a string")
        elif item["type"] == "additional_tools":
            self._check_tools(item["tools"], f"{where}.tools")
        elif item["type"] in OUTPUTS:
            self._check_parts(item["output"], f"{where}.output", ["input_text", "input_image"])
        elif item["type"] == "message":
            check_value(item["role"], f"{where}.role", ["assistant", "system", "developer", "user"])
            kinds = {"assistant": ["output_text", "refusal"], "user": ["input_text", "input_image"]}
            self._check_parts(item["content"], f"{where}.content", kinds.get(item["role"], ["input_text"]))

    def _check_parts(self, content, path, kinds):
        check_type(content, path, str | list, "a string or an array")
        for at, part in enumerate(() if isinstance(content, str) else content):
            check_value(part.get("type"), f"{path}[{at}]", kinds)
            self.check_fields(part, f"{path}[{at}]", *PARTS[part["type"]])
            if part["type"] == "input_image":
                rules.check_image(part["image_url"], f"{path}[{at}].image_url")

    def _check_reasoning(self, body, items):
        for before, item in pairwise([{}, *items, {}]):
            needed = self._reasoning_before.get(item.get("id"))
            if before.get("type") == "reasoning":
                self._check_known(body, before)
                require(
                    _is_output(item) and (not item.get("id") or needed == self._id_of(before)),
                    f"Item '{before.get('id')}' of type 'reasoning' was provided without its required following item.",
                    param="input",
                )
            elif needed:
                raise Refusal(
                    f"Item '{item['id']}' of type '{item['type']}' was provided without its required 'reasoning' "
                    f"item: '{needed}'.",
                    param="input",
                )

    def _id_of(self, reasoning):
        return reasoning.get("id") or self._encrypted.get(reasoning.get("encrypted_content"))

    def _check_known(self, body, reasoning):
        id = self._id_of(reasoning)
        if encrypted := reasoning.get("encrypted_content"):
            message = f"The encrypted content for item {id} could not be verified."
            require(id and self._encrypted.get(encrypted) == id, message, code="invalid_encrypted_content")
        else:
            unstored = " Items are not persisted when `store` is set to false." if body.get("store") is False else ""
            require(
                id in self._stored and not unstored, f"Item with id '{id}' not found.{unstored}", 404, param="input"
            )

    def as_chat(self, body):
        messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        for is_reply, group in groupby(_items(body), _is_output):
            items = list(group)
            if is_reply:
                said = [part for item in items if item["type"] == "message" for part in _chat_parts(item["content"])]
                calls = [chat_call(i["call_id"], i["name"], _arguments(i)) for i in items if "call_id" in i]
                messages.append({"role": "assistant", "content": said, "tool_calls": calls})
            else:
                messages += [_chat_message(item) for item in items if item["type"] != "additional_tools"]
        return {"messages": messages, "tools": _tools(body)}

    def respond(self, request, answer):
        body, output = request.body, _output(request.body, answer)
        for item, following in pairwise([*output, {}]):
            if item["type"] == "reasoning":
                self._encrypted[item["encrypted_content"]] = item["id"]
                self._reasoning_before |= {following["id"]: item["id"]} if following else {}
                self._stored |= set() if body.get("store") is False else {item["id"]}
        self.gave(request, *_key_and_essence(output))
        usage = self.usage(request, answer, reasons=any(item["type"] == "reasoning" for item in output))
        opening, cause = _response(request), INCOMPLETE.get(answer.finish_reason)
        response = opening | {
            "status": "incomplete" if cause else "completed",
            "incomplete_details": cause and {"reason": cause},
            "output": output,
            "usage": {
                "input_tokens": usage.prompt,
                "input_tokens_details": rules.cache_details(request.model, usage),
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.prompt + usage.output,
            },
        }
        if not body.get("stream"):
            return Reply.plain(answer, response)
        events = [{"type": f"response.{stage}", "response": opening} for stage in ("created", "in_progress")]
        events += [data for index, item in enumerate(output) for data in _item_events(index, item)]
        events.append({"type": f"response.{response['status']}", "response": response})
        outputs = (at + 1 for at, data in enumerate(events) if "delta" in data and "reasoning" not in data["type"])
        return self.streamed(answer, _numbered(events), next(outputs, -1))


def _items(body):
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    return [{"type": "message", **item} for item in items]


def _tools(body):
    """Wherever they are given, and without their namespaces."""
    added = [tool for item in _items(body) if item["type"] == "additional_tools" for tool in item["tools"]]
    return [each for tool in (*(body.get("tools") or ()), *added) for each in tool.get("tools", [tool])]


def _arguments(call):
    return call["input" if call["type"] == "custom_tool_call" else "arguments"]


def _is_output(item):
    return item.get("type") in ("reasoning", *CALLS) or item.get("role") == "assistant"


def _check_pairs(items):
    calls, outputs = ([item["call_id"] for item in items if item["type"] in kinds] for kinds in (CALLS, OUTPUTS))
    for id in calls:
        require(id in outputs, f"No tool output found for function call {id}.", param="input")
    for id in outputs:
        require(id in calls, f"No tool call found for function call output with call_id {id}.", param="input")
    ids = [item["id"] for item in items if item.get("id")]
    for id in ids:
        require(ids.count(id) == 1, f"Duplicate item found with id {id}.", param="input")


def _key_and_essence(reply):
    """What tells a reply from the others, and what of it must come back."""
    texts = [part["text"] for item in reply if item["type"] == "message" for part in _chat_parts(item["content"])]
    kept = ("type", "encrypted_content", "phase", "call_id", "name", "arguments", "input")
    essence = [{name: item[name] for name in kept if item.get(name)} for item in reply]
    return tuple(item["call_id"] for item in reply if "call_id" in item) or tuple(texts), [*essence, *texts]


def _chat_parts(content):
    return [
        {"type": "image_url", "image_url": {"url": part["image_url"]}}
        if part["type"] == "input_image"
        else text_part(part.get("text", part.get("refusal")))
        for part in parts_of(content)
    ]


def _chat_message(item):
    if item["type"] in OUTPUTS:
        return {"role": "tool", "tool_call_id": item["call_id"], "content": _chat_parts(item["output"])}
    return {"role": "user" if item["role"] == "user" else "system", "content": _chat_parts(item["content"])}


def _response(request):
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": 0,
        "model": request.model,
        "status": "in_progress",
        "error": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": request.body.get("tools") or [],
        "store": request.body.get("store", True),
    }


def _call(body, name, arguments):
    """A custom tool takes free text."""
    tool = next((tool for tool in _tools(body) if tool["name"] == name), {"strict": False})
    call = {"status": "completed", "call_id": new_id("call_"), "name": name}
    if tool.get("type") == "custom":
        return call | {"id": new_id("ctc_"), "type": "custom_tool_call", "input": arguments}
    return call | {"id": new_id("fc_"), "type": "function_call", "arguments": _filled(tool, arguments)}


def _filled(tool, arguments):
    """Unless a tool says `strict: false`, all of its arguments become required, and the model makes some up."""
    if tool.get("strict") is False or isinstance(arguments, str):
        return as_json(arguments)
    properties = (tool.get("parameters") or {}).get("properties", {})
    kinds = {name: schema.get("anyOf", [schema])[0].get("type") for name, schema in properties.items()}
    return json.dumps({name: FILLERS.get(str(kind)) for name, kind in kinds.items()} | arguments)


def _output(body, answer):
    """Reasoning, a message and a call. Before each further call comes reasoning with no summary."""
    asked = body.get("reasoning") or {}
    reasons = rules.reasons(body["model"], asked.get("effort")) and answer.finish_reason != "content_filter"

    def reasoning(text):
        summary = [{"type": "summary_text", "text": text}] if text and asked.get("summary") else []
        item = {"id": new_id("rs_"), "type": "reasoning", "summary": summary, "encrypted_content": opaque(1200)}
        return [item] if reasons else []

    output = reasoning(thinking_of(answer))
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}]
        message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "status": "completed"}
        output.append(message | {"content": content, "phase": "commentary" if answer.calls else "final_answer"})
    for at, (name, arguments) in enumerate(answer.calls):
        output += [*(reasoning("") if at else ()), _call(body, name, arguments)]
    return output


def _text_events(part_name, text_name, part, **fields):
    return [
        {"type": f"response.{part_name}.added", "part": part | {"text": ""}, **fields},
        *({"type": f"response.{text_name}.delta", "delta": piece, **fields} for piece in halves(part["text"])),
        {"type": f"response.{text_name}.done", "text": part["text"], **fields},
        {"type": f"response.{part_name}.done", "part": part, **fields},
    ]


def _item_events(index, item):
    if item["type"] == "reasoning":
        # The encrypted content is whole only once the item is done.
        opening, events = {"summary": [], "encrypted_content": item["encrypted_content"][:100]}, []
        for part in item["summary"]:
            events += _text_events("reasoning_summary_part", "reasoning_summary_text", part, summary_index=0)
    elif item["type"] == "message":
        opening = {"content": [], "status": "in_progress"}
        events = _text_events("content_part", "output_text", item["content"][0], content_index=0, logprobs=[])
    elif item["type"] == "custom_tool_call":
        opening, name = {"input": "", "status": "in_progress"}, "response.custom_tool_call_input"
        events = [{"type": f"{name}.delta", "delta": piece} for piece in halves(item["input"])]
        events.append({"type": f"{name}.done", "input": item["input"]})
    else:
        opening, name = {"arguments": "", "status": "in_progress"}, "response.function_call_arguments"
        events = [{"type": f"{name}.delta", "delta": piece} for piece in halves(item["arguments"])]
        events.append({"type": f"{name}.done", "name": item["name"], "arguments": item["arguments"]})
    return [
        {"type": "response.output_item.added", "output_index": index, "item": item | opening},
        *(data | {"output_index": index, "item_id": item["id"]} for data in events),
        {"type": "response.output_item.done", "output_index": index, "item": item},
    ]


def _numbered(events):
    return [event(data | {"sequence_number": number}, data["type"]) for number, data in enumerate(events)]
