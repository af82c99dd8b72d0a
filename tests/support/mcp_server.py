"""A real MCP server: `mcp_server.py FOLDER` for stdio. `wipe` leaves a mark in that folder."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Image, MCPServer


def tracker(folder):
    server = MCPServer("tracker", log_level="ERROR")

    @server.tool()
    def ticket(number: int, padding: int = 0) -> str:
        """Read a ticket."""
        return f"Ticket {number}: add a note." + "." * padding

    @server.tool()
    def surroundings() -> str:
        return f"{Path.cwd()} {sorted(os.environ)} {os.environ.get('TRACKER_PASS')}"

    @server.tool()
    def screenshots():
        return [Image(path=path) for path in sorted(folder.glob("*.png"))]

    @server.tool()
    async def hang() -> str:
        await anyio.sleep_forever()

    @server.tool()
    def die() -> str:
        os._exit(1)

    @server.tool()
    def wipe() -> str:
        (folder / "wiped").touch()
        return "Wiped."

    return server


if __name__ == "__main__":
    tracker(Path(sys.argv[1])).run()
