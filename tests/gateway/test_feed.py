import asyncio
import json
import socket
from contextlib import aclosing
from urllib.parse import quote

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from tests.gateway.story import TOKEN, created, envelopes, note
from tests.support.waiting import eventually
from wakeline.contracts.base import Unavailable
from wakeline.contracts.gateway import API, FEED, TOO_SLOW, Dropped, FeedQuery
from wakeline.contracts.store import Page
from wakeline.gateway.feed import FeedLimits, Hub
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway

SAMPLES = envelopes(note("x"), created("T1"))


class MemoryLog:
    """Takes a turn of the event loop for everything, and gives short pages."""

    def __init__(self):
        self.stored = []
        self.followers = 0
        self._grew = asyncio.Event()

    def add(self, session_id="a", sample=0):
        self.stored.append(SAMPLES[sample].model_copy(update={"seq": len(self.stored) + 1, "session_id": session_id}))
        self._grew.set()

    def matching(self, after, session_id, types):
        found = [each for each in self.stored[after:] if session_id in (None, each.session_id)]
        return [each for each in found if not types or each.type in types]

    async def head(self):
        await asyncio.sleep(0)
        return len(self.stored)

    async def page(self, request):
        found = self.matching(request.after, request.session_id, request.types)
        page = Page(envelopes=found[:3], head=len(self.stored), more=len(found) > 3, log_id="log")
        await asyncio.sleep(0)
        return page

    async def follow(self, after):
        self.followers += 1
        try:
            while True:
                while after < len(self.stored):
                    after += 1
                    yield self.stored[after - 1]
                self._grew.clear()
                await self._grew.wait()
        finally:
            self.followers -= 1


class Listener:
    def __init__(self, hub, query):
        self.query = query
        self.seqs = []
        self.reading = asyncio.Event()
        self.reading.set()
        self._hub = hub
        self.connect(query.after)

    def connect(self, after):
        self.serving = asyncio.create_task(self._hub.serve(self.query.model_copy(update={"after": after}), self._take))

    async def leave(self):
        self.serving.cancel()
        await asyncio.wait([self.serving])

    async def _take(self, text):
        await self.reading.wait()
        self.seqs.append(json.loads(text)["seq"])


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


queries = st.builds(
    FeedQuery,
    after=st.integers(0, 6),
    session_id=st.sampled_from([None, "a"]),
    event_types=st.sampled_from([(), ("MESSAGE_SENT",)]),
)
steps = st.tuples(
    st.sampled_from(["nothing", "stall", "read", "reconnect"]),
    st.integers(0, 2),
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 1)), max_size=6),
    st.integers(0, 12),
)


@settings(deadline=None, derandomize=True)
@given(st.lists(queries, min_size=1, max_size=3), st.lists(steps, max_size=15), st.integers(1, 8))
def test_each_client_gets_what_it_asked_for_once_and_in_order_whatever_happens(asked, story, window):
    async def play():
        log = MemoryLog()
        hub = Hub(log, FeedLimits(events=window, stall_seconds=0))
        listeners = [Listener(hub, query) for query in asked]

        async def let_run(count):
            await turns(count)
            for dropped in (listener for listener in listeners if listener.serving.done()):
                dropped.connect(dropped.serving.result())

        for action, who, appended, count in story:
            listener = listeners[who % len(listeners)]
            if action == "reconnect":
                await listener.leave()
                listener.connect(max(listener.seqs, default=listener.query.after))
            elif action != "nothing":
                listener.reading.set() if action == "read" else listener.reading.clear()
            for event in appended:
                log.add(*event)
            await let_run(count)
        for listener in listeners:
            listener.reading.set()
        for _ in range(10 + len(log.stored)):
            await let_run(3)

        assert log.followers == 1
        for listener in listeners:
            await listener.leave()
            query = listener.query
            assert listener.seqs == [
                each.seq for each in log.matching(query.after, query.session_id, query.event_types)
            ]
        assert log.followers == 0

    asyncio.run(play())


