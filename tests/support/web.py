"""A web server on loopback that serves a folder, as a package index does."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, address="127.0.0.1"):
    """The server has `host`, and in `asked` the paths that were requested."""
    with ThreadingHTTPServer((address, 0), partial(_Handler, directory=str(folder))) as server:
        server.asked, server.host = [], f"{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
