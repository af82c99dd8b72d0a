"""Gets one page. Every connection is made by the proxy, so each redirect meets the allow-list and its guards."""

import asyncio
import re
import ssl
import zlib
from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from email.message import Message
from functools import cache

import h11
import httpx

from wakeline.contracts.cuts import error_line
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.network.proxy import Proxy, ProxyError, Reader

MAX_BYTES = 5_000_000
MAX_REDIRECTS = 10
SECONDS = 20
_PORTS = {"http": 80, "https": 443}
_REDIRECTS = (301, 302, 303, 307, 308)
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_HEADERS = {"User-Agent": "Wakeline", "Accept": "text/html, text/*, */*;q=0.5", "Accept-Encoding": "gzip"}
# Servers call a TypeScript file video/mp2t.
_NOT_A_PAGE = re.compile(r"image/(?!svg)|audio/|font/|video/(?!mp2t)|application/(pdf|g?zip|wasm)$|text/event-stream")
_TOO_LARGE = f"it has over {MAX_BYTES // 10**6} MB"


class DownloadError(Exception):
    """The model reads the reason."""


@dataclass(frozen=True)
class Page:
    url: str
    """Where the last redirect led."""
    status: int
    media_type: str
    """Empty if the server named none."""
    charset: str | None
    location: str | None = None
    content: bytes = b""


async def download(address: str, proxy: Proxy) -> Page:
    try:
        url = httpx.URL(address.strip())
        async with asyncio.timeout(SECONDS):
            for _ in range(MAX_REDIRECTS + 1):
                if (page := await _get(url, proxy)).location is None:
                    return page
                url = url.join(page.location)
    except TimeoutError:
        raise DownloadError(f"it did not end within {SECONDS} s") from None
    except ProxyError as error:
        raise DownloadError(error.reason.rstrip(".")) from error
    except ssl.SSLCertVerificationError as error:
        raise DownloadError(f"its certificate is not trusted ({error.verify_message})") from error
    except (httpx.InvalidURL, ValueError) as error:
        raise DownloadError(f"the address is not valid ({error_line(error, 200)})") from error
    except (OSError, h11.ProtocolError, zlib.error) as error:
        raise DownloadError(f"the answer is broken ({error_line(str(error) or type(error).__name__, 200)})") from error
    raise DownloadError(f"it redirects more than {MAX_REDIRECTS} times")


async def _get(url: httpx.URL, proxy: Proxy) -> Page:
    host = _host_of(url)
    reader, writer = await proxy.connect(host)
    with ExitStack() as stack:
        # Closing TLS in good order would wait for a server that never stops.
        stack.callback(lambda: writer.transport.abort())
        if url.scheme == "https":
            await writer.start_tls(await asyncio.to_thread(_tls), server_hostname=host.name)
        client = h11.Connection(h11.CLIENT)
        headers = [("Host", url.netloc.decode()), ("Connection", "close"), *_HEADERS.items()]
        writer.write(client.send(h11.Request(method="GET", target=url.raw_path, headers=headers)) or b"")
        while not isinstance(response := await _next_event(client, reader), h11.Response):
            pass
        given = httpx.Headers(list(response.headers))
        page = _described(url, response.status_code, given)
        if page.location is not None:
            return page
        if _NOT_A_PAGE.match(page.media_type):
            raise DownloadError(f"it is {error_line(page.media_type, 100)}, which is not a page of text")
        if int(given.get("content-length", 0)) > MAX_BYTES:
            raise DownloadError(_TOO_LARGE)
        return replace(page, content=await _decoded(_chunks(client, reader), given.get("content-encoding", "").lower()))


def _host_of(url: httpx.URL) -> Host:
    host = Host.parse(url.netloc.decode())
    if url.scheme not in _PORTS or host is None or "*" in host.name:
        raise DownloadError(f"{error_line(url, 200)!r} is not an http:// or https:// address")
    if url.userinfo:
        raise DownloadError("an address may not hold a login")
    return Host(host.name, host.port or _PORTS[url.scheme])


@cache
def _tls() -> ssl.SSLContext:
    """Trusts the system's authorities too, as a command does."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context


def _described(url: httpx.URL, status: int, headers: httpx.Headers) -> Page:
    parsed = Message()
    parsed["content-type"] = headers.get("content-type", "")
    media_type = parsed.get_content_type() if "content-type" in headers else ""
    location = headers.get("location") if status in _REDIRECTS else None
    return Page(str(url), status, media_type, parsed.get_content_charset(), location)


async def _next_event(client: h11.Connection, reader: Reader) -> object:
    while (event := client.next_event()) is h11.NEED_DATA:
        if not (received := await reader.read(2**16)) and client.their_state is h11.SEND_RESPONSE:
            raise DownloadError("the server closed the connection without an answer")
        client.receive_data(received)
    if event is h11.PAUSED:
        raise DownloadError("the server changed to another protocol")
    return event


async def _chunks(client: h11.Connection, reader: Reader) -> AsyncIterator[bytes]:
    size = 0
    while isinstance(event := await _next_event(client, reader), h11.Data):
        if (size := size + len(event.data)) > MAX_BYTES:
            raise DownloadError(_TOO_LARGE)
        yield bytes(event.data)


async def _decoded(chunks: AsyncIterator[bytes], encoding: str) -> bytes:
    """Unpacks as it reads, so that a small answer cannot grow to fill the memory."""
    if encoding in ("", "identity"):
        return b"".join([chunk async for chunk in chunks])
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise DownloadError(f"it is packed with {error_line(encoding, 50)}, which was not asked for")
    content, member = bytearray(), None
    async for chunk in chunks:
        rest = chunk
        while rest:
            member = member if member and not member.eof else zlib.decompressobj(_GZIP_OR_ZLIB)
            content += member.decompress(rest, MAX_BYTES + 1 - len(content))
            if len(content) > MAX_BYTES:
                raise DownloadError(_TOO_LARGE)
            rest = member.unused_data
    if member and not member.eof:
        raise DownloadError("the answer breaks off")
    return bytes(content)
