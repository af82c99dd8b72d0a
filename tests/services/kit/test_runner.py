import asyncio
from contextlib import nullcontext

from tests.gateway.story import gate, started
from tests.support.waiting import eventually
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.session import MessageSent, PauseLifted, SessionEnded, SessionResumed, SessionSuspended
from wakeline.contracts.settings import Models, Settings
from wakeline.contracts.store import Lease
from wakeline.services.kit import runner
from wakeline.services.kit.decider import Decider
from wakeline.services.kit.service import Service


def echo_service(perform):
    """Each message is a request, and a PAUSE_LIFTED with its text is the result."""

    def evolve(open_requests, envelope, _):
        match envelope.event:
            case MessageSent(text=text):
                return (*open_requests, text)
            case PauseLifted(by=text):
                return tuple(request for request in open_requests if request != text)
        return open_requests

    return Service("echo", Decider((), evolve, lambda _: [], list), lambda _: nullcontext(perform))


async def claim(log, epoch):
    await log.append(
        "s", "test", [SessionResumed(worker="w", epoch=epoch, settings=Settings(models=Models(default="m")))]
    )
    return Lease(name="s", epoch=epoch, worker="w")


async def ask(log, text):
    await log.append("s", "test", [MessageSent(text=text, by="test")])


async def types(log):
    return [envelope.type for envelope in await log.history("s")]


async def test_only_a_request_with_no_result_is_performed(log):
    performed = []

    async def perform(text):
        performed.append(text)
        return [PauseLifted(by=text), SessionSuspended(cause="pause", reason="done")]

    await ask(log, "old")
    await log.append("s", "test", [PauseLifted(by="old")])
    await ask(log, "open")

    await runner.run_session(log, await claim(log, 1), [echo_service(perform)])

    assert performed == ["open"]


async def test_no_decision_sees_half_of_an_append(log):
    seen = []

    def decide(count):
        seen.append(count)
        return [SessionSuspended(cause="pause", reason="done")] if count == 201 else []

    counter = Service("counter", Decider(0, lambda count, *_: count + 1, decide, lambda _: []), lambda _: nullcontext())
    running = asyncio.create_task(runner.run_session(log, await claim(log, 1), [counter]))
    await eventually(lambda: seen)

    await log.append("s", "test", [MessageSent(text=str(n), by="test") for n in range(200)])

    await running
    assert set(seen) == {1, 201}


async def test_a_stop_at_a_gate_gives_way_to_an_answer_that_is_stored_just_before_it(log, monkeypatch):
    def decide(is_open):
        return [SessionSuspended(cause="gate", reason="") if is_open else SessionEnded(outcome="failed", reasons=())]

    async def answering_first(request):
        monkeypatch.setattr(log, "send", send)
        await log.append("s", "test", [GateAnswered(gate_id="g", approved=True, by="me")])
        return await send(request)

    decider = Decider(False, lambda _, __, session: bool(session.gates), decide, lambda _: [])
    await log.append("s", "test", [started(), gate("g")])
    lease, send = await claim(log, 2), log.send
    monkeypatch.setattr(log, "send", answering_first)

    await runner.run_session(log, lease, [Service("waiter", decider, lambda _: nullcontext())])

    assert (await types(log))[-2:] == ["GATE_ANSWERED", "SESSION_ENDED"]


async def test_an_event_that_a_service_cannot_fold_becomes_a_recorded_failure(log):
    decider = Decider(0, lambda _, envelope, __: 1 / (envelope.type != "MESSAGE_SENT"), lambda _: [], lambda _: [])
    running = runner.run_session(log, await claim(log, 1), [Service("divider", decider, lambda _: nullcontext())])

    await asyncio.gather(running, ask(log, "zero"))

    *_, failed, suspended = await log.history("s")
    assert (failed.data["error"], suspended.data["cause"]) == ("ZeroDivisionError: division by zero", "failure")


async def test_work_that_keeps_failing_becomes_a_recorded_failure(log, monkeypatch):
    monkeypatch.setattr(runner, "RETRY_DELAYS", (0, 0))
    tries = []

    async def perform(text):
        tries.append(text)
        raise OSError("the disk is on fire")

    await ask(log, "poison")

    await runner.run_session(log, await claim(log, 1), [echo_service(perform)])

    *_, failed, suspended = await log.history("s")
    assert len(tries) == 3
    assert (failed.type, suspended.data["cause"]) == ("SERVICE_FAILED", "failure")
    assert "the disk is on fire" in suspended.data["reason"]


async def test_a_worker_stops_when_another_claims_its_session(log):
    begun = []

    async def perform(text):
        begun.append(text)
        await asyncio.Event().wait()

    await ask(log, "slow")
    old = asyncio.create_task(runner.run_session(log, await claim(log, 1), [echo_service(perform)]))
    await eventually(lambda: begun)

    await claim(log, 2)

    await asyncio.wait_for(old, 30)
    assert await types(log) == ["MESSAGE_SENT", "SESSION_RESUMED", "SESSION_RESUMED"]


class NewerMessage(MessageSent, wire=MessageSent.WIRE, version=MessageSent.VERSION + 1):
    pass


async def test_a_service_that_needs_a_newer_version_of_an_event_stops_and_says_so(log):
    performed = []

    async def perform(text):
        performed.append(text)
        return [PauseLifted(by=text)]

    counter = Service("counter", Decider(0, lambda n, *_: n + 1, lambda _: [], lambda _: []), lambda _: nullcontext())
    services = [counter, echo_service(perform)]
    await ask(log, "before")
    running = asyncio.create_task(runner.run_session(log, await claim(log, 1), services))
    await eventually(lambda: performed)

    await log.append("s", "test", [MessageSent(text="beside", by="test"), NewerMessage(text="newer", by="test")])
    await running
    await runner.run_session(log, await claim(log, 2), services)

    reason = "The echo service failed: MESSAGE_SENT version 2 was written by a newer Wakeline; upgrade to read it"
    assert [each.data["reason"] async for each in log.read(types=[SessionSuspended.WIRE])] == [reason, reason]
    assert performed == ["before"]
