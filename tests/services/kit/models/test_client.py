import asyncio

import pytest

from tests.services.kit.models.completing import complete
from tests.support.scripted_model import Answer, ScriptedModel, say
from wakeline.contracts.settings import Limits, Price
from wakeline.services.kit.models import client

CACHED = {"prompt_tokens": 1_000_000, "completion_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900_000}}


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel(lambda _: model.answers.pop(0)) as model:
        monkeypatch.setenv("OPENAI_API_BASE", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
        yield model


async def test_passing_faults_are_retried_and_retry_after_is_obeyed(model, monkeypatch):
    waits = []
    wait = client._wait
    monkeypatch.setattr(client, "_wait", lambda *failure: waits.append(wait(*failure)) or 0)
    model.answers = [
        Answer(status=429, headers={"Retry-After": "47"}),
        Answer(status=502),
        Answer(drop=True),
        say("Hi"),
    ]

    reply = await complete(limits=Limits())

    assert (reply.text, len(model.requests)) == ("Hi", 4)
    assert waits[0] == 47 and 0 < waits[1] < waits[2] < 47
    assert (model.requests[0].session, model.requests[0].role, model.requests[0].task) == ("s1", "coder", "T1")


async def test_a_wait_past_the_limit_is_an_outage_at_once(model):
    model.answers = [Answer(status=429, headers={"Retry-After": "3600"})]

    assert (await complete(limits=Limits(outage_seconds=300))).kind == "outage"


async def test_each_token_is_priced_once(model):
    model.answers = [*[Answer(text="Hi", usage=CACHED)] * 3, Answer(text="Hi", usage={"prompt_tokens": 0})]

    own = await complete(prices={"openai/a": Price(input=1, output=4, cache_read=0.1)})
    listed = await complete("openai/gpt-4o-mini")
    unknown = await complete()
    uncounted = await complete("openai/gpt-4o-mini")

    assert own.cost_usd == pytest.approx(0.1 + 0.09 + 0.004)
    assert listed.cost_usd == pytest.approx(0.1 * 0.15 + 0.9 * 0.075 + 0.001 * 0.6)
    assert (unknown.cost_usd, uncounted.cost_usd) == (None, None)
    assert (own.assumed_usd, listed.assumed_usd) == (0, 0)
    assert unknown.assumed_usd == pytest.approx(0.1 * 20 + 0.9 * 2 + 0.001 * 100)


@pytest.mark.parametrize("name", ["cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"])
async def test_cached_tokens_are_counted_under_each_name_that_servers_give_them(model, name):
    model.answers = [Answer(text="Hi", usage={"prompt_tokens": 100, "completion_tokens": 1, name: 60})]

    usage = (await complete()).usage

    assert (usage.input_tokens, usage.cache_read_tokens) == (100, 60)


async def test_text_that_cannot_be_stored_is_mended(model):
    model.answers = [say("half \ud83d pair\0"), say("x" * 500_000)]

    broken, huge = await complete(), await complete()

    assert broken.text == "half \ufffd pair\0"
    assert huge.cut_off and huge.cut_by == "size" and len(huge.text) < 10_000


async def test_a_reply_that_keeps_coming_outlasts_the_limit_on_silence(monkeypatch):
    """The clock is the test's: each piece takes 400 s of it, and the limit is 600 s."""
    clock, now = asyncio.get_running_loop(), [0]
    real = clock.time
    monkeypatch.setattr(clock, "time", lambda: real() + now[0])

    async def slow(call, draft):
        for piece in "abcd":
            now[0] += 400
            for _ in range(3):
                await asyncio.sleep(0)
            draft.add("thinking", piece)
        draft.add("text", "Done.")
        draft.stop = "done"

    monkeypatch.setitem(client._APIS, "chat", slow)

    assert (await complete()).text == "Done."
