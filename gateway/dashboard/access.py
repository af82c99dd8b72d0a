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

    def has_cookie(self, request: HTTPConnection) -> bool:
        return self._matches(request.cookies.get(_cookie_name(request), ""), "cookie", request)

    def has_key(self, request: HTTPConnection) -> bool:
        return self._matches(request.headers.get(KEY_HEADER, ""), "key", request)

    def sign_in(self, request: HTTPConnection) -> Response:
        """The key travels in the fragment, which a browser sends to no server."""
        url = request.url.remove_query_params("token").replace(fragment=f"key={self._secret('key', request)}")
        place = "/" + str(url.replace(scheme="", netloc="")).lstrip("/\\")
        headers = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
        if request.headers.get("sec-fetch-site") == "cross-site":
            # A redirect would still be the other site's request, and so come without the cookie.
            response: Response = HTMLResponse("", headers={**headers, "Refresh": f"0; url={quote(place, URL_MARKS)}"})
        else:
            response = RedirectResponse(place, 303, headers)
        response.set_cookie(
            _cookie_name(request),
            self._secret("cookie", request),
            max_age=COOKIE_SECONDS,
            secure=request.url.is_secure,
            httponly=True,
            samesite="strict",
        )
        return response

    def derive(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), "sha256").hexdigest()

    def _secret(self, purpose: str, request: HTTPConnection) -> str:
        return self.derive(f"{purpose} {request.headers['host'].lower()}")

    def _matches(self, given: str, purpose: str, request: HTTPConnection) -> bool:
        return hmac.compare_digest(given.encode(), self._secret(purpose, request).encode())


def _cookie_name(request: HTTPConnection) -> str:
    """Two gateways on one host must not overwrite each other's."""
    port = request.headers["host"].rpartition(":")[2]
    return f"wakeline_{port}" if port.isdigit() else "wakeline"
