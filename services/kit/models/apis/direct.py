"""Sends a request straight to its server, for the models whose requests litellm would pass on unchanged.

That spares a session's start the import of litellm, and each step its copies of the whole conversation.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from ssl import SSLContext
from typing import Any
from weakref import WeakKeyDictionary

import certifi
import httpx2
import orjson

from wakeline.services.kit.models.address import base_url_of, key_of, url_for, with_headers
from wakeline.services.kit.models.call import Json, ModelCall, present
from wakeline.services.kit.models.failures import ProviderError
from wakeline.services.kit.proxies import proxy_for

IDLE_SECONDS = 60
"""How long a connection is kept for the next call, while the agent's tools run."""
_clients: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[object, httpx2.AsyncClient]] = WeakKeyDictionary()
"""One for each server, since the proxy depends on it."""


@asynccontextmanager
async def send(call: ModelCall, body: Json, headers: Mapping[str, str] = {}) -> AsyncIterator[AsyncIterator[bytes]]:
    """Gives the reply's bytes. `body` lacks the model's name."""
    endpoint = call.endpoint
    name = endpoint.model.removeprefix(f"{endpoint.provider}/").removeprefix("responses/")
    url = url_for(base_url_of(endpoint), endpoint.api, name, streams=True, as_events=endpoint.api == "gemini")
    sent = with_headers({**headers, **key_of(endpoint, os.environ)[1]}, call.headers)
    async with post(url, present(model=name, **body), sent) as response:
        yield response.aiter_bytes()


@asynccontextmanager
async def post(url: httpx2.URL | str, body: Any, headers: Mapping[str, str]) -> AsyncIterator[httpx2.Response]:
    """The response while it arrives. One that is no success is raised."""
    sent = {"content-type": "application/json", **headers}
    async with _client(httpx2.URL(url)).stream("POST", url, content=_as_json(body), headers=sent) as response:
        if not response.is_success:
            text = (await response.aread()).decode(errors="replace")
            raise ProviderError(text, response.status_code, headers=response.headers)
        yield response


def warm_up() -> None:
    """Loads the certificates and the transport's library, as the first request would. Blocking."""
    httpx2.AsyncHTTPTransport(verify=_certificates(os.environ.get("SSL_CERT_FILE", "")), trust_env=False)


def _as_json(body: Any) -> bytes:
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:  # A model's arguments can hold what it refuses, such as an integer past 64 bits.
        return json.dumps(body).encode()


def _client(url: httpx2.URL) -> httpx2.AsyncClient:
    """It has no timeout, since `ModelClient` times a silence itself."""
    clients = _clients.setdefault(asyncio.get_running_loop(), {})
    if (server := (url.scheme, url.host, url.port)) not in clients:
        clients[server] = httpx2.AsyncClient(
            timeout=None,
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS),
            verify=_certificates(os.environ.get("SSL_CERT_FILE", "")),
            proxy=proxy_for(*server),
            trust_env=False,
            follow_redirects=True,
            event_hooks={"response": [_stay_with_the_host]},
        )
    return clients[server]


async def _stay_with_the_host(response: httpx2.Response) -> None:
    """A redirect would take the key and the conversation along."""
    if response.has_redirect_location:
        asked, named = response.url, response.url.join(response.headers["location"])
        if named.host != asked.host or (named.scheme, asked.scheme) == ("http", "https"):
            place = f"{named.scheme}://{named.host}"
            raise ProviderError(f"the server redirects to {place}: correct its address", kind="setup")


@cache
def _certificates(named: str) -> SSLContext:
    """Those in the named file if it exists. Else the system's, and certifi's too, since a slim image has none."""
    is_named = Path(named).is_file()
    context = httpx2.create_ssl_context(trust_env=is_named or not named)
    if not is_named:
        context.load_verify_locations(certifi.where())
    return context
