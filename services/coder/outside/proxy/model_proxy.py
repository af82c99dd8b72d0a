"""The proxy's ASGI app. It admits a request, waits until the turn may go on, calls the provider and records that."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import Any

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from wakeline.contracts.agent import AgentStarted, ModelFailed, ModelReplied
from wakeline.contracts.base import Refused
from wakeline.contracts.outside import OutsideAgent
from wakeline.services.coder.outside.proxy.admission import NotAdmitted, Route, admitted, parsed, route_of
from wakeline.services.coder.outside.proxy.exchange import Exchange, as_json
from wakeline.services.coder.outside.proxy.limits import Reservations, limit_output, most_used
from wakeline.services.coder.outside.proxy.masking import estimated_tokens, masked
from wakeline.services.coder.outside.proxy.relay import ProxiedCall, Relay
from wakeline.services.coder.outside.proxy.upstream import Upstream
from wakeline.services.kit.agents.model_calls import with_lost_calls
from wakeline.services.kit.models.call import Json
from wakeline.services.kit.models.client import attribution_headers
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.failures import ProviderError, advice_for_an_agent, kind_of, words_of
from wakeline.services.kit.service import Context

CALLS_AT_ONCE = 3
CLOSING_SECONDS = 3
CUT_SHORT = "the call was cut short"

Admit = Callable[[], AbstractAsyncContextManager[int]]
"""Waits until the agent may make a call, and gives its step. Raises `Refused` if it may not."""


class OtherModel(NotAdmitted):
    """The request names a model that is not the agent's."""


class _Work:
    """The task that serves one request. It is never cancelled while it records a charge."""

    def __init__(self, serve: Callable[["_Work"], Coroutine[Any, Any, None]]) -> None:
        self.task: asyncio.Task[None] = asyncio.create_task(serve(self))
        self.is_charging = False
        self.settled = asyncio.Event()
        """It has nothing more to record."""
        self.task.add_done_callback(lambda _: self.settled.set())

    def cut(self) -> None:
        if not (self.is_charging or self.settled.is_set() or self.task.cancelling()):
            self.task.cancel()


