"""A tool's arguments, read from what a model wrote."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails, from_json

from wakeline.contracts.tools import TOOLS, Tool

_ROUNDS = 3


def read_arguments(kind: type[Tool], text: str) -> Tool:
    """Slips that can mean only one thing are mended. Any other fault raises a `ValidationError`."""
    with suppress(ValidationError):
        return kind.model_validate_json(text or "{}")
    try:
        given = from_json(text)
    except ValueError:
        return kind.model_validate_json(text or "{}")
    for _ in range(_ROUNDS):  # Mending a list shows the slips inside it.
        try:
            return kind.model_validate(given)
        except ValidationError as error:
            for fault in error.errors():
                _mend(given, fault)
    return kind.model_validate(given)


def _mend(given: Any, fault: ErrorDetails) -> None:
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
