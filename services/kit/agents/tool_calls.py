"""Tools as a model is shown them, and its calls: each is read, checked, and sent to whoever `TOOLS` says serves it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails, from_json

from wakeline.contracts.agent import MAX_REPLY_BYTES, ToolCall, ToolCompleted, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.tools.base import Tool
from wakeline.contracts.tools.table import TOOLS, tool_spec
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.text import one_line

_ROUNDS = 3
_CUT_BY = {
    None: "was cut off at the output limit",
    "filter": "was stopped by the provider's content filter",
    "size": f"was over the limit of {MAX_REPLY_BYTES:,} bytes",
}

Validator = Callable[[Tool], str | None]
"""A role's own objection to a call whose arguments are well formed."""


def next_call(agent: Agent, objection: str | None, validate: Validator) -> list[Event]:
    """The use of the next tool that the agent's model called, or an error as that call's result."""
    call = agent.calls[agent.answered]
    call_id = f"{agent.steps}.{agent.answered + 1}"
    tool = objection or _parse(agent, call)
    problem = tool if isinstance(tool, str) else validate(tool)
    if problem or isinstance(tool, str):
        name = one_line(call.name, 64)
        return [ToolCompleted(**agent.ids, call_id=call_id, tool=name, output=f"Error: {problem}", is_error=True)]
    spec = tool_spec(call.name)
    # A subagent's finish leaves the workspace alone, because its parent's jobs are still running there.
    server = "loop" if spec.is_final and agent.start.parent_id else spec.served_by
    use = ToolUse(
        **agent.ids,
        call_id=call_id,
        tool=call.name,
        input=tool.model_dump(mode="json", exclude_unset=True),
        workspace_id=agent.start.workspace_id if server == "workspace" else None,
    )
    return [use, use.result("Recorded.", output_kind="receipt")] if server == "loop" else [use]


def fault_of_reply(agent: Agent) -> str | None:
    if agent.is_garbled:
        return "held a malformed tool call, which the provider refused"
    return _CUT_BY[agent.reply.cut_by] if agent.reply and agent.reply.cut_off else None


def _parse(agent: Agent, call: ToolCall) -> Tool | str:
    is_last = agent.answered == len(agent.calls) - 1
    if call.name not in agent.start.tool_names:
        return f"there is no tool {one_line(call.name, 64)!r}. You have: {', '.join(agent.start.tool_names)}."
    if is_last and agent.reply and agent.reply.cut_off and agent.reply.tool_calls and not agent.is_injected:
        return f"your reply {fault_of_reply(agent)}, so this call was not run. Do the work in smaller pieces."
    if tool_spec(call.name).is_final and not is_last:
        return f"{call.name} must be the last call of a reply. Read the other results, then call it again."
    return read_call(call.name, call.arguments)


def read_call(name: str, arguments: str) -> Tool | str:
    """The call's arguments, or what is wrong with them."""
    try:
        return _read_arguments(tool_spec(name).arguments, arguments)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}" for fault in error.errors()[:10]]
        return f"{name} was not run, because its arguments are not valid. {'; '.join(faults)}."


def _read_arguments(kind: type[Tool], text: str) -> Tool:
    """Parses the arguments, and repairs mistakes that can mean only one thing. Others raise `ValidationError`."""
    with suppress(ValidationError):
        return kind.model_validate_json(text or "{}")
    try:
        given = from_json(text)
    except ValueError:
        return kind.model_validate_json(text or "{}")
    for _ in range(_ROUNDS):  # Repairing a list reveals the mistakes inside it.
        try:
            return kind.model_validate(given)
        except ValidationError as error:
            for fault in error.errors():
                _repair(given, fault)
    return kind.model_validate(given)


def _repair(given: Any, fault: ErrorDetails) -> None:
    """Null stands for an argument that is left out, and a string may hold a list as JSON."""
    if not fault["loc"]:
        return
    *path, key = fault["loc"]
    for part in path:
        given = given[part]
    if fault["input"] is None and isinstance(key, str):
        del given[key]
    elif fault["type"] == "tuple_type" and isinstance(fault["input"], str):
        with suppress(ValueError):
            given[key] = from_json(fault["input"])


def tool_schemas(names: Sequence[str]) -> list[dict[str, Any]]:
    return [_function(name, _schema_of(name)) for name in names]


@cache
def _schema_of(name: str) -> dict[str, Any]:
    return TOOLS[name].arguments.model_json_schema()


def _function(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    parameters = _plain(schema, schema.get("$defs", {}))
    description = parameters.pop("description")
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Keep to the part of JSON Schema that every provider takes. The limits left out are checked on each call."""
    if "$ref" in schema:
        schema = {**definitions[schema["$ref"].rpartition("/")[2]], **schema}
    if "anyOf" in schema:
        schema = {**next(option for option in schema["anyOf"] if option.get("type") != "null"), **schema}
    plain: dict[str, Any] = {key: schema[key] for key in ("type", "enum", "required") if key in schema}
    if "description" in schema:
        plain["description"] = " ".join(schema["description"].split())
    if "items" in schema:
        plain["items"] = _plain(schema["items"], definitions)
    if "properties" in schema:
        plain["properties"] = {name: _plain(part, definitions) for name, part in schema["properties"].items()}
    return plain
