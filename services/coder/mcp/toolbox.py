"""What a session's coders are offered from MCP servers, and their calls."""

import asyncio
import base64
import importlib
import json
import logging
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.images import Image
from wakeline.contracts.mcp import McpServer
from wakeline.contracts.tools.table import MCP_PREFIX
from wakeline.event_store.client import Log
from wakeline.event_store.images import prepare_image, store_image
from wakeline.services.kit.text import clip, one_line

if TYPE_CHECKING:
    from wakeline.services.coder.mcp.connection import McpConnection

logger = logging.getLogger(__name__)

MAX_OUTPUT_CHARS = 30_000
MAX_IMAGES = 4
MAX_SCHEMA_CHARS = 20_000
MAX_NAME_CHARS = 64
CUT_OFF = (
    "Error: this call was cut off when the session stopped, and was not made again. It may or may not have taken "
    "effect on the server, so check before you repeat it."
)


@dataclass(frozen=True)
class McpOffer:
    schemas: tuple[dict[str, Any], ...] = ()
    gaps: tuple[str, ...] = ()
    """What the config lists and no coder can have, a sentence each."""


def offered_name(server: str, tool: str) -> str:
    """Providers take fewer characters in a name than MCP does. A digest keeps an altered name distinct."""
    name = f"{MCP_PREFIX}{server}__{tool}"
    plain = re.sub(r"[^\w-]", "_", name)[:MAX_NAME_CHARS]
    return name if plain == name else f"{plain[: MAX_NAME_CHARS - 9]}_{digest_of(name.encode())[:8]}"


class McpTools:
    def __init__(
        self, servers: Mapping[str, McpServer], environ: Mapping[str, str], log: Log, begun: Iterable[ToolUse]
    ) -> None:
        """`begun` are the calls that were open when this process took the session. They are not made again."""
        self._servers = {name: server for name, server in servers.items() if server.tools}
        self._environ = environ
        self._log = log
        self._allowed = {offered_name(name, tool): (name, tool) for name in servers for tool in servers[name].tools}
        tokens = [environ.get(name, "").strip() for server in servers.values() for name in server.secret_variables]
        self._secrets = log.secrets.including(filter(None, tokens))
        self._begun = {(use.agent_id, use.call_id) for use in begun}
        self._connections: dict[str, McpConnection] = {}
        self._offer: McpOffer | None = None
        self._listing = asyncio.Lock()

    async def offer(self) -> McpOffer:
        """The servers are asked once, so a slow one delays only the first coders."""
        async with self._listing:
            if self._offer is None:
                offers = await asyncio.gather(*map(self._offer_of, self._servers))
                schemas = tuple(schema for offer in offers for schema in offer.schemas)
                self._offer = McpOffer(schemas, tuple(gap for offer in offers for gap in offer.gaps))
                for gap in self._offer.gaps:
                    logger.warning("%s", gap)
            return self._offer

    async def call(self, use: ToolUse) -> ToolCompleted:
        if (use.agent_id, use.call_id) in self._begun:
            return use.result(CUT_OFF, is_error=True, interrupted=True)
        self._begun.add((use.agent_id, use.call_id))
        if use.tool not in self._allowed:
            return use.result("Error: the user's config no longer allows this tool.", is_error=True)
        (server, tool), started = self._allowed[use.tool], time.monotonic()
        try:
            output = await (await self._connection(server)).call(tool, dict(use.input))
        except Refused as refused:
            return self._result(use, f"Error: the MCP server {server} {refused}", started, is_error=True)
        images, notes = await self._store_images(tool, output.images)
        text = "\n".join(filter(None, [output.text, *notes])) or "The tool gave no output."
        return self._result(use, text, started, is_error=output.is_error, images=images)

    async def aclose(self) -> None:
        await asyncio.gather(*(link.close() for link in self._connections.values()))

    def _result(self, use: ToolUse, text: str, started: float, **fields: Any) -> ToolCompleted:
        seconds = round(time.monotonic() - started, 3)
        return use.result(clip(self._secrets.mask(text), MAX_OUTPUT_CHARS), seconds=seconds, **fields)

    async def _store_images(self, tool: str, encoded: Sequence[str]) -> tuple[tuple[Image, ...], list[str]]:
        """Also gives a line on each for the result's text."""
        images, notes = [], []
        for each in encoded[:MAX_IMAGES]:
            try:
                prepared = await asyncio.to_thread(prepare_image, base64.b64decode(each))
            except (Refused, ValueError) as error:
                notes.append(f"[An image is left out: {error}.]")
            else:
                images.append(await store_image(self._log, prepared, tool))
                notes.append(f"[An image of {prepared.dimensions} (id {images[-1].digest[:8]}).]")
        if len(encoded) > MAX_IMAGES:
            notes.append(f"[Only the first {MAX_IMAGES} of {len(encoded)} images are shown.]")
        return tuple(images), notes

    async def _connection(self, server: str) -> "McpConnection":
        # The SDK takes a second to import, which must not hold up the session's other work.
        module = await asyncio.to_thread(importlib.import_module, "wakeline.services.coder.mcp.connection")
        return self._connections.setdefault(server, module.McpConnection(self._servers[server], self._environ))

    async def _offer_of(self, server: str) -> McpOffer:
        try:
            listed = {tool.name: tool for tool in await (await self._connection(server)).tools()}
        except Refused as refused:
            return McpOffer(gaps=(one_line(self._secrets.mask(f"The MCP server {server} {refused}"), 500),))
        schemas, gaps = [], []
        for name in dict.fromkeys(self._servers[server].tools):
            if (tool := listed.get(name)) is None:
                gaps.append(f"The MCP server {server} has no tool {name}.")
                continue
            parameters = {"properties": {}, **tool.input_schema, "type": "object"}
            shown = self._secrets.mask_data({"description": tool.description or name, "parameters": parameters})
            if len(json.dumps(shown)) > MAX_SCHEMA_CHARS:
                gaps.append(f"The schema of {name} on the MCP server {server} is over {MAX_SCHEMA_CHARS:,} characters.")
            else:
                schemas.append({"type": "function", "function": {"name": offered_name(server, name), **shown}})
        return McpOffer(tuple(schemas), tuple(gaps))
