"""The `[[webhooks]]` tables of the config."""

from base64 import b64decode
from contextlib import suppress
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from wakeline.contracts.addresses import LOOPBACK_NAMES
from wakeline.contracts.base import digest_of
from wakeline.contracts.settings import Section
from wakeline.contracts.webhooks import ID_PREFIX

MessageType = Literal["session.waiting", "session.ended", "batch.waiting", "batch.stopped"]
MAX_WEBHOOKS = 20
SECRET_PREFIX = "whsec_"
SECRET_PATH_CHARS = 24
"""A path this long is taken to hold a token. Masking a shorter one, such as `/api/webhook`, would garble code."""


class Webhook(Section):
    url: str = Field(max_length=2000, repr=False)
    secret: str | None = Field(default=None, repr=False)
    events: tuple[MessageType, ...] = Field(default=get_args(MessageType), min_length=1)

    @field_validator("url")
    @classmethod
    def _is_private_address(cls, url: str) -> str:
        """No error quotes any of it, as it may be a secret."""
        with suppress(ValueError):
            parts = urlsplit(url)
            is_private = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK_NAMES)
            if is_private and parts.hostname and parts.port != 0 and url.isprintable() and " " not in url:
                return url
        raise ValueError("it must be an https:// address, or an http:// one on this machine")

    @field_validator("secret")
    @classmethod
    def _holds_a_key(cls, secret: str | None) -> str | None:
        with suppress(ValueError):
            if secret is None or 24 <= len(_key_in(secret)) <= 64:
                return secret
        raise ValueError("it must be whsec_ and then 24 to 64 bytes in base64, as from `openssl rand -base64 32`")

    @property
    def id(self) -> str:
        """What its events are recorded under. Another address is another receiver."""
        return f"{ID_PREFIX}{digest_of(self.url.encode())[:10]}"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def key(self) -> bytes | None:
        return _key_in(self.secret) if self.secret else None

    @property
    def secrets(self) -> list[str]:
        parts = urlsplit(self.url)
        path = f"{parts.path.lstrip('/')}?{parts.query}".removesuffix("?")
        tokens = [path] if len(path) >= SECRET_PATH_CHARS else []
        address = [self.url.partition("#")[0]] if tokens or self.host not in LOOPBACK_NAMES else []
        return [*address, *tokens, *filter(None, [parts.password, (self.secret or "").removeprefix(SECRET_PREFIX)])]


def _key_in(secret: str) -> bytes:
    encoded = secret.removeprefix(SECRET_PREFIX)
    return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _are_distinct(webhooks: tuple[Webhook, ...]) -> tuple[Webhook, ...]:
    if len({each.url for each in webhooks}) < len(webhooks):
        raise ValueError("two of them have the same url")
    return webhooks


Webhooks = Annotated[tuple[Webhook, ...], Field(max_length=MAX_WEBHOOKS), AfterValidator(_are_distinct)]
