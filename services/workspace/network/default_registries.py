"""The hosts that the user's package managers fetch from when nothing says otherwise, as each of them tells it."""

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
_IN_GRADLES_JARS = {
    "plugins/gradle-dependency-management-[0-9]*.jar": "org/gradle/api/internal/artifacts/BaseRepositoryFactory.class",
    "gradle-core-api-[0-9]*.jar": "org/gradle/api/artifacts/ArtifactRepositoryContainer.class",
}
"""The first address in each of these classes is that of its plugins, and that of its libraries."""
_OF_PIP = "from pip._internal.models.index import PyPI; print(PyPI.simple_url, PyPI.file_storage_domain)"
_QUESTIONS = (
    ("python3", "-I", "-B", "-c", _OF_PIP),
    ("npm", "config", "get", "registry", "--no-update-notifier", "--cache=."),
    ("go", "env", "GOPROXY", "GOSUMDB"),
    ("ruby", "-e", "puts Gem.default_sources"),
)
_NAME = re.compile(r"(?:^|://|\s)((?:[a-z0-9-]+\.)+[a-z]+)(?=[/,|\s]|$)")


@cache
def default_registries(path: str, home: str) -> list[list[str]]:
    """Blocks. Each is asked in an empty folder, so that no repository has a say."""
    environ = {"PATH": path, "HOME": home, "GOTOOLCHAIN": "local"}
    with tempfile.TemporaryDirectory() as empty:
        return [_NAME.findall(_answer(question, environ, empty)) for question in _QUESTIONS]


@cache
def _of_cargo(path: str, home: str) -> list[str]:
    """It names its index only in an error. With a proxy of no known kind, it fails before it connects to anything."""
    with tempfile.TemporaryDirectory() as empty:
        environ = {"PATH": path, "HOME": home, "CARGO_HOME": empty, "RUSTUP_AUTO_INSTALL": "0"}
        environ |= {"CARGO_HTTP_PROXY": "none://none", "CARGO_NET_RETRY": "0"}
        error = _answer(("sh", "-c", "cargo search a 2>&1 || true"), environ, empty)
    return re.findall(rf"https?://[^\s`]+/{re.escape(CARGO_SAMPLE)}", error)[:1]


@cache
def _of_gradle(path: str, home: str) -> list[str]:
    """Starting it would take longer than a refusal can wait. Most people have only what some wrapper has fetched."""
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
"""Each blocks, and gives the addresses at which its tool's registries say where their downloads are."""


def _answer(question: tuple[str, ...], environ: dict[str, str], folder: str) -> str:
    try:
        asked = subprocess.run(
            question, env=environ, cwd=folder, input=b"", capture_output=True, timeout=ANSWER_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return asked.stdout.decode(errors="replace")


CARGO_SAMPLE = "config.json"
GRADLE_SAMPLE = "org/gradle/toolchains/foojay-resolver/1.0.0/foojay-resolver-1.0.0.pom"
"""A file of a plugin of Gradle's own, which any mirror of its plugins has."""
REGISTRY_SECONDS = 3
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
        return asyncio.run(asyncio.wait_for(_asked(url), REGISTRY_SECONDS))
    return ""


async def _asked(url: str) -> str:
    async with (
        httpx.AsyncClient(verify=ssl.create_default_context(), trust_env=False) as client,
        client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
    ):
        if response.has_redirect_location:
            return urljoin(url, response.headers["location"])
        return str(json.loads(await anext(response.aiter_raw(MAX_BYTES), b""))["dl"])
