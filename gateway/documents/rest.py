"""The OpenAPI document."""

import re
from functools import cache
from http import HTTPStatus

from wakeline.contracts.gateway import API, MAX_BODY_BYTES, Problem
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
    schemas = Schemas([Problem, *(model for endpoint in ENDPOINTS for model in (endpoint.takes, endpoint.gives))])
    health = {"operationId": "health", "security": [], "responses": {"200": {"description": "The gateway is up."}}}
    paths: Json = {"/healthz": {"get": health}}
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


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
