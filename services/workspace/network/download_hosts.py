"""The other hosts to which a registry sends its downloads, as the registry itself tells. Every function may block."""

import json
import re
import socket
import ssl
from collections.abc import Iterable, Sequence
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
_REGISTRIES = {
    CARGO_SAMPLE: re.compile(rf"sparse\+{_ADDRESS}"),
    GRADLE_SAMPLE: re.compile(rf"""(?:\bmaven\s*[({{]\s*(?:url\W*(?:uri)?)?[ (]*["']|</mirrorOf><url>){_ADDRESS}"""),
}


def samples(settings: str, host: Host) -> list[str]:
    """The addresses to ask, for the registries on this host that the settings name."""
    found = (f"{url.rstrip('/')}/{path}" for path, pattern in _REGISTRIES.items() for url in pattern.findall(settings))
    return [url for url in dict.fromkeys(found) if any(each.covers(host) for each in in_addresses(url))][:MAX_SAMPLES]


def only_public(urls: Iterable[str]) -> list[str]:
    """A repository must not make us send a request into the user's own network. TLS holds a name to its owner."""
    return [url for url in urls if url.startswith("https://") and all(map(_is_public, in_addresses(url)))]


def named_by(urls: Sequence[str]) -> list[Host]:
    """With the hosts of the addresses themselves. No redirect is followed, and no login is sent."""
    found = (host for url in urls for address in (url, _elsewhere(url)) for host in _host_of(address))
    return list(dict.fromkeys(found))


def _host_of(address: str) -> list[Host]:
    usual = 443 if address.startswith("https://") else 80
    return [Host(host.name, host.port or usual) for host in in_addresses("/".join(address.split("/")[:3]))]


def _is_public(host: Host) -> bool:
    try:
        return not any(Host(str(each[4][0]), None).is_local for each in socket.getaddrinfo(host.name, None))
    except (OSError, UnicodeError):
        return False


def _elsewhere(url: str) -> str:
    """The target of a redirect, or the `dl` of cargo's index. Empty if there is none."""
    with (
        suppress(httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError),
        httpx.Client(verify=ssl.create_default_context(), trust_env=False, timeout=ANSWER_SECONDS) as client,
        client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
    ):
        if response.has_redirect_location:
            return urljoin(url, response.headers["location"])
        return str(json.loads(next(response.iter_raw(MAX_BYTES), b""))["dl"])
    return ""
