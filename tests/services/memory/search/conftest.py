import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOPICS = [("car", "automobile"), ("banana", "fruit")]


class _Embeddings(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.asked += texts
        self.server.open.wait()
        vectors = [[float(any(word in text for word in topic)) for topic in TOPICS] + [0.01] for text in texts]
        data = [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(vectors)]
        reply = {"object": "list", "model": "m", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}
        refusal = self.server.refusal or next(("a bad word" for text in texts if "unspeakable" in text), None)
        body = json.dumps({"error": {"message": refusal}} if refusal else reply).encode()
        self.send_response(400 if refusal else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(monkeypatch):
    """An embeddings endpoint that knows two topics. It hangs while `open` is clear, and fails with `refusal`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Embeddings) as server:
        server.asked, server.open, server.refusal = [], threading.Event(), None
        server.handle_error = lambda *_: None
        server.open.set()
        monkeypatch.setenv("OPENAI_API_BASE", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()
