"""A server inside a sandbox, and requests to it from outside."""

from wakeline.contracts.preview import FetchPreview, ListPorts

SERVER = """
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Repeater(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body *= int(self.path[1:])
        self.send_response(201)
        self.send_header("Seen", self.headers["Host"] + " " + self.headers.get("Mood", ""))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

HTTPServer(("", int(sys.argv[1])), Repeater).serve_forever()
"""


def fetch(bench, port, **fields):
    return bench.log.bus.ask(FetchPreview(session_id=bench.id, workspace_id="w", port=port, method="POST", **fields))


async def ports(bench, workspace="w"):
    return (await bench.log.bus.ask(ListPorts(session_id=bench.id, workspace_id=workspace))).ports
