"""Asks the user's package managers for their default hosts, and probes registries for their download hosts."""

import asyncio
import json
import re
import shutil
import ssl
import subprocess
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from urllib.parse import urljoin

import httpx

from wakeline.services.workspace.network.hosts import Host, in_addresses

ANSWER_SECONDS = 20
CARGO_SAMPLE = "config.json"
GRADLE_SAMPLE = "org/gradle/toolchains/foojay-resolver/1.0.0/foojay-resolver-1.0.0.pom"
"""A file of one of Gradle's own plugins, so that any mirror of its plugin repository has it."""
REGISTRY_SECONDS = 3
MAX_SAMPLES = 3
MAX_BYTES = 10_000

_ADDRESS = r"(https?://[\w.:\[\]-]+(?:/[\w./~-]*)?)(?![^\s\"'<])"
_REGISTRIES = {CARGO_SAMPLE: re.compile(rf"sparse\+{_ADDRESS}"), GRADLE_SAMPLE: re.compile(f"<url>{_ADDRESS}")}
_IN_GRADLES_JARS = {
    "plugins/gradle-dependency-management-[0-9]*.jar": "org/gradle/api/internal/artifacts/BaseRepositoryFactory.class",
    "gradle-core-api-[0-9]*.jar": "org/gradle/api/artifacts/ArtifactRepositoryContainer.class",
}
"""The first URL in these classes is Gradle's default repository for plugins and for libraries, respectively."""
_OF_PIP = "from pip._internal.models.index import PyPI; print(PyPI.simple_url, PyPI.file_storage_domain)"
_DEFAULT_HOST_COMMANDS = (
    ("python3", "-I", "-B", "-c", _OF_PIP),
    ("npm", "config", "get", "registry", "--no-update-notifier", "--cache=."),
    ("go", "env", "GOPROXY", "GOSUMDB"),
    ("ruby", "-e", "puts Gem.default_sources"),
)
_NAME = re.compile(r"(?:^|://|\s)((?:[a-z0-9-]+\.)+[a-z]+)(?=[/,|\s]|$)")


@cache
def default_registries(path: str, home: str) -> list[list[str]]:
    """Each tool's default hosts. Blocking. The tools run in an empty folder, so no repository can affect them."""
    environ = {"PATH": path, "HOME": home, "GOTOOLCHAIN": "local"}
    with tempfile.TemporaryDirectory() as empty:
        return [_NAME.findall(_output_of(command, environ, empty)) for command in _DEFAULT_HOST_COMMANDS]


@cache
def _of_cargo(path: str, home: str) -> list[str]:
    """cargo names its index only in an error, so it gets an invalid proxy and fails before it connects anywhere."""
    with tempfile.TemporaryDirectory() as empty:
        environ = {"PATH": path, "HOME": home, "CARGO_HOME": empty, "RUSTUP_AUTO_INSTALL": "0"}
        environ |= {"CARGO_HTTP_PROXY": "none://none", "CARGO_NET_RETRY": "0"}
        error = _output_of(("sh", "-c", "cargo search a 2>&1 || true"), environ, empty)
    return re.findall(rf"https?://[^\s`]+/{re.escape(CARGO_SAMPLE)}", error)[:1]


@cache
def _of_gradle(path: str, home: str) -> list[str]:
    """Reads the URLs from the jars of an installed or wrapper-fetched Gradle, since starting Gradle is too slow."""
    program = shutil.which("gradle", path=path)
    libraries = [Path(program).resolve().parents[1] / "lib"] if program else []
    libraries += sorted(Path(home).glob(".gradle/wrapper/dists/*/*/*/lib"), reverse=True)
    found = []
    for pattern, name in _IN_GRADLES_JARS.items():
        for jar in islice((each for library in libraries for each in library.glob(pattern)), 1):
            with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(jar) as archive:
                found += re.findall(rb"https?://[\w.:/-]+", archive.read(name))[:1]
    return [f"{url.decode().rstrip('/')}/{GRADLE_SAMPLE}" for url in found]


BY_MANIFEST = {re.compile(r"(^|/)Cargo\.toml$"): _of_cargo, re.compile(r"\.gradle(\.kts)?$"): _of_gradle}
"""By a tool's manifest, a blocking function that gives the URLs at which to probe its default registries."""


def _output_of(command: tuple[str, ...], environ: dict[str, str], folder: str) -> str:
    try:
        asked = subprocess.run(
            command, env=environ, cwd=folder, input=b"", capture_output=True, timeout=ANSWER_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return asked.stdout.decode(errors="replace")


def probe_urls(settings: str, host: Host) -> list[str]:
    """The URLs to probe, for the registries on this host that the user's own settings name."""
    found = (f"{url.rstrip('/')}/{path}" for path, pattern in _REGISTRIES.items() for url in pattern.findall(settings))
    return [url for url in dict.fromkeys(found) if any(each.covers(host) for each in in_addresses(url))][:MAX_SAMPLES]


def hosts_behind(urls: Sequence[str]) -> list[Host]:
    """The hosts of these URLs, and the download hosts that they point to. It follows no redirect and sends no login."""
    found = (host for url in urls for address in (url, _download_url(url)) for host in _host_of(address))
    return list(dict.fromkeys(found))


def _host_of(address: str) -> list[Host]:
    usual = 443 if address.startswith("https://") else 80
    return [Host(host.name, host.port or usual) for host in in_addresses("/".join(address.split("/")[:3]))]


def _download_url(url: str) -> str:
    """The target of a redirect, or the `dl` of cargo's index. Empty if there is none."""
    with suppress(TimeoutError, httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError):
        # The client's own timeout starts again with each byte.
        return asyncio.run(asyncio.wait_for(_probe(url), REGISTRY_SECONDS))
    return ""


async def _probe(url: str) -> str:
    async with (
        httpx.AsyncClient(verify=ssl.create_default_context(), trust_env=False) as client,
        client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
    ):
        if response.has_redirect_location:
            return urljoin(url, response.headers["location"])
        return str(json.loads(await anext(response.aiter_raw(MAX_BYTES), b""))["dl"])
