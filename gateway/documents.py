"""Generates the OpenAPI and AsyncAPI documents and the event catalogue from the contracts.

`python -m wakeline.gateway.documents docs` writes them.
"""

import argparse
import inspect
import json
import re
import textwrap
from collections.abc import Iterable
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

from wakeline.contracts.base import Event, Message
from wakeline.contracts.envelope import EVENTS, JETSTREAM, Envelope, event_subject
from wakeline.contracts.gateway import (
    API,
    FEED,
    MAX_BODY_BYTES,
    ExportReport,
    FeedQuery,
    Heartbeat,
    Problem,
    Recorded,
)
from wakeline.contracts.live import LiveFrame
from wakeline.gateway.request_schemas import with_optional_inputs
from wakeline.gateway.rest.endpoint import Endpoint
from wakeline.gateway.rest.idempotency import KEY_PATTERN
from wakeline.gateway.rest.routes import ENDPOINTS

Json = dict[str, Any]

VERSION = "1"
BEARER = {"type": "http", "scheme": "bearer"}
SCOPES = "Each operation names the least scope that it needs: read, steer or admin. Each includes those before it."
REFUSAL = {"default": {"$ref": "#/components/responses/Problem"}}
KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat gives the same session. The same key with another request gets 422.",
    "schema": {"type": "string", "pattern": KEY_PATTERN},
}
SERVERS = {
    "gateway": {"host": "127.0.0.1:8420", "protocol": "ws", "security": [BEARER]},
    "nats": {
        "host": "127.0.0.1:{port}",
        "protocol": "nats",
        "variables": {"port": {"description": "`wakeline consumer NAME` prints it."}},
        "security": [{"type": "userPassword"}],
    },
}
SUBJECT_PARTS = {
    "session_id": {"description": "The event's session."},
    "worker": {"description": "The worker that held the session's lease, or `_`."},
    "type": {"description": "The event's type. One that has a dot in it spans two tokens."},
}
OPENING = """# Events

Everything that happens is recorded as an event. This page, which `make docs` generates, says what each type means. To
receive events, use `wakeline events`, [the feed](api.md#the-feed) or [a durable consumer](api.md#a-durable-consumer).

An event travels in an envelope, and its own fields are in `data`, at the version that was stored. A type is at version
1 unless its entry says otherwise. In Python, `Envelope.event` gives today's model for any version.

[asyncapi.json](asyncapi.json) has the type and the meaning of every field. Under `components.messages`, each type
names its schema, such as `TaskCreated`. A `$ref` in a schema names another, and a SHA-256 digest names a blob in the
store. To look fields up:

```sh
jq '.components.messages.TASK_CREATED.payload.allOf[1].properties.data' docs/asyncapi.json
jq '.components.schemas.TaskCreated.properties' docs/asyncapi.json
```"""


class Schemas:
    """The JSON Schemas of some models, and of all that they contain, as a document's components."""

    def __init__(self, models: Iterable[type[Message]]) -> None:
        self._references, document = models_json_schema(
            [(model, "validation") for model in dict.fromkeys(models)], ref_template="#/components/schemas/{model}"
        )
        self.components: Json = document["$defs"]

    def reference(self, model: type[Message]) -> Json:
        return self._references[model, "validation"]

    def of(self, model: type[Message]) -> Json:
        schema: Json = self.components[self.reference(model)["$ref"].rpartition("/")[2]]
        return schema


def summary(documented: object) -> str:
    return " ".join(inspect.cleandoc(documented.__doc__ or "").split())


