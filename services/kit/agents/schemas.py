"""Tools as a model is shown them."""

from collections.abc import Sequence
from typing import Any

from wakeline.contracts.tools import TOOLS


def tool_schemas(names: Sequence[str]) -> list[dict[str, Any]]:
    return [_function(name, TOOLS[name].model_json_schema()) for name in names]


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
