"""Telegram's forum topics: which one a message is in, and which one each session reports to."""

from typing import Any, NamedTuple

from wakeline.contracts.telegram import TelegramTopicChosen
from wakeline.event_store.client import Log
from wakeline.gateway.rest.idempotency import session_id_of
from wakeline.gateway.views import sessions

SOURCE = "gateway"
MAX_EXPECTED = 100
"""Bounds the topics noted by `expect`. A question about the status starts no session, so its note is never used."""


class ChatTopic(NamedTuple):
    chat: int
    topic: int | None = None
    """None for General, and in a chat that has no topics."""


def topic_of(message: dict[str, Any]) -> ChatTopic:
    """A reply outside a topic has a `message_thread_id` too, but Telegram refuses a message that is sent to it."""
    topic = message.get("message_thread_id") if message.get("is_topic_message") else None
    return ChatTopic(message.get("chat", {}).get("id", 0), topic)


def replied_to(message: dict[str, Any]) -> int | None:
    """In a topic, a message that is no reply comes as a reply to the topic's creation."""
    earlier = message.get("reply_to_message", {})
    return None if "forum_topic_created" in earlier else earlier.get("message_id")


def is_about_a_topic(message: dict[str, Any]) -> bool:
    """Telegram writes these itself, in the name of whoever creates, renames, closes or hides one."""
    return any("forum_topic_" in field for field in message)


class Topics:
    """Each session's topic is recorded in the log, so it outlasts a restart."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._expected: dict[tuple[str, int], ChatTopic] = {}

    def expect(self, key: str, place: ChatTopic) -> None:
        """Note the topic before a session is started, since its first gate can open before `choose` is called."""
        self._expected[session_id_of(key), place.chat] = place
        if len(self._expected) > MAX_EXPECTED:
            del self._expected[next(iter(self._expected))]

    async def choose(self, session_id: str, place: ChatTopic) -> None:
        if await self._recorded(session_id, place.chat) != place:
            await self._log.append(session_id, SOURCE, [TelegramTopicChosen(chat=place.chat, topic=place.topic)])
        self._expected.pop((session_id, place.chat), None)

    async def topic_of(self, session_id: str, chat: int) -> ChatTopic:
        return self._expected.get((session_id, chat)) or await self._recorded(session_id, chat)

    async def _recorded(self, session_id: str, chat: int) -> ChatTopic:
        chosen = self._log.read(session_id=session_id, types=[TelegramTopicChosen.WIRE])
        events = [each.event async for each in chosen]
        topics = [event.topic for event in events if isinstance(event, TelegramTopicChosen) and event.chat == chat]
        if topics:
            return ChatTopic(chat, topics[-1])
        parent = (await sessions.summary(self._log, session_id)).parent_id
        return await self._recorded(parent, chat) if parent else ChatTopic(chat)
