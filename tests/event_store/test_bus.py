import asyncio

import pytest

from tests.gateway.story import envelopes, note
from tests.support.waiting import eventually
from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.envelope import PREVIOUS_HEADER, delivered_subject, event_subject
from wakeline.contracts.worker import Hosting, IsHosting
from wakeline.event_store.bus import Bus


async def test_a_cancellation_that_comes_with_a_refused_connection_ends_the_attempts(nats_server, monkeypatch):
    attempts = []

    async def refuse_and_cancel(*arguments, **options):
        attempts.append(arguments)
        if len(attempts) in (1, 3):
            asyncio.get_running_loop().call_soon(connecting.cancel)
        if len(attempts) == 3:
            await asyncio.Event().wait()
        raise ConnectionRefusedError

    async def connect():
        async with Bus.connect(nats_server.url, wait=True):
            pass

    monkeypatch.setattr(asyncio, "open_connection", refuse_and_cancel)
    connecting = asyncio.create_task(connect())
    await asyncio.wait([connecting])

    assert connecting.cancelled()
    assert len(attempts) == 1


@pytest.mark.parametrize("bare", [frozenset(), frozenset({IsHosting.SUBJECT.format(worker="w")})])
async def test_a_request_gets_its_reply_or_a_refusal_that_names_the_cause(nats_server, monkeypatch, bare):
    monkeypatch.setattr("wakeline.event_store.bus.BARE_SUBJECTS", bare)
    failures = {"refused": Refused("conflict", "No."), "broken": KeyError("k")}

    async def answer(request):
        if request.session_id in failures:
            raise failures[request.session_id]
        return Hosting(hosting=True)

    async with Bus.connect(nats_server.url) as bus:
        async with bus.serve(IsHosting, answer, worker="w"):
            assert (await bus.ask(IsHosting(worker="w", session_id="s"))).hosting
            for session_id, code in (("refused", "conflict"), ("broken", "internal"), (None, "invalid")):
                with pytest.raises(Refused) as refused:
                    await bus.ask(IsHosting.model_construct(worker="w", session_id=session_id))
                assert refused.value.code == code
        with pytest.raises(Unavailable):
            await bus.ask(IsHosting(worker="w", session_id="s"))


async def test_serving_ends_only_once_the_open_handlers_have_cleaned_up(nats_server):
    steps = []

    async def answer(_):
        steps.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            steps.append("cleaned up")

    async with Bus.connect(nats_server.url) as bus:
        async with bus.serve(IsHosting, answer, worker="w"):
            asking = asyncio.gather(*(bus.ask(IsHosting(worker="w", session_id=each)) for each in "ab"))
            await eventually(lambda: len(steps) == 2)
        assert steps[2:] == ["cleaned up"] * 2
        asking.cancel()
        await asyncio.wait([asking])


async def test_a_subscriber_drops_what_is_not_its_type_and_goes_on(nats_server):
    (envelope,), subject, received = envelopes(note("x")), event_subject("s", "w", "T"), []
    body = envelope.model_dump_json().encode()

    async with Bus.connect(nats_server.url) as bus, bus.subscribe_to_events(subject, lambda *got: received.append(got)):
        for payload, headers in ((b'{"envelopes": []}', None), (body, None), (body, {PREVIOUS_HEADER: "7"})):
            await bus.connection.publish(delivered_subject(subject), payload, headers=headers)
        await eventually(lambda: received)

    assert received == [(envelope, 7)]


async def test_a_service_that_starts_while_nats_restarts_answers_afterwards(nats_server, monkeypatch):
    serving = asyncio.Event()

    async def answer(_):
        raise Refused("conflict", "Here.")

    async def serve():
        async with bus.serve(IsHosting, answer, worker="w"):
            serving.set()
            await asyncio.Future()

    async with Bus.connect(nats_server.url) as bus, asyncio.TaskGroup() as tasks:
        flush = bus.connection.flush

        async def flush_to_a_dead_server(*arguments):
            monkeypatch.setattr(bus.connection, "flush", flush)
            nats_server.kill()
            nats_server.start()
            await flush(*arguments)

        monkeypatch.setattr(bus.connection, "flush", flush_to_a_dead_server)
        service = tasks.create_task(serve())
        await serving.wait()

        with pytest.raises(Refused, match="Here"):
            await bus.ask(IsHosting(worker="w", session_id="s"), timeout=1, retry_seconds=30)
        service.cancel()