class ModelProxy:
    def __init__(
        self, context: Context[Any], start: AgentStarted, agent: OutsideAgent, environ: Mapping[str, str], admit: Admit
    ) -> None:
        assert agent.provider, "an agent with no provider has no proxy"
        self.app: ASGIApp = self._app
        self.failure: ModelFailed | None = None
        """Why the latest call of the main model failed, with its true kind. It holds no charge."""
        self._context = context
        self._start = start
        self._provider = agent.provider
        self._environ = environ
        self._admit = admit
        self._models = {model.partition("/")[2]: model for model in (start.model, *agent.side_models)}
        self._stop_status = 402 if agent.provider == "anthropic" else 400
        """The one that its clients do not retry."""
        self._client = httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=30))
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self._reservations = Reservations(lambda: context.state().session, start.task_id)
        self._work: set[_Work] = set()
        self._knows_its_model = False

    async def cut_off(self) -> None:
        """Ends the calls in flight, and returns once they are charged."""
        running = list(self._work)
        for work in running:
            work.cut()
        for work in running:
            await work.settled.wait()

    async def aclose(self) -> None:
        try:
            with suppress(TimeoutError):  # A session that has lost its log records nothing.
                await asyncio.wait_for(self.cut_off(), CLOSING_SECONDS)
        finally:
            for work in self._work:
                work.task.cancel()
            await self._client.aclose()

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        exchange = Exchange(scope, receive, send)
        route = route_of(self._provider, scope["method"], scope["path"])
        if route is None:
            await exchange.fail(f"Wakeline's model proxy serves only calls to {self._provider}'s models.", 404)
            return
        work = _Work(lambda work: self._serve(route, exchange, work))
        self._work.add(work)
        work.task.add_done_callback(lambda _: self._work.discard(work))
        try:
            await asyncio.wait([work.task])
        finally:
            work.cut()
        if work.task.cancelled():
            await exchange.fail(f"Wakeline has stopped this turn, so {CUT_SHORT}.", self._stop_status)
        else:
            work.task.result()

    async def _serve(self, route: Route, exchange: Exchange, work: _Work) -> None:
        model = self._start.model
        try:
            async with self._slots:  # This also bounds the bodies that are in memory.
                body = parsed(await exchange.body())
                if route.only_counts:  # An estimate is free, and sends nothing.
                    name = "totalTokens" if route.format == "gemini" else "input_tokens"
                    await exchange.answer({name: estimated_tokens(body)})
                    return
                model = self._model_named(str(route.model or body.get("model")))
                with _cut_when_gone(exchange, work):
                    call = await asyncio.to_thread(self._request_for, model, route, body, exchange.request)
                    async with self._reservations.reserve(call.most_used), self._admit() as step:
                        relay = await self._call(call, step, exchange, work)
        except ClientDisconnect:
            return
        except RecursionError:
            await exchange.fail("The request is nested too deeply.", 400)
        except Refused as refused:
            await exchange.fail(refused.detail, self._stop_status)
        except ProviderError as error:
            # An agent that has found its own model can do without another, as for a title.
            if model == self._start.model and not (isinstance(error, OtherModel) and self._knows_its_model):
                self.failure = self._failed(model, 0, error, str(error))
            await exchange.fail(self._context.log.secrets.mask(str(error)), error.status_code or self._stop_status)
        else:
            work.settled.set()
            await relay.finish(self._stop_status)

    def _model_named(self, name: str) -> str:
        model = self._models.get(name)
        if model is None:
            raise OtherModel(
                f"admits only {', '.join(self._models)}, and not {name[:80]!r}. "
                f"Set model or side_models under [agents.{self._start.outside}]"
            )
        if model == self._start.model and not self._knows_its_model:
            self._knows_its_model, self.failure = True, None
        return model

    def _request_for(self, model: str, route: Route, body: Json, asked: Request) -> ProxiedCall:
        context, settings = self._context, self._context.state().session.settings
        endpoint = ModelEndpoint.of(model, context.parameters)
        # A side model must not go round the gateway that the user has named for the main one.
        reached_as = ModelEndpoint.of(model if model in context.parameters else self._start.model, context.parameters)
        upstream = Upstream.of(self._provider, reached_as, settings, self._environ)
        sent = masked(admitted(route.format, body), context.log.secrets.including(upstream.credentials.values))
        sent |= {"store": False} if route.format == "chat" and endpoint.listing.key else {}
        output_tokens = limit_output(route.format, sent, endpoint.parameters.max_output_tokens)
        tokens = estimated_tokens(sent)
        most = most_used(endpoint, settings.prices.get(model), tokens, output_tokens)
        headers = attribution_headers(context.session_id, self._start.role, self._start.task_id)
        request = self._client.build_request(
            "POST",
            upstream.url(route, as_events=asked.query_params.get("alt") == "sse"),
            headers=headers | upstream.headers(asked.headers),
            content=as_json(sent),
        )
        options = body.get("stream_options")
        hides_usage = route.format == "chat" and not (isinstance(options, dict) and options.get("include_usage"))
        return ProxiedCall(route.format, endpoint, request, upstream.credentials, tokens, most, hides_usage)

    async def _call(self, call: ProxiedCall, step: int, exchange: Exchange, work: _Work) -> Relay:
        settings, model, began = self._context.state().session.settings, call.endpoint.model, time.monotonic()
        relay = Relay(call, exchange, settings.limits.model_seconds)
        try:
            await relay.run(self._client)
        finally:
            work.is_charging = True
            seconds = round(time.monotonic() - began, 3)
            billed: Any = relay.bill(settings.prices.get(model), seconds) or {}
            event: ModelReplied | ModelFailed
            if relay.is_whole:
                event = ModelReplied(**self._ids(model, step), **billed, text="", tool_calls=(), seconds=seconds)
            else:
                error = relay.error or ProviderError(CUT_SHORT)
                advice = advice_for_an_agent(error, call.endpoint, call.request.url.path)
                event = self._failed(model, step, error, ". ".join(filter(None, [words_of(error), advice])))
            if model == self._start.model and (relay.is_whole or relay.error):
                self.failure = event if isinstance(event, ModelFailed) else None
            # The agent may ask again, so no failure pauses the session before the turn has ended.
            if isinstance(event, ModelFailed):
                why = event.kind if relay.error else "interrupted"
                event = event.model_copy(update={"kind": "interrupted", "outside_kind": why, **billed})
            lost_calls = self._context.state().agents[self._start.agent_id].lost_calls
            await self._context.record([with_lost_calls(event, lost_calls)])
        return relay

    def _failed(self, model: str, step: int, error: Exception, words: str) -> ModelFailed:
        return ModelFailed(**self._ids(model, step), kind=kind_of(error), error=self._context.log.secrets.mask(words))

    def _ids(self, model: str, step: int) -> dict[str, Any]:
        return self._start.model_dump(include={"agent_id", "task_id", "role"}) | {"model": model, "step": step}


@contextmanager
def _cut_when_gone(exchange: Exchange, work: _Work) -> Iterator[None]:
    async def watch() -> None:
        await exchange.until_gone()
        work.cut()

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        watching.cancel()
