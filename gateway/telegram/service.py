"""Runs the bot beside a gateway: one loop receives people's messages, and one announces gates and endings."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager

from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import SessionEnded, SessionSuspended
from wakeline.event_store.client import Log
from wakeline.event_store.retry import retry
from wakeline.gateway.client import Client
from wakeline.gateway.telegram import cards
from wakeline.gateway.telegram.bot_api import BotApi, TelegramFailed, TelegramUnavailable
from wakeline.gateway.telegram.conversation import UpdateHandler
from wakeline.gateway.telegram.settings import Telegram
from wakeline.gateway.telegram.topics import ChatTopic, Topics

logger = logging.getLogger(__name__)

ANNOUNCED = (GateOpened.WIRE, SessionSuspended.WIRE, SessionEnded.WIRE)
RETRY_SECONDS = 5


def bot_token(settings: Telegram, environ: Mapping[str, str]) -> str | None:
    """The bot's token, or None while no user is allowed, which turns the bot off."""
    if not settings.allowed_users:
        return None
    token = environ.get("TELEGRAM_BOT_TOKEN", "").strip()
    if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
        raise Refused("setup", "telegram.allowed_users is set, so TELEGRAM_BOT_TOKEN must hold the bot's token")
    return token


@asynccontextmanager
async def serve_telegram(
    settings: Telegram, token: str | None, log: Log, gateway_url: str, gateway_token: str
) -> AsyncIterator[None]:
    if token is None:
        yield
        return
    async with BotApi.connect(settings.api_url, token) as api, Client.connect(gateway_url, gateway_token) as client:
        bot = _Bot(api, client, settings, Topics(log), await log.head())
        loops = [asyncio.create_task(_repeat(step)) for step in (bot.listen, bot.announce)]
        try:
            yield
        finally:
            for loop in loops:
                loop.cancel()
            await asyncio.wait(loops)


class _Bot:
    def __init__(self, api: BotApi, client: Client, settings: Telegram, topics: Topics, after: int) -> None:
        self._api = api
        self._client = client
        self._chats = settings.chats
        self._conversation = UpdateHandler(api, client, settings, topics)
        self._topics = topics
        self._after = after
        self._handled: int | None = None

    async def listen(self) -> None:
        update = await self._api.next_update(self._handled)
        # The next poll confirms it, even if it raises an error. An id is not kept longer, as Telegram's can go back.
        self._handled = update["update_id"] if update else None
        if update:
            await self._conversation.handle_update(update)

    async def announce(self) -> None:
        async with aclosing(self._client.follow(after=self._after, types=ANNOUNCED)) as news:
            async for envelope in news:
                self._after = envelope.seq
                if card := await self._card(envelope):
                    for chat in self._chats:
                        await self._send(await self._topics.topic_of(envelope.session_id, chat), card)

    async def _card(self, envelope: Envelope) -> cards.BotMessage | None:
        session = await self._client.session(envelope.session_id)
        if not isinstance(gate := envelope.event, GateOpened):
            return cards.status(session)
        return await self._conversation.gate_card(session.session_id, gate) if gate in session.gates else None

    async def _send(self, place: ChatTopic, card: cards.BotMessage) -> None:
        def wait(error: Exception, _: int) -> float:
            logger.warning("%s has no message yet: %s", place, error)
            return RETRY_SECONDS

        try:
            await retry(lambda: self._api.send(place, card), on=TelegramUnavailable, wait=wait)
        except TelegramFailed as error:
            logger.warning("%s got no message: %s", place, error)
            if place.topic is not None:
                # The topic may have been closed or deleted.
                await self._send(ChatTopic(place.chat), card)


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await step()
        except Exception:
            # Nothing that Telegram sends, or fails to send, may stop the gateway or silence the bot.
            logger.exception("the Telegram bot goes on after an error")
            await asyncio.sleep(RETRY_SECONDS)
