import asyncio

import pytest

from tests.gateway.exchange.samples import OPENING
from tests.gateway.story import TOKEN as GATEWAY_TOKEN
from tests.gateway.story import gate, started
from tests.support.stand_ins import standing_in
from tests.support.telegram import TOKEN, Telegram, refusal
from tests.support.waiting import eventually
from wakeline.contracts.base import Refused
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.session import SessionForked, SessionStarted
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.rest.idempotency import session_id_of
from wakeline.gateway.telegram import bot_api, service, settings
from wakeline.gateway.telegram.bot_api import BotApi, TelegramFailed
from wakeline.gateway.telegram.cards import BotMessage, Button
from wakeline.gateway.telegram.service import bot_token
from wakeline.gateway.telegram.topics import ChatTopic, Topics


@pytest.fixture
def telegram():
    with standing_in(Telegram()) as telegram:
        yield telegram


async def test_a_long_message_arrives_whole_through_a_rate_limit_with_its_buttons_last(telegram):
    text = "<b>&amp;</pre>\n" * 600 + "x" + "😀" * 5000
    telegram.faults = [refusal(429, "Too Many Requests", retry_after=0)]
    async with BotApi.connect(telegram.url, TOKEN) as bot:
        await bot.send(ChatTopic(1), BotMessage(text, (Button("stop", "s1"),)))

    assert "".join(message["text"] for message in telegram.sent) == text
    assert [message for message in telegram.sent if "reply_markup" in message] == telegram.sent[-1:]


async def test_a_gate_that_opens_while_telegram_is_down_is_sent_when_it_is_back(telegram, log, url, monkeypatch):
    monkeypatch.setattr(bot_api, "BACKOFF_SECONDS", 0)
    monkeypatch.setattr(bot_api, "POLL_SECONDS", 1)
    monkeypatch.setattr(service, "RETRY_SECONDS", 0)
    telegram.faults = [refusal(502, "Bad Gateway")] * (bot_api.TRIES + 1)
    allowed = settings.Telegram(allowed_users=[1], api_url=telegram.url)

    async with service.serve_telegram(allowed, TOKEN, log, url, GATEWAY_TOKEN):
        await log.append("s1", "test", [started(), gate("plan1", title="The plan")])
        await eventually(lambda: telegram.sent)

    assert [message["text"] for message in telegram.sent] == ["Session s1: The plan"]


async def test_an_update_comes_again_after_a_crash_but_not_after_an_error(telegram, log, url, monkeypatch):
    heard = []

    async def handle_update(_, update):
        heard.append(update["message"]["text"])
        if len(heard) == 1:
            await asyncio.Future()
        raise ValueError("It cannot be handled.")

    monkeypatch.setattr(service.UpdateHandler, "handle_update", handle_update)
    monkeypatch.setattr(bot_api, "POLL_SECONDS", 1)
    monkeypatch.setattr(service, "RETRY_SECONDS", 0)
    allowed = settings.Telegram(allowed_users=[1], api_url=telegram.url)
    telegram.say(1, "first")
    telegram.say(1, "second")

    for is_over in (lambda: heard, lambda: not telegram.updates):
        async with service.serve_telegram(allowed, TOKEN, log, url, GATEWAY_TOKEN):
            await eventually(is_over)

    assert heard == ["first", "first", "second"]


async def test_a_wrong_token_is_tried_once_and_not_quoted(telegram):
    async with BotApi.connect(telegram.url, "1:wrong") as bot:
        with pytest.raises(TelegramFailed, match=r"^Telegram's getUpdates failed: HTTP 401, Unauthorized$"):
            await bot.next_update(None)
    assert len(telegram.requests) == 1


def test_only_listed_users_are_admitted_and_only_in_private_or_in_a_listed_group():
    listed = settings.Telegram(allowed_users=[1], group_chats=[-5])

    assert [(u, c) for u in (1, 2) for c in (1, 2, -5, -6) if listed.admits(u, c)] == [(1, 1), (1, -5)]
    assert not settings.Telegram().admits(1, 1)


def test_the_bot_is_off_with_an_empty_list_and_its_token_is_a_secret():
    environ = {"TELEGRAM_BOT_TOKEN": TOKEN}

    assert bot_token(settings.Telegram(), environ) is None
    assert Secrets.from_environment(environ).mask(f"/bot{TOKEN}/getMe") == "/bot[secret]/getMe"
    with pytest.raises(Refused, match="TELEGRAM_BOT_TOKEN"):
        bot_token(settings.Telegram(allowed_users=[1]), {})


async def test_a_session_has_its_topic_before_it_is_stored_and_a_fork_inherits_it_in_that_chat_alone(log):
    topics, session = Topics(log), session_id_of("key")
    topics.expect("key", ChatTopic(-5, 7))
    assert await topics.topic_of(session, -5) == ChatTopic(-5, 7)

    await log.append(session, "test", [SessionStarted(**OPENING, commands=Commands())])
    await topics.choose(session, ChatTopic(-5, 7))
    (started, _) = await log.history(session)
    await log.append("fork", "test", [SessionForked(**OPENING, parent_id=session, at_id=started.id)])
    assert [await Topics(log).topic_of("fork", chat) for chat in (-5, 1)] == [ChatTopic(-5, 7), ChatTopic(1)]

    await topics.choose("fork", ChatTopic(-5))
    assert [await topics.topic_of(each, -5) for each in (session, "fork")] == [ChatTopic(-5, 7), ChatTopic(-5)]
