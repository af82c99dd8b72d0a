"""Sends spans to a collector through the OpenTelemetry SDK, which reads the OTEL_* variables and has its own thread."""

import asyncio
import os
import threading
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from wakeline.contracts.base import Refused
from wakeline.launcher.telemetry.spans import Span

FLUSH_SECONDS = 3


@dataclass
class _GivenIds(IdGenerator):
    trace_id: int = 0
    span_id: int = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Exporter:
    def __init__(self) -> None:
        self._ids = _GivenIds()
        self._provider = cache(self._new_provider)
        try:
            _check_destination()
            self._processor = BatchSpanProcessor(OTLPSpanExporter())
            self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        except (ValueError, RuntimeError, OSError) as error:
            raise Refused("setup", f"otel_enabled is set, and an OTEL_* variable is wrong: {error}") from error

    def export(self, span: Span) -> None:
        self._ids.trace_id, self._ids.span_id = span.trace_id, span.span_id
        parent = Context()
        if span.parent_id:
            parent = trace.set_span_in_context(trace.NonRecordingSpan(self._context(span, span.parent_id)), parent)
        is_model_call = span.attributes.get("gen_ai.operation.name") == "chat"
        tracer = self._provider(span.service).get_tracer("wakeline")
        begun = tracer.start_span(
            span.name,
            parent,
            trace.SpanKind.CLIENT if is_model_call else trace.SpanKind.INTERNAL,
            {name: value for name, value in span.attributes.items() if value is not None},
            [trace.Link(self._context(span.link, span.link.span_id))] if span.link else [],
            _nanoseconds(span.start),
        )
        if span.attributes.get("error.type"):
            begun.set_status(trace.StatusCode.ERROR)
        begun.end(_nanoseconds(span.end))

    async def close(self) -> None:
        """The SDK would wait 30 s for a collector that is down."""
        flushing = threading.Thread(target=self._processor.shutdown, daemon=True)
        flushing.start()
        await asyncio.to_thread(flushing.join, FLUSH_SECONDS)

    def _new_provider(self, service: str) -> TracerProvider:
        resource = Resource.create({SERVICE_NAME: f"{os.environ.get('OTEL_SERVICE_NAME') or 'wakeline'}-{service}"})
        provider = TracerProvider(self._sampler, resource, shutdown_on_exit=False, id_generator=self._ids)
        provider.add_span_processor(self._processor)
        return provider

    def _context(self, span: Span, span_id: int) -> trace.SpanContext:
        """A sampler decides by the trace's id, so every process comes to the same answer."""
        decision = self._sampler.should_sample(Context(), span.trace_id, span.name).decision
        flags = trace.TraceFlags(decision is Decision.RECORD_AND_SAMPLE)
        return trace.SpanContext(span.trace_id, span_id, is_remote=True, trace_flags=flags)


def _check_destination() -> None:
    """The SDK would take these, and then lose every span."""
    if _setting("PROTOCOL") not in (None, "http/protobuf"):
        raise ValueError("the only protocol is http/protobuf, which collectors usually take on port 4318")
    if (endpoint := _setting("ENDPOINT")) and urlsplit(endpoint).scheme not in ("http", "https"):
        raise ValueError("the endpoint must start with http:// or https://")


def _setting(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") or None


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6) * 1000
