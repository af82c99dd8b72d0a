"""A validation or decoding error as one line for a person."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"]))[:200]
    if first["type"] == "extra_forbidden":
        return f"unknown key {where!r}"
    return f"{where or 'the request'}: {_in_plain_words(first)}"


def _in_plain_words(fault: ErrorDetails) -> str:
    match fault["type"]:
        case "string_too_long":
            return f"it has {len(fault['input']):,} characters, and the limit is {fault['ctx']['max_length']:,}"
        case "too_long":
            return f"it has more than {fault['ctx']['max_length']:,} items, which is the limit"
        case "tuple_type":
            return "it must be a list, in square brackets"
        case "model_type" | "dict_type":
            return "it must be a table of keys and their values"
        case "string_pattern_mismatch" if fault["loc"][-1:] == ("[key]",):
            return f"this name is not allowed, since it must match {fault['ctx']['pattern']}"
        case "string_type" if isinstance(fault["input"], int | float):
            return "it must be text, in quotes"
        case "string_unicode":
            return "it is not valid unicode; give it as UTF-8"
    return fault["msg"].removeprefix("Value error, ")


def not_utf8(error: UnicodeDecodeError) -> str:
    line = error.object.count(b"\n", 0, error.start) + 1
    return f"not UTF-8 (line {line}); save it as UTF-8"
