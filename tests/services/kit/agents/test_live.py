import asyncio

import pytest

from tests.support.waiting import eventually
from wakeline.contracts.live import MAX_LIVE_CHARS, LiveFrame, live_subject
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.agents.model_calls import LiveReply, live_reply

BLANK = LiveFrame(session_id="s1", agent_id="a", task_id="T1", role="coder", step=3)
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.mark.parametrize(
    ("ticks", "texts"),
    [
        pytest.param([[]] * 20, [None] * 20, id="silence"),
        pytest.param([["a", "b", "c"], [], ["d"]], ["abc", None, "abcd"], id="pieces share a frame"),
        pytest.param([["a"], *[[]] * 8], ["a", *[None] * 7, "a"], id="repeated for latecomers"),
        pytest.param([["a sk", "-1"], ["2"], ["3!"]], ["a ", None, "a [secret]!"], id="split secret"),
        pytest.param([["a \x1b[1msk\x1b"], ["[m\x1b[", "K-1\0"], ["23!"]], ["a ", None, "a [secret]!"], id="colours"),
        pytest.param([["a gh\x1b[m"], [TOKEN[2:]]], ["a gh", Secrets().mask(f"a {TOKEN}")], id="by its shape"),
        pytest.param([["a\ud83d"], ["\ude00"]], ["a", "a\U0001f600"], id="split pair"),
        pytest.param([["\ude00a\ud83db"]], ["\ufffda\ufffdb"], id="half pairs"),
    ],
)
def test_what_each_tick_publishes(ticks, texts):
    reply, published = LiveReply(Secrets(["sk-123"]), BLANK), []

    for pieces in ticks:
        for piece in pieces:
            reply.add("text", piece)
        frame = reply.tick()
        published.append(frame and LiveFrame.model_validate_json(frame.model_dump_json()).text)

    assert published == texts


def test_a_frame_has_the_end_of_each_kind_which_is_masked_before_it_is_cut():
    reply = LiveReply(Secrets(["sk-123"]), BLANK)
    reply.add("thinking", "x" * 1_000_000)
    reply.tick()
    reply.add("text", "Hello")
    reply.add("thinking", "sk-123" + "y" * (MAX_LIVE_CHARS - 3))

    frame = reply.tick()

    assert (frame.thinking, frame.thinking_offset) == ("et]" + "y" * (MAX_LIVE_CHARS - 3), 1_000_005)
    assert (frame.text, frame.text_offset) == ("Hello", 0)


async def test_a_quick_reply_publishes_nothing_and_a_cancelled_one_says_that_it_ended(log):
    frames = []

    async def slow_call():
        async with live_reply(log, BLANK) as reply:
            reply.add("text", f"Slow {log.secrets.values[0][:-1]}")
            await asyncio.Event().wait()

    async with log.bus.subscribe(live_subject(), LiveFrame, frames.append):
        async with live_reply(log, BLANK) as reply:
            reply.add("text", "Quick")
        calling = asyncio.create_task(slow_call())
        await eventually(lambda: frames)
        calling.cancel()
        await eventually(lambda: frames[-1].ended)

    assert {(frame.text, frame.ended) for frame in frames} == {("Slow ", False), ("", True)}
    assert calling.cancelled() and await log.head() == 0
