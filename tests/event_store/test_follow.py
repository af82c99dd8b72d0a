import asyncio
from contextlib import aclosing, asynccontextmanager
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.gateway.story import envelopes, note
from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import event_subject
from wakeline.contracts.store import Page
from wakeline.event_store import client
from wakeline.event_store.secrets import Secrets

(SAMPLE,) = envelopes(note("x"))


class Weather:
    """A store that tells the truth in short pages, and a bus that delivers only what the test says."""

    def __init__(self):
        self.stored = []
        self.listener = None
        self.is_down = False

    def append(self, session_id):
        self.stored.append(SAMPLE.model_copy(update={"seq": len(self.stored) + 1, "session_id": session_id}))

    def of(self, session_id, after=0):
        return [each for each in self.stored[after:] if session_id in (None, each.session_id)]

    def deliver(self, back):
        if self.listener and not self.is_down and back <= len(self.stored):
            envelope, (subject, deliver) = self.stored[-back], self.listener
            previous = max((each.seq for each in self.of(envelope.session_id) if each.seq < envelope.seq), default=0)
            if subject in (event_subject(), event_subject(envelope.session_id)):
                deliver(envelope, previous)

    def follow(self, session_id, after):
        return client.Log(self, Secrets([])).follow(session_id=session_id, after=after)

    async def ask(self, request, **_):
        found, limit = self.of(request.session_id, request.after), min(request.limit, 2)
        page = Page(envelopes=found[:limit], head=len(self.stored), more=len(found) > limit, log_id="log")
        await asyncio.sleep(0)
        return page

    @asynccontextmanager
    async def subscribe_to_events(self, subject, deliver):
        self.listener = (subject, deliver)
        yield
        self.listener = None


async def test_a_follower_of_a_log_that_has_gone_back_fails_and_does_not_wait():
    weather = Weather()
    weather.append("a")
    with patch.object(client, "QUIET_SECONDS", 0), pytest.raises(Refused, match="gone back from event 1 to 0"):
        async for _ in weather.follow(None, 0):
            weather.stored.clear()


steps = st.tuples(
    st.lists(st.sampled_from("ab"), max_size=4),
    st.lists(st.integers(1, 6), max_size=6),
    st.sampled_from(["fine", "fine", "down"]),
    st.integers(0, 8),
)


@settings(deadline=None, derandomize=True, max_examples=150)
@given(st.sampled_from([None, "a"]), st.integers(0, 5), st.lists(steps, max_size=12), st.sampled_from([1, 3, 100]))
def test_a_follower_gets_every_event_once_and_in_order_whatever_the_bus_does(session_id, after, story, backlog):
    async def play():
        weather, heard = Weather(), []
        for _ in range(after):
            weather.append("a")

        async def listen():
            async with aclosing(weather.follow(session_id, after)) as following:
                async for envelope in following:
                    heard.append(envelope.seq)

        listening = asyncio.create_task(listen())
        for appended, delivered, bus, turns in story:
            for session in appended:
                weather.append(session)
            weather.is_down = bus == "down"
            for back in delivered:
                weather.deliver(back)
            for _ in range(turns):
                await asyncio.sleep(0)
        for _ in range(50 + 5 * len(weather.stored)):
            await asyncio.sleep(0)

        assert listening.cancel()
        assert heard == [each.seq for each in weather.of(session_id, after)]

    with patch.multiple(client, QUIET_SECONDS=0, BACKLOG=backlog):
        asyncio.run(play())
