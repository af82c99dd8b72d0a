"""A sandbox's only way out: an HTTP proxy on the host, which connects to allowed hosts and to no others."""

import asyncio
import re
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from typing import NamedTuple

from wakeline.contracts.network import ConnectionResult
from wakeline.services.workspace.network import hosts
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.sandboxes.sandbox import Sandbox

PORT = 31280
"""The proxy's port inside the sandbox."""
VARIABLES = {
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{PORT}"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1,::1,0.0.0.0"),
}
CONNECT_SECONDS = 30
MAX_CONNECTIONS = 200
MAX_REFUSALS = 100
MAX_ADDRESSES = 4
_TUNNEL = re.compile(r"CONNECT (?P<host>\S+) HTTP/1\.[01]")
_PLAIN = re.compile(r"(?P<method>[A-Z]+) http://(?P<host>[^/?\s]+)/?(?P<path>\S*) (?P<version>HTTP/1\.[01])")
_NOT_PASSED_ON = re.compile(r"(?i)(host|connection|keep-alive|proxy-[\w-]+):")

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter
Count = Callable[[Host | None, ConnectionResult], None]
"""Is told of each connection once. The host is None if the request was not read."""


def uncounted(*_: object) -> None:
    """For a sandbox outside any session, which has no log."""


class _Request(NamedTuple):
    host: Host
    head: bytes | None
    """The request line and headers to send to the host. None for a CONNECT tunnel."""


class ProxyError(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.reason = reason
        body = f"Wakeline's sandbox: {reason}\n"
        self.response = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()


class Proxy:
    def __init__(
        self,
        allowed: Callable[[], Sequence[str]],
        count: Count,
        registry_of: Callable[[Host], Sequence[Host]] = lambda _: (),
    ) -> None:
        """`registry_of` gives all the hosts of a host's registry, or none for a name an agent chose. It may block."""
        self.allowed = allowed
        self._count = count
        self._registry_of = cache(registry_of)
        self.was_used = False
        self._refused: dict[Host, str] = {}
        self._connections: set[asyncio.Task[None]] = set()

    async def attach(self, sandbox: Sandbox, loopback: Iterable[Host]) -> None:
        """Listens on the proxy's port in the sandbox, and forwards the port of each `loopback` host."""
        for port, host in {**{host.port or 0: host for host in loopback}, PORT: None}.items():
            await sandbox.listen(port, partial(self._accept, tunnel_to=host))

    def close(self) -> None:
        for connection in self._connections:
            connection.cancel()

    def take_refusals(self) -> dict[Host, str]:
        """The hosts that were refused since the last call, each with the reason."""
        refused, self._refused = self._refused, {}
        return refused

    def _accept(self, client: socket.socket, tunnel_to: Host | None) -> None:
        """Accepts a connection. With `tunnel_to`, it came to a forwarded port and goes straight to that host."""
        self.was_used = True
        if len(self._connections) >= MAX_CONNECTIONS:
            self._count(tunnel_to, "refused")
            client.close()
            return
        connection = asyncio.create_task(self._serve(client, tunnel_to))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)

    async def _serve(self, client: socket.socket, tunnel_to: Host | None) -> None:
        reader, writer = await asyncio.open_connection(sock=client)
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            try:
                request = _Request(tunnel_to, b"") if tunnel_to else await self._read_request(reader)
                far_reader, far_writer = await self.connect(request.host)
            except ProxyError as error:
                writer.write(error.response)
                return
            try:
                if request.head is None:
                    writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
                else:
                    far_writer.write(request.head)
                await asyncio.gather(_relay(reader, far_writer), _relay(far_reader, writer))
            finally:
                far_writer.close()

    async def _read_request(self, reader: Reader) -> _Request:
        try:
            return _parse(await reader.readuntil(b"\r\n\r\n"))
        except (ProxyError, asyncio.LimitOverrunError):
            self._count(None, "refused")
            raise

    async def connect(self, host: Host) -> tuple[Reader, Writer]:
        """Connects if the host is allowed. The name is resolved only once, which defeats DNS rebinding."""
        allowed = self.allowed()
        if not hosts.is_allowed(host, allowed):
            self._count(host, "refused")
            await self._refuse_unlisted(host)
            raise ProxyError("403 Forbidden", f"{host} is not on the allow-list.")
        result: ConnectionResult = "unreachable"
        try:
            if not (addresses := await _look_up(host)):
                raise ProxyError("502 Bad Gateway", f"{host} cannot be looked up.")
            if not (usable := [address for address in addresses if hosts.may_lead_to(host, address, allowed)]):
                result = "refused"
                raise ProxyError("403 Forbidden", self._refuse_private(host, addresses))
            for address in usable:
                with suppress(OSError):
                    streams = await asyncio.wait_for(asyncio.open_connection(address, host.port), CONNECT_SECONDS)
                    result = "reached"
                    return streams
            raise ProxyError("502 Bad Gateway", f"{host} does not answer.")
        finally:
            self._count(host, result)

    async def _refuse_unlisted(self, host: Host) -> None:
        """Records the refusal. A DNS look-up can leak data, so only the names of known registries are resolved."""
        self._refuse(host, f"{host} is not on the allow-list.")
        for each in await asyncio.to_thread(self._registry_of, host):
            self._refuse(each, f"{each} is not on the allow-list.")
            addresses = [] if each.address or each.is_local else await _look_up(each)
            if addresses and not any(hosts.may_lead_to(each, address, self.allowed()) for address in addresses):
                self._refuse_private(each, addresses)

    def _refuse_private(self, host: Host, addresses: Sequence[str]) -> str:
        """Records each private address, since their order may change, and returns the reason for the first."""
        needed = [Host(address, host.port, behind=host.name) for address in addresses[:MAX_ADDRESSES]]
        reasons = [f"{host} leads to the private address {each}, which is not on the allow-list." for each in needed]
        for each, reason in zip(needed, reasons, strict=True):
            self._refuse(each, reason)
        return reasons[0]

    def _refuse(self, host: Host, reason: str) -> None:
        if len(self._refused) < MAX_REFUSALS:
            self._refused[host] = reason


async def _look_up(host: Host) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(each[4][0]) for each in found))


def _parse(head: bytes) -> _Request:
    first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    found = _TUNNEL.fullmatch(first) or _PLAIN.fullmatch(first)
    host = Host.parse(found["host"]) if found else None
    if found is None or host is None or "*" in host.name:
        raise ProxyError("400 Bad Request", "the proxy takes only CONNECT and http:// requests.")
    if found.re is _TUNNEL:
        return _Request(Host(host.name, host.port or 443), None)
    # The connection ends with this request, because the client's next one may be for another host.
    lines = [f"{found['method']} /{found['path']} {found['version']}", f"Host: {found['host']}", "Connection: close"]
    lines += [header for header in headers if not _NOT_PASSED_ON.match(header)]
    return _Request(Host(host.name, host.port or 80), "\r\n".join([*lines, "", ""]).encode("latin-1"))


async def _relay(source: Reader, sink: Writer) -> None:
    while chunk := await source.read(65536):
        sink.write(chunk)
        await sink.drain()
    sink.write_eof()
