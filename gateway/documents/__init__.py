"""The API's descriptions, generated from the contracts. `python -m wakeline.gateway.documents docs` writes them."""

import json

from wakeline.gateway.documents.catalogue import catalogue
from wakeline.gateway.documents.events import asyncapi
from wakeline.gateway.documents.rest import openapi

__all__ = ["asyncapi", "files", "openapi"]


def files() -> dict[str, str]:
    return {
        "openapi.json": json.dumps(openapi(), indent=1) + "\n",
        "asyncapi.json": json.dumps(asyncapi(), indent=1) + "\n",
        "events.md": catalogue(),
    }
