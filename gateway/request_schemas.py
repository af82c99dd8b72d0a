"""Keeps a request's optional fields optional in generated clients.

openapi-typescript takes a field with a `default` to be always present. That is true of a reply, and not of a request.
"""

import json
import re
from typing import Any

Json = dict[str, Any]
REFERENCE = re.compile(r'(?<="#/components/schemas/)[^"]+')


def with_optional_inputs(openapi: Json) -> Json:
    """In requests' schemas, `default` becomes `x-default`. One that replies also use gets a copy, `NAMEInput`."""
    document: Json = json.loads(json.dumps(openapi))
    schemas = document["components"]["schemas"]
    operations = [operation for methods in document["paths"].values() for operation in methods.values()]
    sending = [operation for operation in operations if "requestBody" in operation]
    sent = _reached([operation["requestBody"] for operation in sending], schemas)
    received = _reached([operation["responses"] for operation in operations], schemas)
    names = {name: f"{name}Input" if name in received else name for name in sent}

    def renamed(part: Json) -> Any:
        return json.loads(REFERENCE.sub(lambda found: names[found[0]], json.dumps(part)))

    for operation in sending:
        operation["requestBody"] = renamed(operation["requestBody"])
    for name in sorted(sent):
        schema = schemas[names[name]] = renamed(schemas[name])
        for field in schema.get("properties", {}).values():
            if "default" in field:
                field["x-default"] = field.pop("default")
    return document


def _reached(parts: list[Json], schemas: Json) -> set[str]:
    """The names of the schemas that these refer to, at any depth."""
    found: set[str] = set()
    while fresh := set(REFERENCE.findall(json.dumps(parts))) - found:
        found |= fresh
        parts = [schemas[name] for name in fresh]
    return found
