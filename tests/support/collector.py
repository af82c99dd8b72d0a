"""An OTLP receiver on loopback."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Received:
    service: str
    name: str
    attributes: dict
    wire: object


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies = []
        self.answering = threading.Event()
        self.answering.set()

    @property
    def spans(self):
        return [
            Received(_values(group.resource.attributes)["service.name"], span.name, _values(span.attributes), span)
            for body in self.bodies
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]

    def trace(self, root_name):
        """Its spans, once the root and every parent has come. None until then."""
        spans = self.spans
        ids = {span.wire.trace_id for span in spans if span.name == root_name}
        found = [span for span in spans if span.wire.trace_id in ids]
        known = {b"", *(span.wire.span_id for span in found)}
        return found if found and all(span.wire.parent_span_id in known for span in found) else None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
        self.server.answering.wait()
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _values(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


@contextmanager
def collecting():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield collector
        finally:
            collector.shutdown()
