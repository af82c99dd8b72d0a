"""The REST routes, each with the first sentence of its description in the OpenAPI."""

import re

from tests.manual.markdown import table
from wakeline.gateway.documents import summary
from wakeline.gateway.rest.routes import ENDPOINTS

PLACEHOLDERS = {"digest": "DIGEST", "name": "NAME", "gate_id": "GATE", "discovery_id": "DISCOVERY", "item_id": "ITEM"}


def all_routes():
    rows = [
        (f"`{each.method} {_path(each)}`", each.scope, summary(each.handle).partition(". ")[0].rstrip("."))
        for each in sorted(ENDPOINTS, key=lambda each: (_path(each).split("/"), each.method))
    ]
    return table(("Route", "Scope", "Does"), rows)


def _path(endpoint):
    return re.sub(r"\{(\w+).*?\}", lambda name: PLACEHOLDERS.get(name[1], "ID"), endpoint.path[1:])
