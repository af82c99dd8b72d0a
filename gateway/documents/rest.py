"""The OpenAPI document."""

import re
from functools import cache
from http import HTTPStatus

from wakeline.contracts.gateway import API, MAX_BODY_BYTES, RAW, Problem, Recorded, StoredPack
from wakeline.contracts.images import MAX_IMAGE_FILE_BYTES, Image
from wakeline.contracts.repository import MAX_PACK_BYTES
from wakeline.gateway.documents.schemas import BEARER, VERSION, Json, Schemas, summary
from wakeline.gateway.rest.endpoint import Endpoint
from wakeline.gateway.rest.idempotency import KEY_PATTERN
from wakeline.gateway.rest.routes import ENDPOINTS

REFUSAL = {"default": {"$ref": "#/components/responses/Problem"}}
KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat gives the same session. The same key with another request gets 422.",
    "schema": {"type": "string", "pattern": KEY_PATTERN},
}


@cache
def openapi() -> Json:
    schemas = Schemas(
        [Problem, StoredPack, Image, *(model for each in ENDPOINTS for model in (each.takes, each.gives))]
    )
    health = {"operationId": "health", "security": [], "responses": {"200": {"description": "The gateway is up."}}}
    paths: Json = {"/healthz": {"get": health}, **_raw_paths(schemas)}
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
    elif endpoint.method == "POST" and (endpoint.gives is Recorded or endpoint.path.startswith("/memory/")):
        parameters.append(KEY | {"description": "A repeat of the request records nothing more."})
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
        "responses": {str(endpoint.status): success, **REFUSAL},
    }


def _raw_paths(schemas: Schemas) -> Json:
    """Those that take or give bytes."""
    pack = f"Store a repository's base commit, as a git pack of at most {MAX_PACK_BYTES:,} bytes."
    image = f"Store an image for a goal, from a file of at most {MAX_IMAGE_FILE_BYTES:,} bytes."
    name = {"name": "name", "in": "query", "schema": {"type": "string"}}
    return {
        f"{API}/packs": _upload("put_pack", pack, schemas.reference(StoredPack)),
        f"{API}/packs/{{digest}}": _download("get_pack", "Read a pack, such as that of a delivered branch.", RAW),
        f"{API}/images": _upload("put_image", image, schemas.reference(Image), name),
        f"{API}/images/{{digest}}": _download("get_image", "Read a stored image.", "image/png", "image/jpeg"),
    }


def _upload(name: str, words: str, stored: Json, *parameters: Json) -> Json:
    operation = {
        "operationId": name,
        "summary": words,
        "parameters": list(parameters),
        "requestBody": {"required": True, "content": {RAW: {}}},
        "responses": {"201": {"description": "Created", "content": _json(stored)}, **REFUSAL},
    }
    return {"post": operation}


def _download(name: str, words: str, *media_types: str) -> Json:
    operation = {
        "operationId": name,
        "summary": words,
        "parameters": [{"name": "digest", "in": "path", "required": True, "schema": {"type": "string"}}],
        "responses": {"200": {"description": "OK", "content": {each: {} for each in media_types}}, **REFUSAL},
    }
    return {"get": operation}


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
