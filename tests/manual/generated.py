"""`make docs`: fills each table that a page marks with `<!-- generated: NAME -->` and `<!-- end -->`."""

import re
from functools import partial

from tests.manual import audit, commands, config_keys, routes
from tests.manual.markdown import PAGES
from wakeline.contracts.mcp import McpServer
from wakeline.contracts.outside import OutsideAgent
from wakeline.services.kit.models.parameters import ModelParameters

TABLES = {
    "commands": commands.all_commands,
    "config keys": config_keys.of_the_user,
    "repository keys": config_keys.of_a_repository,
    "limits": config_keys.limits,
    "model parameters": partial(config_keys.keys, ModelParameters),
    "agent keys": partial(config_keys.keys, OutsideAgent),
    "mcp keys": partial(config_keys.keys, McpServer),
    "routes": routes.all_routes,
    "views": audit.views,
    "example queries": audit.examples,
}
MARKED = re.compile(r"(?ms)^(<!-- generated: ([^\n]+) -->)$.*?^(<!-- end -->)$")


def filled(text):
    return MARKED.sub(lambda marked: f"{marked[1]}\n{TABLES[marked[2]]()}\n{marked[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
