"""One process's Prometheus metrics. Only the process that did a thing counts it, so sums over processes are right."""

import asyncio
from collections import Counter as Tally
from collections.abc import Collection

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.bus import Bus
from wakeline.event_store.service import StoreMetrics
from wakeline.gateway.auth import LOOPBACK_NAMES, Authentication
from wakeline.gateway.tokens import TokenRegistry
from wakeline.launcher.telemetry.spans import Span
from wakeline.launcher.telemetry.tracing import Telemetry

PATH = "/metrics"
ANSWER_SECONDS = 2
APPEND_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
_CALL = ("role", "model")


class MetricsApp:
    """Serves `/metrics`, as an ASGI application."""

    def __init__(self, telemetry: Telemetry, bus: Bus | None = None) -> None:
        self.bus = bus
        self._tracers = telemetry.tracers
        self._registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self._sessions = Gauge("wakeline_sessions", "Sessions that this process works on.", registry=own)
        self._lag = Gauge("wakeline_consumer_lag_events", "Stored events of theirs that it has not read.", registry=own)
        self._agents = Gauge("wakeline_agents", "Agents in a call.", ("role", "operation"), registry=own)
        self._calls = Counter("wakeline_model_calls", "Model calls that have ended.", (*_CALL, "result"), registry=own)
        self._tokens = Counter("wakeline_tokens", "Tokens read and written.", (*_CALL, "direction"), registry=own)
        self._cost = Counter("wakeline_cost_usd", "The cost of the calls whose price is known.", _CALL, registry=own)
        telemetry.listeners.append(self._count)

    def route(self) -> Route:
        return Route(PATH, self, methods=["GET"])

    def guarded_route(self, token: str, named: TokenRegistry, host_names: Collection[str] = ()) -> Route:
        return Route(PATH, Authentication(self, token, named, (*LOOPBACK_NAMES, *host_names)), methods=["GET"])

    def for_store(self) -> StoreMetrics:
        own = self._registry
        appends = Histogram("wakeline_append_seconds", "From arrival to commit.", buckets=APPEND_BUCKETS, registry=own)
        behind = Gauge("wakeline_relay_lag_events", "Committed events that JetStream has not taken.", registry=own)
        return StoreMetrics(appends.observe, behind.set)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._lag.set(await self._unread())
        self._sessions.set(len(self._tracers))
        self._agents.clear()
        calls = [span for tracer in self._tracers for span in tracer.calls()]
        for labels, count in Tally((span.service, span.attributes["gen_ai.operation.name"]) for span in calls).items():
            self._agents.labels(*labels).set(count)
        await Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)(scope, receive, send)

    async def _unread(self) -> float:
        if self.bus is None:
            return float("nan")
        unread = [ReadEvents(session_id=tracer.session_id, after=tracer.seq) for tracer in self._tracers]
        try:
            pages = await asyncio.gather(*(self.bus.ask(each, timeout=ANSWER_SECONDS) for each in unread))
        except (Unavailable, Refused):
            return float("nan")
        return sum(len(page.envelopes) for page in pages)

    def _count(self, span: Span) -> None:
        about = span.attributes
        if about.get("gen_ai.operation.name") != "chat":
            return
        call = about["gen_ai.agent.name"], about["gen_ai.request.model"]
        cost = about.get("wakeline.cost_usd")
        self._calls.labels(*call, about.get("error.type") or ("unpriced" if cost is None else "ok")).inc()
        self._cost.labels(*call).inc(float(cost or 0))
        for direction in ("input", "output"):
            self._tokens.labels(*call, direction).inc(float(about.get(f"gen_ai.usage.{direction}_tokens") or 0))
