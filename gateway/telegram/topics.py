"""The topic of a chat that each session belongs to. It is kept in the log, so it outlasts a restart."""

from wakeline.contracts.telegram import TelegramTopicChosen
from wakeline.event_store.client import Log
from wakeline.gateway.rest.idempotency import session_id_of
from wakeline.gateway.telegram.places import Place
from wakeline.gateway.views import sessions

SOURCE = "gateway"
MAX_EXPECTED = 100
"""A question about the status starts no session, so nothing else would remove what was expected of it."""


class Topics:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._expected: dict[tuple[str, int], Place] = {}

    def expect(self, key: str, place: Place) -> None:
        """A new session can have news before the request that starts it is answered, and before `choose`."""
        self._expected[session_id_of(key), place.chat] = place
        if len(self._expected) > MAX_EXPECTED:
            del self._expected[next(iter(self._expected))]

    async def choose(self, session_id: str, place: Place) -> None:
        if await self._recorded(session_id, place.chat) != place:
            await self._log.append(session_id, SOURCE, [TelegramTopicChosen(chat=place.chat, topic=place.topic)])
        self._expected.pop((session_id, place.chat), None)

    async def place_of(self, session_id: str, chat: int) -> Place:
        return self._expected.get((session_id, chat)) or await self._recorded(session_id, chat)

    async def _recorded(self, session_id: str, chat: int) -> Place:
        chosen = self._log.read(session_id=session_id, types=[TelegramTopicChosen.WIRE])
        events = [each.event async for each in chosen]
        topics = [event.topic for event in events if isinstance(event, TelegramTopicChosen) and event.chat == chat]
        if topics:
            return Place(chat, topics[-1])
        parent = (await sessions.summary(self._log, session_id)).parent_id
        return await self._recorded(parent, chat) if parent else Place(chat)
