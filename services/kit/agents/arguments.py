"""A tool's arguments, read from what a model wrote."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails, from_json

from wakeline.contracts.tools import Tool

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
