"""One HTTP request to a receiver, signed by the Standard Webhooks rules."""

import asyncio
import hmac
import os
import ssl
import time
from base64 import b64encode
from functools import cache

import httpx

from wakeline.contracts.addresses import LOOPBACK_NAMES
from wakeline.event_store.retry import seconds_in_retry_after
from wakeline.gateway.webhooks.schedule import ANSWER_SECONDS, Failure
from wakeline.gateway.webhooks.settings import Webhook


def headers(key: bytes | None, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    unsigned = {"content-type": "application/json", "webhook-id": message_id, "webhook-timestamp": str(timestamp)}
    if key is None:
        return unsigned
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {**unsigned, "webhook-signature": f"v1,{b64encode(signature).decode()}"}


async def post(webhook: Webhook, message_id: str, body: bytes) -> Failure | None:
    """A failure is recorded, so it quotes neither the address nor anything that the receiver wrote."""
    signed = headers(webhook.key, message_id, int(time.time()), body)
    is_remote = webhook.host not in LOOPBACK_NAMES
    try:
        tls = _tls(is_remote, os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))
        async with (
            asyncio.timeout(ANSWER_SECONDS),
            httpx.AsyncClient(timeout=None, trust_env=is_remote, verify=tls) as client,
            client.stream("POST", webhook.url, content=body, headers=signed, follow_redirects=False) as response,
        ):
            return None if response.is_success else _failure_of(response)
    except TimeoutError:
        return Failure(f"no answer in {ANSWER_SECONDS} s")
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError) as error:  # A bad proxy gives any.
        return Failure(f"the request failed ({_cause_of(error)})")


@cache
def _tls(trust_env: bool, *_variables: str | None) -> ssl.SSLContext:
    """Reading the authorities' certificates costs more than a request. The variables are those that httpx reads."""
    return httpx.create_ssl_context(trust_env=trust_env)


def _failure_of(response: httpx.Response) -> Failure:
    status, asked = response.status_code, seconds_in_retry_after(response.headers.get("retry-after", ""))
    return Failure(f"HTTP {status}{', a redirect, which is not followed' * response.is_redirect}", status, asked)


def _cause_of(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    if isinstance(error, ssl.SSLCertVerificationError):
        return error.verify_message
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__
