"""The tables of config keys, from the defaults and the docstrings of their fields."""

import json

from pydantic import BaseModel

from tests.manual.markdown import table
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.settings import Limits
from wakeline.launcher.config import Config

HEADER = ("Key", "Default", "Meaning")


def of_the_user():
    return table(HEADER, _rows(Config, leave_out={"limits", *Commands.model_fields}))


def of_a_repository():
    return table(("Key", "Meaning"), [(key, meaning) for key, _, meaning in _rows(Commands)])


def limits():
    return keys(Limits)


def keys(model):
    return table(HEADER, _rows(model))


def _rows(model, prefix="", leave_out=()):
    schemas = model.model_json_schema()["properties"]
    for name, field in model.model_fields.items():
        if name in leave_out:
            continue
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel):
            yield from _rows(type(default), f"{prefix}{name}.")
        else:
            assert "description" in schemas[name], f"{model.__name__}.{name} needs a docstring, for the manual"
            yield f"`{prefix}{name}`", _as_toml(default), schemas[name]["description"]


def _as_toml(default):
    if default in (None, (), {}):
        return ""
    return f"`{default:_}`" if type(default) is int and default >= 10_000 else f"`{json.dumps(default)}`"
