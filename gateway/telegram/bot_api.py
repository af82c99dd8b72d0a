"""Telegram's Bot API. The token is part of each address, so no error here quotes one."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx

from wakeline.event_store.retry import TryAgain, retry
from wakeline.gateway.telegram.cards import BotMessage, split_message
from wakeline.gateway.telegram.topics import ChatTopic

POLL_SECONDS = 30
TRIES = 4
BACKOFF_SECONDS = 1
UPDATE_TYPES = ("message", "callback_query")


class TelegramFailed(Exception):
    pass


class TelegramUnavailable(TelegramFailed):
    """It did not refuse the request, so the same may work later."""


class BotApi:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http

    @classmethod
    @asynccontextmanager
    async def connect(cls, url: str, token: str) -> AsyncIterator["BotApi"]:
        timeout = httpx.Timeout(POLL_SECONDS + 10, connect=5)
        async with httpx.AsyncClient(base_url=f"{url}/bot{token}/", timeout=timeout) as http:
            yield cls(http)

    async def next_update(self, handled: int | None) -> dict[str, Any] | None:
        """Telegram keeps an update until it is named as `handled`, so a crash loses none."""
        confirmed = {} if handled is None else {"offset": handled + 1}
        updates = await self.call(
            "getUpdates", limit=1, timeout=POLL_SECONDS, allowed_updates=UPDATE_TYPES, **confirmed
        )
        return next(iter(updates), None)

    async def send(self, place: ChatTopic, card: BotMessage) -> int:
        """Gives the id of the last message, which has the buttons."""
        plain = {"chat_id": place.chat, "parse_mode": "HTML", "link_preview_options": {"is_disabled": True}}
        if place.topic is not None:
            plain["message_thread_id"] = place.topic
        *leading, last = split_message(card.text)
        for piece in leading:
            await self.call("sendMessage", **plain, text=piece)
        return int((await self.call("sendMessage", **plain, text=last, **card.markup()))["message_id"])

    async def call(self, method: str, **parameters: Any) -> Any:
        try:
            return await retry(
                lambda: self._post(method, parameters), wait=lambda _, tries: BACKOFF_SECONDS * tries, tries=TRIES
            )
        except TryAgain as error:
            await asyncio.sleep(error.seconds or 0)  # Callers try again too, and must also keep to a rate limit.
            raise TelegramUnavailable(f"Telegram's {method} failed: {error}") from None

    async def _post(self, method: str, parameters: dict[str, Any]) -> Any:
        try:
            response = await self._http.post(method, json=parameters)
            reply = response.json()
        except (httpx.RequestError, ValueError) as error:
            raise TryAgain(f"no answer ({type(error).__name__})") from None
        if reply.get("ok"):
            return reply["result"]
        trouble = f"HTTP {response.status_code}, {reply.get('description')}"
        if response.status_code != 429 and not response.is_server_error:
            raise TelegramFailed(f"Telegram's {method} failed: {trouble}")
        raise TryAgain(trouble, reply.get("parameters", {}).get("retry_after"))