@cache
def openapi() -> Json:
    models = (model for each in ENDPOINTS for model in (each.takes, each.gives) if not isinstance(model, tuple))
    schemas = Schemas([Problem, ExportReport, *models])
    health = {"operationId": "health", "security": [], "responses": {"200": {"description": "The gateway is up."}}}
    paths: Json = {"/healthz": {"get": health}}
    for endpoint in ENDPOINTS:
        path = API + endpoint.path.replace(":path}", "}")
        paths.setdefault(path, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
    problem = {
        "description": "A refusal.",
        "content": {"application/problem+json": {"schema": schemas.reference(Problem)}},
    }
    document = {
        "openapi": "3.1.0",
        "info": {
            "title": "Wakeline",
            "version": VERSION,
            "description": f"A JSON body has at most {MAX_BODY_BYTES:,} bytes.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": BEARER | {"description": SCOPES}},
            "responses": {"Problem": problem},
            "schemas": schemas.components,
        },
    }
    return with_optional_inputs(document)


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
    if endpoint.method == "GET" or endpoint.upload:
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in takes["properties"].items()]
    else:
        body["requestBody"] = {"required": "required" in takes, "content": _json(schemas.reference(endpoint.takes))}
    if endpoint.upload:
        body["requestBody"] = {"required": True, "content": {endpoint.upload: {}}}
    gives = endpoint.gives
    content = {each: {} for each in gives} if isinstance(gives, tuple) else _json(schemas.reference(gives))
    success = {"description": HTTPStatus(endpoint.status).phrase, "content": content}
    return {
        "operationId": endpoint.handle.__name__,
        "summary": summary(endpoint.handle),
        "security": [{"token": [endpoint.scope]}],
        "parameters": parameters,
        **body,
        "responses": {str(endpoint.status): success, **REFUSAL},
    }


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


@cache
def asyncapi() -> Json:
    schemas = Schemas([Envelope, FeedQuery, Heartbeat, LiveFrame, *EVENTS.values()])
    messages = {wire: _message(kind, schemas) for wire, kind in EVENTS.items()}
    heartbeat = {"summary": "Sent only when the query asks for it.", "payload": schemas.reference(Heartbeat)}
    live = {"summary": "Sent only with `live=true`, and never stored.", "payload": schemas.reference(LiveFrame)}
    events = {wire: {"$ref": f"#/components/messages/{wire}"} for wire in messages}
    channels = {
        "feed": {
            "address": API + FEED,
            "description": "One envelope a frame, in order, with no gap or repeat.",
            "servers": [{"$ref": "#/servers/gateway"}],
            "bindings": {"ws": {"method": "GET", "query": schemas.reference(FeedQuery)}},
            "messages": {**events, "heartbeat": heartbeat, "live": live},
        },
        "stream": {
            "address": event_subject("{session_id}", "{worker}", "{type}"),
            "description": f"The JetStream stream {JETSTREAM}: in order, and at least once.",
            "servers": [{"$ref": "#/servers/nats"}],
            "parameters": SUBJECT_PARTS,
            "messages": events,
        },
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Wakeline events", "version": VERSION},
        "defaultContentType": "application/json",
        "servers": SERVERS,
        "channels": channels,
        "operations": {name: {"action": "send", "channel": {"$ref": f"#/channels/{name}"}} for name in channels},
        "components": {"messages": messages, "schemas": schemas.components},
    }


def _message(kind: type[Event], schemas: Schemas) -> Json:
    own = {"type": {"const": kind.WIRE}, "version": {"const": kind.VERSION}, "data": schemas.reference(kind)}
    payload = {"allOf": [schemas.reference(Envelope), {"properties": own}]}
    return {"name": kind.WIRE, "summary": summary(kind), "payload": payload}


def catalogue() -> str:
    fields = Envelope.model_fields
    explained = [f"- `{name}`: {field.description}" for name, field in fields.items() if field.description]
    names = ", ".join(f"`{name}`" for name in fields)
    blocks = [OPENING, "## The envelope", textwrap.fill(f"Its fields are {names}.", 120), "\n".join(explained)]
    for owner in dict.fromkeys(map(_owner, EVENTS.values())):
        entries = [_entry(kind) for kind in EVENTS.values() if _owner(kind) == owner]
        blocks += [f"## From `contracts/{owner}.py`", "\n".join(entries)]
    return "\n\n".join(blocks) + "\n"


def _owner(kind: type[Event]) -> str:
    return kind.__module__.rpartition(".")[2]


def _entry(kind: type[Event]) -> str:
    version = f" (version {kind.VERSION})" if kind.VERSION > 1 else ""
    return textwrap.fill(f"- `{kind.WIRE}`{version}: {summary(kind)}", 120, subsequent_indent="  ")


def files() -> dict[str, str]:
    return {
        "openapi.json": json.dumps(openapi(), indent=1) + "\n",
        "asyncapi.json": json.dumps(asyncapi(), indent=1) + "\n",
        "events.md": catalogue(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m wakeline.gateway.documents", description="Write the generated docs."
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files().items():
        (folder / name).write_text(text, encoding="utf-8")
