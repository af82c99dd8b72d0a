"""Generates the default openapi-typescript client, and compiles calls that give only what is required."""

import json
import re
import subprocess
from pathlib import Path

from wakeline.gateway import documents

PACKAGES = Path(__file__).parents[2] / ".tools/typescript/node_modules"
SIMPLEST = {"string": "", "integer": 0, "number": 0, "boolean": False, "null": None}
OPENING = """
import createClient from "openapi-fetch";
import type { components, paths } from "./wakeline.js";

type Schemas = components["schemas"];
const client = createClient<paths>();
// @ts-expect-error A goal is required.
client.POST("/api/v1/sessions", { body: { repo: "/project" } });
// A reply always has its fields with defaults, also where a request may leave them out.
export const folder = (session: Schemas["SessionView"]): string => session.repository!.folder;
"""


def least(schema, schemas):
    match schema:
        case {"$ref": reference}:
            return least(schemas[reference.rpartition("/")[2]], schemas)
        case {"anyOf": [first, *_]} | {"oneOf": [first, *_]}:
            return least(first, schemas)
        case {"const": value} | {"enum": [value, *_]}:
            return value
        case {"type": "object"}:
            return {name: least(schema["properties"][name], schemas) for name in schema.get("required", ())}
        case {"type": "array"}:
            return [least(item, schemas) for item in schema.get("prefixItems") or [schema["items"]]]
    return SIMPLEST[schema.get("type", "null")]


def statements(document):
    schemas, bodies = document["components"]["schemas"], []
    for path, methods in document["paths"].items():
        if content := methods.get("post", {}).get("requestBody", {}).get("content", {}).get("application/json"):
            bodies.append(content["schema"])
            names = re.findall(r"\{(\w+)", path)
            given = {"params": {"path": dict.fromkeys(names, "x")}} if names else {}
            yield f"client.POST({json.dumps(path)}, {json.dumps(given | {'body': least(content['schema'], schemas)})});"
    seen = set()
    for body in bodies:  # It grows by the models inside them, which include the optional ones.
        for name in set(re.findall(r'schemas/([^"]+)', json.dumps(body))) - seen:
            seen.add(name)
            bodies.append(schemas[name])
            yield f'({json.dumps(least(schemas[name], schemas))}) satisfies Schemas["{name}"];'


def test_every_request_compiles_with_only_its_required_fields(tmp_path):
    document = documents.openapi()
    lines = list(statements(document))
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    (tmp_path / "calls.ts").write_text("\n".join([OPENING, *lines]))
    (tmp_path / "node_modules").symlink_to(PACKAGES)
    strictly = ["--strict", "--noEmit", "--skipLibCheck", "--module", "preserve", "--target", "es2022"]

    for program, *arguments in (
        ["openapi-typescript", "openapi.json", "-o", "wakeline.ts"],
        ["tsc", *strictly, "calls.ts"],
    ):
        done = subprocess.run(
            [PACKAGES / ".bin" / program, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert (
        'client.POST("/api/v1/sessions/{session_id}/cancel", {"params": {"path": {"session_id": "x"}}, "body": {}});'
        in lines
    )
