"""The other hosts to which a registry sends its downloads, as the registry itself tells. Every function may block."""

import asyncio
import json
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urljoin

import httpx

from wakeline.services.workspace.network.hosts import Host, in_addresses

CARGO_SAMPLE = "config.json"
GRADLE_SAMPLE = "org/gradle/toolchains/foojay-resolver/1.0.0/foojay-resolver-1.0.0.pom"
"""A file of a plugin of Gradle's own, which any mirror of its plugins has."""
ANSWER_SECONDS = 3
MAX_SAMPLES = 3
MAX_BYTES = 10_000

_ADDRESS = r"(https?://[\w.:\[\]-]+(?:/[\w./~-]*)?)(?![^\s\"'<])"
_REGISTRIES = {CARGO_SAMPLE: re.compile(rf"sparse\+{_ADDRESS}"), GRADLE_SAMPLE: re.compile(f"<url>{_ADDRESS}")}


def samples(settings: str, host: Host) -> list[str]:
    """The addresses to ask, for the registries on this host that the user's own settings name."""
    found = (f"{url.rstrip('/')}/{path}" for path, pattern in _REGISTRIES.items() for url in pattern.findall(settings))
    return [url for url in dict.fromkeys(found) if any(each.covers(host) for each in in_addresses(url))][:MAX_SAMPLES]


def named_by(urls: Sequence[str]) -> list[Host]:
    """With the hosts of the addresses themselves. No redirect is followed, and no login is sent."""
    found = (host for url in urls for address in (url, _elsewhere(url)) for host in _host_of(address))
    return list(dict.fromkeys(found))


def _host_of(address: str) -> list[Host]:
    usual = 443 if address.startswith("https://") else 80
    return [Host(host.name, host.port or usual) for host in in_addresses("/".join(address.split("/")[:3]))]


def _elsewhere(url: str) -> str:
    """The target of a redirect, or the `dl` of cargo's index. Empty if there is none."""
    with suppress(TimeoutError, httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError):
        # The client's own timeout starts again with each byte.
        return asyncio.run(asyncio.wait_for(_asked(url), ANSWER_SECONDS))
    return ""


async def _asked(url: str) -> str:
    async with (
        httpx.AsyncClient(verify=ssl.create_default_context(), trust_env=False) as client,
        client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
    ):
        if response.has_redirect_location:
            return urljoin(url, response.headers["location"])
        return str(json.loads(await anext(response.aiter_raw(MAX_BYTES), b""))["dl"])
