"""Turns the events of this process's sessions into spans, and gives those of its own services to the exporters."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager

from wakeline.contracts.envelope import Envelope
from wakeline.launcher.telemetry.logs import about_session
from wakeline.launcher.telemetry.spans import Span, Spans


class SessionTracer:
    def __init__(self, session_id: str, services: Collection[str], listeners: list[Callable[[Span], None]]) -> None:
        self.session_id = session_id
        self.seq = 0
        self._services = services
        self._listeners = listeners
        self._spans = Spans(session_id)

    def observe(self, envelope: Envelope, is_new: bool) -> None:
        self.seq = envelope.seq
        for span in self._spans.fold(envelope):
            if is_new and span.service in self._services:
                for listener in self._listeners:
                    listener(span)

    def calls(self) -> list[Span]:
        return [span for span in self._spans.calls() if span.service in self._services]


class Telemetry:
    def __init__(self) -> None:
        self.tracers: set[SessionTracer] = set()
        self.listeners: list[Callable[[Span], None]] = []

    @asynccontextmanager
    async def exporting(self, enabled: bool) -> AsyncIterator[None]:
        if not enabled:
            yield
            return
        from wakeline.launcher.telemetry.otlp import Exporter

        exporter = Exporter()
        self.listeners.append(exporter.export)
        try:
            yield
        finally:
            await exporter.close()

    @contextmanager
    def tracing(self, session_id: str, services: Collection[str]) -> Iterator[Callable[[Envelope, bool], None] | None]:
        tracer = SessionTracer(session_id, services, self.listeners)
        self.tracers.add(tracer)
        try:
            with about_session(session_id):
                yield tracer.observe if self.listeners else None
        finally:
            self.tracers.remove(tracer)
