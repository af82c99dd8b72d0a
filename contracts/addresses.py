"""The addresses that a token may be sent to."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

LOOPBACK_NAMES = ("127.0.0.1", "::1", "localhost")


def _keeps_a_token_private(url: str) -> str:
    parts = urlsplit(url)
    if not parts.hostname or parts.port == 0 or "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("it must be a plain address, such as https://example.com/api")
    if parts.scheme != "https" and (parts.scheme != "http" or parts.hostname not in LOOPBACK_NAMES):
        raise ValueError("it must start with https://, since a token is sent there")
    return url.rstrip("/")


ServiceAddress = Annotated[str, AfterValidator(_keeps_a_token_private)]
