"""A web server on loopback that serves a folder, as a package index does."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.server.to:
            return super().do_GET()
        self.send_response(303)
        self.send_header("Location", f"http://{self.server.to}{self.path}")
        return self.end_headers()

    def log_request(self, *_):
        self.server.asked.append(self.path)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, address="127.0.0.1", to=None):
    """The server has `host`, and in `asked` the paths that were requested. With `to`, it redirects to that host."""
    with ThreadingHTTPServer((address, 0), partial(_Handler, directory=str(folder))) as server:
        server.asked, server.host, server.to = [], f"{address}:{server.server_port}", to
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
