"""GitHub's API: its paging, rate limits, redirects and errors. The token goes to the configured address alone."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx

from wakeline.contracts.base import Refused
from wakeline.contracts.github import GitHubAccess
from wakeline.event_store.retry import TryAgain, retry

TRIES = 4
PER_PAGE = 100
MAX_PAGES = 30
MAX_WAIT_SECONDS = 60
BACKOFF_SECONDS = 0.5
DOWNLOAD_SECONDS = 120
REMEMBERED_REPLIES = 1000
TIMEOUT = httpx.Timeout(20, connect=5)


class GitHubApi:
    def __init__(self, http: httpx.AsyncClient, api_url: str) -> None:
        self._http = http
        self._root = httpx.URL(f"{api_url}/")
        # An Enterprise Server has it beside its REST API, at /api/graphql.
        self._graphql = httpx.URL(f"{api_url.removesuffix('/v3')}/graphql")
        self._replies: OrderedDict[httpx.URL, httpx.Response] = OrderedDict()
        self._quiet_until = 0.0

    @classmethod
    @asynccontextmanager
    async def connect(cls, access: GitHubAccess) -> AsyncIterator["GitHubApi"]:
        headers = {
            "Accept": "application/vnd.github+json",
            "User-Agent": "wakeline",
            "X-GitHub-Api-Version": "2022-11-28",
            **({"Authorization": f"Bearer {access.token}"} if access.token else {}),
        }
        async with httpx.AsyncClient(headers=headers, timeout=TIMEOUT) as http:
            yield cls(http, access.api_url)

    async def call(self, method: str, path: str, **body: Any) -> Any:
        return _json(await self._send(method, self._root.join(path), body or None))

    async def find(self, path: str, *, absent: str) -> Any | None:
        """None for a 404 that has the words `absent`."""
        response = await self._send("GET", self._root.join(path), None, until=httpx.codes.NOT_FOUND)
        if response.is_success:
            return _json(response)
        if absent not in response.text:
            raise Refused("github", _explain(response))
        return None

    async def query(self, query: str, **variables: Any) -> Any:
        """GraphQL, which reports its errors and its rate limit with status 200."""
        response = await self._send("POST", self._graphql, {"query": query, "variables": variables})
        if errors := _json(response).get("errors"):
            self._quiet_until = time.time() + (_rate_limit_wait(response) or 0)
            raise Refused("github", f"GitHub refused a query: {' '.join(errors[0]['message'].split())[:300]}")
        return _json(response)["data"]

    async def every(self, path: str, *, under: str | None = None, **query: str) -> list[Any]:
        """All pages of a list. `under` is its key, where the reply is an object."""
        url = self._root.join(path).copy_with(params={**query, "per_page": PER_PAGE})
        items: list[Any] = []
        for _ in range(MAX_PAGES):
            response = await self._send("GET", url, None)
            items += _json(response)[under] if under else _json(response)
            if "next" not in response.links:
                return items
            url = response.url.join(response.links["next"]["url"])
        raise Refused("too_large", f"GitHub has more than {MAX_PAGES} pages of {path}, which is the limit")

    async def download(self, path: str, limit: int) -> bytes:
        """A file that GitHub keeps elsewhere. Its link is signed, so it needs no token, and no error quotes it."""
        response = await self._send("GET", self._root.join(path), None, until=httpx.codes.FOUND)
        if not response.has_redirect_location:
            raise Refused("github", f"GitHub gave no link for {path}")
        link = response.url.join(response.headers["Location"])
        if link.scheme not in ("https", self._root.scheme):
            raise Refused("github", f"GitHub's link to {link.host} is not https")
        try:
            async with asyncio.timeout(DOWNLOAD_SECONDS):
                return await _without_token(link, limit)
        except (httpx.RequestError, TimeoutError) as error:
            raise Refused("github", f"{link.host} does not answer ({type(error).__name__})") from None

    async def _send(
        self, method: str, url: httpx.URL, body: dict[str, Any] | None, *, until: int | None = None
    ) -> httpx.Response:
        """A POST that may have arrived is not sent again, since it could make a second issue.

        A reply with the status `until` is given back as a success is.
        """

        def failure(trouble: str) -> Exception:
            return Refused("github", trouble) if method == "POST" else TryAgain(trouble)

        async def send() -> httpx.Response:
            nonlocal url
            if (url.scheme, url.netloc) != (self._root.scheme, self._root.netloc):
                raise Refused("github", f"GitHub pointed to {url.netloc.decode()}, which is not github.api_url")
            try:
                response = await self._request(method, url, body)
            except httpx.RequestError as error:
                raise failure(f"GitHub does not answer at {url.netloc.decode()} ({type(error).__name__})") from None
            if response.is_success or response.status_code == until:
                return response
            if response.has_redirect_location:
                url = url.join(response.headers["Location"])
                raise TryAgain(_explain(response), 0)
            raise failure(_explain(response)) if response.is_server_error else self._client_error(response)

        if (wait := self._quiet_until - time.time()) > 0:
            raise _used_up(wait)
        try:
            return await retry(send, wait=lambda _, tries: BACKOFF_SECONDS * tries, tries=TRIES)
        except TryAgain as error:
            raise Refused("github", str(error)) from None

    async def _request(self, method: str, url: httpx.URL, body: dict[str, Any] | None) -> httpx.Response:
        """A GET that is repeated is conditional, since the answer that nothing changed is free of the rate limit."""
        if method != "GET":
            return await self._http.request(method, url, json=body)
        known = self._replies.pop(url, None)
        response = await self._http.get(url, headers={"If-None-Match": known.headers["ETag"]} if known else None)
        if known and response.status_code == httpx.codes.NOT_MODIFIED:
            response = known
        # An ETag is of one page. A full last page stays the same when a next one begins, and only its links change.
        if response.is_success and "ETag" in response.headers and not _may_gain_a_page(response):
            self._replies[url] = response
            if len(self._replies) > REMEMBERED_REPLIES:
                self._replies.popitem(last=False)
        return response

    def _client_error(self, response: httpx.Response) -> Exception:
        if response.status_code not in (403, 429) or (wait := _rate_limit_wait(response)) is None:
            return Refused("github", _explain(response))
        if wait <= MAX_WAIT_SECONDS:
            return TryAgain(_explain(response), wait)
        self._quiet_until = time.time() + wait
        return _used_up(wait)


def _may_gain_a_page(response: httpx.Response) -> bool:
    return "next" not in response.links and isinstance(page := _json(response), list) and len(page) >= PER_PAGE


def _used_up(wait: float) -> Refused:
    return Refused("github", f"GitHub's rate limit is used up for the next {wait:.0f} seconds")


async def _without_token(link: httpx.URL, limit: int) -> bytes:
    async with httpx.AsyncClient(timeout=TIMEOUT) as http, http.stream("GET", link) as response:
        if not response.is_success:
            raise Refused("github", f"{link.host} gave HTTP {response.status_code}")
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > limit:
                raise Refused("too_large", f"it is over the limit of {limit:,} bytes")
        return bytes(content)


def _rate_limit_wait(response: httpx.Response) -> float | None:
    headers = response.headers
    if headers.get("Retry-After", "").isdecimal():
        return int(headers["Retry-After"])
    if headers.get("X-RateLimit-Remaining") == "0" and headers.get("X-RateLimit-Reset", "").isdecimal():
        return max(int(headers["X-RateLimit-Reset"]) - time.time(), 0) + 1
    return MAX_WAIT_SECONDS if response.status_code == 429 or "rate limit" in response.text else None


def _explain(response: httpx.Response) -> str:
    try:
        problem = response.json()
        details = [each.get("message") if isinstance(each, dict) else each for each in problem.get("errors", ())]
        reason = ": ".join(filter(None, [problem["message"], *details]))
    except (ValueError, KeyError, AttributeError):
        reason = response.reason_phrase
    hint = "; check the address, and what GITHUB_TOKEN may see" if response.status_code in (401, 404) else ""
    if response.status_code == 403 and (needed := response.headers.get("X-Accepted-GitHub-Permissions")):
        hint = f"; that takes the permission {needed[:100]}"
    return f"GitHub gave HTTP {response.status_code} for {response.url.path}: {' '.join(reason.split())[:300]}{hint}"


def _json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError as error:
        raise Refused("github", f"{response.url.host} did not answer as GitHub would; check github.api_url") from error
