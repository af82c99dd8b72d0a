"""JSON calls and WebSockets to a Kubernetes API server. Every method blocks, and may raise `EngineFailed`."""

import time
from collections.abc import Mapping
from contextlib import suppress
from threading import Lock
from typing import Any

import httpx2

# The blocking client of `websockets` cannot read while a write waits, which would stall a runner that is printing.
import websocket

from wakeline.contracts.cuts import error_line
from wakeline.services.kit.proxies import proxy_for
from wakeline.services.workspace.containers.engine import EngineFailed
from wakeline.services.workspace.containers.kubeconfig import Context, Credentials

CALL_SECONDS = 30


class ApiServer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._proxy = _proxy_of(context)
        self._server_name: str | None = context.cluster.get("tls-server-name")
        self._signing_in = Lock()
        self._latest: Credentials | None = None

    def call(self, method: str, path: str, body: object = None, **query: str) -> Any:
        try:
            response = self._send(credentials := self._credentials(), method, path, body, query)
            if response.status_code == httpx2.codes.UNAUTHORIZED:
                response = self._send(self._credentials(refused=credentials), method, path, body, query)
            if not response.is_success:
                raise EngineFailed(f"Kubernetes says: {_message(response)}")
            return response.json()
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
            raise EngineFailed(f"the cluster does not answer: {error_line(error, 300)}") from error

    def open_socket(self, path: str, query: Mapping[str, Any], protocol: str) -> websocket.WebSocket:
        credentials, url = self._credentials(), httpx2.URL(self._context.server + path, params=query)
        options: dict[str, Any] = {"header": credentials.headers, "subprotocols": [protocol], "redirect_limit": 0}
        options["sslopt"] = {"context": credentials.tls, "server_hostname": self._server_name}
        # Given no such list, it would go by the variables, and could take another way than the calls do.
        options["http_no_proxy"] = ["invalid" if self._proxy else "*"]
        if proxy := self._proxy:
            options |= {"http_proxy_host": proxy.host, "http_proxy_port": proxy.port or 80}
            options |= {"http_proxy_auth": (proxy.username, proxy.password)} if proxy.username else {}
        try:
            address = url.copy_with(scheme=url.scheme.replace("http", "ws"))
            opened = websocket.create_connection(str(address), CALL_SECONDS, **options)
        except (websocket.WebSocketException, OSError) as error:
            raise EngineFailed(f"its pod cannot be entered: {error_line(error, 400)}") from error
        opened.settimeout(None)
        return opened

    def _credentials(self, refused: Credentials | None = None) -> Credentials:
        with self._signing_in:
            if self._latest is None or self._latest is refused or self._latest.expires < time.time():
                self._latest = self._context.sign_in()
            return self._latest

    def _send(self, given: Credentials, method: str, path: str, body: object, query: dict[str, str]) -> httpx2.Response:
        extensions = {"sni_hostname": self._server_name} if self._server_name else {}
        transport = httpx2.HTTPTransport(verify=given.tls, proxy=self._proxy)
        with httpx2.Client(headers=given.headers, transport=transport, timeout=CALL_SECONDS) as http:
            return http.request(method, self._context.server + path, json=body, params=query, extensions=extensions)


def _proxy_of(context: Context) -> httpx2.URL | None:
    try:
        server = httpx2.URL(context.server)
        named = context.cluster.get("proxy-url") or proxy_for(server.scheme, server.host, server.port)
        proxy = httpx2.URL(named) if named else None
    except (httpx2.InvalidURL, TypeError) as error:
        raise EngineFailed("the address of the cluster or of its proxy is not a URL") from error
    if proxy and proxy.scheme != "http":
        raise EngineFailed("a pod can be entered only through an http:// proxy; change proxy-url or HTTPS_PROXY")
    return proxy


def _message(response: httpx2.Response) -> str:
    with suppress(ValueError, TypeError, KeyError):
        return error_line(response.json()["message"], 400)
    return f"HTTP {response.status_code} {response.reason_phrase}"
