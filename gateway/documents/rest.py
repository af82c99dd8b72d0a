"""The OpenAPI document."""

import re
from functools import cache
from http import HTTPStatus

from wakeline.contracts.gateway import API, MAX_BODY_BYTES, RAW, Problem, StoredPack
from wakeline.contracts.session import MAX_PACK_BYTES
from wakeline.gateway.documents.schemas import BEARER, VERSION, Json, Schemas, summary
from wakeline.gateway.endpoint import Endpoint
from wakeline.gateway.idempotency import KEY_PATTERN
from wakeline.gateway.routes import ENDPOINTS

KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat gives the same session. The same key with another request gets 422.",
    "schema": {"type": "string", "pattern": KEY_PATTERN},
}


@cache
def openapi() -> Json:
    schemas = Schemas([Problem, StoredPack, *(model for each in ENDPOINTS for model in (each.takes, each.gives))])
    health = {"operationId": "health", "security": [], "responses": {"200": {"description": "The gateway is up."}}}
    paths: Json = {"/healthz": {"get": health}, **_packs(schemas)}
    for endpoint in ENDPOINTS:
        path = API + endpoint.path.replace(":path}", "}")
        paths.setdefault(path, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
    problem = {
        "description": "A refusal.",
        "content": {"application/problem+json": {"schema": schemas.reference(Problem)}},
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Wakeline",
            "version": VERSION,
            "description": f"A body has at most {MAX_BODY_BYTES:,} bytes.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": BEARER},
            "responses": {"Problem": problem},
            "schemas": schemas.components,
        },
    }


def _operation(endpoint: Endpoint, schemas: Schemas) -> Json:
    takes = schemas.of(endpoint.takes)
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)", endpoint.path)
    ]
    if endpoint.idempotent:
        parameters.append(KEY)
    body: Json = {}
    if endpoint.method == "GET":
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in takes["properties"].items()]
    else:
        body["requestBody"] = {"required": "required" in takes, "content": _json(schemas.reference(endpoint.takes))}
    success = {"description": HTTPStatus(endpoint.status).phrase, "content": _json(schemas.reference(endpoint.gives))}
    return {
        "operationId": endpoint.handle.__name__,
        "summary": summary(endpoint.handle),
        "parameters": parameters,
        **body,
        "responses": {str(endpoint.status): success, "default": {"$ref": "#/components/responses/Problem"}},
    }


def _packs(schemas: Schemas) -> Json:
    raw: Json = {RAW: {}}
    refusal = {"default": {"$ref": "#/components/responses/Problem"}}
    stored = {"description": "Created", "content": _json(schemas.reference(StoredPack))}
    upload = {
        "operationId": "put_pack",
        "summary": f"Store a repository's base commit, as a git pack of at most {MAX_PACK_BYTES:,} bytes.",
        "parameters": [],
        "requestBody": {"required": True, "content": raw},
        "responses": {"201": stored, **refusal},
    }
    download = {
        "operationId": "get_pack",
        "summary": "Read a pack, such as that of a delivered branch.",
        "parameters": [{"name": "digest", "in": "path", "required": True, "schema": {"type": "string"}}],
        "responses": {"200": {"description": "OK", "content": raw}, **refusal},
    }
    return {f"{API}/packs": {"post": upload}, f"{API}/packs/{{digest}}": {"get": download}}


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
