"""`python -m tests.contracts.samples` pins a sample of each event version that has none. It never changes one."""

import json
import re
from pathlib import Path

from wakeline.contracts.envelope import EVENTS

FILE = Path(__file__).with_name("samples.jsonl")
TEXTS = ("sample", "1" * 64, "1" * 40, "owner/name", "https://example.com/1", "/repo")


def pinned():
    return [json.loads(line) for line in FILE.read_text().splitlines()]


def example(schema, definitions):
    """A value that fills every field, optional ones too."""
    if "$ref" in schema:
        return example(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return example(choices[0], definitions)
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][0]
    match schema.get("type"):
        case "object" if "properties" in schema:
            return {name: example(part, definitions) for name, part in schema["properties"].items()}
        case "object":
            key = example({"type": "string", **schema.get("propertyNames", {})}, definitions)
            value = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties"))
            return {key: example(value if isinstance(value, dict) else {}, definitions)}
        case "array":
            return [example(item, definitions) for item in schema.get("prefixItems") or [schema["items"]]]
        case "integer" | "number":
            return max(schema.get("minimum", 1), 1)
        case "boolean":
            return True
    if schema.get("format") == "date-time":
        return "2030-01-01T00:00:00Z"
    return next(text for text in TEXTS if re.search(schema.get("pattern", ""), text))


if __name__ == "__main__":
    FILE.touch()
    known = {(sample["type"], sample["version"]) for sample in pinned()}
    with FILE.open("a") as file:
        for wire, kind in EVENTS.items():
            if (wire, kind.VERSION) not in known:
                schema = kind.model_json_schema()
                data = kind.model_validate(example(schema, schema.get("$defs", {}))).model_dump(mode="json")
                print(json.dumps({"type": wire, "version": kind.VERSION, "data": data}), file=file)
