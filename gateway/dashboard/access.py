"""What a signed-in browser holds. All of it is derived from the token, and none of it gives the token back.

A browser sends a cookie to every port of a host. So the sign-in link names a host of its own under `.localhost`, and a
request that changes anything also needs a key, which the page keeps in storage that only its own port can read.
"""

import hmac
import re
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode, urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response

from wakeline.gateway.tokens import next_hash

DASHBOARD_NAME = re.compile(r"wakeline-[0-9a-f]{12}\.localhost")
"""Matches any token's host name, so that a bookmark from an earlier run gets the signed-out page."""
KEY_HEADER = "Wakeline-Key"
COOKIE_SECONDS = 30 * 24 * 3600
URL_MARKS = "/?&=#%+"


@dataclass(frozen=True)
class BrowserAccess:
    token: str = field(repr=False)

    @property
    def host_name(self) -> str:
        return f"wakeline-{self.derive('host')[:12]}.localhost"

    def link(self, url: str, path: str = "/") -> str:
        """The sign-in link of the gateway that listens on loopback at `url`."""
        return f"http://{self.host_name}:{urlsplit(url).port}{path}?{urlencode({'token': self.token})}"

    def is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given, self.token.encode())

    def has_own_cookie(self, request: HTTPConnection) -> bool:
        return hmac.compare_digest(cookie_of(request).encode(), next_hash(self._own_key(request)).encode())

    def sign_in(self, request: HTTPConnection, token: str) -> Response:
        """`token` is this one or a named one. The key travels in the fragment, which a browser sends to no server."""
        key = self._own_key(request) if self.is_token(token.encode()) else next_hash(token)
        url = request.url.remove_query_params("token").replace(fragment=f"key={key}")
        place = "/" + str(url.replace(scheme="", netloc="")).lstrip("/\\")
        headers = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
        if request.headers.get("sec-fetch-site") == "cross-site":
            # A redirect would still be the other site's request, and so come without the cookie.
            response: Response = HTMLResponse("", headers={**headers, "Refresh": f"0; url={quote(place, URL_MARKS)}"})
        else:
            response = RedirectResponse(place, 303, headers)
        response.set_cookie(
            _cookie_name(request),
            next_hash(key),
            max_age=COOKIE_SECONDS,
            secure=request.url.is_secure,
            httponly=True,
            samesite="strict",
        )
        return response

    def derive(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), "sha256").hexdigest()

    def _own_key(self, request: HTTPConnection) -> str:
        return self.derive(f"key {request.headers['host'].lower()}")


def cookie_of(request: HTTPConnection) -> str:
    return request.cookies.get(_cookie_name(request), "")


def has_key(request: HTTPConnection) -> bool:
    return hmac.compare_digest(next_hash(request.headers.get(KEY_HEADER, "")).encode(), cookie_of(request).encode())


def sign_out(request: HTTPConnection) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(_cookie_name(request))
    return response


def _cookie_name(request: HTTPConnection) -> str:
    """Two gateways on one host must not overwrite each other's."""
    port = request.headers["host"].rpartition(":")[2]
    return f"wakeline_{port}" if port.isdigit() else "wakeline"
