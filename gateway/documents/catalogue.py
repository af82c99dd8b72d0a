"""The event catalogue, as Markdown."""

import json
from collections.abc import Iterator
from itertools import groupby

from wakeline.contracts.catalogue import EVENTS
from wakeline.contracts.envelope import Envelope
from wakeline.gateway.documents.schemas import Json, Schemas

OPENING = """# Events

Generated from `contracts/` by `python -m wakeline.gateway.documents docs`. [asyncapi.json](asyncapi.json) has the same
as JSON Schema. To receive events, use [the feed](api.md#the-feed) or
[a durable consumer](api.md#a-durable-consumer).

An envelope carries its event in `data`, at the version that was stored. In Python, `Envelope.event` gives today's
model. A field marked `?` has a default. A `digest` names a blob in the store."""
FORMATS = {"^[0-9a-f]{64}$": "digest", "^([0-9a-f]{40}|[0-9a-f]{64})$": "git id"}


def catalogue() -> str:
    schemas = Schemas([Envelope, *EVENTS.values()])
    blocks = [OPENING, "## The envelope", *_describe(schemas.of(Envelope))]
    for owner, kinds in groupby(EVENTS.values(), key=lambda kind: kind.__module__.rpartition(".")[2]):
        blocks.append(f"## From `contracts/{owner}.py`")
        for kind in kinds:
            blocks += [f"### `{kind.WIRE}`, version {kind.VERSION}", *_describe(schemas.of(kind))]
    blocks.append("## Values")
    described = [schemas.of(Envelope), *map(schemas.of, EVENTS.values())]
    for name, schema in schemas.components.items():
        if schema not in described:
            blocks += [f"### {name}", *_describe(schema)]
    return "\n\n".join(blocks) + "\n"


def _describe(schema: Json) -> Iterator[str]:
    if "description" in schema:
        yield schema["description"]
    rows = [
        f"| `{name}`{'' if name in schema.get('required', ()) else '?'} | {_type(field)} | {_cell(field)} |"
        for name, field in schema.get("properties", {}).items()
    ]
    if rows:
        yield "\n".join(["| Field | Type | Notes |", "|---|---|---|", *rows])


def _cell(field: Json) -> str:
    return " ".join(field.get("description", "").split()).replace("|", "\\|")


def _type(schema: Json) -> str:
    match schema:
        case {"$ref": str(reference)}:
            name = reference.rpartition("/")[2]
            return "any" if name == "JsonValue" else f"[{name}](#{_anchor(name)})"
        case {"anyOf": list(choices)}:
            return " or ".join(map(_type, choices))
        case {"enum": list(values)}:
            return ", ".join(f"`{json.dumps(value)}`" for value in values)
        case {"items": dict(items)}:
            return f"list of {_type(items)}"
        case {"additionalProperties": dict(values)}:
            return f"map to {_type(values)}"
    return str(FORMATS.get(schema.get("pattern", "")) or schema.get("format") or schema.get("type", "any"))


def _anchor(model: str) -> str:
    """An event can be a field of another, and its heading has its wire name."""
    events = {kind.__name__: f"{kind.WIRE}-version-{kind.VERSION}" for kind in EVENTS.values()}
    return events.get(model, model).replace(".", "").lower()
