"""Looks on as this process works on sessions, and passes on the spans that its own services end."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager

from wakeline.contracts.envelope import Envelope
from wakeline.launcher.telemetry.logs import about_session
from wakeline.launcher.telemetry.spans import Span, Spans


class Watch:
    def __init__(self, session_id: str, services: Collection[str], listeners: list[Callable[[Span], None]]) -> None:
        self.session_id = session_id
        self.seq = 0
        self._services = services
        self._listeners = listeners
        self._spans = Spans(session_id)

    def see(self, envelope: Envelope, is_news: bool) -> None:
        self.seq = envelope.seq
        for span in self._spans.fold(envelope):
            if is_news and span.service in self._services:
                for listener in self._listeners:
                    listener(span)

    def calls(self) -> list[Span]:
        return [span for span in self._spans.calls() if span.service in self._services]


class Telemetry:
    def __init__(self) -> None:
        self.watches: set[Watch] = set()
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
    def watching(self, session_id: str, services: Collection[str]) -> Iterator[Callable[[Envelope, bool], None] | None]:
        watch = Watch(session_id, services, self.listeners)
        self.watches.add(watch)
        try:
            with about_session(session_id):
                yield watch.see if self.listeners else None
        finally:
            self.watches.remove(watch)