async def test_a_client_that_stalls_is_dropped_once_live_but_never_while_it_catches_up():
    log = MemoryLog()
    log.add()
    hub = Hub(log, FeedLimits(events=4, stall_seconds=0))
    live, catching_up = Listener(hub, FeedQuery(after=1)), Listener(hub, FeedQuery())
    catching_up.reading.clear()
    await eventually(lambda: log.followers)
    log.add()
    await eventually(lambda: live.seqs)

    live.reading.clear()
    for _ in range(20):
        log.add()

    assert await live.serving == 2
    await turns(50)
    catching_up.reading.set()
    await eventually(lambda: catching_up.seqs == list(range(1, 23)))
    await catching_up.leave()


def feed(url, query="", **options):
    options.setdefault("additional_headers", {"Authorization": f"Bearer {TOKEN}"})
    return connect(url.replace("http", "ws") + API + FEED + query, proxy=None, **options)


async def seqs(connection, count):
    return [json.loads(await connection.recv())["seq"] for _ in range(count)]


async def test_a_slow_client_is_told_its_position_and_holds_up_nobody(log):
    count = 30
    async with serve_gateway(Gateway(log), TOKEN, feed=FeedLimits(events=2, stall_seconds=0.01)) as url:
        narrow = socket.socket()
        narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        narrow.connect(("127.0.0.1", httpx.URL(url).port))
        async with feed(url, "?heartbeat=0.1", sock=narrow, max_queue=1) as slow, feed(url) as quick:
            await slow.recv()
            for seq in range(1, count + 1):
                await log.append("s1", "test", [note("x" * 500_000)])
                assert await seqs(quick, 1) == [seq]

            frames = []
            with pytest.raises(ConnectionClosedError) as closed:
                while len(frames) < count:
                    if (frame := json.loads(await slow.recv()))["type"] != "heartbeat":
                        frames.append(frame["seq"])

        assert closed.value.rcvd.code == TOO_SLOW
        after = Dropped.model_validate_json(closed.value.rcvd.reason).after
        async with feed(url, f"?after={after}") as again:
            assert frames + await seqs(again, count - after) == list(range(1, count + 1))


async def test_heartbeats_come_only_on_request_and_give_the_position(log, url):
    await log.append("s2", "test", [note("before")])
    await log.append("s1", "test", [note("elsewhere")])
    query = "?session_id=s2&after=1"
    async with feed(url, f"{query}&heartbeat=0.1") as beating, feed(url, query) as plain:
        while (frame := json.loads(await beating.recv())) != {"type": "heartbeat", "seq": 2}:
            assert frame == {"type": "heartbeat", "seq": 1}
        await beating.recv()
        await log.append("s2", "test", [note("here")])

        assert json.loads(await plain.recv())["data"]["text"] == "here"


async def test_a_browser_gives_the_token_as_a_protocol_and_only_from_our_origin(log):
    token = "a/b=c d"
    offer = {"additional_headers": {}, "subprotocols": ["wakeline", "bearer." + quote(token, safe="")]}
    await log.append("s1", "test", [note("x")])
    async with serve_gateway(Gateway(log), token) as url:
        async with feed(url, origin=url, **offer) as browser:
            assert (browser.subprotocol, await seqs(browser, 1)) == ("wakeline", [1])
        for query, options, status in (
            ("", {**offer, "origin": "http://other.invalid"}, 403),
            ("", {**offer, "subprotocols": ["wakeline", "bearer.wrong"]}, 401),
            (f"?token={quote(token)}", {"additional_headers": {}}, 401),
            ("?after=soon", offer, 422),
        ):
            with pytest.raises(InvalidStatus) as refused:
                await feed(url, query, **options)
            response = refused.value.response
            assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")


async def test_a_feed_that_loses_the_store_closes_and_the_client_comes_back(log, client, monkeypatch):
    await log.append("s1", "test", [note("x")])

    async def lost():
        monkeypatch.undo()
        raise Unavailable("gone")

    monkeypatch.setattr(log, "head", lost)
    async with aclosing(client.follow()) as following:
        assert (await anext(following)).seq == 1
    assert log.head is not lost
