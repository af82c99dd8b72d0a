import asyncio
import json
from contextlib import aclosing, asynccontextmanager

from tests.gateway.story import live, note
from tests.gateway.test_feed import MemoryLog, feed, turns
from tests.support.waiting import eventually
from wakeline.contracts.gateway import FeedQuery
from wakeline.contracts.live import live_subject
from wakeline.gateway.feed import FeedLimits, Hub


@asynccontextmanager
async def repeating(log, *frames):
    """As a worker does, so that it does not matter when a client subscribes."""

    async def repeat():
        while True:
            for frame in frames:
                await log.bus.publish(live_subject(frame.session_id), frame)
            await asyncio.sleep(0.01)

    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(repeat())
        yield
        task.cancel()


async def up_to(connection, kind):
    frames = [json.loads(await connection.recv())]
    while frames[-1]["type"] != kind:
        frames.append(json.loads(await connection.recv()))
    return frames


async def test_frames_come_only_on_request_for_the_session_and_do_not_silence_heartbeats(log, url):
    await log.append("s1", "test", [note("before")])
    async with (
        feed(url, "?after=1") as plain,
        feed(url, "?live=true&session_id=s1&event_types=SESSION_ENDED&heartbeat=0.1") as one,
        feed(url, "?live=true&after=1") as every,
        repeating(log, live("theirs", session_id="s2"), live("ours")),
    ):
        frames = await up_to(one, "live") + await up_to(one, "heartbeat") + await up_to(one, "live")
        sessions = {json.loads(await every.recv())["session_id"] for _ in range(4)}
        await log.append("s1", "test", [note("stored")])

        assert {frame["text"] for frame in frames if frame["type"] == "live"} == {"ours"}
        assert sessions == {"s1", "s2"}
        assert json.loads(await plain.recv())["seq"] == 2


async def test_the_client_gives_frames_between_the_events(log, client):
    await log.append("s1", "test", [note("before")])
    async with repeating(log, live("So")), aclosing(client.feed(session_id="s1", after=1, live=True)) as frames:
        assert await anext(frames) == live("So")
        await log.append("s1", "test", [note("stored")])
        while (frame := await anext(frames)) == live("So"):
            pass

        assert frame.event == note("stored")


class LiveLog(MemoryLog):
    """Is its own bus."""

    def __init__(self):
        super().__init__()
        self.bus = self

    @asynccontextmanager
    async def subscribe(self, subject, kind, deliver):
        self.deliver = deliver
        yield


async def test_a_slow_client_gets_the_events_first_and_then_only_the_latest_frame_of_a_few_agents():
    log, sent, reading = LiveLog(), [], asyncio.Event()

    async def send(text):
        frame = json.loads(text)
        sent.append(frame.get("seq") or frame["text"])
        await reading.wait()

    serving = asyncio.create_task(Hub(log, FeedLimits(live_frames=2)).serve(FeedQuery(live=True), send))
    await eventually(lambda: log.followers)
    log.deliver(live("first"))
    await eventually(lambda: sent)
    for agent in "abc":
        for number in range(100):
            log.deliver(live(f"{agent}{number}", agent_id=agent))
        log.add()
        await turns(5)
    reading.set()

    await eventually(lambda: "c99" in sent)
    serving.cancel()
    assert sent == ["first", 1, 2, 3, "b99", "c99"]
